//! The host threads, and the storage that they keep between dispatches.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::job::{Job, Next};
use super::permits::Permits;
use super::worker;
use super::workgroup::WorkGroup;
use crate::dispatch::{Dispatch, Kernel, Statistics};
use crate::jit::Frame;
use crate::lock::lock;
use crate::machine::memory::Landings;
use crate::machine::{Fault, LongWait};

/// Runs dispatches. Any number of threads may share one.
pub struct Executor(Arc<Pool>);

/// Starts a thread, and says whether it could. Without it, a dispatch only takes longer.
pub type Spawner = fn(Box<dyn FnOnce() + Send>) -> bool;

pub struct Pool {
    pub threads: usize,
    pub permits: Permits,
    pub landings: Arc<Landings>,
    spawn: Spawner,
    state: Mutex<State>,
    wanted: Condvar,
}

#[derive(Default)]
#[expect(clippy::vec_box, reason = "they are large, and move between threads")]
struct State {
    /// One entry for each helper that a job has asked for.
    requests: VecDeque<Arc<Job>>,
    helpers: usize,
    /// Those of them that have no job.
    idle: usize,
    frames: Vec<Box<Frame>>,
    groups: Vec<Box<WorkGroup>>,
    closed: bool,
}

/// Yields the processor for as long as a condition holds, but not much longer than it would take to
/// sleep and be woken.
pub fn linger(mut is_pending: impl FnMut() -> bool) {
    const LONGEST: Duration = Duration::from_micros(60);
    let mut start = None;
    while is_pending() && start.get_or_insert_with(Instant::now).elapsed() < LONGEST {
        thread::yield_now();
    }
}

impl Executor {
    /// An executor that runs kernels on up to `threads` threads at once, its callers' among them. It
    /// starts up to one fewer itself, when a dispatch first needs them, and they sleep when idle.
    pub fn new(threads: NonZeroUsize) -> Self {
        Self::with_spawner(threads, |work| thread::Builder::new().spawn(work).is_ok())
    }

    /// As [`new`](Self::new), for a caller that has its own way to start threads.
    pub fn with_spawner(threads: NonZeroUsize, spawn: Spawner) -> Self {
        Self(Arc::new(Pool {
            spawn,
            threads: threads.get(),
            permits: Permits::new(threads.get()),
            landings: Arc::default(),
            state: Mutex::default(),
            wanted: Condvar::new(),
        }))
    }

    /// Runs `dispatch` to its end or to its first fault. A short one stays on the calling thread.
    /// If it has only polled for its [patience](crate::Options::patience), `warn` is called once.
    /// It goes on, since the host or another dispatch could still end the wait.
    pub fn run(
        &self,
        dispatch: &Dispatch,
        mut warn: impl FnMut(&LongWait),
    ) -> Result<Statistics, Fault> {
        let kernel = Kernel::new(dispatch)?;
        let job = Arc::new(Job::new(dispatch.clone(), kernel, Arc::clone(&self.0)));
        let mut next = Next::Work;
        let (outcome, groups) = loop {
            match next {
                Next::Work => worker::work(&job, Some(&mut warn)),
                Next::Warn(wait) => warn(&wait),
                Next::End(outcome, groups) => break (outcome, groups),
            }
            next = job.wait();
        };
        let mut groups = groups.into_iter();
        let mut state = lock(&self.0.state);
        state.requests.retain(|request| !Arc::ptr_eq(request, &job));
        let room = (2 * self.0.threads).saturating_sub(state.groups.len());
        state.groups.extend(groups.by_ref().take(room));
        drop(state);
        let checked = job.end_checks();
        outcome.and_then(|statistics| checked.map(|()| statistics))
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        lock(&self.0.state).closed = true;
        self.0.wanted.notify_all();
    }
}

impl Pool {
    pub fn take_frame(&self) -> Box<Frame> {
        let kept = lock(&self.state).frames.pop();
        kept.unwrap_or_default()
    }

    pub fn keep_frame(&self, frame: Box<Frame>) {
        let mut state = lock(&self.state);
        if state.frames.len() < 2 * self.threads {
            state.frames.push(frame);
        }
    }

    pub fn take_group(&self) -> Box<WorkGroup> {
        lock(&self.state).groups.pop().unwrap_or_default()
    }

    /// Asks `count` of the pool's threads to join `job`.
    pub fn request(self: &Arc<Self>, job: &Arc<Job>, count: usize) {
        let mut state = lock(&self.state);
        for _ in 0..count {
            state.requests.push_back(Arc::clone(job));
        }
        while state.helpers < self.threads - 1 && state.idle < state.requests.len() {
            let pool = Arc::clone(self);
            if !(self.spawn)(Box::new(move || pool.serve())) {
                break;
            }
            state.helpers += 1;
            state.idle += 1;
        }
        drop(state);
        self.wanted.notify_all();
    }

    fn next_request(&self) -> Option<Arc<Job>> {
        let is_idle = |state: &mut State| state.requests.is_empty() && !state.closed;
        // Kernels tend to come one after another.
        linger(|| is_idle(&mut lock(&self.state)));
        let state = self.wanted.wait_while(lock(&self.state), is_idle);
        let mut state = state.unwrap_or_else(PoisonError::into_inner);
        state.idle -= 1;
        state.requests.pop_front()
    }

    fn serve(&self) {
        while let Some(job) = self.next_request() {
            worker::work(&job, None);
            lock(&self.state).idle += 1;
        }
    }
}
