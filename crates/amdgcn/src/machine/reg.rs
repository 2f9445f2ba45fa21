//! Register numbers.

use crate::isa::register;

pub const REGS: usize = 1024;

/// A register. Scalar, vector and internal registers share one numbering.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(u16);

impl Reg {
    pub const VCC: Self = Self::scalar(register::VCC);
    pub const M0: Self = Self::scalar(register::M0);
    pub const EXEC: Self = Self::scalar(register::EXEC);
    /// Where LLVM's calls leave it.
    pub const RETURN_ADDRESS: Self = Self::scalar(30);
    /// Two dwords, the second always zero.
    pub const SCC: Self = Self(128);
    pub const MODE: Self = Self(131);
    /// Two dwords that hold EXEC while an instruction narrows it.
    pub const SAVED_EXEC: Self = Self(132);
    /// Sixteen dwords that read as zero.
    pub const ZERO: Self = Self(144);
    /// Sixteen dwords that nothing reads.
    pub const DISCARD: Self = Self(160);
    pub const SCALAR_TEMPORARIES: Self = Self(192);
    /// Two rows that nothing writes. Unlike those of `ZERO`, they lie beside rows that are in use.
    pub const ZERO_ROWS: Self = Self(254);
    pub const V0: Self = Self(256);
    pub const VECTOR_TEMPORARIES: Self = Self::vector(register::VECTOR_COUNT as u16);
    /// From here on, rows and the scalars beside them hold the operands of deferred events.
    pub const DEFERRED: Self = Self::VECTOR_TEMPORARIES.plus(128);
    /// Each lane's number within its wave.
    pub const LANE: Self = Self(REGS as u16 - 1);

    pub const fn scalar(number: u8) -> Self {
        Self(number as u16)
    }

    pub const fn vector(number: u16) -> Self {
        Self(Self::V0.0 + number)
    }

    pub const fn at(index: usize) -> Self {
        Self(index as u16)
    }

    pub const fn plus(self, dwords: usize) -> Self {
        Self(self.0 + dwords as u16)
    }

    /// This register and those after it.
    pub fn run(self, dwords: usize) -> impl Iterator<Item = Self> + Clone {
        (0..dwords).map(move |dword| self.plus(dword))
    }

    /// A place in the register arrays, with room for a wide operand after it.
    #[inline(always)]
    pub const fn index(self) -> usize {
        self.0 as usize % REGS
    }

    #[inline(always)]
    pub const fn is_vector(self) -> bool {
        self.0 >= Self::V0.0
    }

    /// Whether the register keeps its value from one instruction to the next.
    pub fn is_lasting(self) -> bool {
        self <= Self::MODE || (Self::V0..Self::VECTOR_TEMPORARIES).contains(&self)
    }
}
