//! Runs one work-group at a time: its waves take turns, and meet at barriers.

use fastrand::Rng;

use super::cycle::{Fingerprints, Journal, Snapshot};
use super::heat::Heat;
use super::slice::{Activity, SHORT_WAIT, Slice};
use super::workgroup::{Readiness, WorkGroup};
use crate::dispatch::{Compilation, Dispatch, Kernel};
use crate::jit::{Frame, Jit, Resumption};
use crate::machine::{Bits, Fallible, Fault, FaultKind, MAX_WAVES, Reg, Site, Wait, Wave};
use crate::observe::profile::{Sampler, Stretch};
use crate::step::Stop;

/// Instructions after which a wave gives way at its next jump, since not every spin sleeps.
const TURN: i64 = 4096;

/// The most instructions by which a wave overruns a turn: more than a round of most wait loops.
const OVERRUN: u32 = 128;

/// Instructions for which a work-group is interpreted before its waves move to compiled code. Waves
/// that start there give better code, so a short group is left to finish.
const WARM_UP: u64 = 2 * TURN as u64;

/// The rounds after which a proof of a cycle starts afresh, in case the work-group had yet to enter
/// the cycle. It gives up at the last.
const PROOF_ROUNDS: [u32; 3] = [8, 56, 256];

/// One thread's means of running a dispatch's work-groups. Each work-group that is passed in must have
/// been started by a runner of the same dispatch, and have lent its memory to the frame.
pub struct Runner<'a> {
    dispatch: &'a Dispatch,
    kernel: &'a Kernel,
    jit: Jit<'a>,
    pub frame: &'a mut Frame,
    heat: Heat,
    /// Where waves start in compiled code, if their IDs are irregular and if they are even.
    entries: [Resumption; 2],
    jitter: Rng,
    sampler: Option<Sampler<'a>>,
    /// A count of instructions.
    pub executed: u64,
}

impl<'a> Runner<'a> {
    pub fn new(dispatch: &'a Dispatch, kernel: &'a Kernel, frame: &'a mut Frame) -> Self {
        let (program, options) = (&dispatch.program, &dispatch.options);
        let jit = program.jit(kernel.variant, options.checks.is_some());
        let steps_always = options
            .checks
            .as_ref()
            .is_some_and(|checks| checks.finds_nan);
        let compilation = if steps_always {
            Compilation::Never
        } else {
            options.compilation
        };
        frame.may_skip_retries = options.checks.is_none() && options.profile.is_none();
        let waves = kernel.grid.groups().saturating_mul(kernel.waves as u64);
        let balance = || program.heat(kernel.variant, options.checks.is_some(), kernel.entry);
        Self {
            dispatch,
            kernel,
            jit,
            frame,
            heat: Heat::new(jit.code, compilation, waves, balance),
            entries: Default::default(),
            jitter: Rng::with_seed(0),
            sampler: options.profile.as_deref().map(Sampler::new),
            executed: 0,
        }
    }

    #[inline(always)]
    pub fn start(&mut self, group: &mut WorkGroup, number: u64) {
        let (kernel, placement) = (self.kernel, self.kernel.grid.placement(number));
        let size = kernel.variant.wave_size.lanes();
        let count = (placement.workitems() + size - 1) >> size.trailing_zeros();
        let is_even = kernel.has_even_ids(&placement);
        let entry = &mut self.entries[usize::from(is_even)];
        if self.heat.is_hot() && !entry.is_compiled() {
            *entry = self
                .jit
                .start(kernel.entry, if is_even { kernel.id_registers } else { 0 });
        }
        for (index, wave) in group.waves.as_mut()[..count].iter_mut().enumerate() {
            let first = index * size;
            kernel.start(wave, first, group.seat * kernel.waves + index, &placement);
            group.resumptions[index % MAX_WAVES] = *entry;
            for register in 0..kernel.id_registers {
                let (reg, id) = (Reg::V0.plus(register), |lane| {
                    kernel.workitem_id(register, first + lane, &placement)
                });
                match (is_even, entry.is_compiled()) {
                    (true, true) => Jit::set_first_lane(wave, reg, id(0)),
                    _ => wave.write(reg, id),
                }
            }
        }
        (group.readiness, group.placement) = (Readiness::all(count), placement);
        (group.interpreted, group.slice) = (0, Slice::default());
        group.random = self
            .dispatch
            .options
            .schedule_seed
            .map(|seed| Rng::with_seed(seed ^ number << 32));
        group.fingerprints.reset();
        if self.sampler.is_some() {
            group.stretches[..count].fill(Stretch::default());
        }
        let interpreter = &mut self.frame.interpreter;
        interpreter.memory.local.polls.start_group();
        interpreter
            .observers
            .tell(|observer| observer.start_group(placement));
    }

