//! One thread's part in a dispatch: it takes work from the job, and switches between work-groups.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::float_mode::DefaultFloatMode;
use super::job::{Decision, Job, Progress, Work};
use super::permits::Permit;
use super::runner::Runner;
use super::slice::Activity;
use super::workgroup::WorkGroup;
use crate::dispatch::Statistics;
use crate::machine::{Fault, FaultKind, LongWait};

/// These are in wave instructions. From here on, a dispatch repays waking another thread.
const WORTH_SHARING: u64 = 4000;
/// Between looks at whether the dispatch has been cancelled.
const CHECKPOINT: u64 = 1024;
/// After which another dispatch may have the thread's permit.
const PERMIT_LENGTH: u64 = 1 << 18;
/// For which additions may be held back.
const LANDING_INTERVAL: u64 = 1 << 22;

/// A wait that is shorter than this keeps the processor.
const SHORTEST_PAUSE: Duration = Duration::from_micros(30);
const LONGEST_SLEEP: Duration = Duration::from_millis(10);

type Warn<'a> = &'a mut dyn FnMut(&LongWait);

/// Works on the job until it has nothing to hand out. Only the thread that called the executor can `warn`.
pub fn work(job: &Arc<Job>, warn: Option<Warn>) {
    let (permit, is_helper) = (job.pool.permits.take(), warn.is_none());
    let Some(first) = job.join() else {
        return job.leave(Ok(Statistics::default()), None, is_helper);
    };
    let (mut frame, mut group) = (job.pool.take_frame(), None);
    frame.forget_code();
    frame
        .interpreter
        .memory
        .attach(&job.dispatch.memory, &job.pool.landings);
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let _mode = DefaultFloatMode::new();
        let mut worker = Worker {
            job,
            permit: &permit,
            warn: warn.map(|warn| warn as Warn),
            runner: Runner::new(&job.dispatch, &job.kernel, &mut frame),
            group: &mut group,
            checkpoint: 0,
            idleness: Idleness::default(),
        };
        worker.run(first).map(|()| worker.runner.executed)
    }));
    let interpreter = &mut frame.interpreter;
    group
        .iter_mut()
        .for_each(|group| group.swap_with(interpreter));
    interpreter.memory.detach();
    let interpreted_instructions = std::mem::take(&mut interpreter.executed);
    job.pool.keep_frame(frame);
    let outcome = outcome.unwrap_or_else(|_| Err(FaultKind::Internal.into()));
    let statistics = |wave_instructions| Statistics {
        wave_instructions,
        interpreted_instructions,
    };
    drop(permit);
    job.leave(outcome.map(statistics), group, is_helper);
}

/// The idle slices that a thread has run in a row.
#[derive(Default)]
struct Idleness {
    since: Option<Instant>,
    /// These two are since the thread last paused.
    slices: usize,
    may_be_counting: bool,
}

struct Worker<'a> {
    job: &'a Arc<Job>,
    permit: &'a Permit<'a>,
    warn: Option<Warn<'a>>,
    runner: Runner<'a>,
    /// It has lent its memory to the runner's frame. Between work-groups, it is storage for the next.
    group: &'a mut Option<Box<WorkGroup>>,
    /// The count of instructions at the last checkpoint.
    checkpoint: u64,
    idleness: Idleness,
}

