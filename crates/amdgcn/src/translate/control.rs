//! Branches, calls, barriers and traps.

use std::sync::atomic::{Ordering, fence};

use super::{Block, destination};
use crate::FaultKind;
use crate::alu::scalar::copy;
use crate::gang::{Bits, Gang, MAX_WAVES, Slot};
use crate::isa::{Condition, Control};
use crate::step::{Flow, Group, Handler, Input, Step};

/// The `s_trap` that a debugger would stop at, and that does nothing without one.
const DEBUG_TRAP: u8 = 3;

#[inline(always)]
fn go(gang: &mut Gang, step: &Step, flow: Flow) -> Flow {
    gang.waves.pc = step.immediate;
    flow
}

/// Sends the `taken` waves to the step's target. If they are not all, the others go on.
#[inline(always)]
fn branch_with(taken: u8, gang: &mut Gang, step: &Step) -> Flow {
    let taken = taken & gang.waves.active;
    if taken == gang.waves.active {
        return go(gang, step, Flow::Jump);
    }
    if taken != 0 {
        gang.waves.park(taken, step.immediate, step.executed);
    }
    Flow::Next
}

fn branch(condition: Condition) -> Handler {
    match condition {
        Condition::Always => |gang, step, _| go(gang, step, Flow::Jump),
        Condition::SccZero => {
            |g, step, _| branch_with(!g.waves_with_bits(Slot::SCC, false), g, step)
        }
        Condition::SccSet => |g, step, _| branch_with(g.waves_with_bits(Slot::SCC, false), g, step),
        Condition::VccZero => {
            |g, step, _| branch_with(!g.waves_with_bits(Slot::VCC, true), g, step)
        }
        Condition::VccNonZero => {
            |g, step, _| branch_with(g.waves_with_bits(Slot::VCC, true), g, step)
        }
        Condition::ExecZero => {
            |g, step, _| branch_with(!g.waves_with_bits(Slot::EXEC, true), g, step)
        }
        Condition::ExecNonZero => {
            |g, step, _| branch_with(g.waves_with_bits(Slot::EXEC, true), g, step)
        }
    }
}

fn jump_indirect(gang: &mut Gang, step: &Step, _: &mut Group) -> Flow {
    let targets: [u64; MAX_WAVES] = std::array::from_fn(|wave| step.input(0).pair_in(gang, wave));
    gang.set_scalar_pair(step.dst, step.immediate);
    gang.waves.pc = targets[gang.waves.first()];
    for wave in Bits(gang.waves.active.into()) {
        if targets[wave] != gang.waves.pc {
            gang.waves.park(1 << wave, targets[wave], step.executed);
        }
    }
    Flow::Jump
}

fn rejoin(gang: &mut Gang, step: &Step, _: &mut Group) -> Flow {
    if gang.waves.parked != 0 {
        gang.waves.rejoin(step.immediate, step.executed);
    }
    Flow::Next
}

fn complete_accesses(_: &mut Gang, _: &Step, group: &mut Group) -> Flow {
    group.spaces.flush_sums();
    fence(Ordering::SeqCst);
    Flow::Next
}

fn control_step(run: Handler, target: u64) -> Step {
    Step::new(run, Slot::DISCARD, &[]).with_immediate(target)
}

impl Block {
    pub(super) fn control(&mut self, control: Control, next: u64) -> Option<()> {
        let target = |offset: i32| next.wrapping_add_signed(offset.into());
        match control {
            Control::Nop | Control::Trap(DEBUG_TRAP) => {}
            Control::End => self.end_with(control_step(|_, _, _| Flow::End, 0)),
            Control::Branch {
                condition: Condition::Always,
                offset,
            } => self.follow(target(offset)),
            Control::Branch { condition, offset } => {
                self.branch_targets.push(target(offset));
                self.knows_active_lanes = false;
                self.push(control_step(branch(condition), target(offset)));
            }
            Control::Call { link, offset } => {
                self.push(copy(2).step(destination(link), &[Input::constant(next)]));
                self.leave(target(offset));
            }
            Control::Jump { link, address } => {
                let step = Step::new(jump_indirect, destination(link), &[self.input(address)]);
                self.end_with(step.with_immediate(next));
            }
            Control::Barrier => {
                let run: Handler = |gang, step, _| go(gang, step, Flow::Barrier);
                self.end_with(control_step(run, next));
            }
            Control::Sleep => {
                let run: Handler = |gang, step, _| go(gang, step, Flow::Sleep);
                self.end_with(control_step(run, next));
            }
            Control::Trap(code) => self.fail(FaultKind::Trap { code: code.into() }),
            Control::Halt | Control::SendMessage(_) => return None,
            Control::Fence => self.push(control_step(complete_accesses, 0)),
            Control::IndexingOn { index, mode } => {
                let index = self.input(index);
                self.indexing = Some(mode);
                self.push(Step::on_each_wave(move |gang| {
                    let fields = index.scalar(gang) & 0xff | u32::from(mode) << 12;
                    gang.set_scalar(Slot::M0, gang.scalar(Slot::M0) & !0xf0ff | fields);
                }));
            }
            Control::IndexingOff => self.indexing = None,
        }
        Some(())
    }

    /// Goes on translating at `target`, unless that would go round a loop again.
    fn follow(&mut self, target: u64) {
        if self.followed.contains(&target) {
            return self.leave(target);
        }
        self.followed.push(target);
        self.next = Some(target);
    }

    /// Lets waves that branched to `pc` join those that reach it in line.
    pub(super) fn meet_branches(&mut self, pc: u64) {
        if self.branch_targets.contains(&pc) {
            self.push(control_step(rejoin, pc));
            self.knows_active_lanes = false;
        }
    }

    pub(super) fn leave(&mut self, target: u64) {
        self.end_with(control_step(branch(Condition::Always), target));
    }
}
