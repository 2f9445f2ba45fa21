//! Completion signals: armed with 1, and brought to 0 by the work that they stand for.

use std::ffi::c_void;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::bindings::*;
use super::{Agent, Hsa, call};
use crate::Result;

/// Stands for an HSA signal between [`Signal::create`] and [`Signal::destroy`], and may be used
/// only then. It can be created again, so that others may keep a reference for ever.
pub(crate) struct Signal {
    pub(super) hsa: Hsa,
    handle: AtomicU64,
}

#[derive(Clone, Copy)]
pub(crate) enum Waiting {
    Spinning,
    Sleeping,
}

impl Signal {
    pub fn not_yet_created(hsa: Hsa) -> Self {
        Self {
            hsa,
            handle: AtomicU64::new(0),
        }
    }

    pub fn create(&self) -> Result<()> {
        let mut handle = hsa_signal_t::default();
        // SAFETY: no consumers means that any agent may wait on it.
        unsafe {
            call!(
                self.hsa,
                hsa_signal_create(0, 0, std::ptr::null(), &mut handle)
            )
        }?;
        self.handle.store(handle.handle, Relaxed);
        Ok(())
    }

    /// # Safety
    /// Neither a thread nor a GPU uses the signal until it is created again.
    pub unsafe fn destroy(&self) {
        // SAFETY: the caller says that the handle is not in use.
        unsafe { self.hsa.0.hsa_signal_destroy(self.handle()) };
    }

    #[inline]
    pub(super) fn handle(&self) -> hsa_signal_t {
        hsa_signal_t {
            handle: self.handle.load(Relaxed),
        }
    }

    /// Ends work that the host did itself.
    pub fn complete(&self) {
        // SAFETY: the handle is live.
        unsafe { self.hsa.0.hsa_signal_store_screlease(self.handle(), 0) }
    }

    /// Marks pending work as failed, which wakes the threads that wait for it. Work on a GPU
    /// goes on waiting, since it waits for 0.
    pub fn abandon(&self) {
        // SAFETY: the handle is live.
        unsafe { self.hsa.0.hsa_signal_cas_scacq_screl(self.handle(), 1, -1) };
    }

    /// Calls `action` on HSA's thread once the value is below 1. It must not block that thread.
    pub fn when_ended<F: FnOnce() + Send + 'static>(&self, action: F) -> Result<()> {
        unsafe extern "C" fn run<F: FnOnce()>(_: i64, action: *mut c_void) -> bool {
            // SAFETY: this is the box below, and HSA calls once, as we return false.
            let action = unsafe { Box::from_raw(action.cast::<F>()) };
            let _ = catch_unwind(AssertUnwindSafe(action));
            false
        }
        let below = hsa_signal_condition_t::HSA_SIGNAL_CONDITION_LT;
        let action = Box::into_raw(Box::new(action));
        // SAFETY: the handle is live, and HSA keeps the box only if the call succeeds.
        unsafe {
            call!(
                self.hsa,
                hsa_amd_signal_async_handler(
                    self.handle(),
                    below,
                    1,
                    Some(run::<F>),
                    action.cast()
                )
            )
            .inspect_err(|_| drop(Box::from_raw(action)))
        }
    }

    /// Only for a signal that nothing waits on, since a silent store wakes nobody.
    #[inline]
    pub fn arm(&self) {
        // SAFETY: the handle is live.
        unsafe { self.hsa.0.hsa_signal_silent_store_relaxed(self.handle(), 1) }
    }

    /// Positive while the work is pending, and negative if a copy failed.
    #[inline]
    pub fn value(&self) -> i64 {
        // SAFETY: the handle is live.
        unsafe { self.hsa.0.hsa_signal_load_scacquire(self.handle()) }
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
                .hsa_signal_wait_scacquire(self.handle(), below, 1, ticks, state)
        }
    }

    /// When the packet that completed this signal ran, in system ticks. Its queue must be timed.
    pub fn packet_ticks(&self, agent: Agent) -> Result<Range<u64>> {
        let mut time = hsa_amd_profiling_dispatch_time_t::default();
        // SAFETY: the handles are live.
        unsafe {
            call!(
                self.hsa,
                hsa_amd_profiling_get_dispatch_time(agent.handle, self.handle(), &mut time)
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
                hsa_amd_profiling_get_async_copy_time(self.handle(), &mut time)
            )
        }?;
        Ok(time.start..time.end)
    }
}
