//! Checks all the addresses of an access at once.

use super::Pointer;
use crate::machine::memory::Window;
use crate::machine::{MAX_LANES, Reg, Wave};
use crate::step::simd::Simd;

/// The lanes of an access that a window holds, within 2 GiB of the first.
pub(super) struct Reach {
    /// The first of those that were asked for, up to one that lies elsewhere.
    pub lanes: u64,
    /// Whether they are all that were asked for, and have one address.
    pub is_uniform: bool,
    /// Whether their addresses agree in the bits below the access's size.
    pub is_in_step: bool,
    /// A lane's address is `start` plus the 32-bit sum of `bias` and its low register.
    pub start: u64,
    bias: u32,
    low: Reg,
}

impl Reach {
    /// The window holds the `bytes` bytes at `address`, which is that of the first of `lanes`.
    #[inline(always)]
    pub fn of<S: Simd>(
        simd: S,
        pointer: &Pointer,
        wave: &Wave,
        lanes: u64,
        window: &Window,
        address: u64,
        bytes: u8,
    ) -> Self {
        let first = lanes.trailing_zeros() as usize;
        let (low, high) = (
            wave.lane(pointer.low, first),
            wave.lane(pointer.high, first),
        );
        let (offset, farthest) = (address - window.start, i32::MAX as u64);
        let below = offset.min(farthest) as u32;
        let above = (window.len - u64::from(bytes) - offset).min(farthest) as u32;
        // What the registers would hold for `start`.
        let (least, borrows) = low.wrapping_add(pointer.bias).overflowing_sub(below);
        let high = high.wrapping_sub(borrows.into());
        let mut reach = Self {
            lanes,
            is_uniform: true,
            is_in_step: true,
            start: address - u64::from(below),
            bias: below.wrapping_sub(low),
            low: pointer.low,
        };
        if !pointer.low.is_vector() && !pointer.high.is_vector() {
            return reach;
        }
        let (mut inside, mut same, mut in_step) = (0, 0, 0);
        for chunk in (0..wave.size()).step_by(S::LANES) {
            let (lows, highs) = (
                simd.register(wave, pointer.low, chunk),
                simd.register(wave, pointer.high, chunk),
            );
            let offsets = simd.add(lows, simd.splat(reach.bias));
            let is_near = simd.at_most(offsets, simd.splat(below + above));
            let has_no_carry = simd.at_most(offsets, simd.splat(!least));
            let expected = simd.select(
                has_no_carry,
                simd.splat(high),
                simd.splat(high.wrapping_add(1)),
            );
            let changed = simd.and(
                simd.xor(lows, simd.splat(low)),
                simd.splat(u32::from(bytes) - 1),
            );
            inside |= (is_near & simd.equal(highs, expected)) << chunk;
            same |= simd.equal(lows, simd.splat(low)) << chunk;
            in_step |= simd.equal(changed, simd.splat(0)) << chunk;
        }
        let outside = lanes & !inside;
        reach.lanes &= !outside & outside.wrapping_sub(1);
        reach.is_uniform = outside | lanes & !same == 0;
        reach.is_in_step = reach.lanes & !in_step == 0;
        reach
    }

    /// From `start`.
    #[inline(always)]
    pub fn offsets<S: Simd>(&self, simd: S, wave: &Wave, chunk: usize) -> S::Vector {
        simd.add(simd.register(wave, self.low, chunk), simd.splat(self.bias))
    }

    /// From `start`, if the low register is a vector one.
    #[inline(always)]
    pub fn offset(&self, wave: &Wave, lane: usize) -> usize {
        wave.rows[self.low.index()][lane % MAX_LANES].wrapping_add(self.bias) as usize
    }
}
