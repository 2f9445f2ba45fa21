//! A vector ALU instruction: its operands and their modifiers.

use super::{Dpp, Operand, Type, VectorOp};

/// An operation on each active lane. In order: DPP, each source's part, `abs`, `neg`, the
/// operation, `scale`, `clamp`, the destination's part.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Vector {
    pub op: VectorOp,
    pub dst: Destination,
    /// The SGPRs that get a bit from each lane (a comparison, a carry), and 0 from inactive lanes.
    pub mask_dst: Operand,
    /// Whether EXEC gets those bits too: `v_cmpx`.
    pub writes_exec: bool,
    /// In the order that [`VectorOp`] documents; those past its arity are [`Operand::None`].
    pub src: [Source; 3],
    /// Floats are clamped to 0..=1 (NaN to 0); integer sums and multiply-adds saturate.
    pub clamp: bool,
    pub scale: OutputScale,
    pub dpp: Option<Dpp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source {
    pub operand: Operand,
    /// A 16-bit type reads the low half of what `part` gives.
    pub ty: Type,
    /// From SDWA or `op_sel`. Always `Whole` for a 64-bit type.
    pub part: Part,
    pub extension: Extension,
    /// Clears the type's top bit.
    pub abs: bool,
    /// Flips the type's top bit.
    pub neg: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Destination {
    /// A VGPR, or [`Operand::None`] for a comparison.
    pub operand: Operand,
    pub ty: Type,
    /// Where the result's low bits go. Never `Whole` for a 16-bit type; always for a 64-bit one.
    pub part: Part,
    pub rest: Rest,
}

/// A part of a dword, counted from the low end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Whole,
    Byte(u8),
    Word(u8),
}

impl Part {
    /// The first bit and the number of bits.
    pub const fn bit_range(self) -> (u32, u32) {
        match self {
            Self::Whole => (0, 32),
            Self::Byte(index) => (8 * index as u32, 8),
            Self::Word(index) => (16 * index as u32, 16),
        }
    }
}

/// How a source's part becomes a dword.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extension {
    Zero,
    Sign,
    /// The word is an f16, converted to f32: `v_fma_mix*`.
    Half,
}

/// What becomes of a destination's bits outside its part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    Zero,
    /// Zeros below the part, copies of its top bit above.
    SignExtend,
    Preserve,
}

/// `omod`: a factor on a float result. Ignored in IEEE mode and while denormals are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputScale {
    One,
    Two,
    Four,
    Half,
}

impl Source {
    pub const NONE: Self = Self::plain(Operand::None, Type::U32);

    /// A source without modifiers.
    pub const fn plain(operand: Operand, ty: Type) -> Self {
        Self {
            operand,
            ty,
            part: Part::Whole,
            extension: Extension::Zero,
            abs: false,
            neg: false,
        }
    }
}
