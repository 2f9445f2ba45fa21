//! Runs one work-group at a time: its waves take turns, and meet at barriers.

use std::sync::Arc;

use fastrand::Rng;

use super::job::Job;
use super::stall::Stall;
use crate::kernel::Placement;
use crate::step::{Flow, Group, Step};
use crate::translate::Variant;
use crate::wave::{Lanes, Wave};
use crate::{Fault, FaultKind, Site};

/// Instructions after which a wave gives way at its next jump, since not every spin sleeps.
const TURN: u64 = 2048;
/// The longest turn under a seeded schedule.
const SEEDED_TURN: u64 = 64;
const RECENT_BLOCKS: usize = 128;

/// The storage that a thread needs for a work-group, kept between dispatches.
#[derive(Default)]
pub struct Workspace {
    #[expect(clippy::vec_box, reason = "a wave is too large to move")]
    waves: Vec<Box<Wave>>,
    group: Box<Group>,
}

/// One thread's part in a dispatch.
pub struct Runner<'a> {
    job: &'a Arc<Job>,
    workspace: &'a mut Workspace,
    variant: Variant,
    /// Blocks by a hash of their address, with the address.
    blocks: [(u64, &'a [Step]); RECENT_BLOCKS],
    pub executed: u64,
    next_poll: u64,
}

impl<'a> Runner<'a> {
    pub fn new(job: &'a Arc<Job>, workspace: &'a mut Workspace) -> Self {
        let (dispatch, wave_size) = (&job.dispatch, job.kernel.wave_size);
        let workitems: usize = dispatch.workgroup_size.map(usize::from).iter().product();
        let waves = workitems.div_ceil(wave_size.lanes());
        workspace
            .waves
            .resize_with(waves.max(workspace.waves.len()), Wave::new);
        workspace
            .group
            .spaces
            .attach(dispatch, waves * wave_size.lanes());
        let check = dispatch.options.check;
        Self {
            job,
            workspace,
            variant: Variant { wave_size, check },
            blocks: [(0, &[]); RECENT_BLOCKS],
            executed: 0,
            next_poll: 0,
        }
    }

    pub fn run_group(&mut self, number: u64) -> Result<(), Fault> {
        let Job {
            dispatch, kernel, ..
        } = &**self.job;
        let placement = Placement::new(dispatch, kernel, number);
        let waves = placement.workitems().div_ceil(kernel.wave_size.lanes());
        for (number, wave) in self.workspace.waves[..waves].iter_mut().enumerate() {
            kernel.start(wave, number, &placement);
        }
        self.workspace.group.placement = placement;
        if self.variant.check {
            self.workspace.group.checker.start_group();
        }
        let mut random = dispatch
            .options
            .schedule_seed
            .map(|seed| Rng::with_seed(seed ^ number << 32));
        let mut stall = Stall::new(self.job);
        // Sets of waves. One that has ended is in neither, and so holds up no barrier.
        let (mut running, mut waiting) = (u64::MAX >> (64 - waves), 0);
        while running != 0 {
            let before = running;
            for wave in Lanes(
                random
                    .as_mut()
                    .map_or(running, |random| some_of(running, random)),
            ) {
                let turn = random
                    .as_mut()
                    .map_or(TURN, |random| random.u64(1..=SEEDED_TURN));
                match self.run_wave(wave, turn) {
                    Flow::Barrier => {
                        (running, waiting) = (running ^ 1 << wave, waiting | 1 << wave)
                    }
                    Flow::End => running ^= 1 << wave,
                    Flow::Fault => return Err(self.take_fault(wave)),
                    Flow::Next | Flow::Jump | Flow::Sleep => {}
                }
            }
            if self.executed >= self.next_poll {
                self.next_poll = self.executed + TURN;
                self.job.poll(self.executed)?;
            }
            if running != before {
                stall.reset();
            } else if self.is_endless(&mut stall, running) && waiting != 0 {
                return Err(self.deadlock(running, waiting));
            }
            if running == 0 {
                (running, waiting) = (waiting, 0);
                self.workspace.group.checker.release_barrier();
            }
        }
        Ok(())
    }

    fn is_endless(&mut self, stall: &mut Stall, running: u64) -> bool {
        // A stalled thread runs few instructions, and must still notice a fault or cancellation.
        self.next_poll = 0;
        let Workspace { waves, group } = self.workspace;
        stall.is_endless(Lanes(running).map(|wave| &*waves[wave]), &mut group.spaces)
    }

    /// Runs a wave until it stops, or jumps after `turn` instructions.
    fn run_wave(&mut self, number: usize, turn: u64) -> Flow {
        let (wave, group) = (
            &mut *self.workspace.waves[number],
            &mut *self.workspace.group,
        );
        let (mut executed, mut from) = (0, wave.pc);
        let flow = loop {
            let recent = &mut self.blocks[(wave.pc / 4) as usize % RECENT_BLOCKS];
            if recent.0 != wave.pc || recent.1.is_empty() {
                let Some(block) = self.job.dispatch.program.block(self.variant, wave.pc) else {
                    break group.fail(
                        FaultKind::InvalidJump { target: wave.pc },
                        wave.first_active_lane(),
                    );
                };
                *recent = (wave.pc, block);
            }
            let (last, flow) = run_block(recent.1, wave, group);
            executed += u64::from(last.executed);
            from = last.pc;
            if flow != Flow::Jump || executed >= turn {
                break flow;
            }
        };
        if flow == Flow::Fault {
            wave.pc = from;
        }
        self.executed += executed;
        flow
    }

    #[cold]
    fn take_fault(&mut self, wave: usize) -> Fault {
        let Workspace { waves, group } = self.workspace;
        let (kind, lane) = group.fault.take().expect("a step that fails says why");
        let pc = group.blamed_pc.take().unwrap_or(waves[wave].pc);
        let site = group.site(pc, waves[wave].first_workitem as usize + lane);
        Fault { kind, site }
    }

    #[cold]
    fn deadlock(&self, running: u64, waiting: u64) -> Fault {
        const BARRIER_LENGTH: u64 = 4;
        let site = |waves: u64, back: u64| -> Site {
            let wave = &self.workspace.waves[waves.trailing_zeros() as usize];
            let workitem = wave.first_workitem as usize + wave.first_active_lane();
            self.workspace.group.site(wave.pc - back, workitem)
        };
        Fault {
            kind: FaultKind::BarrierDeadlock {
                absent: site(running, 0),
            },
            site: site(waiting, BARRIER_LENGTH),
        }
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        self.workspace.group.spaces.detach();
    }
}

/// Runs steps until one leaves the block.
#[inline(always)]
fn run_block<'a>(block: &'a [Step], wave: &mut Wave, group: &mut Group) -> (&'a Step, Flow) {
    for step in block {
        let flow = (step.run)(wave, step, group);
        if flow != Flow::Next {
            return (step, flow);
        }
    }
    unreachable!("a block's last step leaves it")
}

/// One wave of a set.
fn some_of(waves: u64, random: &mut Rng) -> u64 {
    let chosen = Lanes(waves).nth(random.usize(..waves.count_ones() as usize));
    chosen.map_or(waves, |wave| 1 << wave)
}
