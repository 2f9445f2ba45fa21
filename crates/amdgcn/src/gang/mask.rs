//! Sets of lanes, and of waves.

use std::ops::{BitAnd, BitOr, Not};

use super::{BLOCK, BLOCKS};

/// A set of a gang's lanes, a dword for each block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, align(32))]
pub struct Mask(pub [u32; BLOCKS]);

impl Mask {
    pub const NONE: Self = Self([0; BLOCKS]);

    #[inline(always)]
    pub fn has(&self, lane: usize) -> bool {
        self.0[lane / BLOCK % BLOCKS] >> (lane % BLOCK) & 1 != 0
    }

    #[inline(always)]
    pub fn insert_if(&mut self, lane: usize, condition: bool) {
        self.0[lane / BLOCK % BLOCKS] |= u32::from(condition) << (lane % BLOCK);
    }

    /// The blocks that have a lane in the set, each with its bits.
    #[inline(always)]
    pub fn blocks(&self) -> impl Iterator<Item = (usize, u32)> {
        Bits(non_zero(self.0).into()).map(|block| (block % BLOCKS, self.0[block % BLOCKS]))
    }

    #[inline(always)]
    pub fn lanes(&self) -> impl Iterator<Item = usize> {
        let lanes = |(block, bits)| Bits(bits).map(move |lane| block * BLOCK + lane);
        self.blocks().flat_map(lanes)
    }
}

impl BitAnd for Mask {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|block| self.0[block] & other.0[block]))
    }
}

impl BitOr for Mask {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|block| self.0[block] | other.0[block]))
    }
}

impl Not for Mask {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Self(std::array::from_fn(|block| !self.0[block]))
    }
}

/// A bit for each value that is not zero.
#[inline(always)]
pub fn non_zero(values: [u32; 8]) -> u8 {
    let mut bits = 0;
    for (index, value) in values.into_iter().enumerate() {
        bits |= if value != 0 { 1u32 << index } else { 0 };
    }
    bits as u8
}

/// The numbers of the set bits, in ascending order.
#[derive(Clone, Copy)]
pub struct Bits(pub u32);

impl Iterator for Bits {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let bit = std::num::NonZero::new(self.0)?.trailing_zeros();
        self.0 &= self.0 - 1;
        Some(bit as usize)
    }
}
