//! Entry points that the compilers' tables still list, though clang 16 to 22 do not call them.
//! The dependences of the `nowait` forms belong to the surrounding task.

use std::ffi::{c_char, c_void};

use super::constructs::{__tgt_target_kernel, run_region, simple_clauses};
use crate::abi::{Ident, KernelArguments, MapList};
use crate::region::Region;
use crate::source::Location;

#[unsafe(no_mangle)]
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
    // SAFETY: the compiler's arguments.
    let (location, list) = unsafe {
        (
            Location::new(location),
            MapList::new(count, bases, begins, sizes, types, names, mappers),
        )
    };
    let clauses = simple_clauses(teams, threads);
    run_region(&Region {
        location,
        device,
        id: id as usize,
        list,
        clauses,
        nowait: false,
    })
}

#[unsafe(no_mangle)]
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
    // SAFETY: the compiler's arguments.
    unsafe {
        __tgt_target_teams_mapper(
            location, device, id, count, bases, begins, sizes, types, names, mappers, teams,
            threads,
        )
    }
}

#[unsafe(no_mangle)]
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
    // SAFETY: the compiler's arguments.
    unsafe {
        __tgt_target_teams_mapper(
            location, device, id, count, bases, begins, sizes, types, names, mappers, -1, 0,
        )
    }
}

#[unsafe(no_mangle)]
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
    // SAFETY: the compiler's arguments.
    unsafe {
        __tgt_target_teams_mapper(
            location, device, id, count, bases, begins, sizes, types, names, mappers, -1, 0,
        )
    }
}

#[unsafe(no_mangle)]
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
    // SAFETY: the compiler's arguments.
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
