//! Whether a device has failed, and waking the threads that wait for it when it does.

use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use smallvec::SmallVec;

use crate::gpu::hsa::{Fault, Signal, Waiting};
use crate::sync::lock;

#[derive(Default)]
pub(crate) struct Health {
    /// Set once `fault` is, and never cleared.
    pub broken: AtomicBool,
    fault: OnceLock<Fault>,
    /// The signals on which threads sleep.
    slept_on: Mutex<SmallVec<[&'static Signal; 8]>>,
}

impl Health {
    #[inline]
    pub fn is_broken(&self) -> bool {
        self.broken.load(Ordering::Acquire)
    }

    /// The first fault. Only for a device that is broken.
    pub fn fault(&self) -> &Fault {
        self.fault.wait()
    }

    pub fn record(&self, fault: Fault) {
        // Later faults are usually echoes of the first.
        let _ = self.fault.set(fault);
        self.broken.store(true, Ordering::Release);
        // A faulted kernel never completes its signal, nor does the work behind it.
        for signal in lock(&self.slept_on).iter() {
            signal.abandon();
        }
    }

    /// Sleeps until the signal's work ends or the device breaks, and gives the signal's value.
    /// There is no timeout, since ROCr spins through the last millisecond before each.
    pub fn sleep_on(&self, signal: &'static Signal) -> i64 {
        lock(&self.slept_on).push(signal);
        let value = if self.is_broken() {
            signal.value()
        } else {
            signal.wait(u64::MAX, Waiting::Sleeping)
        };
        let mut slept_on = lock(&self.slept_on);
        if let Some(index) = slept_on.iter().position(|&other| ptr::eq(other, signal)) {
            slept_on.swap_remove(index);
        }
        value
    }
}
