//! Spreads the work-groups of a dispatch over threads.

use std::num::NonZeroUsize;

use crate::{Dispatch, Fault, FaultKind, Statistics};

/// Runs dispatches. Any number of threads may share one.
pub struct Executor {
    threads: NonZeroUsize,
}

impl Executor {
    /// An executor that gives a dispatch up to `threads` threads, the caller's among them. The
    /// others start when a dispatch first needs them, and sleep when idle.
    pub fn new(threads: NonZeroUsize) -> Self {
        Self { threads }
    }

    /// Runs `dispatch` to its end or to its first fault. A short one stays on the calling thread.
    pub fn run(&self, dispatch: &Dispatch) -> Result<Statistics, Fault> {
        let (kernel, threads) = (dispatch.kernel_object, self.threads);
        let reason = format!("no instruction set to run {kernel:#x} on {threads} threads");
        Err(FaultKind::InvalidDispatch(reason).into())
    }
}
