//! Scalar instructions, and the hardware registers and clocks that some of them read.

use std::sync::LazyLock;
use std::time::Instant;

use super::{Translator, destination, overlap};
use crate::isa::{HardwareField, Scalar, ScalarBinary, ScalarOp, register};
use crate::machine::FaultKind;
use crate::machine::LaneFault;
use crate::machine::Reg;
use crate::machine::Wave;
use crate::machine::memory::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::step::alu::scalar::{copy, step};
use crate::step::{Input, Step};

/// The bits of MODE that ask for a rounding other than to nearest even.
pub const ROUNDING_MODES: u32 = 0xf;

fn nanoseconds() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

fn mask(field: HardwareField) -> u32 {
    (((1u64 << field.width) - 1) << field.offset) as u32
}

/// How a register that counts cycles follows from the time.
fn cycle_counter(register: u8) -> Option<fn(u64) -> u32> {
    Some(match register {
        HardwareField::SHADER_CYCLES => |now| now as u32 & 0xf_ffff,
        HardwareField::WIDE_CYCLES_LOW => |now| now as u32,
        HardwareField::WIDE_CYCLES_HIGH => |now| (now >> 32) as u32,
        _ => return None,
    })
}

fn hardware_register(wave: &Wave, register: u8) -> u32 {
    match register {
        HardwareField::MODE => wave.scalar(Reg::MODE),
        HardwareField::MEMORY_BASES => {
            (PRIVATE_APERTURE >> 48 | SHARED_APERTURE >> 48 << 16) as u32
        }
        _ => 0,
    }
}

fn set_mode(field: HardwareField, value: Input) -> Step {
    Step::routine(move |wave, _| {
        let kept = wave.scalar(Reg::MODE) & !mask(field);
        let mode = kept | value.scalar(wave) << field.offset & mask(field);
        wave.set_scalar(Reg::MODE, mode);
        if mode & ROUNDING_MODES == 0 {
            return Ok(());
        }
        let name = "that sets a rounding mode other than to nearest even".to_owned();
        Err(LaneFault::of_wave(
            FaultKind::UnknownInstruction(name),
            wave,
        ))
    })
}

impl Translator {
    pub(super) fn scalar(&mut self, scalar: Scalar, next: u64) -> Option<()> {
        let (dst, dwords) = (
            destination(scalar.dst),
            scalar.op.types()[0].dwords() as usize,
        );
        let inputs = scalar.src.map(|operand| self.input(operand));
        let exec = Input::from(Reg::EXEC);
        let into_exec = |logic, ty| {
            let op = ScalarOp::Binary(ScalarBinary::Logic(logic), ty);
            step(op, Reg::EXEC, [inputs[0], exec])
        };
        let reading = |value: Box<dyn Fn(&Wave) -> u64 + Send + Sync>| {
            Step::on_registers([], move |wave| wave.set_scalars(dst, dwords, value(wave)))
        };
        let clock = |value: Box<dyn Fn(u64) -> u64 + Send + Sync>| {
            Step::routine(move |wave, _| {
                wave.set_scalars(dst, dwords, value(nanoseconds()));
                Ok(())
            })
        };
        // Like hardware, takes a register out of range to be the first.
        let relative = move |wave: &Wave, reg: Reg| {
            let number = reg.index() + wave.scalar(Reg::M0) as usize;
            Reg::at(if number + dwords <= register::SCALAR_COUNT {
                number
            } else {
                0
            })
        };
        let step = match scalar.op {
            ScalarOp::GetPc => copy(2, dst, Input::constant(next)),
            ScalarOp::GetRegister(field) if let Some(counter) = cycle_counter(field.register) => {
                clock(Box::new(move |now| {
                    ((counter(now) & mask(field)) >> field.offset).into()
                }))
            }
            ScalarOp::GetRegister(field) => reading(Box::new(move |wave| {
                ((hardware_register(wave, field.register) & mask(field)) >> field.offset).into()
            })),
            ScalarOp::SetRegister(field) => match field.register {
                HardwareField::MODE => set_mode(field, inputs[0]),
                // The stack is found without FLAT_SCRATCH, nothing raises exceptions, and
                // instructions never overlap.
                HardwareField::FLAT_SCRATCH_LOW
                | HardwareField::FLAT_SCRATCH_HIGH
                | HardwareField::SCHEDULING_MODE
                | HardwareField::TRAP_STATUS => return Some(()),
                _ => return None,
            },
            ScalarOp::RealTime(_) => clock(Box::new(|now| now / 10)),
            ScalarOp::Cycles => clock(Box::new(|now| now)),
            ScalarOp::MoveFromRelative(_) => reading(Box::new(move |wave| {
                wave.scalar_pair(relative(wave, inputs[0].reg))
            })),
            ScalarOp::MoveToRelative(_) => Step::on_registers([], move |wave| {
                wave.set_scalars(relative(wave, dst), dwords, inputs[0].scalar_pair(wave));
            }),
            ScalarOp::WriteExec(logic, ty) => {
                self.push(into_exec(logic, ty)?);
                copy(dwords, dst, exec)
            }
            ScalarOp::SaveExec(logic, ty)
                if [inputs[0].reg, Reg::EXEC]
                    .iter()
                    .all(|&read| !overlap((dst, dwords), (read, dwords))) =>
            {
                self.push(copy(dwords, dst, exec));
                into_exec(logic, ty)?
            }
            ScalarOp::SaveExec(logic, ty) => {
                let saved = self.scalar_temporary();
                self.push(copy(dwords, saved, exec));
                self.push(into_exec(logic, ty)?);
                if dst == Reg::EXEC {
                    return Some(());
                }
                copy(dwords, dst, saved.into())
            }
            op => step(op, dst, inputs)?,
        };
        self.push(step);
        Some(())
    }
}
