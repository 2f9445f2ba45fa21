//! A resident work-group: all that must be kept while it is suspended.

use std::io;
use std::sync::Arc;

use fastrand::Rng;

use super::cycle::Fingerprints;
use super::slice::Slice;
use super::standstill::Attendance;
use crate::dispatch::Kernel;
use crate::interpreter::Interpreter;
use crate::jit::Resumption;
use crate::machine::memory::LocalMemory;
use crate::machine::{MAX_WAVES, Placement, Waves};
use crate::observe::Observers;
use crate::observe::check::{Checker, Checks, Task};
use crate::observe::profile::Stretch;
use crate::step::Stop;

/// Which waves can run, as a bit for each.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Readiness {
    /// Those that have not ended.
    pub live: u64,
    /// Those of them that do not wait at the barrier.
    pub running: u64,
}

impl Readiness {
    pub fn all(waves: usize) -> Self {
        let live = (1 << waves) - 1;
        Self {
            live,
            running: live,
        }
    }

    #[inline(always)]
    pub fn note(&mut self, wave: usize, stop: Stop) {
        self.running &= !(u64::from(stop != Stop::Yield) << wave);
        self.live &= !(u64::from(stop == Stop::End) << wave);
    }

    pub fn at_barrier(self) -> u64 {
        self.live & !self.running
    }

    /// Returns whether the barrier was complete. A wave that has ended holds up no barrier.
    #[inline(always)]
    pub fn release_barrier(&mut self) -> bool {
        let is_complete = self.running == 0 && self.live != 0;
        if is_complete {
            self.running = self.live;
        }
        is_complete
    }
}

#[derive(Default)]
pub struct WorkGroup {
    pub waves: Waves,
    pub resumptions: [Resumption; MAX_WAVES],
    /// Where each wave is in the sample that a profile takes.
    pub stretches: [Stretch; MAX_WAVES],
    pub readiness: Readiness,
    pub placement: Placement,
    /// Tells this storage from the rest of the dispatch's.
    pub seat: usize,
    /// A count of instructions.
    pub interpreted: u64,
    /// Draws a seeded schedule.
    pub random: Option<Rng>,
    pub slice: Slice,
    pub fingerprints: Fingerprints,
    pub attendance: Attendance,
    /// While the work-group runs, the interpreter has these two.
    local: LocalMemory,
    observers: Observers,
}

impl WorkGroup {
    /// Sets the storage up for a dispatch.
    pub fn prepare(
        &mut self,
        kernel: &Kernel,
        checks: Option<(&Checks, &Arc<Task>)>,
        seat: usize,
    ) -> io::Result<()> {
        self.waves.resize(kernel.waves)?;
        self.local.resize(kernel.local_sizes)?;
        let old = self.observers.take::<Checker>();
        self.observers.0.clear();
        if let Some((checks, task)) = checks {
            self.observers
                .0
                .push(Box::new(Checker::new(checks, task, old)));
        }
        (self.seat, self.attendance) = (seat, Attendance::default());
        Ok(())
    }

    /// Lends the interpreter the work-group's memory and observers, or takes them back.
    pub fn swap_with(&mut self, interpreter: &mut Interpreter) {
        interpreter.memory.swap_local(&mut self.local);
        std::mem::swap(&mut interpreter.observers, &mut self.observers);
    }
}
