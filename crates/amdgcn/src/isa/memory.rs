//! Loads, stores and atomics, with the address apart from what is done there.

use super::{Operand, Part, Scope, Type};

/// `s_load_*`: `dwords` dwords from `(base + index + offset) & !3` to the SGPRs from `dst`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScalarLoad {
    pub dst: Operand,
    pub dwords: u8,
    /// A 64-bit address.
    pub base: Operand,
    /// An unsigned 32-bit scalar, or none.
    pub index: Operand,
    pub offset: i32,
    /// `s_buffer_load_*`: `base` is a buffer descriptor, and dwords past its end read as 0.
    pub buffer: bool,
    pub narrow: Option<Narrow>,
}

/// A scalar load of 1 or 2 bytes, aligned to that size and extended to a dword.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Narrow {
    pub bytes: u8,
    pub signed: bool,
}

/// An access by each active lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    pub op: MemoryOp,
    pub address: Address,
    /// Bytes added to the address.
    pub offset: i32,
    /// The VGPRs that get what is read; none for a store, or an atomic that returns nothing.
    pub dst: Operand,
    /// The VGPRs that hold what is written.
    pub data: [Operand; 2],
    /// The widest that the instruction's bits promise.
    pub scope: Scope,
}

/// Absent operands count as zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    /// A 64-bit address in VGPRs, which may lie in the LDS or scratch aperture.
    Flat { base: Operand },
    /// A 64-bit `base` in VGPRs, or in SGPRs with an unsigned 32-bit VGPR `index`.
    Global { base: Operand, index: Operand },
    /// The lane's private byte `vector + scalar + offset`, summed in 32 bits.
    Scratch { vector: Operand, scalar: Operand },
    /// MUBUF, through the descriptor in four SGPRs. `index` is the VGPR of `idxen` and `vector`
    /// that of `offen`. `vector + offset` is swizzled and range-checked; `scalar` is added after.
    Buffer {
        descriptor: Operand,
        index: Operand,
        vector: Operand,
        scalar: Operand,
    },
    /// LDS byte `base + offset`, summed in 32 bits.
    Lds { base: Operand },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryOp {
    /// Reads 1, 2, 4, 8, 12 or 16 bytes. Fewer than 4 are extended to fill `part` of `dst`, which
    /// is a word for the `d16` forms; the other word is kept.
    Load { bytes: u8, signed: bool, part: Part },
    /// Writes `data[0]`, starting from its upper half if `high`.
    Store { bytes: u8, high: bool },
    /// `ds_read2`: 4 or 8 bytes at `offset`, then as many at `second_offset` in its place, to
    /// consecutive registers.
    LoadPair { bytes: u8, second_offset: i32 },
    /// `ds_write2`: `data[0]` at `offset`, and `data[1]` at `second_offset`. If there is a `dst`
    /// (`ds_wrxchg2`), it gets the old values as from `LoadPair`.
    StorePair { bytes: u8, second_offset: i32 },
    /// `dst`, if any, gets the old value. The type is 32 or 64 bits wide.
    Atomic(AtomicOp, Type),
}

/// The new value, from the `old` one, `x = data[0]` and `y = data[1]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtomicOp {
    Swap,
    /// `if old == y { x } else { old }`, compared by type.
    CompareSwap,
    Add,
    /// `old - x`
    Sub,
    /// `x - old`
    ReverseSub,
    /// `old.saturating_sub(x)`
    SaturatingSub,
    /// `if old >= x { old - x } else { old }`
    ConditionalSub,
    Min,
    Max,
    And,
    Or,
    Xor,
    /// `(old & !x) | y`
    MaskOr,
    /// `if old >= x { 0 } else { old + 1 }`
    Increment,
    /// `if old == 0 || old > x { x } else { old - 1 }`
    Decrement,
    /// `if old >= x { old - x } else { old + y }`
    Wrap,
    /// Adds two f16 to two f16, at `U32`.
    AddHalves,
    /// Adds two bfloat16 to two bfloat16, at `U32`.
    AddBfloats,
}
