//! A simulated AMD GPU: its memory, its queues and copy engines, and reports of what went wrong.
//!
//! A [`FrontEnd`] presents it to a program, as an HSA runtime (`sim-hsa`) or as the kernel driver
//! beneath AMD's own (`sim-kfd`). The front end owns all state, and turns a [`Failure`] into what
//! its interface reports.

mod agent;
pub mod aql;
pub mod config;
pub mod copy;
pub mod exit;
mod failure;
pub mod fences;
mod front_end;
pub mod kernel;
pub mod leaks;
pub mod memory;
pub mod model;
mod profile;
pub mod report;
pub mod scheduler;
pub mod stats;
pub mod thread;

pub use agent::{Agent, Gpu, MAX_GPUS};
pub use failure::{Failure, FaultReason, MemoryFault, QueueError};
pub use front_end::{FrontEnd, Machine};
pub use kernel::MAX_WORKITEMS as MAX_WORKGROUP_SIZE;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic aborts the process, so no poisoned lock is ever seen for long.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The time with which packets and copies are stamped, in nanoseconds.
pub fn timestamp() -> u64 {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `now` is valid for writes.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