    /// Gives each wave a turn. Returns what the work-group was doing, if that ended its slice.
    #[inline(always)]
    pub fn run_round(&mut self, group: &mut WorkGroup) -> Result<Option<Activity>, Fault> {
        if group.fingerprints.is_suspected {
            return self.seek_cycle(group);
        }
        let before = self.executed;
        if group.random.is_some() {
            self.run_shuffled_turns(group)?;
        } else {
            let mut waiting = group.readiness.running;
            if self.sampler.is_none() {
                waiting = self.run_compiled_turns(group)?;
            }
            for index in Bits(waiting) {
                self.take_turn(group, index, TURN)?;
            }
        }
        if group.readiness.live == 0 {
            return Ok(None);
        }
        self.release_barrier(group);
        group.slice.executed += self.executed - before;
        if group
            .slice
            .is_over(&self.frame.interpreter.memory.local.polls.tally)
        {
            return Ok(Some(self.end_slice(group)));
        }
        let is_preempted = group
            .random
            .as_mut()
            .is_some_and(|random| random.u8(..4) == 0);
        Ok(is_preempted.then_some(Activity::Preempted))
    }

    /// Gives waves their turns for as long as they are compiled, in as few instructions as can be, since a turn
    /// is often short. Returns the waves that have yet to have theirs.
    #[inline(never)]
    fn run_compiled_turns(&mut self, group: &mut WorkGroup) -> Result<u64, Fault> {
        let (mut waiting, mut readiness) = (Bits(group.readiness.running), group.readiness);
        while let Some(index) = waiting.clone().next() {
            let (wave, resumption) = (
                &mut group.waves.as_mut()[index],
                &mut group.resumptions[index % MAX_WAVES],
            );
            if !resumption.is_compiled() {
                break;
            }
            let mut budget = TURN;
            // SAFETY: the dispatch has one `Jit`, and the frame has the work-group's stacks.
            let stop = unsafe { self.jit.run(wave, resumption, self.frame, &mut budget) };
            self.executed += (TURN - budget) as u64;
            match stop {
                Ok(Stop::Barrier) => readiness.running ^= 1 << index,
                Ok(Stop::End) => readiness.note(index, Stop::End),
                Ok(Stop::Yield) => readiness.note(index, self.overrun(group, index)?),
                Err(fault) => return Err(group.placement.fault(wave, *fault)),
            }
            waiting.next();
        }
        group.readiness = readiness;
        Ok(waiting.0)
    }

    #[inline(always)]
    fn release_barrier(&mut self, group: &mut WorkGroup) {
        if group.readiness.release_barrier() {
            self.frame
                .interpreter
                .observers
                .tell(|observer| observer.barrier());
        }
    }

    /// In a drawn order, and of drawn lengths.
    #[inline(never)]
    fn run_shuffled_turns(&mut self, group: &mut WorkGroup) -> Result<(), Fault> {
        let mut random = group.random.as_mut().map_or(Rng::with_seed(0), Rng::fork);
        let mut order: Vec<_> = Bits(group.readiness.running).collect();
        random.shuffle(&mut order);
        order
            .into_iter()
            .try_for_each(|index| self.take_turn(group, index, 1 << random.u32(..=TURN.ilog2())))
    }

    #[inline(always)]
    fn take_turn(&mut self, group: &mut WorkGroup, index: usize, length: i64) -> Result<(), Fault> {
        let mut stop = self.run_wave(group, index, length)?;
        if stop == Stop::Yield {
            stop = self.overrun(group, index)?;
        }
        group.readiness.note(index, stop);
        Ok(())
    }

