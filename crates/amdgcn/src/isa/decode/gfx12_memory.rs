//! gfx12's VFLAT, VSCRATCH, VGLOBAL and VBUFFER, which take three dwords and share most fields.

use super::memory::DataFields;
use super::{Decoder, Result, Word};
use crate::isa::{Address, Control, Fence, MemoryOp, Operation, Scope, mnemonics, tables};

/// By the `scope` field: a compute unit, a shader engine, the device and the system. A work-group may
/// spread over two compute units, so compilers give it the second.
const SCOPES: [Scope; 4] = [Scope::Wave, Scope::Workgroup, Scope::Agent, Scope::System];

impl Decoder<'_> {
    pub(super) fn gfx12_flat(&mut self, word: Word) -> Result<Operation> {
        let (second, third) = (self.next_word()?, self.next_word()?);
        let segment = word.bits(25, 24);
        let table = [&tables::FLAT, &tables::SCRATCH, &tables::GLOBAL]
            .get(segment as usize)
            .copied();
        let scope = SCOPES[second.bits(19, 18) as usize];
        let op = match self.look_up(table.ok_or_else(|| self.unknown())?, word.bits(21, 14))? {
            "global_inv" | "global_wbinv" => {
                return Ok(Operation::Control(Control::Fence(Fence::Invalidate(scope))));
            }
            "global_wb" => return Ok(Operation::Control(Control::Fence(Fence::WriteBack(scope)))),
            mnemonic => {
                mnemonics::memory::vector_memory(mnemonic).ok_or_else(|| self.not_modelled())?
            }
        };
        let (vector, scalar) = (third.bits(7, 0), word.bits(6, 0));
        let address = match segment {
            0 => Address::Flat {
                base: self.vgprs(vector, 2)?,
            },
            1 => Address::Scratch {
                vector: self.vgpr_if(second.bit(17), vector)?,
                scalar: self.sgprs(scalar, 1)?,
            },
            _ => self.global_address(vector, self.sgprs(scalar, 2)?)?,
        };
        self.gfx12_access(op, address, second.bits(30, 23), second, third)
    }

    pub(super) fn gfx12_buffer(&mut self, word: Word) -> Result<Operation> {
        let (second, third) = (self.next_word()?, self.next_word()?);
        let mnemonic = self.look_up(&tables::MUBUF, word.bits(21, 14))?;
        let op = mnemonics::memory::vector_memory(mnemonic).ok_or_else(|| self.not_modelled())?;
        self.refuse_failure_report(word.bit(22))?;
        let scalar = self.sgprs(word.bits(6, 0), 1)?;
        let (has_index, has_offset) = (second.bit(31), second.bit(30));
        let address = self.buffer_address(
            second.bits(15, 9),
            third.bits(7, 0),
            [has_index, has_offset],
            scalar,
        )?;
        self.gfx12_access(op, address, second.bits(7, 0), second, third)
    }

    fn gfx12_access(
        &self,
        op: MemoryOp,
        address: Address,
        data: u32,
        second: Word,
        third: Word,
    ) -> Result<Operation> {
        // The first bit of an atomic's temporal hint asks for the old value.
        let fields = DataFields::in_one_run(op, second.bits(7, 0), data, second.bit(20));
        let stated = SCOPES[second.bits(19, 18) as usize];
        let scope = match (op, address) {
            (_, Address::Scratch { .. }) => Scope::Wave,
            // Whatever their scope, atomics happen in the cache that the whole GPU shares.
            (MemoryOp::Atomic(..), _) => stated.max(Scope::Agent),
            _ => stated,
        };
        self.access(op, address, third.0 as i32 >> 8, fields, scope)
    }
}