impl Worker<'_> {
    fn run(&mut self, first: Work) -> Result<(), Fault> {
        let mut next = Some(first);
        while let Some(work) = next {
            let unstarted = match work {
                Work::Start(mut batch) => {
                    if self.group.is_none() {
                        self.adopt(self.job.storage()?);
                    }
                    let group = self.group.as_mut().expect("it has just been set");
                    self.runner
                        .start(group, batch.next().expect("a batch is not empty"));
                    batch
                }
                Work::Resume(group) => {
                    self.release()
                        .into_iter()
                        .for_each(|storage| self.job.put_aside(storage));
                    self.adopt(group);
                    0..0
                }
            };
            next = self.run_batch(unstarted)?;
        }
        Ok(())
    }

    fn adopt(&mut self, mut group: Box<WorkGroup>) {
        group.swap_with(&mut self.runner.frame.interpreter);
        *self.group = Some(group);
    }

    fn release(&mut self) -> Option<Box<WorkGroup>> {
        let mut group = self.group.take()?;
        group.swap_with(&mut self.runner.frame.interpreter);
        Some(group)
    }

    /// Runs the current work-group and then the `unstarted`, until they have ended or one is
    /// suspended. Returns the work that comes next.
    fn run_batch(&mut self, unstarted: Range<u64>) -> Result<Option<Work>, Fault> {
        let mut progress = Progress {
            unstarted,
            ..Progress::default()
        };
        loop {
            let group = self.group.as_mut().expect("a work-group is running");
            let activity = self.runner.run_round(group)?;
            if group.readiness.live == 0 {
                progress.ended += 1;
                progress.was_unaided |= self.runner.was_unaided(group);
                self.idleness.since = None;
                match progress.unstarted.next() {
                    Some(number) => self.runner.start(group, number),
                    None => break,
                }
            } else if let Some(activity) = activity
                && let Some(work) = self.end_slice(std::mem::take(&mut progress), activity)?
            {
                return Ok(Some(work));
            }
            self.pass_checkpoint()?;
        }
        self.pass_checkpoint()?;
        Ok(self.job.finish(progress))
    }

    #[inline(always)]
    fn pass_checkpoint(&mut self) -> Result<(), Fault> {
        let (last, now) = (self.checkpoint, self.runner.executed);
        if now - last < CHECKPOINT {
            return Ok(());
        }
        self.checkpoint = now;
        if now >= WORTH_SHARING {
            self.job.share();
        }
        if now / LANDING_INTERVAL != last / LANDING_INTERVAL {
            self.runner.frame.interpreter.memory.land_additions();
        }
        if now / PERMIT_LENGTH != last / PERMIT_LENGTH {
            self.permit.share();
        }
        self.job.check_cancelled()
    }

    /// Returns the work for which the current work-group has been suspended, if it has.
    #[cold]
    fn end_slice(&mut self, progress: Progress, activity: Activity) -> Result<Option<Work>, Fault> {
        self.pass_checkpoint()?;
        let group = self.group.as_mut().expect("a work-group is running");
        let mut attendance = std::mem::take(&mut group.attendance);
        let slice = (activity, group.slice.spent);
        let Decision {
            switch_to,
            suspended,
            is_examined,
        } = self.job.review(progress, slice, &mut attendance, || {
            self.runner.waits(group)
        });
        group.attendance = attendance;
        group.fingerprints.is_suspected |= is_examined && activity.is_idle();
        if switch_to.is_some() {
            self.release()
                .into_iter()
                .for_each(|group| self.job.suspend(group));
        }
        match activity {
            _ if matches!(switch_to, Some(Work::Start(_))) => self.idleness = Idleness::default(),
            Activity::Polling { is_tight: true } | Activity::Stalled => {
                self.idle(activity, suspended)
            }
            Activity::Preempted => {}
            _ => self.idleness = Idleness::default(),
        }
        if activity.is_idle()
            && let Some(warn) = &mut self.warn
            && let Some(wait) = self.job.take_warning()
        {
            warn(&wait);
        }
        self.job.check_cancelled().map(|()| switch_to)
    }

    /// Once the thread has found all the `suspended` work-groups idle too, it gives way to whatever
    /// they wait for. It sleeps only if that is proven to delay no count that would end a wait.
    fn idle(&mut self, activity: Activity, suspended: usize) {
        let idleness = &mut self.idleness;
        idleness.slices += 1;
        idleness.may_be_counting |= activity != Activity::Stalled;
        if idleness.slices <= suspended + 2 {
            return;
        }
        idleness.slices = 0;
        let waited = idleness.since.get_or_insert_with(Instant::now).elapsed();
        match std::mem::take(&mut idleness.may_be_counting) {
            // Giving up the processor can cost a whole time slice of the host's.
            _ if waited < SHORTEST_PAUSE => self.permit.share(),
            true => self.permit.lend(thread::yield_now),
            false => self
                .permit
                .lend(|| thread::sleep(LONGEST_SLEEP.min(waited / 8))),
        }
    }
}
