//! Runs one work-group at a time: its waves take turns, and meet at barriers.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;

use super::heat::Heat;
use super::job::Job;
use super::stall::Stall;
use crate::group::{Fallible, Group};
use crate::jit::{self, Resumption, Round};
use crate::kernel::Placement;
use crate::program::Translation;
use crate::step::Stop;
use crate::translate::Variant;
use crate::wave::{Bits, Wave, Waves};
use crate::{Fault, FaultKind, Statistics, interpret};

/// Instructions after which a wave gives way at its next jump, since not every spin sleeps.
const TURN: u64 = 4096;

/// Instructions for which a work-group is interpreted before its waves move to compiled code. Waves
/// that start there give better code, so a short group is left to finish.
const PATIENCE: u64 = 2 * TURN;

/// The storage that a thread needs for a work-group, kept between dispatches.
#[derive(Default)]
pub struct Workspace {
    waves: Waves,
    group: Box<Group>,
}

/// One thread's part in a dispatch.
pub struct Runner<'a> {
    job: &'a Arc<Job>,
    code: Translation<'a>,
    waves: &'a mut [Wave],
    group: &'a mut Group,
    heat: Heat,
    /// Where waves start in compiled code, if their IDs are irregular and if they are ramps.
    entries: [Resumption; 2],
    /// A bit for each wave of the current work-group that has not ended.
    live: u64,
    /// Those of them that do not wait at a barrier.
    running: u64,
    /// In the current work-group.
    interpreted: u64,
    executed: u64,
    next_poll: u64,
}

impl<'a> Runner<'a> {
    pub fn new(job: &'a Arc<Job>, Workspace { waves, group }: &'a mut Workspace) -> Self {
        let (dispatch, wave_size) = (&job.dispatch, job.kernel.wave_size);
        let workitems: usize = dispatch.workgroup_size.map(usize::from).iter().product();
        let count = workitems.div_ceil(wave_size.lanes());

        group.attach(dispatch, count * wave_size.lanes());

        let code = dispatch.program.translation(Variant {
            wave_size,
            check: dispatch.options.check,
            flushes: job.kernel.flushes_denormals(),
        });
        Self {
            job,
            code,
            waves: waves.first(count),
            group,
            heat: Heat::new(code, job.kernel.entry, dispatch.options.compilation),
            entries: Default::default(),
            live: 0,
            running: 0,
            interpreted: 0,
            executed: 0,
            next_poll: 0,
        }
    }

    pub fn statistics(&self) -> Statistics {
        Statistics {
            wave_instructions: self.executed,
            interpreted_instructions: self.group.interpreted,
        }
    }

    pub fn run_batch(&mut self, mut batch: Range<u64>) -> Result<(), Fault> {
        while let Some(number) = batch.next() {
            self.run_group(number, &mut batch)?;
        }
        Ok(())
    }

    fn run_group(&mut self, number: u64, later: &mut Range<u64>) -> Result<(), Fault> {
        let count = self.start(number);
        let seed = self.job.dispatch.options.schedule_seed;
        let mut random = seed.map(|seed| Rng::with_seed(seed ^ number << 32));
        let mut stall = Stall::new(self.job);
        loop {
            let (before, is_watched) = (self.running, stall.is_suspected());
            match &mut random {
                None => self.run_round(is_watched)?,
                Some(random) => self.run_shuffled_round(random, is_watched)?,
            }
            let has_moved_on = self.running != before;
            // A stalled thread runs few instructions, and must still notice a fault elsewhere.
            if self.executed >= self.next_poll || !has_moved_on {
                self.next_poll = self.executed + TURN / 4;
                self.job.poll(self.executed)?;
            }
            if has_moved_on {
                stall.reset();
            } else if stall.is_endless(&self.waves[..count], &mut self.group.spaces) {
                self.deadlock().map_or(Ok(()), Err)?;
            }
            if stall.is_stalled() && !later.is_empty() {
                self.job.take_back(std::mem::take(later));
            }
            // A wave that has ended holds up no barrier.
            if self.live == 0 {
                return Ok(());
            }
            if self.running == 0 {
                self.running = self.live;
                self.group.checker.release_barrier();
            }
        }
    }

