//! Runs one work-group at a time: its waves take turns, and meet at barriers.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;

use super::blocks::Blocks;
use super::job::Job;
use super::stall::Stall;

use crate::gang::{Bits, Gang, MAX_LANES};
use crate::kernel::Placement;
use crate::step::{Flow, Group};
use crate::translate::Variant;
use crate::{Fault, FaultKind, Site};

/// Instructions after which waves give way at their next jump, since not every spin sleeps.
const TURN: u64 = 1024;

/// Instructions after which waves that run without the others repay setting those aside.
const ISOLATION_DELAY: u64 = 128;

/// The storage that a thread needs for a work-group, kept between dispatches.
#[derive(Default)]
pub struct Workspace {
    gangs: Vec<Box<Gang>>,
    group: Box<Group>,
}

/// One thread's part in a dispatch.
pub struct Runner<'a> {
    job: &'a Arc<Job>,
    gangs: &'a mut [Box<Gang>],
    group: &'a mut Group,
    /// How many of the gangs the current work-group has.
    used: usize,
    blocks: Blocks<'a>,
    pub executed: u64,
    next_poll: u64,
}

impl<'a> Runner<'a> {
    pub fn new(job: &'a Arc<Job>, Workspace { gangs, group }: &'a mut Workspace) -> Self {
        let (dispatch, wave_size) = (&job.dispatch, job.kernel.wave_size);
        let workitems: usize = dispatch.workgroup_size.map(usize::from).iter().product();
        gangs.resize_with(gangs.len().max(workitems.div_ceil(MAX_LANES)), Gang::new);
        group
            .spaces
            .attach(dispatch, workitems.next_multiple_of(wave_size.lanes()));
        let variant = Variant {
            wave_size,
            check: dispatch.options.check,
            flushes: job.kernel.flushes_denormals(),
        };
        Self {
            job,
            gangs,
            group,
            used: 0,
            blocks: Blocks::new(&dispatch.program, variant),
            executed: 0,
            next_poll: 0,
        }
    }

    pub fn run_batch(&mut self, mut batch: Range<u64>) -> Result<(), Fault> {
        while let Some(number) = batch.next() {
            self.run_group(number, &mut batch)?;
        }
        Ok(())
    }

    fn run_group(&mut self, number: u64, later: &mut Range<u64>) -> Result<(), Fault> {
        self.start(number);
        let seed = self.job.dispatch.options.schedule_seed;
        let mut random = seed.map(|seed| Rng::with_seed(seed ^ number << 32));
        let mut stall = Stall::new(self.job);
        loop {
            let has_moved_on = match &mut random {
                None => (0..self.used).try_fold(false, |any, gang| {
                    Ok::<_, Fault>(any | self.run_round(gang)?)
                })?,
                Some(random) => self.run_shuffled_round(random)?,
            };
            // A stalled thread runs few instructions, and must still notice a fault elsewhere.
            if self.executed >= self.next_poll || !has_moved_on {
                self.next_poll = self.executed + TURN;
                self.job.poll(self.executed)?;
            }
            let gangs = &mut self.gangs[..self.used];
            if gangs.iter().any(|gang| gang.waves.parked != 0) {
                if has_moved_on {
                    stall.reset();
                } else if stall.is_endless(gangs, &mut self.group.spaces) {
                    self.deadlock().map_or(Ok(()), Err)?;
                }
                if stall.is_stalled() && !later.is_empty() {
                    self.job.take_back(std::mem::take(later));
                }
                continue;
            }
            // A wave that has ended holds up no barrier.
            if gangs.iter().all(|gang| gang.waves.live == 0) {
                return Ok(());
            }
            gangs
                .iter_mut()
                .for_each(|gang| gang.waves.parked = gang.waves.live);
            self.group.checker.release_barrier();
            stall.reset();
        }
    }

    fn start(&mut self, number: u64) {
        let Job {
            dispatch, kernel, ..
        } = &**self.job;
        let placement = Placement::new(dispatch, kernel, number);
        self.used = placement.workitems().div_ceil(MAX_LANES);
        for (index, gang) in self.gangs[..self.used].iter_mut().enumerate() {
            kernel.start(gang, index * MAX_LANES, &placement);
            (gang.waves.parked, gang.waves.active) = (gang.waves.all, 0);
        }
        self.group.placement = placement;
        if dispatch.options.check {
            self.group.checker.start_group();
        }
    }

