//! What today's compilers call for `target` and its data constructs.

use std::ffi::{c_char, c_void};

use omprtl_amdgpu::Clauses;

use crate::abi::{self, Ident, Item, KernelArguments, MapList, MapType};
use crate::construct::{self, Construct, DataConstruct};
use crate::failure::fatal;
use crate::mapping::Components;
use crate::region::Region;
use crate::source::{Location, Name};

/// The clauses of a construct that gives only one dimension.
pub(super) fn simple_clauses(teams: i32, threads: i32) -> Clauses {
    Clauses {
        teams: [teams as u32, 0, 0],
        thread_limit: [threads as u32, 0, 0],
        ..Clauses::default()
    }
}

/// Returns 0 if the region ran on a device. Otherwise the program runs its host version.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __tgt_target_kernel(
    location: *const Ident,
    device: i64,
    teams: i32,
    threads: i32,
    id: *const c_void,
    arguments: *const KernelArguments,
) -> i32 {
    // SAFETY: the compiler's arguments. Fields are read one by one, as version 1 is shorter.
    let region = unsafe {
        let (location, a) = (Location::new(location), arguments);
        let mut clauses = simple_clauses(teams, threads);
        let mut nowait = false;
        match (*a).version {
            ..2 => {}
            2..=abi::NEWEST_KERNEL_ARGUMENTS => {
                nowait = (*a).flags & abi::KERNEL_FLAG_NOWAIT != 0;
                clauses.thread_limit = (*a).threads;
                clauses.dynamic_lds_bytes = (*a).dynamic_group_memory;
                if teams != -1 {
                    clauses.teams = (*a).teams;
                }
            }
            version => too_new(location, version),
        }
        clauses.trip_count = (*a).trip_count;
        let list = MapList::new(
            (*a).count as i32,
            (*a).bases,
            (*a).begins,
            (*a).sizes,
            (*a).types,
            (*a).names,
            (*a).mappers,
        );
        Region {
            location,
            device,
            id: id as usize,
            list,
            clauses,
            nowait,
        }
    };
    run_region(&region)
}

pub(super) fn run_region(region: &Region) -> i32 {
    if region.run() { 0 } else { -1 }
}

#[cold]
fn too_new(location: Location, version: u32) -> ! {
    let problem = format_args!(
        "the compiler passes kernel arguments of version {version}, and this runtime knows those up to {}. \
         Build with clang 16 to 22, or use the compiler's own libomptarget",
        abi::NEWEST_KERNEL_ARGUMENTS
    );
    fatal(location, problem)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn __tgt_target_nowait_query(slot: *mut *mut c_void) {
    // SAFETY: libomp passes the slot that the construct filled.
    unsafe { slot.as_mut().map(|slot| construct::poll(slot)) };
}

#[unsafe(no_mangle)]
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
    // SAFETY: the compiler's arguments.
    let (location, list) = unsafe {
        (
            Location::new(location),
            MapList::new(count, bases, begins, sizes, types, names, mappers),
        )
    };
    DataConstruct::Enter.run(location, device, &list, false);
}

#[unsafe(no_mangle)]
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
    // SAFETY: the compiler's arguments.
    let (location, list) = unsafe {
        (
            Location::new(location),
            MapList::new(count, bases, begins, sizes, types, names, mappers),
        )
    };
    DataConstruct::Exit.run(location, device, &list, false);
}

#[unsafe(no_mangle)]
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
    // SAFETY: the compiler's arguments.
    let (location, list) = unsafe {
        (
            Location::new(location),
            MapList::new(count, bases, begins, sizes, types, names, mappers),
        )
    };
    DataConstruct::Update.run(location, device, &list, false);
}

/// This and the next two leave out the four dependence arguments. Only clang 19 and later pass
/// them, always empty, because the surrounding task carries the dependences.
#[unsafe(no_mangle)]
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
    // SAFETY: the compiler's arguments.
    let (location, list) = unsafe {
        (
            Location::new(location),
            MapList::new(count, bases, begins, sizes, types, names, mappers),
        )
    };
    DataConstruct::Enter.run(location, device, &list, true);
}

#[unsafe(no_mangle)]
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
    // SAFETY: the compiler's arguments.
    let (location, list) = unsafe {
        (
            Location::new(location),
            MapList::new(count, bases, begins, sizes, types, names, mappers),
        )
    };
    DataConstruct::Exit.run(location, device, &list, true);
}

#[unsafe(no_mangle)]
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
    // SAFETY: the compiler's arguments.
    let (location, list) = unsafe {
        (
            Location::new(location),
            MapList::new(count, bases, begins, sizes, types, names, mappers),
        )
    };
    DataConstruct::Update.run(location, device, &list, true);
}

/// The first half of entering, from `-openmp-hide-memory-transfer-latency`.
#[unsafe(no_mangle)]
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
    // SAFETY: the compiler's arguments.
    let (location, list) = unsafe {
        (
            Location::new(location),
            MapList::new(count, bases, begins, sizes, types, names, mappers),
        )
    };
    let construct = DataConstruct::Enter.start(location, device, &list, false);
    // SAFETY: the handle is one pointer on the caller's stack.
    unsafe { *handle = construct.map_or(std::ptr::null_mut(), Construct::park) };
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn __tgt_target_data_begin_mapper_wait(
    _device: i64,
    handle: *mut *mut c_void,
) {
    // SAFETY: the first half filled the handle.
    unsafe { construct::finish_parked(&mut *handle) }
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
