//! Operands, their types, and the parameters that scalar and vector operations share.

use std::cmp::Ordering;

/// Register numbers, the same on every target.
pub mod register {
    /// FLAT_SCRATCH on gfx9. Later targets have plain SGPRs here, and use `s_setreg`.
    pub const GFX9_FLAT_SCRATCH: u8 = 102;
    pub const VCC: u8 = 106;
    /// The trap handler's first register.
    pub const TTMP0: u8 = 108;
    pub const M0: u8 = 124;
    pub const EXEC: u8 = 126;
    /// Every scalar operand, with all its dwords, lies below this.
    pub const SCALAR_COUNT: usize = 128;
    /// The vector register number of a0.
    pub const AGPR0: u16 = 256;
    /// Every vector operand, with all its dwords, lies below this.
    pub const VECTOR_COUNT: usize = 512;
}

/// Where a value comes from or goes. A wide value takes consecutive registers, low dword first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Operand {
    /// Absent, or the null register: reads as zero and discards what is written.
    #[default]
    None,
    /// A scalar register, VCC, M0 and EXEC among them: see [`register`].
    Sgpr(u8),
    /// A vector register; AGPRs start at [`register::AGPR0`].
    Vgpr(u16),
    /// An inline constant or literal: the bits that registers would hold, a whole dword at least.
    Constant(u64),
    /// SCC, as 0 or 1.
    Scc,
    /// 1 if VCC is zero.
    VccZero,
    /// 1 if EXEC is zero.
    ExecZero,
    /// A 64-bit flat address. A 32-bit read gets the low half.
    Aperture(Aperture),
}

impl Operand {
    pub const VCC: Self = Self::Sgpr(register::VCC);
    pub const M0: Self = Self::Sgpr(register::M0);
    pub const EXEC: Self = Self::Sgpr(register::EXEC);
}

/// The ends of the flat address ranges that stand for LDS and scratch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aperture {
    SharedBase,
    SharedLimit,
    PrivateBase,
    PrivateLimit,
}

/// How bits are read. Untyped bits (`b32`) are unsigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    U16,
    I16,
    F16,
    /// bfloat16, which is only converted and multiplied. No mode or output modifier applies to it.
    Bf16,
    U32,
    I32,
    F32,
    U64,
    I64,
    F64,
    /// One bit for each lane, in one SGPR (wave32) or two (wave64).
    Mask,
}

impl Type {
    /// The width; for a mask, that of wave64.
    pub const fn bits(self) -> u32 {
        match self {
            Self::U16 | Self::I16 | Self::F16 | Self::Bf16 => 16,
            Self::U32 | Self::I32 | Self::F32 => 32,
            Self::U64 | Self::I64 | Self::F64 | Self::Mask => 64,
        }
    }

    pub const fn dwords(self) -> u32 {
        self.bits().div_ceil(32)
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    pub const fn is_signed_integer(self) -> bool {
        matches!(self, Self::I16 | Self::I32 | Self::I64)
    }
}

/// A bitwise function of `a` and `b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Logic {
    And,
    Or,
    Xor,
    Nand,
    Nor,
    Xnor,
    /// `a & !b`
    AndNot,
    /// `a | !b`
    OrNot,
    /// `!a & b`
    NotAnd,
    /// `!a | b`
    NotOr,
}

impl Logic {
    #[inline(always)]
    pub const fn apply(self, a: u64, b: u64) -> u64 {
        match self {
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Nand => !(a & b),
            Self::Nor => !(a | b),
            Self::Xnor => !(a ^ b),
            Self::AndNot => a & !b,
            Self::OrNot => a | !b,
            Self::NotAnd => !a & b,
            Self::NotOr => !a | b,
        }
    }
}

/// A comparison. Its value is the set of outcomes for which it holds: less 1, equal 2, greater 4,
/// unordered 8. Integers use `Never` to `Ge` and `Always`, with `Lg` for "not equal".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Predicate {
    Never,
    Lt,
    Eq,
    Le,
    Gt,
    Lg,
    Ge,
    Ordered,
    Unordered,
    NotGe,
    NotLg,
    NotGt,
    NotLe,
    NotEq,
    NotLt,
    Always,
}

impl Predicate {
    /// The bit for the outcome of `a.partial_cmp(&b)`.
    #[inline(always)]
    pub const fn outcome(ordering: Option<Ordering>) -> u8 {
        match ordering {
            Some(Ordering::Less) => 1,
            Some(Ordering::Equal) => 2,
            Some(Ordering::Greater) => 4,
            None => 8,
        }
    }
}
