//! Waits, cache operations, and the bits that give an access its scope.

use super::{Decoder, Word};
use crate::isa::{Address, Counters, Fence, Generation, MemoryOp, Scope};

/// The cache bits of a FLAT or MUBUF instruction, under their usual names.
#[derive(Clone, Copy)]
pub struct CacheBits {
    /// `sc0` where there are scope bits. For an atomic, it asks for the old value instead.
    pub glc: bool,
    /// With `glc` on gfx9, the access is only non-temporal.
    pub slc: bool,
    /// `sc1` where there are scope bits.
    pub dlc: bool,
}

impl CacheBits {
    /// For an instruction set that has scope bits.
    fn as_scope(self) -> Scope {
        match (self.dlc, self.glc) {
            (false, false) => Scope::Wave,
            (false, true) => Scope::Workgroup,
            (true, false) => Scope::Agent,
            (true, true) => Scope::System,
        }
    }
}

impl Decoder<'_> {
    pub(super) fn flat_cache_bits(&self, word: Word) -> CacheBits {
        let [glc, slc, dlc] = match self.generation {
            Generation::Gfx9 => [16, 17, 25],
            Generation::Gfx10 => [16, 17, 12],
            Generation::Gfx11 | Generation::Gfx12 => [14, 15, 13],
        }
        .map(|bit| word.bit(bit));
        CacheBits { glc, slc, dlc }
    }

    pub(super) fn buffer_cache_bits(&self, word: Word, second: Word) -> CacheBits {
        let (slc, dlc) = match self.generation {
            Generation::Gfx9 => (word.bit(17), word.bit(15)),
            Generation::Gfx10 => (second.bit(22), word.bit(15)),
            Generation::Gfx11 | Generation::Gfx12 => (word.bit(12), word.bit(13)),
        };
        let glc = word.bit(14);
        CacheBits { glc, slc, dlc }
    }

    pub(super) fn scope(&self, op: MemoryOp, address: Address, bits: CacheBits) -> Scope {
        match (op, self.set.has_scope_bits) {
            _ if matches!(address, Address::Scratch { .. }) => Scope::Wave,
            (MemoryOp::Atomic(..), true) if bits.dlc => Scope::System,
            (MemoryOp::Atomic(..), _) => Scope::Agent,
            (_, true) => bits.as_scope(),
            // Elsewhere, every store writes through to the cache that the whole GPU shares.
            (MemoryOp::Store { .. }, _) => Scope::Agent,
            _ => match self.generation {
                Generation::Gfx9 if bits.glc && !bits.slc => Scope::Agent,
                Generation::Gfx9 => Scope::Workgroup,
                _ if !bits.glc => Scope::Wave,
                Generation::Gfx10 if !bits.dlc => Scope::Workgroup,
                _ => Scope::Agent,
            },
        }
    }

    /// The current MUBUF instruction, if it is a cache operation.
    pub(super) fn cache_operation(&self, bits: CacheBits) -> Option<Fence> {
        Some(match self.mnemonic {
            "buffer_inv" => Fence::Invalidate(bits.as_scope()),
            "buffer_wbl2" if self.set.has_scope_bits => Fence::WriteBack(bits.as_scope()),
            "buffer_wbl2" => Fence::WriteBack(Scope::System),
            "buffer_invl2" => Fence::Invalidate(Scope::System),
            "buffer_gl0_inv" => Fence::Invalidate(Scope::Workgroup),
            "buffer_gl1_inv" | "buffer_wbinvl1" | "buffer_wbinvl1_vol" => {
                Fence::Invalidate(Scope::Agent)
            }
            _ => return None,
        })
    }

    /// `s_waitcnt`. A field that is all ones waits for nothing.
    pub(super) fn wait(&self, word: Word) -> Fence {
        let (vector, lds, no_lds) = match self.generation {
            Generation::Gfx9 => (
                word.bits(15, 14) << 4 | word.bits(3, 0),
                word.bits(11, 8),
                15,
            ),
            Generation::Gfx10 => (
                word.bits(15, 14) << 4 | word.bits(3, 0),
                word.bits(13, 8),
                63,
            ),
            Generation::Gfx11 => (word.bits(15, 10), word.bits(9, 4), 63),
            // It ignores its operand, and waits for everything.
            Generation::Gfx12 => (0, 0, 63),
        };
        Fence::Wait(Counters {
            loads: vector != 63,
            stores: vector != 63 && matches!(self.generation, Generation::Gfx9 | Generation::Gfx12),
            lds: lds != no_lds,
        })
    }
}
