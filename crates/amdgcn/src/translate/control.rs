//! Branches, calls, barriers and traps.

use std::sync::atomic::{Ordering, fence};

use super::{Block, destination};
use crate::FaultKind;
use crate::alu::scalar::copy;
use crate::isa::{Condition, Control};
use crate::step::{Flow, Group, Handler, Input, Step};
use crate::wave::{Slot, Wave};

/// The `s_trap` that a debugger would stop at, and that does nothing without one.
const DEBUG_TRAP: u8 = 3;

#[inline(always)]
fn go_if(taken: bool, wave: &mut Wave, step: &Step, flow: Flow) -> Flow {
    if !taken {
        return Flow::Next;
    }
    wave.pc = step.immediate;
    flow
}

fn branch(condition: Condition) -> Handler {
    macro_rules! when {
        (|$wave:ident| $taken:expr) => {
            |$wave, step, _| go_if($taken, $wave, step, Flow::Jump)
        };
    }
    match condition {
        Condition::Always => when!(|wave| true),
        Condition::SccZero => when!(|wave| wave.scalar(Slot::SCC) == 0),
        Condition::SccSet => when!(|wave| wave.scalar(Slot::SCC) != 0),
        Condition::VccZero => when!(|wave| wave.mask(Slot::VCC) == 0),
        Condition::VccNonZero => when!(|wave| wave.mask(Slot::VCC) != 0),
        Condition::ExecZero => when!(|wave| wave.exec() == 0),
        Condition::ExecNonZero => when!(|wave| wave.exec() != 0),
    }
}

fn jump_indirect(wave: &mut Wave, step: &Step, _: &mut Group) -> Flow {
    wave.pc = step.input(0).scalar_pair(wave);
    wave.set_scalar_pair(step.dst, step.immediate);
    Flow::Jump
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
                self.push(control_step(branch(condition), target(offset)));
            }
            Control::Call { link, offset } => {
                self.push(Step::new(
                    copy(2),
                    destination(link),
                    &[Input::constant(next)],
                ));
                self.leave(target(offset));
            }
            Control::Jump { link, address } => {
                let step = Step::new(jump_indirect, destination(link), &[self.input(address)]);
                self.end_with(step.with_immediate(next));
            }
            Control::Barrier => {
                let run: Handler = |wave, step, _| go_if(true, wave, step, Flow::Barrier);
                self.end_with(control_step(run, next));
            }
            Control::Sleep => {
                let run: Handler = |wave, step, _| go_if(true, wave, step, Flow::Sleep);
                self.end_with(control_step(run, next));
            }
            Control::Trap(code) => self.fail(FaultKind::Trap { code: code.into() }),
            Control::Halt | Control::SendMessage(_) => return None,
            Control::Fence => self.push(Step::on_registers(|_| fence(Ordering::SeqCst))),
            Control::IndexingOn { index, mode } => {
                let index = self.input(index);
                self.indexing = Some(mode);
                self.push(Step::on_registers(move |wave| {
                    let fields = index.scalar(wave) & 0xff | u32::from(mode) << 12;
                    wave.set_scalar(Slot::M0, wave.scalar(Slot::M0) & !0xf0ff | fields);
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

    pub(super) fn leave(&mut self, target: u64) {
        self.end_with(control_step(branch(Condition::Always), target));
    }
}
