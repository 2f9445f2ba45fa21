//! DS, FLAT (with its global and scratch forms) and MUBUF.

use super::{Decoder, Result, Word};
use crate::isa::mnemonics::{self, memory::LdsOperation};
use crate::isa::{
    Address, AtomicOp, Control, CrossLane, Generation, Memory, MemoryOp, Operand, Operation, Scope,
    Target, Type, tables,
};

/// The scalar address field's value for "none" on gfx9, and for "no address at all" on gfx10.
const ADDRESS_OFF: u32 = 0x7f;

/// The register numbers in a memory instruction's data fields.
struct DataFields {
    dst: Option<u32>,
    data: [u32; 2],
    accumulation: bool,
}

/// The dwords of `dst`, `data[0]` and `data[1]`.
fn operand_sizes(op: MemoryOp) -> [u32; 3] {
    let dwords = |bytes: u8| u32::from(bytes).div_ceil(4);
    match op {
        MemoryOp::Load { bytes, .. } => [dwords(bytes), 0, 0],
        MemoryOp::Store { bytes, .. } => [0, dwords(bytes), 0],
        MemoryOp::LoadPair { bytes, .. } => [2 * dwords(bytes), 0, 0],
        MemoryOp::StorePair { bytes, .. } => [2 * dwords(bytes), dwords(bytes), dwords(bytes)],
        MemoryOp::Atomic(AtomicOp::CompareSwap | AtomicOp::MaskOr | AtomicOp::Wrap, ty) => {
            [ty.dwords(); 3]
        }
        MemoryOp::Atomic(_, ty) => [ty.dwords(), ty.dwords(), 0],
    }
}

