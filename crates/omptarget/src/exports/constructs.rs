//! What today's compilers call for `target` and its data constructs.

use std::ffi::{c_char, c_void};

use omprtl_amdgpu::events::Directive;
use omprtl_amdgpu::image::abi::KernelArguments;
use omprtl_amdgpu::source::{Ident, Location, Name};

use crate::abi::{Item, MapList, MapType};
use crate::construct::{self, TargetConstruct, or_stop};
use crate::mapping::Components;
use crate::ompt::caller;

caller::export_noting_caller!(
    __tgt_target_kernel,
    __tgt_target_data_begin_mapper,
    __tgt_target_data_end_mapper,
    __tgt_target_data_update_mapper,
    __tgt_target_data_begin_nowait_mapper,
    __tgt_target_data_end_nowait_mapper,
    __tgt_target_data_update_nowait_mapper,
    __tgt_target_data_begin_mapper_issue,
);

/// Returns 0 if the region ran on a device. Otherwise the program runs its host version.
#[unsafe(export_name = "__tgt_target_kernel_body")]
pub unsafe extern "C" fn __tgt_target_kernel(
    location: *const Ident,
    device: i64,
    teams: i32,
    threads: i32,
    id: *const c_void,
    arguments: *const KernelArguments,
) -> i32 {
    // SAFETY: the compiler passes null or its own description of the construct's place.
    let location = unsafe { Location::new(location) };
    or_stop(location, || {
        // SAFETY: the structure has the version that it states, and every version has these fields.
        // Its arrays have `count` elements, and last as long as the construct.
        let (clauses, nowait, version, list) = unsafe {
            let (a, (clauses, nowait)) = (
                arguments,
                KernelArguments::clauses(arguments, teams, threads)?,
            );
            let list = MapList::new(
                (*a).count as i32,
                (*a).bases,
                (*a).begins,
                (*a).sizes,
                (*a).types,
                (*a).names,
                (*a).mappers,
            );
            (clauses, nowait, (*a).version, list)
        };
        Ok(status_of(&TargetConstruct {
            location,
            device,
            id: id as usize,
            list,
            clauses,
            nowait,
            lists_environment: KernelArguments::lists_launch_environment(version),
        }))
    })
}

#[inline(always)]
pub(super) fn status_of(construct: &TargetConstruct) -> i32 {
    if construct.run() { 0 } else { -1 }
}

