//! One dispatch in progress: what its threads share, and which work-group each runs next.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::backlog::Backlog;
use super::executor::{Pool, linger};
use super::slice::Activity;
use super::standstill::{Attendance, Standstill, Verdict};
use super::workgroup::WorkGroup;
use crate::dispatch::{Dispatch, Kernel, Statistics};
use crate::lock::lock;
use crate::machine::{Fault, FaultKind, LongWait, Wait};

/// A work-group that does not poll could still be waiting for another. But each that starts takes
/// memory, so one more does only after this many instructions for each that is suspended.
const START_AFTER: u64 = 1 << 24;
/// The work-groups that a seeded schedule keeps suspended, to interleave them.
const INTERLEAVED: usize = 4;

pub struct Job {
    pub dispatch: Dispatch,
    pub kernel: Kernel,
    pub pool: Arc<Pool>,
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
    /// Towards [`START_AFTER`], since a work-group last started or ended.
    effort: u64,
    has_just_started: bool,
    standstill: Standstill,
    warning: Option<LongWait>,
    has_warned: bool,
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
pub struct Progress {
    pub ended: u64,
    pub unstarted: Range<u64>,
}

pub struct Decision {
    /// If any, the thread must suspend its work-group for this.
    pub switch_to: Option<Work>,
    pub suspended: usize,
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
        self.effort = 0;
        self.standstill.reset();
        Some(Work::Start(batch))
    }

    fn resume(&mut self) -> Option<Work> {
        let mut group = self.suspended.pop_front()?;
        self.standstill.begin_slice(&mut group.attendance);
        Some(Work::Resume(group))
    }

    fn available(&self) -> u64 {
        self.backlog.startable() + self.suspended.len() as u64
    }

    /// Whether a slice that was spent like this calls for another resident work-group.
    fn wants_start(&mut self, activity: Activity) -> bool {
        self.effort += match activity {
            Activity::Preempted => return self.suspended.len() < INTERLEAVED,
            Activity::Computing(instructions) => instructions,
            Activity::Synchronising => START_AFTER,
            // Taking turns with the suspended ones keeps the cost linear, whichever is waited for.
            _ => return !self.has_just_started || self.suspended.is_empty(),
        };
        self.effort >= START_AFTER * (self.suspended.len() as u64 + 1)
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
            backlog: Backlog::new(kernel.group_count(), kernel.resident_groups, pool.threads),
            suspended: VecDeque::new(),
            spare: Vec::new(),
            seats: 0,
            residents: 0,
            effort: 0,
            has_just_started: false,
            standstill: Standstill::default(),
            warning: None,
            has_warned: false,
            workers: 0,
            helpers: 0,
            is_caller_asleep: false,
            statistics: Statistics::default(),
            fault: None,
        };
        Self {
            dispatch,
            kernel,
            pool,
            has_failed: AtomicBool::new(false),
            is_shared: AtomicBool::new(false),
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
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
    pub fn finish(self: &Arc<Self>, ended: u64) -> Option<Work> {
        let mut state = lock(&self.state);
        state.backlog.ended += ended;
        state.residents -= 1;
        state.effort = 0;
        state.standstill.reset();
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
        (activity, attendance): (Activity, &mut Attendance),
        waits: impl FnOnce() -> Vec<Wait>,
    ) -> Result<Decision, Fault> {
        let mut state = lock(&self.state);
        state.backlog.ended += progress.ended;
        state.backlog.give_back(progress.unstarted);
        if progress.ended != 0 || !activity.is_idle() && activity != Activity::Preempted {
            state.standstill.reset();
        } else if activity.is_idle() {
            let (residents, patience) = (state.residents, self.dispatch.options.patience);
            if let Some(verdict) =
                state
                    .standstill
                    .note((activity, attendance), residents, patience, waits)
            {
                self.judge(&mut state, verdict)?;
            }
        }
        state.standstill.begin_slice(attendance);
        let started = state.wants_start(activity).then(|| state.start()).flatten();
        state.has_just_started = started.is_some();
        let decision = Decision {
            switch_to: started.or_else(|| state.resume()),
            suspended: state.suspended.len(),
        };
        self.publish(state);
        Ok(decision)
    }

    fn judge(
        &self,
        state: &mut State,
        Verdict {
            waits,
            is_certain,
            is_under_review,
        }: Verdict,
    ) -> Result<(), Fault> {
        if state.backlog.startable() != 0 {
            return Ok(());
        }
        let wait = LongWait {
            waits,
            resident_groups: state.residents,
            unstarted_groups: state.backlog.without_room(),
        };
        // With room on the card, a later kernel could still end the wait.
        if is_certain && wait.unstarted_groups != 0 && !self.pool.has_other_jobs() {
            return Err(FaultKind::TooManyGroups(wait).into());
        }
        if !is_under_review && !std::mem::replace(&mut state.has_warned, true) {
            state.warning = Some(wait);
        }
        Ok(())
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
            .prepare(&self.kernel, self.dispatch.options.check, seat)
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
