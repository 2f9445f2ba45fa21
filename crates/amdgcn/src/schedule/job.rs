//! One dispatch in progress: what its threads share.

use std::cmp::Reverse;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::executor::{Pool, linger, lock};
use super::float_mode::DefaultFloatMode;
use super::workgroup::{Runner, Workspace};
use crate::kernel::Kernel;
use crate::{Dispatch, Fault, FaultKind, Statistics};

/// Wave instructions from which a dispatch repays waking another thread.
const WORTH_SHARING: u64 = 4000;
/// A card has no more work-groups resident at once, so a kernel cannot count on more.
const MAX_RESIDENT: usize = 1024;
/// Work-groups that a thread takes at once, so that it streams through adjacent memory.
const MAX_BATCH: u64 = 64;

pub struct Job {
    pub dispatch: Dispatch,
    pub kernel: Kernel,
    pool: Arc<Pool>,
    groups: u64,
    next_group: AtomicU64,
    has_helpers: AtomicBool,
    has_failed: AtomicBool,
    has_returns: AtomicBool,
    /// Threads whose work-group spins without effect.
    pub stalled: AtomicUsize,
    progress: Mutex<Progress>,
    left: Condvar,
}

#[derive(Default)]
struct Progress {
    threads: usize,
    statistics: Statistics,
    fault: Option<Fault>,
    /// Work-groups that a thread took, and gave back when it stalled.
    returned: Vec<Range<u64>>,
}

impl Job {
    pub fn new(dispatch: Dispatch, kernel: Kernel, pool: Arc<Pool>) -> Self {
        Self {
            groups: kernel
                .groups
                .map(u64::from)
                .into_iter()
                .fold(1, u64::saturating_mul),
            dispatch,
            kernel,
            pool,
            next_group: AtomicU64::new(0),
            has_helpers: AtomicBool::new(false),
            has_failed: AtomicBool::new(false),
            has_returns: AtomicBool::new(false),
            stalled: AtomicUsize::new(0),
            progress: Mutex::default(),
            left: Condvar::new(),
        }
    }

    /// Runs work-groups until none is left.
    pub fn work(self: &Arc<Self>, workspace: &mut Workspace) {
        lock(&self.progress).threads += 1;
        let result = catch_unwind(AssertUnwindSafe(|| {
            let _mode = DefaultFloatMode::new();
            let mut runner = Runner::new(self, workspace);
            while let Some(batch) = self.claim() {
                runner.run_batch(batch)?;
            }
            Ok(runner.statistics())
        }));
        let internal = || FaultKind::InvalidDispatch("the simulator failed internally".into());
        let mut progress = lock(&self.progress);
        match result.unwrap_or_else(|_| Err(internal().into())) {
            Ok(own) => {
                progress.statistics.wave_instructions += own.wave_instructions;
                progress.statistics.interpreted_instructions += own.interpreted_instructions;
            }
            Err(fault) => {
                progress.fault.get_or_insert(fault);
                self.has_failed.store(true, Relaxed);
            }
        }
        progress.threads -= 1;
        if self.has_helpers() {
            self.left.notify_all();
        }
    }

    /// The next work-groups in ascending order, which cross-team reductions rely on.
    fn claim(&self) -> Option<Range<u64>> {
        if self.has_failed.load(Relaxed) {
            return None;
        }
        if self.has_returns.load(Relaxed)
            && let Some(batch) = lock(&self.progress).returned.pop()
        {
            return Some(batch);
        }
        // Batches are small at both ends. A short OpenMP loop leaves all its work to the first teams.
        let from_nearer_end = self.unclaimed().min(self.next_group.load(Relaxed));
        let share = from_nearer_end / (4 * self.pool.threads as u64);
        let count = share.clamp(1, MAX_BATCH);
        let first = self.next_group.fetch_add(count, Relaxed);
        (first < self.groups).then(|| first..self.groups.min(first + count))
    }

    /// Takes back work-groups that a stalled thread has not started. It may be waiting for them.
    pub fn take_back(&self, batch: Range<u64>) {
        let returned = &mut lock(&self.progress).returned;
        returned.push(batch);
        returned.sort_by_key(|batch| Reverse(batch.start));
        self.has_returns.store(true, Relaxed);
    }

    fn unclaimed(&self) -> u64 {
        self.groups.saturating_sub(self.next_group.load(Relaxed))
    }

    pub fn has_helpers(&self) -> bool {
        self.has_helpers.load(Relaxed)
    }

    /// Called now and then by a thread that has run `executed` instructions. Fails if it must stop.
    pub fn poll(self: &Arc<Self>, executed: u64) -> Result<(), Fault> {
        let cancel = self.dispatch.options.cancel.as_ref();
        if self.has_failed.load(Relaxed) || cancel.is_some_and(|cancel| cancel.load(Relaxed)) {
            return Err(FaultKind::Cancelled.into());
        }
        if executed >= WORTH_SHARING && !self.has_helpers() {
            self.has_helpers.store(true, Relaxed);
            self.pool.request(self, self.unclaimed() as usize);
        }
        Ok(())
    }

    /// Called by a stalled thread. If all are stalled, they may be waiting for a work-group that a
    /// card would have started, so one more starts. Returns whether nothing is left to try.
    pub fn is_stuck(self: &Arc<Self>) -> bool {
        let (threads, has_returns) = {
            let progress = lock(&self.progress);
            (progress.threads, !progress.returned.is_empty())
        };
        if self.stalled.load(Relaxed) < threads {
            return false;
        }
        if (self.unclaimed() == 0 && !has_returns) || threads >= MAX_RESIDENT {
            return true;
        }
        self.has_helpers.store(true, Relaxed);
        self.pool.lend_thread(self);
        false
    }

    /// Waits for the other threads, once the caller's [`work`](Self::work) has returned.
    pub fn wait(&self) -> Result<Statistics, Fault> {
        linger(|| lock(&self.progress).threads > 0);
        let progress = self
            .left
            .wait_while(lock(&self.progress), |progress| progress.threads > 0);
        let mut progress = progress.unwrap_or_else(PoisonError::into_inner);

        progress.fault.take().map_or(Ok(progress.statistics), Err)
    }
}
