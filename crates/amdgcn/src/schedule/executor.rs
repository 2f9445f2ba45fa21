//! Spreads the work-groups of a dispatch over threads.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::job::Job;
use super::workgroup::Workspace;
use crate::kernel::Kernel;
use crate::{Dispatch, Fault, FaultKind, Statistics};

/// Runs dispatches. Any number of threads may share one.
pub struct Executor(Arc<Pool>);

/// Starts a thread, and says whether it could. Without it, a dispatch only takes longer.
pub type Spawner = fn(Box<dyn FnOnce() + Send>) -> bool;

pub struct Pool {
    pub threads: usize,
    spawn: Spawner,
    state: Mutex<State>,
    wanted: Condvar,
}

#[derive(Default)]
struct State {
    /// One entry for each helper that a job has asked for.
    requests: VecDeque<Arc<Job>>,
    helpers: usize,
    workspaces: Vec<Workspace>,
    closed: bool,
}

/// Nothing here is left inconsistent by a panic.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Yields the processor for as long as a condition holds, but not much longer than it would take to
/// sleep and be woken.
pub fn linger(mut is_pending: impl FnMut() -> bool) {
    const LONGEST: Duration = Duration::from_micros(60);
    let start = Instant::now();
    while is_pending() && start.elapsed() < LONGEST {
        thread::yield_now();
    }
}

impl Executor {
    /// An executor that gives a dispatch up to `threads` threads, the caller's among them. The
    /// others start when a dispatch first needs them, and sleep when idle.
    pub fn new(threads: NonZeroUsize) -> Self {
        Self::with_spawner(threads, |work| thread::Builder::new().spawn(work).is_ok())
    }

    /// As [`new`](Self::new), for a caller that has its own way to start threads.
    pub fn with_spawner(threads: NonZeroUsize, spawn: Spawner) -> Self {
        Self(Arc::new(Pool {
            spawn,
            threads: threads.get(),
            state: Mutex::default(),
            wanted: Condvar::new(),
        }))
    }

    /// Runs `dispatch` to its end or to its first fault. A short one stays on the calling thread.
    pub fn run(&self, dispatch: &Dispatch) -> Result<Statistics, Fault> {
        let kernel = Kernel::new(dispatch).map_err(FaultKind::InvalidDispatch)?;
        let job = Arc::new(Job::new(dispatch.clone(), kernel, Arc::clone(&self.0)));
        self.0.work_on(&job);
        if job.has_helpers() {
            lock(&self.0.state)
                .requests
                .retain(|request| !Arc::ptr_eq(request, &job));
        }
        job.wait()
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        lock(&self.0.state).closed = true;
        self.0.wanted.notify_all();
    }
}

impl Pool {
    fn work_on(&self, job: &Arc<Job>) {
        let mut workspace = lock(&self.state).workspaces.pop().unwrap_or_default();
        job.work(&mut workspace);
        let mut state = lock(&self.state);
        if state.workspaces.len() < 2 * self.threads {
            state.workspaces.push(workspace);
        }
    }

    /// Asks up to `count` of the pool's threads to join `job`.
    pub fn request(self: &Arc<Self>, job: &Arc<Job>, count: usize) {
        let mut state = lock(&self.state);
        for _ in 0..count.min(self.threads - 1) {
            state.requests.push_back(Arc::clone(job));
            if state.helpers < state.requests.len().min(self.threads - 1) {
                let pool = Arc::clone(self);
                state.helpers += usize::from((self.spawn)(Box::new(move || pool.serve())));
            }
        }
        drop(state);
        self.wanted.notify_all();
    }

    /// Gives `job` a thread beyond the pool's, for as long as it has work.
    pub fn lend_thread(self: &Arc<Self>, job: &Arc<Job>) {
        let (pool, job) = (Arc::clone(self), Arc::clone(job));
        (self.spawn)(Box::new(move || pool.work_on(&job)));
    }

    fn next_request(&self) -> Option<Arc<Job>> {
        let is_idle = |state: &mut State| state.requests.is_empty() && !state.closed;
        // Kernels tend to come one after another.
        linger(|| is_idle(&mut lock(&self.state)));
        let state = self.wanted.wait_while(lock(&self.state), is_idle);
        state
            .unwrap_or_else(PoisonError::into_inner)
            .requests
            .pop_front()
    }

    fn serve(&self) {
        while let Some(job) = self.next_request() {
            self.work_on(&job);
        }
    }
}
