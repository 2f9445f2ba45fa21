//! Completion signals: armed with 1, and brought to 0 by the work that they stand for.

use std::ops::Range;

use super::bindings::*;
use super::{Agent, Hsa, call};
use crate::Result;

pub(crate) struct Signal {
    pub(super) hsa: Hsa,
    pub(super) handle: hsa_signal_t,
}

#[derive(Clone, Copy)]
pub(crate) enum Waiting {
    Spinning,
    Sleeping,
}

impl Signal {
    pub fn new(hsa: Hsa) -> Result<Self> {
        let mut handle = hsa_signal_t::default();
        // SAFETY: no consumers means that any agent may wait on it.
        unsafe { call!(hsa, hsa_signal_create(0, 0, std::ptr::null(), &mut handle)) }?;
        Ok(Self { hsa, handle })
    }

    /// Only for a signal that nothing waits on, since a silent store wakes nobody.
    #[inline]
    pub fn arm(&self) {
        // SAFETY: the handle is live.
        unsafe { self.hsa.0.hsa_signal_silent_store_relaxed(self.handle, 1) }
    }

    /// Positive while the work is pending, and negative if a copy failed.
    #[inline]
    pub fn value(&self) -> i64 {
        // SAFETY: the handle is live.
        unsafe { self.hsa.0.hsa_signal_load_scacquire(self.handle) }
    }

    /// Gives the value once it is below 1, or earlier: at the timeout, or for no reason.
    #[inline]
    pub fn wait(&self, ticks: u64, waiting: Waiting) -> i64 {
        let state = match waiting {
            Waiting::Spinning => hsa_wait_state_t::HSA_WAIT_STATE_ACTIVE,
            Waiting::Sleeping => hsa_wait_state_t::HSA_WAIT_STATE_BLOCKED,
        };
        let below = hsa_signal_condition_t::HSA_SIGNAL_CONDITION_LT;
        // SAFETY: the handle is live.
        unsafe {
            self.hsa
                .0
                .hsa_signal_wait_scacquire(self.handle, below, 1, ticks, state)
        }
    }

    /// When the packet that completed this signal ran, in system ticks. Its queue must be timed.
    pub fn packet_ticks(&self, agent: Agent) -> Result<Range<u64>> {
        let mut time = hsa_amd_profiling_dispatch_time_t::default();
        // SAFETY: the handles are live.
        unsafe {
            call!(
                self.hsa,
                hsa_amd_profiling_get_dispatch_time(agent.handle, self.handle, &mut time)
            )
        }?;
        Ok(time.start..time.end)
    }

    /// When the copy that completed this signal ran. Needs [`Hsa::time_copies`].
    pub fn copy_ticks(&self) -> Result<Range<u64>> {
        let mut time = hsa_amd_profiling_async_copy_time_t::default();
        // SAFETY: the handle is live.
        unsafe {
            call!(
                self.hsa,
                hsa_amd_profiling_get_async_copy_time(self.handle, &mut time)
            )
        }?;
        Ok(time.start..time.end)
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and is not used again.
        unsafe { self.hsa.0.hsa_signal_destroy(self.handle) };
    }
}
