//! Entry points that the compilers' tables still list, though clang 16 to 23 do not call them.
//! The dependences of the `nowait` forms belong to the surrounding task.

use std::ffi::{c_char, c_void};

use omprtl_amdgpu::Clauses;
use omprtl_amdgpu::image::abi::KernelArguments;
use omprtl_amdgpu::source::{Ident, Location};

use super::constructs::{__tgt_target_kernel, status_of};
use crate::abi::MapList;
use crate::construct::{TargetConstruct, or_stop};
use crate::ompt::caller;

caller::export_noting_caller!(
    __tgt_target_teams_mapper,
    __tgt_target_teams_nowait_mapper,
    __tgt_target_mapper,
    __tgt_target_nowait_mapper,
    __tgt_target_kernel_nowait,
);

#[unsafe(export_name = "__tgt_target_teams_mapper_body")]
pub unsafe extern "C" fn __tgt_target_teams_mapper(
    location: *const Ident,
    device: i64,
    id: *const c_void,
    count: i32,
    bases: *mut *mut c_void,
    begins: *const *mut c_void,
    sizes: *const i64,
    types: *const i64,
    names: *const *const c_char,
    mappers: *const *const c_void,
    teams: i32,
    threads: i32,
) -> i32 {
    // SAFETY: the compiler passes arrays of `count` elements, and null or its own location.
    let (location, list) = unsafe {
        (
            Location::new(location),
            MapList::new(count, bases, begins, sizes, types, names, mappers),
        )
    };
    let construct = TargetConstruct {
        location,
        device,
        id: id as usize,
        list,
        clauses: Clauses::new(teams, threads),
        nowait: false,
        lists_environment: false,
    };
    or_stop(location, || Ok(status_of(&construct)))
}

#[unsafe(export_name = "__tgt_target_teams_nowait_mapper_body")]
pub unsafe extern "C" fn __tgt_target_teams_nowait_mapper(
    location: *const Ident,
    device: i64,
    id: *const c_void,
    count: i32,
    bases: *mut *mut c_void,
    begins: *const *mut c_void,
    sizes: *const i64,
    types: *const i64,
    names: *const *const c_char,
    mappers: *const *const c_void,
    teams: i32,
    threads: i32,
    _dependence_count: i32,
    _dependences: *const c_void,
    _unaliased_count: i32,
    _unaliased: *const c_void,
) -> i32 {
    // SAFETY: the other entry point asks of these operands just what this one does.
    unsafe {
        __tgt_target_teams_mapper(
            location, device, id, count, bases, begins, sizes, types, names, mappers, teams,
            threads,
        )
    }
}

#[unsafe(export_name = "__tgt_target_mapper_body")]
pub unsafe extern "C" fn __tgt_target_mapper(
    location: *const Ident,
    device: i64,
    id: *const c_void,
    count: i32,
    bases: *mut *mut c_void,
    begins: *const *mut c_void,
    sizes: *const i64,
    types: *const i64,
    names: *const *const c_char,
    mappers: *const *const c_void,
) -> i32 {
    // SAFETY: the other entry point asks of these operands just what this one does.
    unsafe {
        __tgt_target_teams_mapper(
            location, device, id, count, bases, begins, sizes, types, names, mappers, -1, 0,
        )
    }
}

#[unsafe(export_name = "__tgt_target_nowait_mapper_body")]
pub unsafe extern "C" fn __tgt_target_nowait_mapper(
    location: *const Ident,
    device: i64,
    id: *const c_void,
    count: i32,
    bases: *mut *mut c_void,
    begins: *const *mut c_void,
    sizes: *const i64,
    types: *const i64,
    names: *const *const c_char,
    mappers: *const *const c_void,
    _dependence_count: i32,
    _dependences: *const c_void,
    _unaliased_count: i32,
    _unaliased: *const c_void,
) -> i32 {
    // SAFETY: the other entry point asks of these operands just what this one does.
    unsafe {
        __tgt_target_teams_mapper(
            location, device, id, count, bases, begins, sizes, types, names, mappers, -1, 0,
        )
    }
}

#[unsafe(export_name = "__tgt_target_kernel_nowait_body")]
pub unsafe extern "C" fn __tgt_target_kernel_nowait(
    location: *const Ident,
    device: i64,
    teams: i32,
    threads: i32,
    id: *const c_void,
    arguments: *const KernelArguments,
    _dependence_count: i32,
    _dependences: *const c_void,
    _unaliased_count: i32,
    _unaliased: *const c_void,
) -> i32 {
    // SAFETY: the other entry point asks of these operands just what this one does.
    unsafe { __tgt_target_kernel(location, device, teams, threads, id, arguments) }
}

/// A hint for the next launch, which LLVM ignores as well.
#[unsafe(no_mangle)]
pub extern "C" fn __kmpc_push_target_tripcount_mapper(
    _location: *const Ident,
    _device: i64,
    _trip_count: i64,
) {
}