    /// Now and then lets a wave go on a little. One that always gave way at the same point might
    /// always hold a lock there.
    #[inline(never)]
    fn overrun(&mut self, group: &mut WorkGroup, index: usize) -> Result<Stop, Fault> {
        let (draw, mut stop) = (self.jitter.u32(..), Stop::Yield);
        let end = self.executed
            + if draw % 8 == 0 {
                u64::from(draw / 8 % OVERRUN)
            } else {
                0
            };
        while stop == Stop::Yield && self.executed < end {
            stop = self.run_wave(group, index, (end - self.executed) as i64)?;
        }
        Ok(stop)
    }

    /// Runs a wave until it stops, or jumps after `length` instructions.
    #[inline(always)]
    fn run_wave(
        &mut self,
        group: &mut WorkGroup,
        index: usize,
        length: i64,
    ) -> Result<Stop, Fault> {
        match self.sampler {
            None => self.run_wave_unsampled(group, index, length),
            Some(_) => self.run_wave_sampled(group, index, length),
        }
    }

    /// Stops at the end of the wave's stretch too, and lets the profiler see one that is drawn.
    #[inline(never)]
    fn run_wave_sampled(
        &mut self,
        group: &mut WorkGroup,
        index: usize,
        length: i64,
    ) -> Result<Stop, Fault> {
        const PROFILED: &str = "the dispatch has a profile";
        let sampler = self.sampler.as_mut().expect(PROFILED);
        sampler.renew(&mut group.stretches[index]);
        let (stretch, before) = (group.stretches[index], self.executed);
        let (is_drawn, length) = (stretch.weight != 0, length.min(stretch.left));
        if is_drawn {
            let observers = &mut self.frame.interpreter.observers;
            sampler.lend(observers, (group.placement.id, index), stretch);
            let wave = &mut group.waves.as_mut()[index];
            // SAFETY: the dispatch has one `Jit`.
            unsafe { self.jit.leave(wave, &mut group.resumptions[index]) };
            // The wave goes back to compiled code as the stretch ends, unless all are drawn.
            group.interpreted = match stretch.weight {
                1 => 0,
                _ => WARM_UP - stretch.left as u64,
            };
        }
        let stop = self.run_wave_unsampled(group, index, length);
        let sampler = self.sampler.as_mut().expect(PROFILED);
        if is_drawn {
            sampler.take_back(&mut self.frame.interpreter.observers);
        }
        sampler.advance(&mut group.stretches[index], (self.executed - before) as i64);
        stop
    }

    #[inline(always)]
    fn run_wave_unsampled(
        &mut self,
        group: &mut WorkGroup,
        index: usize,
        length: i64,
    ) -> Result<Stop, Fault> {
        let (wave, resumption) = (
            &mut group.waves.as_mut()[index],
            &mut group.resumptions[index % MAX_WAVES],
        );
        let mut budget = length;
        let stop = if resumption.is_compiled() {
            // SAFETY: the dispatch has one `Jit`, and the frame has the work-group's stacks.
            unsafe { self.jit.run(wave, resumption, self.frame, &mut budget) }
        } else {
            self.interpret(wave, resumption, &mut group.interpreted, &mut budget)
        };
        self.executed += (length - budget) as u64;
        stop.map_err(|fault| group.placement.fault(wave, *fault))
    }

    #[inline(never)]
    fn interpret(
        &mut self,
        wave: &mut Wave,
        resumption: &mut Resumption,
        interpreted: &mut u64,
        budget: &mut i64,
    ) -> Fallible<Stop> {
        let (interpreter, length) = (&mut self.frame.interpreter, *budget);
        let stop = interpreter.run(self.jit.code, wave, budget)?;
        self.heat.note(self.jit.code, (length - *budget) as u64);
        *interpreted += (length - *budget) as u64;
        let is_due = self.heat.is_hot() && *interpreted >= WARM_UP && stop != Stop::End;
        if is_due && !interpreter.observers.is_stepping(wave) {
            *resumption = self.jit.enter(wave);
        }
        Ok(stop)
    }

    #[cold]
    fn end_slice(&mut self, group: &mut WorkGroup) -> Activity {
        let activity = group.slice.end(std::mem::take(
            &mut self.frame.interpreter.memory.local.polls.tally,
        ));
        match activity {
            Activity::Waiting => group.fingerprints.reset(),
            Activity::Polling { .. } if group.slice.waits < SHORT_WAIT => {}
            _ => Fingerprints::look(group, self.kernel.vector_registers),
        }
        activity
    }

