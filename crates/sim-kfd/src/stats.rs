//! The counters of `OMPRTL_SIM_STATS`.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use sim_gpu::stats::{self, FIRST_OWN};

use crate::driver::Driver;
use crate::ioctl::CALLS;

/// What only the driver counts.
#[derive(Clone, Copy)]
pub enum DriverCounter {
    Ioctls,
    Waits,
    SdmaPackets,
    BlitDispatches,
    ScratchRequests,
    SvmCoarseGrainedCalls,
    LiveEvents,
}

const NAMES: [&str; DriverCounter::LiveEvents as usize + 1] = [
    "ioctls",
    "waits",
    "sdma_packets",
    "blit_dispatches",
    "scratch_requests",
    "svm_coarse_grained_calls",
    "live_events",
];

const FIRST_CALL: usize = FIRST_OWN + NAMES.len();

/// The amount that takes one away.
pub const MINUS_ONE: u64 = u64::MAX;

pub struct Counters([AtomicU64; FIRST_CALL + CALLS.len()]);

impl Counters {
    pub fn new() -> Self {
        Self([const { AtomicU64::new(0) }; _])
    }

    pub fn get(&self, index: usize) -> u64 {
        self.0[index].load(Relaxed)
    }

    pub fn bump(&self, index: usize, amount: u64) {
        self.0[index].fetch_add(amount, Relaxed);
    }

    pub fn add(&self, counter: DriverCounter, amount: u64) {
        self.bump(FIRST_OWN + counter as usize, amount);
    }

    /// `call` is an index into [`CALLS`].
    pub fn count_call(&self, call: usize) {
        self.bump(FIRST_CALL + call, 1);
    }
}

fn own_names() -> impl Iterator<Item = &'static str> {
    NAMES
        .into_iter()
        .chain(CALLS.iter().map(|call| call.counter))
}

/// The counter called `name`. All are 0 until the driver is opened.
pub fn by_name(name: &str) -> Option<u64> {
    let index = stats::index_of(name, own_names())?;
    Some(Driver::existing().map_or(0, |driver| driver.counters.get(index)))
}

impl Driver {
    pub fn write_statistics(&self) {
        if let Some(path) = &self.machine.config.stats {
            stats::write_file(path, self.gpus().len(), own_names(), by_name);
        }
    }
}
