//! Branches, calls, barriers and traps.

use super::{Translator, destination};
use crate::isa::{Condition, Control, Fence, Logic, ScalarBinary, ScalarOp, Type};
use crate::machine::FaultKind;
use crate::machine::Reg;
use crate::step::alu::scalar::{copy, step};
use crate::step::{Input, Step, Stop};

/// The `s_trap` that a debugger would stop at, and that does nothing without one.
const DEBUG_TRAP: u8 = 3;
/// The `s_sendmsg` that interrupts the host.
const INTERRUPT: u16 = 1;

impl Translator {
    pub(super) fn control(&mut self, control: Control, next: u64) -> Option<()> {
        let branch = |condition, offset: i32| Step::Branch {
            condition,
            target: next.wrapping_add_signed(offset.into()),
        };
        match control {
            Control::Nop | Control::Trap(DEBUG_TRAP) => {}
            Control::End => self.end_with(Step::Stop(Stop::End)),
            Control::Branch { condition, offset } => {
                self.push(branch(condition, offset));
                self.goes_on = condition != Condition::Always;
            }
            Control::Call { link, offset } => {
                self.push(copy(2, destination(link), Input::constant(next)));
                self.end_with(branch(Condition::Always, offset));
            }
            Control::Jump { link, address } => {
                let (address, link) = (self.input(address), destination(link));
                self.end_with(Step::Jump { address, link });
            }
            Control::Barrier => self.push(Step::Stop(Stop::Barrier)),
            Control::Sleep => self.push(Step::Stop(Stop::Yield)),
            Control::Trap(code) => self.fail(FaultKind::Trap { code: code.into() }),
            Control::SendMessage(INTERRUPT) => self.push(Step::routine(|_, memory| {
                memory.interrupt_host();
                Ok(())
            })),
            Control::Halt | Control::SendMessage(_) => return None,
            Control::Fence(fence) => {
                self.push(Step::Fence(fence));
                if self.variant.interleaves
                    && matches!(fence, Fence::Wait(kinds) if kinds.loads || kinds.lds)
                {
                    self.push(Step::Stop(Stop::Yield));
                }
            }
            Control::IndexingOn { index, mode } => {
                let index = self.input(index);
                self.indexing = Some(mode);
                // Logic operations set SCC, which this instruction does not.
                let (fields, scc) = (self.scalar_temporary(), self.scalar_temporary());
                self.push(copy(1, scc, Reg::SCC.into()));
                for (logic, dst, sources) in [
                    (Logic::And, fields, [index, Input::constant(0xff)]),
                    (
                        Logic::Or,
                        fields,
                        [fields.into(), Input::constant(u64::from(mode) << 12)],
                    ),
                    (
                        Logic::AndNot,
                        Reg::M0,
                        [Reg::M0.into(), Input::constant(0xf0ff)],
                    ),
                    (Logic::Or, Reg::M0, [Reg::M0.into(), fields.into()]),
                ] {
                    self.push(step(
                        ScalarOp::Binary(ScalarBinary::Logic(logic), Type::U32),
                        dst,
                        sources,
                    )?);
                }
                self.push(copy(1, Reg::SCC, scc.into()));
            }
            Control::IndexingOff => self.indexing = None,
        }
        Some(())
    }
}
