//! One dispatch in progress: what its threads share, and which work-group each runs next.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::admission::{Admission, Choice};
use super::backlog::Backlog;
use super::executor::{Pool, linger};
use super::slice::Activity;
use super::standstill::{Attendance, Standstill};
use super::workgroup::WorkGroup;
use crate::dispatch::{Dispatch, Kernel, Statistics};
use crate::lock::lock;
use crate::machine::{Fault, FaultKind, LongWait, Wait};
use crate::observe::check::{Checks, Task, Verdict};

pub struct Job {
    pub dispatch: Dispatch,
    pub kernel: Kernel,
    pub pool: Arc<Pool>,
    /// Present if the dispatch is checked.
    task: Option<Arc<Task>>,
    has_failed: AtomicBool,
    /// Whether the dispatch has run for long enough to repay waking other threads.
    is_shared: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
}

type Groups = Vec<Box<WorkGroup>>;

struct State {
    backlog: Backlog,
    suspended: VecDeque<Box<WorkGroup>>,
    /// Storage for work-groups that is not in use, and how much has been set up in all.
    spare: Groups,
    seats: usize,
    /// Work-groups that have started and not ended.
    residents: u64,
    admission: Admission,
    standstill: Standstill,
    warning: Option<LongWait>,
    workers: usize,
    /// The pool's threads that work here, or have been asked to.
    helpers: usize,
    is_caller_asleep: bool,
    statistics: Statistics,
    fault: Option<Fault>,
}

pub enum Work {
    Start(Range<u64>),
    Resume(Box<WorkGroup>),
}

/// What a thread has got through since it last took work.
#[derive(Default)]
pub struct Progress {
    pub ended: u64,
    /// As for [`Admission::note_end`].
    pub was_unaided: bool,
    pub unstarted: Range<u64>,
}

pub struct Decision {
    /// If any, the thread must suspend its work-group for this.
    pub switch_to: Option<Work>,
    pub suspended: usize,
    /// Whether the work-group's next slice must show what it does to memory.
    pub is_examined: bool,
}

/// What the thread that called the executor is to do.
pub enum Next {
    Work,
    Warn(LongWait),
    End(Result<Statistics, Fault>, Groups),
}

impl State {
    fn start(&mut self) -> Option<Work> {
        let batch = self.backlog.take()?;
        self.residents += 1;
        self.standstill.reset();
        Some(Work::Start(batch))
    }

    fn resume(&mut self) -> Option<Work> {
        self.suspended.pop_front().map(Work::Resume)
    }

    fn note(&mut self, progress: Progress) {
        self.backlog.ended += progress.ended;
        self.backlog.give_back(progress.unstarted);
        if progress.ended != 0 {
            self.admission.note_end(progress.was_unaided);
            self.standstill.reset();
        }
    }

    fn available(&self) -> u64 {
        self.backlog.startable() + self.suspended.len() as u64
    }

    fn is_over(&self) -> bool {
        self.fault.is_some() || self.backlog.is_done()
    }

    fn needs_caller(&self) -> bool {
        match self.is_over() {
            true => self.workers == 0,
            false => self.warning.is_some() || self.available() != 0,
        }
    }
}