    /// Gives each wave of a gang a turn. Returns whether any ended or reached a barrier.
    #[inline(always)]
    fn run_round(&mut self, gang: usize) -> Result<bool, Fault> {
        let (mut due, mut has_moved_on) = (u8::MAX, false);
        loop {
            let waves = &mut self.gangs[gang].waves;
            let Some(wave) = Bits((due & waves.parked).into()).next() else {
                return Ok(has_moved_on);
            };
            waves.pc = waves.pcs[wave];
            waves.rejoin(waves.pc, 0);
            due &= !waves.active;
            has_moved_on |= self.run_turn(gang, TURN)?;
        }
    }

    /// Gives each wave of the work-group a turn alone, of a drawn length and in a drawn order.
    fn run_shuffled_round(&mut self, random: &mut Rng) -> Result<bool, Fault> {
        let parked =
            |gang: usize| Bits(self.gangs[gang].waves.parked.into()).map(move |wave| (gang, wave));
        let mut order: Vec<_> = (0..self.used).flat_map(parked).collect();
        random.shuffle(&mut order);
        let mut has_moved_on = false;
        for (gang, wave) in order {
            let waves = &mut self.gangs[gang].waves;
            (waves.pc, waves.active) = (waves.pcs[wave], 1 << wave);
            // The other waves are hidden, so that none joins this one.
            let others = std::mem::take(&mut waves.parked) & !waves.active;
            let turn = 1 << random.u32(..=TURN.ilog2());
            has_moved_on |= self.run_turn(gang, turn)?;
            self.gangs[gang].waves.parked |= others;
        }
        Ok(has_moved_on)
    }

    /// Runs the active waves until they stop, or jump after `turn` instructions. Returns whether
    /// they ended or reached a barrier.
    fn run_turn(&mut self, gang: usize, turn: u64) -> Result<bool, Fault> {
        let (gang, group) = (&mut *self.gangs[gang], &mut *self.group);
        let blocks = &mut self.blocks;
        let mut stop = blocks.run(gang, group, turn.min(ISOLATION_DELAY));
        if stop.0 == Flow::Jump && turn > ISOLATION_DELAY {
            // Serial code runs in one wave while the others wait at a barrier, or have ended.
            stop = match gang.waves.parked == 0 && gang.waves.active != gang.waves.all {
                true => gang.in_isolation(|gang| blocks.run(gang, group, 4 * turn)),
                false => blocks.run(gang, group, turn),
            };
        }
        let (flow, from) = stop;
        let waves = &mut gang.waves;
        self.executed += std::mem::take(&mut waves.executed);
        match flow {
            Flow::Fault => return Err(group.take_fault(from, gang.first_workitem as usize)),
            Flow::End => waves.live &= !waves.active,
            Flow::Barrier => {}
            Flow::Next | Flow::Jump | Flow::Sleep => waves.parked |= waves.active,
        }
        waves.leave(waves.active, waves.pc);
        Ok(matches!(flow, Flow::End | Flow::Barrier))
    }

    /// The fault of waves that wait at a barrier, if any do, for others that spin for ever.
    #[cold]
    fn deadlock(&self) -> Option<Fault> {
        const BARRIER_LENGTH: u64 = 4;
        let site = |is_waiting: bool| -> Option<Site> {
            self.gangs[..self.used].iter().find_map(|gang| {
                let waves = &gang.waves;
                let set = if is_waiting {
                    waves.live & !waves.parked
                } else {
                    waves.parked
                };
                let wave = Bits(set.into()).next()?;
                let pc = waves.pcs[wave] - if is_waiting { BARRIER_LENGTH } else { 0 };
                Some(
                    self.group
                        .site(pc, gang.first_workitem as usize + wave * gang.wave_size()),
                )
            })
        };
        Some(Fault {
            kind: FaultKind::BarrierDeadlock {
                absent: site(false)?,
            },
            site: site(true)?,
        })
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        self.group.spaces.detach();
    }
}
