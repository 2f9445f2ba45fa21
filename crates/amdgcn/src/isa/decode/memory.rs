//! DS, FLAT (with its global and scratch forms) and MUBUF.

use super::{Decoder, Result, Word};
use crate::isa::mnemonics::{self, memory::LdsOperation};
use crate::isa::{
    Address, AtomicOp, Control, CrossLane, Generation, Memory, MemoryOp, Operand, Operation, Scope,
    Type, tables,
};

/// The scalar address field's value for "none" on gfx9, and for "no address at all" on gfx10.
const ADDRESS_OFF: u32 = 0x7f;

/// The register numbers in a memory instruction's data fields.
pub(super) struct DataFields {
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
    pub(super) fn access(
        &self,
        op: MemoryOp,
        address: Address,
        offset: i32,
        fields: DataFields,
        scope: Scope,
    ) -> Result<Operation> {
        let accumulation = fields.accumulation && self.set.has_unified_register_file();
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
            Generation::Gfx10 | Generation::Gfx11 => (word.bits(25, 18), word.bit(17)),
            Generation::Gfx12 => (word.bits(25, 18), false),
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
        let accumulation = word.bit(25) && self.set.has_unified_register_file();
        let dst = self.vector_registers(second.bits(31, 24), 1, accumulation)?;
        let src = self.vector_registers(second.bits(15, 8), 1, accumulation)?;
        let address = self.vgprs(second.bits(7, 0), 1)?;
        let offset = word.bits(15, 0) as u16;
        let span = self.set.permute_span;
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
        if !self.set.has_architected_scratch {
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
            _ => (
                self.global_address(second.bits(7, 0), self.scalar_address(second, 2)?)?,
                word.signed(sign_bit),
            ),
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

    pub(super) fn global_address(&self, vector: u32, scalar: Operand) -> Result<Address> {
        Ok(match scalar {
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
        let has_vector = match self.generation {
            Generation::Gfx9 if self.set.has_architected_scratch => word.bit(13),
            Generation::Gfx10 if second.bits(22, 16) == ADDRESS_OFF => false,
            Generation::Gfx9 | Generation::Gfx10 => scalar == Operand::None,
            Generation::Gfx11 | Generation::Gfx12 => second.bit(23),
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
                let reports_failure = second.bit(23) && !self.set.has_unified_register_file();
                (word.bit(12), word.bit(13), reports_failure)
            }
        };
        self.refuse_failure_report(reports_failure)?;
        self.literal_allowed = false;
        let scalar = self.source(second.bits(31, 24), Type::U32)?;
        let address = self.buffer_address(
            4 * second.bits(20, 16),
            second.bits(7, 0),
            [has_index, has_offset],
            scalar,
        )?;
        let fields = vector_memory_fields(op, second.bits(15, 8), bits.glc, second);
        let scope = self.scope(op, address, bits);
        self.access(op, address, word.bits(11, 0) as i32, fields, scope)
    }

    pub(super) fn buffer_address(
        &self,
        descriptor: u32,
        vector: u32,
        [has_index, has_offset]: [bool; 2],
        scalar: Operand,
    ) -> Result<Address> {
        Ok(Address::Buffer {
            descriptor: self.sgprs(descriptor, 4)?,
            index: self.vgpr_if(has_index, vector)?,
            vector: self.vgpr_if(has_offset, vector + u32::from(has_index))?,
            scalar,
        })
    }

    pub(super) fn refuse_failure_report(&self, reports_failure: bool) -> Result<()> {
        if reports_failure {
            return Err(self.unsupported("its tfe form is not modelled"));
        }
        Ok(())
    }

    pub(super) fn vgpr_if(&self, present: bool, number: u32) -> Result<Operand> {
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

impl DataFields {
    /// All but LDS keep a compare-and-swap's two values in one run of registers.
    pub(super) fn in_one_run(op: MemoryOp, dst: u32, data: u32, atomic_returns: bool) -> Self {
        let returns = match op {
            MemoryOp::Atomic(..) => atomic_returns,
            _ => matches!(op, MemoryOp::Load { .. }),
        };
        Self {
            dst: returns.then_some(dst),
            data: [data, data + operand_sizes(op)[1]],
            accumulation: false,
        }
    }
}

/// Of FLAT and MUBUF.
fn vector_memory_fields(op: MemoryOp, dst: u32, atomic_returns: bool, second: Word) -> DataFields {
    DataFields {
        accumulation: second.bit(23),
        ..DataFields::in_one_run(op, dst, second.bits(15, 8), atomic_returns)
    }
}