impl Job {
    pub fn new(dispatch: Dispatch, kernel: Kernel, pool: Arc<Pool>) -> Self {
        let state = State {
            backlog: Backlog::new(kernel.grid.groups(), kernel.resident_groups, pool.threads),
            suspended: VecDeque::new(),
            spare: Vec::new(),
            seats: 0,
            residents: 0,
            admission: Admission::new(kernel.cheap_groups),
            standstill: Standstill::default(),
            warning: None,
            workers: 0,
            helpers: 0,
            is_caller_asleep: false,
            statistics: Statistics::default(),
            fault: None,
        };
        let begin = |checks: &Checks| checks.tracker.begin(dispatch.kernel_object, kernel.grid);
        Self {
            task: dispatch.options.checks.as_ref().map(begin),
            dispatch,
            kernel,
            pool,
            has_failed: AtomicBool::new(false),
            is_shared: AtomicBool::new(false),
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    fn checks(&self) -> Option<(&Checks, &Arc<Task>)> {
        self.dispatch
            .options
            .checks
            .as_ref()
            .zip(self.task.as_ref())
    }

    /// Makes the checks that must wait until the dispatch has ended.
    pub fn end_checks(&self) -> Result<(), Fault> {
        self.checks()
            .into_iter()
            .for_each(|(checks, _)| std::thread::sleep(checks.linger));
        let stops = |checks: &Checks, race: &Fault| checks.reviewer.review(race) == Verdict::Stop;
        let race = self
            .checks()
            .and_then(|(checks, task)| checks.tracker.end(task).filter(|race| stops(checks, race)));
        race.map_or(Ok(()), Err)
    }

    /// Unlocks, and calls on other threads if there is anything for them to do.
    fn publish(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        let mut available = if state.is_over() {
            0
        } else {
            state.available()
        };
        if state.is_caller_asleep && state.needs_caller() {
            self.changed.notify_one();
            available = available.saturating_sub(1);
        }
        let wanted = available.min((self.pool.threads - 1 - state.helpers) as u64) as usize;
        if wanted != 0 && self.is_shared.load(Relaxed) {
            state.helpers += wanted;
            drop(state);
            self.pool.request(self, wanted);
        }
    }

    /// From now on, other threads join in.
    pub fn share(self: &Arc<Self>) {
        if !self.is_shared.load(Relaxed) {
            self.is_shared.store(true, Relaxed);
            self.publish(lock(&self.state));
        }
    }

    /// Fails if the dispatch must stop.
    pub fn check_cancelled(&self) -> Result<(), Fault> {
        let cancel = self.dispatch.options.cancel.as_ref();
        match self.has_failed.load(Relaxed) || cancel.is_some_and(|cancel| cancel.load(Relaxed)) {
            true => Err(FaultKind::Cancelled.into()),
            false => Ok(()),
        }
    }

    /// Counts a thread in until it [leaves](Self::leave), and gives it its first work.
    pub fn join(self: &Arc<Self>) -> Option<Work> {
        let mut state = lock(&self.state);
        state.workers += 1;
        self.take(state)
    }

    /// Gives more work to a thread whose last work-group has ended.
    pub fn finish(self: &Arc<Self>, progress: Progress) -> Option<Work> {
        let mut state = lock(&self.state);
        state.note(progress);
        state.residents -= 1;
        self.take(state)
    }

    fn take(self: &Arc<Self>, mut state: MutexGuard<'_, State>) -> Option<Work> {
        let work = (!state.is_over())
            .then(|| state.resume().or_else(|| state.start()))
            .flatten();
        self.publish(state);
        work
    }

    /// Decides how a thread goes on after a slice of its work-group, whose waves stand at `waits`.
    pub fn review(
        self: &Arc<Self>,
        progress: Progress,
        (activity, executed): (Activity, u64),
        attendance: &mut Attendance,
        waits: impl FnOnce() -> Vec<Wait>,
    ) -> Decision {
        let mut state = lock(&self.state);
        state.note(progress);
        let (residents, has_room) = (state.residents, state.backlog.startable() != 0);
        if !activity.is_idle() && activity != Activity::Preempted {
            state.standstill.reset();
        } else if activity.is_idle() && !has_room {
            let (patience, unstarted_groups) =
                (self.dispatch.options.patience, state.backlog.without_room());
            if let Some(waits) = state
                .standstill
                .note(attendance, residents, patience, waits)
            {
                state.warning = Some(LongWait {
                    waits,
                    resident_groups: residents,
                    unstarted_groups,
                });
            }
        }
        let decision = Decision {
            switch_to: match state
                .admission
                .choose(activity, executed, residents, has_room)
            {
                Choice::GoOn => None,
                Choice::Resume => state.resume(),
                Choice::Start => state.start(),
            },
            suspended: state.suspended.len(),
            is_examined: state.standstill.is_examining(),
        };
        self.publish(state);
        decision
    }

    pub fn suspend(self: &Arc<Self>, group: Box<WorkGroup>) {
        let mut state = lock(&self.state);
        state.suspended.push_back(group);
        self.publish(state);
    }

    /// Storage for a work-group of this dispatch.
    pub fn storage(&self) -> Result<Box<WorkGroup>, Fault> {
        let mut state = lock(&self.state);
        if let Some(group) = state.spare.pop() {
            return Ok(group);
        }
        let seat = state.seats;
        state.seats += 1;
        drop(state);
        let mut group = self.pool.take_group();
        group
            .prepare(&self.kernel, self.checks(), seat)
            .map_err(|error| {
                let what = format!(
                    "the registers and stacks of {} resident work-groups ({error})",
                    seat + 1
                );
                FaultKind::OutOfHostMemory(what)
            })?;
        Ok(group)
    }

    pub fn put_aside(&self, storage: Box<WorkGroup>) {
        lock(&self.state).spare.push(storage);
    }

    pub fn take_warning(&self) -> Option<LongWait> {
        lock(&self.state).warning.take()
    }

    /// Counts a thread out. All that its work-groups wrote must have landed.
    pub fn leave(
        self: &Arc<Self>,
        outcome: Result<Statistics, Fault>,
        storage: Option<Box<WorkGroup>>,
        is_helper: bool,
    ) {
        let mut state = lock(&self.state);
        match outcome {
            Ok(own) => {
                state.statistics.wave_instructions += own.wave_instructions;
                state.statistics.interpreted_instructions += own.interpreted_instructions;
            }
            Err(fault) => {
                state.fault.get_or_insert(fault);
                self.has_failed.store(true, Relaxed);
            }
        }
        state.spare.extend(storage);
        state.workers -= 1;
        state.helpers -= usize::from(is_helper);
        self.publish(state);
    }

    /// Lets the thread that called the executor sleep until it is needed.
    pub fn wait(&self) -> Next {
        linger(|| !lock(&self.state).needs_caller());
        let mut state = lock(&self.state);
        state.is_caller_asleep = true;
        let state = self
            .changed
            .wait_while(state, |state| !state.needs_caller());
        let mut state = state.unwrap_or_else(PoisonError::into_inner);
        state.is_caller_asleep = false;
        if !state.is_over() {
            return state.warning.take().map_or(Next::Work, Next::Warn);
        }
        let mut groups = std::mem::take(&mut state.spare);
        groups.extend(state.suspended.drain(..));
        Next::End(
            state.fault.clone().map_or(Ok(state.statistics), Err),
            groups,
        )
    }
}