#[inline(always)]
fn run_data(directive: Directive, location: Location, device: i64, list: &MapList, nowait: bool) {
    or_stop(
        location,
        #[inline(always)]
        || {
            construct::run_data_construct(directive, location, device, list, nowait);
            Ok(())
        },
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn __tgt_target_nowait_query(slot: *mut *mut c_void) {
    or_stop(Location::NONE, || {
        // SAFETY: libomp passes the slot that the construct filled.
        unsafe { slot.as_mut().map(|slot| construct::poll(slot)) };
        Ok(())
    })
}

#[unsafe(export_name = "__tgt_target_data_begin_mapper_body")]
pub unsafe extern "C" fn __tgt_target_data_begin_mapper(
    location: *const Ident,
    device: i64,
    count: i32,
    bases: *mut *mut c_void,
    begins: *const *mut c_void,
    sizes: *const i64,
    types: *const i64,
    names: *const *const c_char,
    mappers: *const *const c_void,
) {
    // SAFETY: the compiler passes arrays of `count` elements, and null or its own location.
    let (location, list) = unsafe {
        (
            Location::new(location),
            MapList::new(count, bases, begins, sizes, types, names, mappers),
        )
    };
    run_data(Directive::EnterData, location, device, &list, false);
}

#[unsafe(export_name = "__tgt_target_data_end_mapper_body")]
pub unsafe extern "C" fn __tgt_target_data_end_mapper(
    location: *const Ident,
    device: i64,
    count: i32,
    bases: *mut *mut c_void,
    begins: *const *mut c_void,
    sizes: *const i64,
    types: *const i64,
    names: *const *const c_char,
    mappers: *const *const c_void,
) {
    // SAFETY: the compiler passes arrays of `count` elements, and null or its own location.
    let (location, list) = unsafe {
        (
            Location::new(location),
            MapList::new(count, bases, begins, sizes, types, names, mappers),
        )
    };
    run_data(Directive::ExitData, location, device, &list, false);
}

#[unsafe(export_name = "__tgt_target_data_update_mapper_body")]
pub unsafe extern "C" fn __tgt_target_data_update_mapper(
    location: *const Ident,
    device: i64,
    count: i32,
    bases: *mut *mut c_void,
    begins: *const *mut c_void,
    sizes: *const i64,
    types: *const i64,
    names: *const *const c_char,
    mappers: *const *const c_void,
) {
    // SAFETY: the compiler passes arrays of `count` elements, and null or its own location.
    let (location, list) = unsafe {
        (
            Location::new(location),
            MapList::new(count, bases, begins, sizes, types, names, mappers),
        )
    };
    run_data(Directive::Update, location, device, &list, false);
}

/// This and the next two leave out the four dependence arguments. Only clang 19 and later pass
/// them, always empty, because the surrounding task carries the dependences.
#[unsafe(export_name = "__tgt_target_data_begin_nowait_mapper_body")]
pub unsafe extern "C" fn __tgt_target_data_begin_nowait_mapper(
    location: *const Ident,
    device: i64,
    count: i32,
    bases: *mut *mut c_void,
    begins: *const *mut c_void,
    sizes: *const i64,
    types: *const i64,
    names: *const *const c_char,
    mappers: *const *const c_void,
) {
    // SAFETY: the compiler passes arrays of `count` elements, and null or its own location.
    let (location, list) = unsafe {
        (
            Location::new(location),
            MapList::new(count, bases, begins, sizes, types, names, mappers),
        )
    };
    run_data(Directive::EnterData, location, device, &list, true);
}

#[unsafe(export_name = "__tgt_target_data_end_nowait_mapper_body")]
pub unsafe extern "C" fn __tgt_target_data_end_nowait_mapper(
    location: *const Ident,
    device: i64,
    count: i32,
    bases: *mut *mut c_void,
    begins: *const *mut c_void,
    sizes: *const i64,
    types: *const i64,
    names: *const *const c_char,
    mappers: *const *const c_void,
) {
    // SAFETY: the compiler passes arrays of `count` elements, and null or its own location.
    let (location, list) = unsafe {
        (
            Location::new(location),
            MapList::new(count, bases, begins, sizes, types, names, mappers),
        )
    };
    run_data(Directive::ExitData, location, device, &list, true);
}

#[unsafe(export_name = "__tgt_target_data_update_nowait_mapper_body")]
pub unsafe extern "C" fn __tgt_target_data_update_nowait_mapper(
    location: *const Ident,
    device: i64,
    count: i32,
    bases: *mut *mut c_void,
    begins: *const *mut c_void,
    sizes: *const i64,
    types: *const i64,
    names: *const *const c_char,
    mappers: *const *const c_void,
) {
    // SAFETY: the compiler passes arrays of `count` elements, and null or its own location.
    let (location, list) = unsafe {
        (
            Location::new(location),
            MapList::new(count, bases, begins, sizes, types, names, mappers),
        )
    };
    run_data(Directive::Update, location, device, &list, true);
}

/// The first half of entering, from `-openmp-hide-memory-transfer-latency`.
#[unsafe(export_name = "__tgt_target_data_begin_mapper_issue_body")]
pub unsafe extern "C" fn __tgt_target_data_begin_mapper_issue(
    location: *const Ident,
    device: i64,
    count: i32,
    bases: *mut *mut c_void,
    begins: *const *mut c_void,
    sizes: *const i64,
    types: *const i64,
    names: *const *const c_char,
    mappers: *const *const c_void,
    handle: *mut *mut c_void,
) {
    // SAFETY: the compiler passes arrays of `count` elements, and null or its own location.
    let (location, list) = unsafe {
        (
            Location::new(location),
            MapList::new(count, bases, begins, sizes, types, names, mappers),
        )
    };
    let parked = or_stop(location, || {
        Ok(construct::start_entering_data(location, device, &list))
    });
    // SAFETY: the handle is one pointer on the caller's stack.
    unsafe { *handle = parked };
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn __tgt_target_data_begin_mapper_wait(
    _device: i64,
    handle: *mut *mut c_void,
) {
    or_stop(Location::NONE, || {
        // SAFETY: the first half filled the handle.
        unsafe { construct::finish_parked(&mut *handle) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn __tgt_mapper_num_components(handle: *mut c_void) -> i64 {
    // SAFETY: the handle is the one that the mapper was called with.
    unsafe { (*handle.cast::<Components>()).count() as i64 }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn __tgt_push_mapper_component(
    handle: *mut c_void,
    base: *mut c_void,
    begin: *mut c_void,
    size: i64,
    kind: i64,
    name: *const c_char,
) {
    let (base, begin, size, kind) = (
        base as usize,
        begin as usize,
        size as usize,
        MapType(kind as u64),
    );
    // SAFETY: the handle is the one that the mapper was called with, and the name is the compiler's.
    unsafe {
        (*handle.cast::<Components>()).push(Item {
            base,
            begin,
            size,
            kind,
            name: Name::new(name),
        })
    }
}
