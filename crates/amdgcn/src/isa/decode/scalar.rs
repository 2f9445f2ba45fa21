//! SOP1, SOP2, SOPK, SOPC, SOPP and SMEM.

use super::operands::{LITERAL, integer_constant};
use super::uniform::scalar_float;
use super::{Decoder, Result, Word};
use crate::isa::mnemonics::{self, memory::width_named};
use crate::isa::{
    Control, Generation, HardwareField, Narrow, Operand, Operation, Scalar, ScalarBinary,
    ScalarLoad, ScalarOp, Type, tables,
};

const DEALLOCATE_VGPRS: u16 = 3;
const GET_REALTIME: u32 = 131;
/// The number of the barrier that a whole work-group shares, on gfx12.
const WORKGROUP_BARRIER: i16 = -1;

fn scalar(op: ScalarOp, dst: Operand, src: [Operand; 2]) -> Result<Operation> {
    Ok(Operation::Scalar(Scalar { op, dst, src }))
}

fn without_sources(op: ScalarOp, dst: Operand) -> Result<Operation> {
    scalar(op, dst, [Operand::None; 2])
}

fn set_register(field: HardwareField, value: Operand) -> Result<Operation> {
    scalar(
        ScalarOp::SetRegister(field),
        Operand::None,
        [value, Operand::None],
    )
}

/// An operation whose encoding has one source, so that a second is the destination's old value.
fn with_one_source(op: ScalarOp, dst: Operand, source: Operand) -> Result<Operation> {
    match op {
        ScalarOp::Compare(..) => scalar(op, Operand::None, [dst, source]),
        ScalarOp::Binary(ScalarBinary::Select, _) => scalar(op, dst, [source, dst]),
        ScalarOp::Binary(..) => scalar(op, dst, [dst, source]),
        _ => scalar(op, dst, [source, Operand::None]),
    }
}

