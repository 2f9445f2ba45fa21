//! Scalar instructions, and the hardware registers and clocks that some of them read.

use std::sync::LazyLock;
use std::time::Instant;

use super::{Block, destination};
use crate::alu::scalar::{copy, semantics};
use crate::gang::{Gang, Slot};
use crate::isa::{HardwareField, Operand, Scalar, ScalarBinary, ScalarOp, register};
use crate::step::{Flow, Input, Step};
use crate::{FaultKind, PRIVATE_APERTURE, SHARED_APERTURE};

/// The bits of MODE that ask for a rounding other than to nearest even.
pub const ROUNDING_MODES: u32 = 0xf;

fn nanoseconds() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

fn mask(field: HardwareField) -> u32 {
    (((1u64 << field.width) - 1) << field.offset) as u32
}

fn hardware_register(gang: &Gang, register: u8) -> u32 {
    match register {
        HardwareField::MODE => gang.scalar(Slot::MODE),
        HardwareField::MEMORY_BASES => {
            (PRIVATE_APERTURE >> 48 | SHARED_APERTURE >> 48 << 16) as u32
        }
        HardwareField::SHADER_CYCLES => nanoseconds() as u32 & 0xf_ffff,
        _ => 0,
    }
}

fn set_mode(field: HardwareField, value: Input) -> Step {
    Step::routine(move |gang, group| {
        let set = gang.for_each_wave(|gang| {
            let kept = gang.scalar(Slot::MODE) & !mask(field);
            let mode = kept | value.scalar(gang) << field.offset & mask(field);
            gang.set_scalar(Slot::MODE, mode);
            if mode & ROUNDING_MODES == 0 {
                Ok(())
            } else {
                Err(gang.first_active_lane())
            }
        });
        set.map_or_else(
            |lane| {
                let name = "that sets a rounding mode other than to nearest even".to_owned();
                group.fail(FaultKind::UnknownInstruction(name), lane)
            },
            |()| Flow::Next,
        )
    })
}

impl Block {
    pub(super) fn scalar(&mut self, scalar: Scalar, next: u64) -> Option<()> {
        let (dst, dwords) = (
            destination(scalar.dst),
            scalar.op.types()[0].dwords() as usize,
        );
        let inputs = scalar.src.map(|operand| self.input(operand));
        let write = move |gang: &mut Gang, dst: Slot, value: u64| match dwords {
            1 => gang.set_scalar(dst, value as u32),
            _ => gang.set_scalar_pair(dst, value),
        };
        // Like hardware, takes a register out of range to be the first.
        let relative = move |gang: &Gang, slot: Slot| {
            let number = slot.index() + gang.scalar(Slot::M0) as usize;
            Slot::scalar(if number + dwords <= register::SCALAR_COUNT {
                number as u8
            } else {
                0
            })
        };
        // These write EXEC without naming it as their step's destination.
        if scalar.dst == Operand::EXEC
            || dst == Slot::EXEC.plus(1)
            || matches!(
                scalar.op,
                ScalarOp::SaveExec(..) | ScalarOp::MoveToRelative(_)
            )
        {
            self.knows_active_lanes = false;
        }
        let step = match scalar.op {
            ScalarOp::GetPc => copy(2).step(dst, &[Input::constant(next)]),
            ScalarOp::GetRegister(field) => Step::on_each_wave(move |gang| {
                let bits = hardware_register(gang, field.register) & mask(field);
                gang.set_scalar(dst, bits >> field.offset);
            }),
            ScalarOp::SetRegister(field) => match field.register {
                HardwareField::MODE => set_mode(field, inputs[0]),
                // The stack is found without FLAT_SCRATCH, and nothing raises exceptions.
                HardwareField::FLAT_SCRATCH_LOW
                | HardwareField::FLAT_SCRATCH_HIGH
                | HardwareField::TRAP_STATUS => return Some(()),
                _ => return None,
            },
            ScalarOp::RealTime(_) => Step::on_each_wave(move |w| write(w, dst, nanoseconds() / 10)),
            ScalarOp::Cycles => Step::on_each_wave(move |gang| write(gang, dst, nanoseconds())),
            ScalarOp::MoveFromRelative(_) => Step::on_each_wave(move |gang| {
                write(gang, dst, gang.scalar_pair(relative(gang, inputs[0].slot)));
            }),
            ScalarOp::MoveToRelative(_) => Step::on_each_wave(move |gang| {
                write(
                    gang,
                    relative(gang, dst),
                    inputs[0].pair_in(gang, gang.waves.first()),
                );
            }),
            ScalarOp::WriteExec(logic, ty) => {
                let op = ScalarOp::Binary(ScalarBinary::Logic(logic), ty);
                self.scalar(
                    Scalar {
                        op,
                        dst: Operand::EXEC,
                        src: [scalar.src[0], Operand::EXEC],
                    },
                    next,
                )?;
                copy(dwords).step(dst, &[Slot::EXEC.into()])
            }
            op @ ScalarOp::SaveExec(..) => {
                semantics(op)?.0.step(dst, &[inputs[0], Slot::EXEC.into()])
            }
            op => {
                let (semantics, immediate) = semantics(op)?;
                semantics.step(dst, &inputs).with_immediate(immediate)
            }
        };
        self.push(step);
        Some(())
    }
}
