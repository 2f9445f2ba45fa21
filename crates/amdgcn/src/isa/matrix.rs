//! MFMA and WMMA, in which a whole wave computes `D = A B + C`, and where each element lies.
//!
//! The layouts are those of AMD's Matrix Instruction Calculator.

use super::{Operand, Type, WaveSize};

/// Every lane takes part, whatever EXEC is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Matrix {
    pub shape: Shape,
    /// Of A and of B, which are equally wide.
    pub factors: [Element; 2],
    /// Of C and D.
    pub sum: Element,
    pub layout: Layout,
    pub wave_size: WaveSize,
    pub dst: Operand,
    /// A and B are in vector registers. C may be a constant, which is then each of its elements.
    pub src: [Operand; 3],
    /// Whether a factor's even and odd elements are negated.
    pub negate_factors: [[bool; 2]; 2],
    /// C's magnitude is taken before it is negated.
    pub abs_addend: bool,
    pub negate_addend: bool,
    /// Whether an integer result saturates.
    pub clamp: bool,
}

/// `blocks` separate products of a `size` by `depth` matrix and a `depth` by `size` one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub blocks: u8,
    pub size: u8,
    pub depth: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// `F16`, `Bf16`, `F32` or `F64`.
    Float(Type),
    Integer {
        bits: u8,
        signed: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Mfma {
        /// `cbsz`: each group of `1 << shared_bits` blocks takes its A from one of them.
        shared_bits: u8,
        /// `abid`: which one that is.
        shared_block: u8,
        /// `blgp`: the row of 16 lanes from which each row reads B.
        b_rows: [u8; 4],
    },
    /// gfx11: each row of 16 lanes has its own copy of A and of B, and each element of C has a
    /// dword. A 16-bit one is its `high` half or its low one, and the other half is kept.
    ReplicatedWmma { high: bool },
    /// gfx12.
    PackedWmma,
}

/// A lane, and a bit within that lane's part of an operand's registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub lane: usize,
    pub bit: usize,
}

impl Element {
    pub const fn bits(self) -> usize {
        match self {
            Self::Float(ty) => ty.bits() as usize,
            Self::Integer { bits, .. } => bits as usize,
        }
    }
}

impl Shape {
    /// The blocks, the size and the depth.
    pub fn extents(self) -> [usize; 3] {
        [self.blocks, self.size, self.depth].map(usize::from)
    }
}

impl Matrix {
    /// How many elements of A, or of B, one lane holds.
    fn factors_per_lane(&self) -> usize {
        let [blocks, size, depth] = self.shape.extents();
        match self.layout {
            Layout::ReplicatedWmma { .. } => depth,
            // Lanes are left unused before a register is left half full.
            Layout::Mfma { .. } | Layout::PackedWmma => {
                (blocks * size * depth / self.wave_size.lanes()).max(32 / self.factors[0].bits())
            }
        }
    }

    /// The registers that A takes, and B as many.
    pub fn factor_dwords(&self) -> usize {
        self.factors_per_lane() * self.factors[0].bits() / 32
    }

    /// The registers that C takes, and D as many.
    pub fn sum_dwords(&self) -> usize {
        let [blocks, size, _] = self.shape.extents();
        let bits = match self.layout {
            Layout::ReplicatedWmma { .. } => 32,
            Layout::Mfma { .. } | Layout::PackedWmma => self.sum.bits(),
        };
        blocks * size * size / self.wave_size.lanes() * bits / 32
    }

    /// Where the `k`th element of a row of A lies, or with `is_b`, of a column of B. `reader` is the
    /// lane that gets the result.
    ///
    /// Both factors order `k` alike, so an order that only pairs the same elements differently from
    /// the calculator's gives the same product.
    pub fn factor_place(
        &self,
        is_b: bool,
        block: usize,
        line: usize,
        k: usize,
        reader: usize,
    ) -> Place {
        let [blocks, size, _] = self.shape.extents();
        let per_lane = self.factors_per_lane();
        let lane_of = |block| (k / per_lane * blocks + block) * size + line;
        let lane = match self.layout {
            Layout::Mfma { b_rows, .. } if is_b => {
                16 * usize::from(b_rows[lane_of(block) / 16]) + lane_of(block) % 16
            }
            Layout::Mfma {
                shared_bits,
                shared_block,
                ..
            } => lane_of(block >> shared_bits << shared_bits | usize::from(shared_block)),
            Layout::ReplicatedWmma { .. } => reader / 16 * 16 + line,
            Layout::PackedWmma => lane_of(block),
        };
        let bit = k % per_lane * self.factors[0].bits();
        Place { lane, bit }
    }

    /// Where an element of C or D lies.
    pub fn sum_place(&self, block: usize, row: usize, column: usize) -> Place {
        let ([_, size, _], bits) = (self.shape.extents(), self.sum.bits());
        let lane_rows = self.wave_size.lanes() / 16;
        // Lanes come in groups as wide as the matrix, and each holds some rows of its column.
        let (group, bit) = match self.layout {
            Layout::Mfma { .. } => {
                let (height, groups) = (if bits == 64 { 1 } else { 4 }, 64 / size);
                let (stripe, stripes) = (row / height, size / height);
                // Small blocks lie side by side, and large ones in registers of their own.
                let side_by_side = groups.div_ceil(stripes);
                let element = block * (size * size / 64) + stripe / groups * height + row % height;
                (
                    stripe % groups * side_by_side + block % side_by_side,
                    element * bits,
                )
            }
            Layout::ReplicatedWmma { high } => (
                row % lane_rows,
                row / lane_rows * 32 + 16 * usize::from(high),
            ),
            Layout::PackedWmma => {
                let height = 16 / lane_rows;
                (row / 8 + 2 * (row % 8 / height), row % height * bits)
            }
        };
        let lane = group * size + column;
        Place { lane, bit }
    }
}