impl Decoder<'_> {
    pub(super) fn scalar(&mut self, word: Word) -> Result<Operation> {
        match word.bits(29, 23) {
            0x7f => self.sopp(word),
            0x7e => self.sopc(word),
            0x7d => self.sop1(word),
            opcode @ 0x60.. => self.sopk(opcode - 0x60, word),
            opcode => {
                if let Some(parsed) = scalar_float(self.look_up(&tables::SOP2, opcode)?) {
                    return self.scalar_float(parsed, word.bits(22, 16), source_codes(word));
                }
                let op = self.scalar_op()?;
                let dst = self.sgprs(word.bits(22, 16), op.types()[0].dwords())?;
                scalar(op, dst, self.two_sources(op, word)?)
            }
        }
    }

    fn scalar_op(&self) -> Result<ScalarOp> {
        mnemonics::scalar::alu(self.mnemonic).ok_or_else(|| self.not_modelled())
    }

    fn two_sources(&mut self, op: ScalarOp, word: Word) -> Result<[Operand; 2]> {
        let [_, a, b] = op.types();
        let [first, second] = source_codes(word);
        Ok([self.source(first, a)?, self.source(second, b)?])
    }

    fn sopc(&mut self, word: Word) -> Result<Operation> {
        if self.look_up(&tables::SOPC, word.bits(22, 16))? == "s_set_gpr_idx_on" {
            let index = self.source(word.bits(7, 0), Type::U32)?;
            let mode = word.bits(11, 8) as u8;
            return Ok(Operation::Control(Control::IndexingOn { index, mode }));
        }
        if let Some(parsed) = scalar_float(self.mnemonic) {
            return self.scalar_float(parsed, 0, source_codes(word));
        }
        let op = self.scalar_op()?;
        scalar(op, Operand::None, self.two_sources(op, word)?)
    }

    fn sop1(&mut self, word: Word) -> Result<Operation> {
        let (dst, source) = (word.bits(22, 16), word.bits(7, 0));
        let op = match self.look_up(&tables::SOP1, word.bits(15, 8))? {
            "s_setpc_b64" => return self.jump(Operand::None, source),
            "s_swappc_b64" => return self.jump(self.sgprs(dst, 2)?, source),
            "s_sendmsg_rtn_b32" => returning_message(source, Type::U32),
            "s_sendmsg_rtn_b64" => returning_message(source, Type::U64),
            "s_barrier_signal" => {
                let number = self.source(source, Type::U32)?;
                let is_whole_group =
                    number == integer_constant(WORKGROUP_BARRIER.into(), Type::U32);
                return self.split_barrier(is_whole_group, Control::Nop);
            }
            "s_sleep_var" => {
                self.source(source, Type::U32)?;
                return self.without_operands();
            }
            mnemonic => match scalar_float(mnemonic) {
                Some(parsed) => return self.scalar_float(parsed, dst, [source, 0]),
                None => self.scalar_op()?,
            },
        };
        let [dst_type, a, b] = op.types();
        let dst = self.sgprs(dst, dst_type.dwords())?;
        let source = match op {
            ScalarOp::GetPc | ScalarOp::RealTime(_) | ScalarOp::Message(..) => Operand::None,
            ScalarOp::MoveFromRelative(_) => self.sgprs(source, a.dwords())?,
            ScalarOp::Binary(..) => self.source(source, b)?,
            _ => self.source(source, a)?,
        };
        with_one_source(op, dst, source)
    }

    /// Waves meet where they wait. A card may let one pass sooner, once the others have signalled.
    fn split_barrier(&self, is_whole_group: bool, control: Control) -> Result<Operation> {
        match is_whole_group {
            true => Ok(Operation::Control(control)),
            false => Err(self.unsupported("only the work-group's own barrier is modelled")),
        }
    }

    fn hardware_register(&self, number: u32) -> u8 {
        match (self.generation, number as u8) {
            (Generation::Gfx12, 15) => HardwareField::PERFORMANCE_SNAPSHOT,
            // The two registers into which it was split.
            (Generation::Gfx12, 17 | 18) => HardwareField::TRAP_STATUS,
            (Generation::Gfx12, 26) => HardwareField::SCHEDULING_MODE,
            (Generation::Gfx12, 29) => HardwareField::WIDE_CYCLES_LOW,
            (Generation::Gfx12, 30) => HardwareField::WIDE_CYCLES_HIGH,
            (_, number) => number,
        }
    }

    fn jump(&mut self, link: Operand, source: u32) -> Result<Operation> {
        let address = self.source(source, Type::U64)?;
        Ok(Operation::Control(Control::Jump { link, address }))
    }

    fn sopk(&mut self, opcode: u32, word: Word) -> Result<Operation> {
        let register = word.bits(22, 16);
        let field = HardwareField {
            register: self.hardware_register(word.bits(5, 0)),
            offset: word.bits(10, 6) as u8,
            width: word.bits(15, 11) as u8 + 1,
        };
        match self.look_up(&tables::SOPK, opcode)? {
            "s_getreg_b32" => {
                without_sources(ScalarOp::GetRegister(field), self.sgprs(register, 1)?)
            }
            "s_setreg_b32" => set_register(field, self.sgprs(register, 1)?),
            "s_setreg_imm32_b32" => set_register(field, self.source(LITERAL, Type::U32)?),
            "s_call_b64" => Ok(Operation::Control(Control::Call {
                link: self.sgprs(register, 2)?,
                offset: 4 * word.signed(15),
            })),
            mnemonic => {
                let Some(op) = mnemonics::scalar::alu(mnemonic) else {
                    return self.without_operands();
                };
                let immediate = match op {
                    ScalarOp::Compare(_, Type::U32) => word.bits(15, 0).into(),
                    _ => word.signed(15).into(),
                };
                let immediate = integer_constant(immediate, Type::U32);
                with_one_source(op, self.sgprs(register, 1)?, immediate)
            }
        }
    }

    fn sopp(&mut self, word: Word) -> Result<Operation> {
        let immediate = word.bits(15, 0) as u16;
        let set_mode = |offset| {
            let field = HardwareField {
                register: HardwareField::MODE,
                offset,
                width: 4,
            };
            set_register(field, Operand::Constant(immediate.into()))
        };
        let deallocates = self.generation >= Generation::Gfx11 && immediate == DEALLOCATE_VGPRS;
        Ok(Operation::Control(
            match self.look_up(&tables::SOPP, word.bits(22, 16))? {
                "s_round_mode" => return set_mode(0),
                "s_denorm_mode" => return set_mode(4),
                "s_waitcnt" => Control::Fence(self.wait(word)),
                "s_barrier_wait" => {
                    return self
                        .split_barrier(immediate as i16 == WORKGROUP_BARRIER, Control::Barrier);
                }
                "s_trap" => Control::Trap(immediate as u8),
                "s_sethalt" if immediate == 0 => Control::Nop,
                "s_sethalt" | "s_sendmsghalt" => Control::Halt,
                "s_sendmsg" if deallocates => Control::Nop,
                "s_sendmsg" => Control::SendMessage(immediate),
                mnemonic => match mnemonics::scalar::branch_condition(mnemonic) {
                    Some(condition) => Control::Branch {
                        condition,
                        offset: 4 * word.signed(15),
                    },
                    None => return self.without_operands(),
                },
            },
        ))
    }

    pub(super) fn scalar_memory(&mut self, word: Word) -> Result<Operation> {
        let second = self.next_word()?;
        let dst = word.bits(12, 6);
        let opcode = match self.generation {
            Generation::Gfx9 | Generation::Gfx10 | Generation::Gfx11 => word.bits(25, 18),
            Generation::Gfx12 => word.bits(18, 13),
        };
        let mnemonic = self.look_up(&tables::SMEM, opcode)?;
        let (buffer, width) = match mnemonic.rsplit_once('_') {
            Some(("s", "memtime")) => {
                return without_sources(ScalarOp::Cycles, self.sgprs(dst, 2)?);
            }
            Some(("s", "memrealtime")) => {
                return without_sources(ScalarOp::RealTime(Type::U64), self.sgprs(dst, 2)?);
            }
            Some(("s_load", width)) => (false, width),
            Some(("s_buffer_load", width)) => (true, width),
            _ => return self.without_operands(),
        };
        let (bytes, signed) = width_named(width).ok_or_else(|| self.not_modelled())?;
        let dwords = bytes.div_ceil(4);
        // gfx9 has a bit for each of the two offset fields; without either, the immediate's
        // field names the register.
        let (index, offset) = match (self.generation, word.bit(17), word.bit(14)) {
            (Generation::Gfx9, false, false) => (self.sgprs(second.bits(6, 0), 1)?, 0),
            (Generation::Gfx9, false, true) => (self.sgprs(second.bits(31, 25), 1)?, 0),
            (Generation::Gfx9, true, false) => (Operand::None, second.signed(20)),
            (Generation::Gfx9 | Generation::Gfx10 | Generation::Gfx11, ..) => {
                (self.sgprs(second.bits(31, 25), 1)?, second.signed(20))
            }
            (Generation::Gfx12, ..) => (self.sgprs(second.bits(31, 25), 1)?, second.signed(23)),
        };
        Ok(Operation::ScalarLoad(ScalarLoad {
            dst: self.sgprs(dst, dwords.into())?,
            dwords,
            base: self.sgprs(2 * word.bits(5, 0), if buffer { 4 } else { 2 })?,
            index,
            offset,
            buffer,
            narrow: (bytes < 4).then_some(Narrow { bytes, signed }),
        }))
    }
}

/// Of SOP2 and SOPC.
fn source_codes(word: Word) -> [u32; 2] {
    [word.bits(7, 0), word.bits(15, 8)]
}

fn returning_message(message: u32, ty: Type) -> ScalarOp {
    match message {
        GET_REALTIME => ScalarOp::RealTime(ty),
        _ => ScalarOp::Message(message as u8, ty),
    }
}
