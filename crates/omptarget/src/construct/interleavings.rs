//! Runs constructs that share a mapping, in every order that loom finds with a few preemptions.
//! The host device stands in for a GPU, and runs each copy and kernel as late as it may.

use std::ptr::null;
use std::sync::LazyLock;

use loom::sync::{Condvar, Mutex};
use omprtl_amdgpu::Clauses;
use omprtl_amdgpu::source::Location;

use super::{Construct, TargetConstruct};
use crate::abi::{MapList, MapType};
use crate::backend::{Backend, HostKernel, Kernel};
use crate::device::TargetDevice;
use crate::mapping::Scope;

const THREADS: usize = 3;
const TO_AND_FROM: u64 = MapType::TO | MapType::FROM;

type Counts = [u32; THREADS];
type Function = unsafe extern "C" fn(*mut u32, usize);

/// How far a scenario has come, for kernels and threads to wait on.
struct Stage(Mutex<u32>, Condvar);

loom::lazy_static! {
    static ref STAGE: Stage = Stage(Mutex::new(0), Condvar::new());
}

fn reach(stage: u32) {
    *STAGE.0.lock().unwrap() = stage;
    STAGE.1.notify_all();
}

fn wait_for(stage: u32) {
    let mut current = STAGE.0.lock().unwrap();
    while *current < stage {
        current = STAGE.1.wait(current).unwrap();
    }
}

unsafe extern "C" fn increment(counts: *mut u32, index: usize) {
    // SAFETY: the region maps the array, and the index is within it.
    unsafe { *counts.add(index) += 1 };
}

/// Runs until another thread lets it end.
unsafe extern "C" fn increment_when_allowed(counts: *mut u32, index: usize) {
    reach(1);
    wait_for(2);
    // SAFETY: as in `increment`, the region maps the array and the index is within it.
    unsafe { increment(counts, index) };
}

/// A device, and the address of an array with a count for each thread.
#[derive(Clone, Copy)]
struct World(&'static TargetDevice, usize);

impl World {
    fn run(self, kind: u64, index: usize, start: impl FnOnce(&mut Construct, MapList)) {
        let mut addresses = [self.1, index].map(|word| word as *mut _);
        let sizes = [size_of::<Counts>() as i64, 8];
        let types = [kind, MapType::LITERAL].map(|kind| (kind | MapType::TARGET_PARAMETER) as i64);
        let addresses = addresses.as_mut_ptr();
        // SAFETY: each array has two elements, and outlives the construct.
        let list = unsafe {
            MapList::new(
                2,
                addresses,
                addresses,
                sizes.as_ptr(),
                types.as_ptr(),
                null(),
                null(),
            )
        };
        let mut construct = Construct::fresh(self.0);
        start(&mut construct, list);
        construct.complete().unwrap();
    }

    fn enter(self, kind: u64) {
        self.run(kind, 0, |construct, list| {
            construct.enter_data(&list, Scope::Data).unwrap()
        });
    }

    fn exit(self, kind: u64) {
        self.run(kind, 0, |construct, list| {
            construct.exit_data(&list).unwrap()
        });
    }

    fn region(self, kind: u64, index: usize, waits: bool) {
        static KERNELS: LazyLock<[Kernel; 2]> = LazyLock::new(|| {
            [increment as Function, increment_when_allowed]
                .map(|f| Kernel::Host(HostKernel::from_function(f)))
        });
        self.run(kind, index, |construct, list| {
            let target = TargetConstruct {
                location: Location::NONE,
                device: 0,
                id: 0,
                list,
                clauses: Clauses::default(),
                nowait: false,
                lists_environment: false,
            };
            target
                .launch(construct, &KERNELS[usize::from(waits)])
                .unwrap();
        });
    }
}

/// Runs each body on a thread, over counts that start at 100. Nothing may stay mapped.
fn check(bodies: &'static [fn(World, usize)], preemptions: usize, expected: Counts) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(preemptions);
    model.check(move || {
        let mut counts = [100u32; THREADS];
        let device = Box::into_raw(Box::new(TargetDevice::new(0, Backend::Host)));
        // SAFETY: the device is freed only after the threads have ended.
        let world = World(unsafe { &*device }, counts.as_mut_ptr() as usize);
        let start = |(index, body): (usize, &'static fn(World, usize))| {
            let thread = loom::thread::Builder::new().stack_size(1 << 16);
            thread.spawn(move || body(world, index)).unwrap()
        };
        let threads: Vec<_> = bodies.iter().enumerate().map(start).collect();
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
        assert_eq!(counts, expected);
        assert!(world.0.data.mappings().is_empty());
        // SAFETY: the box is the one from above, and its threads and constructs are gone.
        drop(unsafe { Box::from_raw(device) });
    });
}

fn region(world: World, index: usize) {
    world.region(TO_AND_FROM, index, false);
}

fn region_copying_always(world: World, index: usize) {
    world.region(TO_AND_FROM, index, false);
    world.enter(MapType::TO);
    world.exit(MapType::FROM | MapType::ALWAYS);
}

fn region_in_target_data(world: World, index: usize) {
    world.enter(MapType::TO);
    region(world, index);
    world.exit(MapType::FROM);
}

#[test]
fn three_regions_lose_no_write() {
    check(&[region, region, region], 2, [101; 3]);
}

#[test]
fn regions_and_data_constructs_lose_no_write() {
    check(&[region, region_in_target_data, region], 2, [101; 3]);
    check(
        &[region_in_target_data, region_in_target_data],
        4,
        [101, 101, 100],
    );
}

#[test]
fn a_copy_by_always_ends_before_the_memory_is_freed() {
    check(&[region_copying_always, region], 4, [101, 101, 100]);
}

/// The second thread has to get its data while the first kernel runs. The first is then not the last
/// holder, and must leave the host's array alone.
#[test]
fn sharing_data_never_waits_for_a_kernel_nor_copies_back_early() {
    fn first(world: World, index: usize) {
        world.region(TO_AND_FROM, index, true);
        reach(3);
    }
    fn second(world: World, index: usize) {
        wait_for(1);
        world.enter(MapType::TO);
        // SAFETY: the array is the model's, and no copy of it is in flight.
        unsafe { *(world.1 as *mut u32).add(index) = 42 };
        reach(2);
        wait_for(3);
        world.exit(0);
    }
    check(&[first, second], 4, [100, 42, 100]);
}

/// Here either thread may be the one that uploads.
#[test]
fn a_second_kernel_runs_beside_the_first() {
    fn waiting(world: World, index: usize) {
        world.region(TO_AND_FROM, index, true);
    }
    fn releasing(world: World, index: usize) {
        region(world, index);
        wait_for(1);
        reach(2);
    }
    check(&[waiting, releasing], 4, [101, 101, 100]);
}
