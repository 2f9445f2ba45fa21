//! Runs constructs that share a mapping on the host device, in every order that loom finds with a
//! few preemptions. A thread can be stopped at each lock, copy and kernel.

use std::ptr::null;
use std::sync::atomic::Ordering::Relaxed;

use loom::sync::atomic::AtomicUsize;
use omprtl_amdgpu::Clauses;

use crate::abi::{MapList, MapType};
use crate::backend::{Backend, Kernel, host};
use crate::construct::{Construct, DataConstruct};
use crate::device::Device;
use crate::region::Region;
use crate::source::Location;

loom::lazy_static! {
    static ref STEPS: AtomicUsize = AtomicUsize::new(0);
}

thread_local! {
    static IS_MODEL: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

pub fn let_others_run() {
    if IS_MODEL.get() {
        STEPS.fetch_add(1, Relaxed);
    }
}

unsafe extern "C" fn increment(counts: *mut u32, index: usize) {
    let_others_run();
    // SAFETY: the region maps the array, and the index is within it.
    unsafe { *counts.add(index) += 1 };
    let_others_run();
}

const THREADS: usize = 3;

/// A device, and the address of an array with a count for each thread.
#[derive(Clone, Copy)]
struct World(&'static Device, usize);

impl World {
    fn with_list(self, kind: u64, index: usize, action: impl FnOnce(MapList)) {
        let mut addresses = [self.1, index].map(|word| word as *mut _);
        let sizes = [size_of::<[u32; THREADS]>() as i64, 8];
        let types = [kind, MapType::LITERAL].map(|kind| (kind | MapType::TARGET_PARAMETER) as i64);
        let addresses = addresses.as_mut_ptr();
        // SAFETY: each array has two elements, and outlives the action.
        action(unsafe {
            MapList::new(
                2,
                addresses,
                addresses,
                sizes.as_ptr(),
                types.as_ptr(),
                null(),
                null(),
            )
        });
    }

    fn data(self, construct: DataConstruct, kind: u64) {
        self.with_list(kind, 0, |list| {
            construct
                .start_on(self.0, Location::NONE, &list, false)
                .finish()
        });
    }

    fn region(self, index: usize, nowait: bool) {
        static KERNEL: std::sync::LazyLock<Kernel> =
            std::sync::LazyLock::new(|| Kernel::Host(host::Kernel::from_function(increment)));
        self.with_list(MapType::TO | MapType::FROM, index, |list| {
            let (location, clauses) = (Location::NONE, Clauses::default());
            let mut construct = Construct::new(self.0, location);
            Region {
                location,
                device: 0,
                id: 0,
                list,
                clauses,
                nowait,
            }
            .launch(&mut construct, &KERNEL)
            .unwrap();
            construct.finish();
        });
    }
}

/// Each thread adds 1 to its own count, on the device. No write may be lost, and nothing may stay mapped.
fn check(bodies: &'static [fn(World, usize)]) {
    IS_MODEL.set(true);
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(3);
    model.check(move || {
        let mut counts = [100u32; THREADS];
        let device = Box::into_raw(Box::new(Device::new(0, Backend::Host)));
        // SAFETY: the device is freed only after the threads have ended.
        let world = World(unsafe { &*device }, counts.as_mut_ptr() as usize);
        let start = |(index, body): (usize, &'static fn(World, usize))| {
            loom::thread::spawn(move || body(world, index))
        };
        let threads: Vec<_> = bodies.iter().enumerate().map(start).collect();
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
        assert_eq!(counts[..bodies.len()], [101; THREADS][..bodies.len()]);
        assert!(
            world
                .0
                .mappings
                .with_table(|table| table.mappings().next().is_none())
        );
        // SAFETY: as above. An idle construct only compares the address.
        drop(unsafe { Box::from_raw(device) });
    });
}

fn region(world: World, index: usize) {
    world.region(index, false);
}

fn region_nowait(world: World, index: usize) {
    world.region(index, true);
}

fn region_in_target_data(world: World, index: usize) {
    world.data(DataConstruct::Enter, MapType::TO);
    world.region(index, false);
    world.data(DataConstruct::Exit, MapType::FROM);
}

#[test]
fn three_regions() {
    check(&[region, region, region_nowait]);
}

#[test]
fn regions_and_data_constructs() {
    check(&[region, region_in_target_data, region]);
}

#[test]
fn two_data_constructs() {
    check(&[region_in_target_data, region_in_target_data]);
}