    /// Returns how many waves the work-group has.
    fn start(&mut self, number: u64) -> usize {
        let Job {
            dispatch, kernel, ..
        } = &**self.job;
        let (placement, size) = (
            Placement::new(dispatch, kernel, number),
            kernel.wave_size.lanes(),
        );
        let (count, ids) = (
            placement.workitems().div_ceil(size),
            kernel.id_forms(&placement),
        );
        let entry = &mut self.entries[usize::from(!ids.0.is_empty())];
        if self.heat.is_hot() && !entry.is_compiled() {
            *entry = self.code.jit().start(self.code, kernel.entry, ids);
        }
        for (index, wave) in self.waves[..count].iter_mut().enumerate() {
            kernel.start(wave, index * size, &placement);
            wave.resumption = *entry;
            if !entry.is_compiled() {
                ids.write_out(wave);
            }
        }
        self.live = (1 << count) - 1;
        (self.running, self.interpreted, self.group.placement) = (self.live, 0, placement);
        if dispatch.options.check {
            self.group.checker.start_group();
        }
        count
    }

    /// Gives each wave a turn, in order.
    #[inline(always)]
    fn run_round(&mut self, is_watched: bool) -> Result<(), Fault> {
        let mut round = Round {
            waiting: self.running,
            stopped: 0,
            ended: 0,
            budget: TURN as i64,
            executed: 0,
        };
        loop {
            // SAFETY: the waves were started by this runner, which has attached the group.
            let left = (!is_watched)
                .then(|| unsafe { round.hasten(self.waves, self.group) })
                .flatten();
            let Some(wave) = Bits(round.waiting).next() else {
                break;
            };
            round.waiting &= !(1 << wave);
            self.run_turn(wave, TURN, left, is_watched)?;
        }
        self.running &= !round.stopped;
        self.live &= !round.ended;
        self.executed += round.executed;
        Ok(())
    }

    /// Gives each wave a turn of a drawn length, in a drawn order.
    fn run_shuffled_round(&mut self, random: &mut Rng, is_watched: bool) -> Result<(), Fault> {
        let mut order: Vec<_> = Bits(self.running).collect();
        random.shuffle(&mut order);
        order.into_iter().try_for_each(|wave| {
            self.run_turn(wave, 1 << random.u32(..=TURN.ilog2()), None, is_watched)
        })
    }

    /// Runs a wave until it stops, or jumps after `turn` instructions. One that `is_watched` for a
    /// stall is interpreted, since compiled code does not keep all its registers. A turn that has
    /// begun has some instructions `left`.
    #[inline(never)]
    fn run_turn(
        &mut self,
        index: usize,
        turn: u64,
        left: Option<i64>,
        is_watched: bool,
    ) -> Result<(), Fault> {
        let (wave, group, mut budget) = (
            &mut self.waves[index],
            &mut *self.group,
            left.unwrap_or(turn as i64),
        );
        let stop = if wave.resumption.is_compiled() && !is_watched {
            // SAFETY: the wave was started by this runner, which has attached the group.
            unsafe { jit::run(self.code, wave, group, &mut budget, left.is_some()) }
        } else {
            self.interpret(index, &mut budget, is_watched)
        };
        self.executed += (turn as i64 - budget) as u64;
        match stop.map_err(|failure| self.group.fault(&self.waves[index], *failure))? {
            Stop::Yield => return Ok(()),
            Stop::Barrier => {}
            Stop::End => self.live &= !(1 << index),
        }
        self.running &= !(1 << index);
        Ok(())
    }

    fn interpret(&mut self, index: usize, budget: &mut i64, is_watched: bool) -> Fallible<Stop> {
        let (wave, turn) = (&mut self.waves[index], *budget);
        if wave.resumption.is_compiled() {
            // SAFETY: the dispatch holds the program.
            unsafe { jit::leave(wave) };
        }
        let stop = interpret::run(self.code, wave, self.group, budget)?;
        self.heat.note(self.code, (turn - *budget) as u64);
        self.interpreted += (turn - *budget) as u64;
        let is_due = self.heat.is_hot() && self.interpreted >= PATIENCE && !is_watched;
        if is_due && stop != Stop::End && !self.group.checker.is_tainted(wave) {
            jit::enter(self.code, wave);
        }
        Ok(stop)
    }

    /// The fault of waves that wait at a barrier, if any do, for others that spin for ever.
    #[cold]
    fn deadlock(&mut self) -> Option<Fault> {
        const BARRIER_LENGTH: u64 = 4;
        let mut site = |waves: u64, behind: u64| {
            let wave = &mut self.waves[Bits(waves).next()?];
            if wave.resumption.is_compiled() {
                // SAFETY: the dispatch holds the program.
                unsafe { jit::leave(wave) };
            }
            Some(
                self.group
                    .site(wave.pc - behind, wave.first_workitem as usize),
            )
        };
        Some(Fault {
            kind: FaultKind::BarrierDeadlock {
                absent: site(self.running, 0)?,
            },
            site: site(self.live & !self.running, BARRIER_LENGTH)?,
        })
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        self.group.spaces.detach();
    }
}