impl Decoder<'_> {
    fn access(
        &self,
        op: MemoryOp,
        address: Address,
        offset: i32,
        fields: DataFields,
        scope: Scope,
    ) -> Result<Operation> {
        let accumulation = fields.accumulation && self.target.has_unified_register_file();
        let registers = |number: Option<u32>, dwords| match number {
            Some(number) if dwords > 0 => self.vector_registers(number, dwords, accumulation),
            _ => Ok(Operand::None),
        };
        let [dst, first, second] = operand_sizes(op);
        Ok(Operation::Memory(Memory {
            op,
            address,
            offset,
            dst: registers(fields.dst, dst)?,
            data: [
                registers(Some(fields.data[0]), first)?,
                registers(Some(fields.data[1]), second)?,
            ],
            scope,
        }))
    }

    pub(super) fn lds(&mut self, word: Word) -> Result<Operation> {
        let second = self.next_word()?;
        let (opcode, global_share) = match self.generation {
            Generation::Gfx9 => (word.bits(24, 17), word.bit(16)),
            _ => (word.bits(25, 18), word.bit(17)),
        };
        let mnemonic = self.look_up(&tables::DS, opcode)?;
        if global_share {
            return Err(self.unsupported("the global data share is not modelled"));
        }
        let Some(LdsOperation { mut op, returns }) = mnemonics::memory::lds(mnemonic) else {
            return self.lds_permutation(word, second);
        };
        let mut offset = word.bits(15, 0) as i32;
        if let MemoryOp::LoadPair { second_offset, .. }
        | MemoryOp::StorePair { second_offset, .. } = &mut op
        {
            offset = word.bits(7, 0) as i32 * *second_offset;
            *second_offset *= word.bits(15, 8) as i32;
        }
        let mut data = [second.bits(15, 8), second.bits(23, 16)];
        // Before gfx11, LDS alone takes the value to compare first.
        if mnemonic.starts_with("ds_cmpst_") {
            data.reverse();
        }
        let address = Address::Lds {
            base: self.vgprs(second.bits(7, 0), 1)?,
        };
        let dst = returns.then_some(second.bits(31, 24));
        self.access(
            op,
            address,
            offset,
            DataFields {
                dst,
                data,
                accumulation: word.bit(25),
            },
            Scope::Workgroup,
        )
    }

    fn lds_permutation(&self, word: Word, second: Word) -> Result<Operation> {
        let accumulation = word.bit(25) && self.target.has_unified_register_file();
        let dst = self.vector_registers(second.bits(31, 24), 1, accumulation)?;
        let src = self.vector_registers(second.bits(15, 8), 1, accumulation)?;
        let address = self.vgprs(second.bits(7, 0), 1)?;
        let offset = word.bits(15, 0) as u16;
        let span = if self.generation == Generation::Gfx9 {
            64
        } else {
            32
        };
        Ok(Operation::CrossLane(match self.mnemonic {
            "ds_bpermute_b32" => CrossLane::Gather {
                dst,
                src,
                address,
                offset,
                span,
            },
            "ds_permute_b32" => CrossLane::Scatter {
                dst,
                src,
                address,
                offset,
                span,
            },
            "ds_swizzle_b32" if offset >= 0xc000 => {
                return Err(self.unsupported("its rotate and FFT modes are not modelled"));
            }
            "ds_swizzle_b32" => CrossLane::Swizzle {
                dst,
                src: address,
                pattern: offset,
            },
            _ => return self.without_operands(),
        }))
    }

    pub(super) fn flat(&mut self, word: Word) -> Result<Operation> {
        let second = self.next_word()?;
        let segment = match self.generation {
            Generation::Gfx11 => word.bits(17, 16),
            _ => word.bits(15, 14),
        };
        let bits = self.flat_cache_bits(word);
        let table = [&tables::FLAT, &tables::SCRATCH, &tables::GLOBAL]
            .get(segment as usize)
            .copied();
        let mnemonic = self.look_up(table.ok_or_else(|| self.unknown())?, word.bits(24, 18))?;
        let op = mnemonics::memory::vector_memory(mnemonic).ok_or_else(|| self.not_modelled())?;
        if !self.target.has_architected_scratch() {
            self.refuse_transfer_to_lds(word.bit(13))?;
        }
        let sign_bit = if self.generation == Generation::Gfx10 {
            11
        } else {
            12
        };
        let (address, offset) = match segment {
            0 => {
                let base = self.vgprs(second.bits(7, 0), 2)?;
                (Address::Flat { base }, word.bits(sign_bit - 1, 0) as i32)
            }
            1 => (self.scratch_address(word, second)?, word.signed(sign_bit)),
            _ => (self.global_address(second)?, word.signed(sign_bit)),
        };
        let fields = vector_memory_fields(op, second.bits(31, 24), bits.glc, second);
        self.access(op, address, offset, fields, self.scope(op, address, bits))
    }

    fn scalar_address(&self, second: Word, dwords: u32) -> Result<Operand> {
        match second.bits(22, 16) {
            ADDRESS_OFF => Ok(Operand::None),
            code => self.sgprs(code, dwords),
        }
    }

    fn global_address(&self, second: Word) -> Result<Address> {
        let vector = second.bits(7, 0);
        Ok(match self.scalar_address(second, 2)? {
            Operand::None => Address::Global {
                base: self.vgprs(vector, 2)?,
                index: Operand::None,
            },
            base => Address::Global {
                base,
                index: self.vgprs(vector, 1)?,
            },
        })
    }

    fn scratch_address(&self, word: Word, second: Word) -> Result<Address> {
        let scalar = self.scalar_address(second, 1)?;
        let has_vector = match self.target {
            Target::Gfx942 => word.bit(13),
            Target::Gfx1100 => second.bit(23),
            Target::Gfx1030 if second.bits(22, 16) == ADDRESS_OFF => false,
            _ => scalar == Operand::None,
        };
        Ok(Address::Scratch {
            vector: self.vgpr_if(has_vector, second.bits(7, 0))?,
            scalar,
        })
    }

    pub(super) fn buffer(&mut self, word: Word) -> Result<Operation> {
        let second = self.next_word()?;
        let opcode = match self.generation {
            Generation::Gfx9 => word.bits(24, 18),
            _ => word.bits(25, 18),
        };
        let mnemonic = self.look_up(&tables::MUBUF, opcode)?;
        let bits = self.buffer_cache_bits(word, second);
        if let Some(fence) = self.cache_operation(bits) {
            return Ok(Operation::Control(Control::Fence(fence)));
        }
        let op = mnemonics::memory::vector_memory(mnemonic).ok_or_else(|| self.not_modelled())?;
        let (has_offset, has_index, reports_failure) = match self.generation {
            Generation::Gfx11 => (second.bit(22), second.bit(23), second.bit(21)),
            _ => {
                self.refuse_transfer_to_lds(word.bit(16))?;
                let reports_failure = second.bit(23) && !self.target.has_unified_register_file();
                (word.bit(12), word.bit(13), reports_failure)
            }
        };
        if reports_failure {
            return Err(self.unsupported("its tfe form is not modelled"));
        }
        self.literal_allowed = false;
        let address = Address::Buffer {
            descriptor: self.sgprs(4 * second.bits(20, 16), 4)?,
            index: self.vgpr_if(has_index, second.bits(7, 0))?,
            vector: self.vgpr_if(has_offset, second.bits(7, 0) + u32::from(has_index))?,
            scalar: self.source(second.bits(31, 24), Type::U32)?,
        };
        let fields = vector_memory_fields(op, second.bits(15, 8), bits.glc, second);
        let scope = self.scope(op, address, bits);
        self.access(op, address, word.bits(11, 0) as i32, fields, scope)
    }

    fn vgpr_if(&self, present: bool, number: u32) -> Result<Operand> {
        if present {
            self.vgprs(number, 1)
        } else {
            Ok(Operand::None)
        }
    }

    fn refuse_transfer_to_lds(&self, to_lds: bool) -> Result<()> {
        if to_lds {
            return Err(self.unsupported("loading straight into LDS is not modelled"));
        }
        Ok(())
    }
}

/// FLAT and MUBUF keep a compare-and-swap's two values in one run of registers.
fn vector_memory_fields(op: MemoryOp, dst: u32, atomic_returns: bool, second: Word) -> DataFields {
    let data = second.bits(15, 8);
    DataFields {
        dst: (atomic_returns || matches!(op, MemoryOp::Load { .. })).then_some(dst),
        data: [data, data + operand_sizes(op)[1]],
        accumulation: second.bit(23),
    }
}
