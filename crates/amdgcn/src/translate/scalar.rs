//! Scalar instructions, and the hardware registers and clocks that some of them read.

use std::sync::LazyLock;
use std::time::Instant;

use super::{Block, destination};
use crate::alu::scalar::{copy, handler};
use crate::isa::{HardwareField, Scalar, ScalarOp, register};
use crate::step::{Flow, Input, Step};
use crate::wave::{Slot, Wave};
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

fn hardware_register(wave: &Wave, register: u8) -> u32 {
    match register {
        HardwareField::MODE => wave.scalar(Slot::MODE),
        HardwareField::MEMORY_BASES => {
            (PRIVATE_APERTURE >> 48 | SHARED_APERTURE >> 48 << 16) as u32
        }
        HardwareField::SHADER_CYCLES => nanoseconds() as u32 & 0xf_ffff,
        _ => 0,
    }
}

fn set_mode(field: HardwareField, value: Input) -> Step {
    Step::routine(move |wave, group| {
        let kept = wave.scalar(Slot::MODE) & !mask(field);
        let mode = kept | value.scalar(wave) << field.offset & mask(field);
        if mode & ROUNDING_MODES != 0 {
            let name = "that sets a rounding mode other than to nearest even".to_owned();
            return group.fail(
                FaultKind::UnknownInstruction(name),
                wave.first_active_lane(),
            );
        }
        wave.set_scalar(Slot::MODE, mode);
        Flow::Next
    })
}

impl Block {
    pub(super) fn scalar(&mut self, scalar: Scalar, next: u64) -> Option<()> {
        let (dst, dwords) = (
            destination(scalar.dst),
            scalar.op.types()[0].dwords() as usize,
        );
        let inputs = scalar.src.map(|operand| self.input(operand));
        let write = move |wave: &mut Wave, dst: Slot, value: u64| match dwords {
            1 => wave.set_scalar(dst, value as u32),
            _ => wave.set_scalar_pair(dst, value),
        };
        // Like hardware, takes a register out of range to be the first.
        let relative = move |wave: &Wave, slot: Slot| {
            let number = slot.index() + wave.scalar(Slot::M0) as usize;
            Slot::scalar(if number + dwords <= register::SCALAR_COUNT {
                number as u8
            } else {
                0
            })
        };
        let step = match scalar.op {
            ScalarOp::GetPc => Step::new(copy(2), dst, &[Input::constant(next)]),
            ScalarOp::GetRegister(field) => Step::on_registers(move |wave| {
                let bits = hardware_register(wave, field.register) & mask(field);
                wave.set_scalar(dst, bits >> field.offset);
            }),
            ScalarOp::SetRegister(field) => match field.register {
                HardwareField::MODE => set_mode(field, inputs[0]),
                // The stack is found without FLAT_SCRATCH, and nothing raises exceptions.
                HardwareField::FLAT_SCRATCH_LOW
                | HardwareField::FLAT_SCRATCH_HIGH
                | HardwareField::TRAP_STATUS => return Some(()),
                _ => return None,
            },
            ScalarOp::RealTime(_) => Step::on_registers(move |w| write(w, dst, nanoseconds() / 10)),
            ScalarOp::Cycles => Step::on_registers(move |wave| write(wave, dst, nanoseconds())),
            ScalarOp::MoveFromRelative(_) => Step::on_registers(move |wave| {
                write(wave, dst, wave.scalar_pair(relative(wave, inputs[0].slot)));
            }),
            ScalarOp::MoveToRelative(_) => Step::on_registers(move |wave| {
                write(wave, relative(wave, dst), inputs[0].scalar_pair(wave));
            }),
            op => {
                let (run, immediate) = handler(op)?;
                Step::new(run, dst, &inputs).with_immediate(immediate)
            }
        };
        self.push(step);
        Some(())
    }
}