    /// Spends a slice on a work-group that seems to repeat itself.
    #[cold]
    fn seek_cycle(&mut self, group: &mut WorkGroup) -> Result<Option<Activity>, Fault> {
        // Compiled code does not keep all its registers.
        for index in Bits(group.readiness.live) {
            // SAFETY: the dispatch has one `Jit`.
            unsafe {
                self.jit.leave(
                    &mut group.waves.as_mut()[index],
                    &mut group.resumptions[index],
                )
            };
        }
        group.interpreted = group.interpreted.max(WARM_UP);
        self.frame.interpreter.memory.land_additions();
        self.frame
            .interpreter
            .observers
            .0
            .push(Box::<Journal>::default());
        let is_cycle = self.prove_cycle(group);
        let journal = self
            .frame
            .interpreter
            .observers
            .take::<Journal>()
            .expect("it has just been added");
        let polls = &mut self.frame.interpreter.memory.local.polls;
        if !is_cycle? {
            group.fingerprints.proof_failed();
            polls.tally.updates += u32::from(journal.has_changed_global_memory);
            return Ok(None);
        }
        polls.tally = Default::default();
        match journal.reads_global_memory {
            true => Ok(Some(Activity::Stalled)),
            false => Err(self.deadlock(group)),
        }
    }

    fn journal(&mut self) -> &mut Journal {
        self.frame
            .interpreter
            .observers
            .find()
            .expect("a cycle is being sought")
    }

    fn prove_cycle(&mut self, group: &mut WorkGroup) -> Result<bool, Fault> {
        let live = group.readiness.live;
        for rounds in PROOF_ROUNDS {
            let snapshot = Snapshot::of(group, self.kernel.vector_registers);
            *self.journal() = Journal::default();
            for _ in 0..rounds {
                // From jump to jump, so that a short loop soon ends a round where it began one.
                for index in Bits(group.readiness.running) {
                    let stop = self.run_wave(group, index, 1)?;
                    group.readiness.note(index, stop);
                }
                self.release_barrier(group);
                let journal = self.journal();
                if journal.has_changed_global_memory || group.readiness.live != live {
                    return Ok(false);
                }
                // SAFETY: the frame still has this work-group's stacks.
                let are_stacks_unchanged = || unsafe { journal.are_stacks_unchanged() };
                if !journal.has_acted && snapshot.matches(group) && are_stacks_unchanged() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Whether a work-group that has ended seemed to wait, though nothing that it read changed.
    #[inline(always)]
    pub fn was_unaided(&self, group: &WorkGroup) -> bool {
        group.slice.has_polled() && !self.frame.interpreter.memory.local.polls.has_seen_a_change
    }

    /// Where a wave waits, as far as is known.
    fn site(&self, group: &mut WorkGroup, index: usize) -> Site {
        const BARRIER_BYTES: u64 = 4;
        let wave = &group.waves.as_mut()[index];
        // SAFETY: the dispatch has one `Jit`.
        let next = unsafe { self.jit.pc(wave, group.resumptions[index]) };
        let pc = match group.readiness.at_barrier() >> index & 1 {
            0 => self.frame.interpreter.memory.local.polls.sites[index].unwrap_or(next),
            _ => next - BARRIER_BYTES,
        };
        group.placement.site(pc, wave.first_workitem as usize)
    }

    pub fn waits(&self, group: &mut WorkGroup) -> Vec<Wait> {
        let live = group.readiness.live;
        let wait = |index: usize| Wait {
            site: self.site(group, index),
            is_at_barrier: group.readiness.at_barrier() >> index & 1 != 0,
            waves: 1,
        };
        Bits(live).map(wait).collect()
    }

    /// The fault of a work-group in a cycle that nobody else can break.
    fn deadlock(&self, group: &mut WorkGroup) -> Fault {
        let first = |waves: u64| Bits(waves).next();
        let spinning = self.site(group, first(group.readiness.running).unwrap_or(0));
        match first(group.readiness.at_barrier()) {
            Some(index) => Fault {
                kind: FaultKind::BarrierDeadlock { absent: spinning },
                site: self.site(group, index),
                return_address: 0,
            },
            None => Fault {
                kind: FaultKind::EndlessLoop,
                site: spinning,
                return_address: 0,
            },
        }
    }
}
