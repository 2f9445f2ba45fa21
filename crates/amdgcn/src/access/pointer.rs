//! The operands of an address, and the addresses that they give.

use std::array::from_fn;

use super::Window;
use crate::gang::{BLOCK, Gang, Shape, Slot};
use crate::step::{Handler, Input, Step};

/// `base + offset + (high << 32) + (low + bias) % 2^32`, with a scalar `base`.
#[derive(Clone, Copy)]
pub struct Pointer {
    pub low: Slot,
    bias: u32,
    high: Slot,
    base: Input,
    offset: i64,
}

impl Pointer {
    /// A 64-bit address in a pair of vector registers.
    pub fn flat(pair: Slot, offset: i32) -> Self {
        Self {
            high: pair.plus(1),
            ..Self::indexed(Input::ZERO, pair, offset)
        }
    }

    pub fn indexed(base: Input, index: Slot, offset: i32) -> Self {
        Self {
            low: index,
            bias: 0,
            high: Slot::ZERO,
            base,
            offset: offset.into(),
        }
    }

    /// A 32-bit address in LDS or the stack.
    pub fn within(aperture: u64, address: Input, offset: i32) -> Self {
        Self {
            bias: (address.constant as u32).wrapping_add_signed(offset),
            ..Self::indexed(Input::constant(aperture), address.slot, 0)
        }
    }

    pub fn step(self, run: Handler, dst: Slot, data: Slot) -> Step {
        let low = Input {
            slot: self.low,
            constant: self.bias.into(),
        };
        let inputs = [low, self.base, self.high.into(), data.into()];
        Step::new(run, dst, &inputs).with_immediate(self.offset as u64)
    }

    #[inline(always)]
    pub fn of(step: &Step) -> Self {
        Self {
            low: step.slots[0],
            bias: step.constants[0] as u32,
            high: step.slots[2],
            base: step.input(1),
            offset: step.immediate as i64,
        }
    }

    /// Lane 0's address and the stride, if the addresses are that regular.
    #[inline(always)]
    pub fn progression(self, gang: &Gang) -> Option<(u64, i64)> {
        let (low, high) = (
            gang.shapes[self.low.index()],
            gang.shapes[self.high.index()],
        );
        if low.is_irregular() || high.code | self.base.pair_code(gang) != 0 {
            return None;
        }
        let (first, stride) = (low.first.wrapping_add(self.bias), low.stride().into());
        if self.bias != 0 {
            Shape::strided(first, stride, gang.last_lane)?;
        }
        let origin = self
            .base
            .uniform_pair(gang)
            .wrapping_add_signed(self.offset);
        Some((
            origin.wrapping_add(u64::from(high.first) << 32 | u64::from(first)),
            stride,
        ))
    }

    /// Notes where the lanes' operands are, so that the registers may then be opened for writing.
    #[inline(always)]
    pub fn fill_rows(self, gang: &mut Gang) -> PointerRows {
        let mut uniform = |slot: Slot| {
            let shape = gang.shapes[slot.index()];
            if !shape.is_uniform() {
                gang.fill_row(slot.index());
            }
            shape.is_uniform().then_some(shape.first)
        };
        PointerRows {
            low: uniform(self.low),
            high: uniform(self.high),
            pointer: self,
        }
    }
}

/// A pointer whose vector operands are in their rows, unless uniform and given here.
pub struct PointerRows {
    pointer: Pointer,
    low: Option<u32>,
    high: Option<u32>,
}

impl PointerRows {
    #[inline(always)]
    pub fn addresses(&self, gang: &Gang, block: usize) -> Addresses {
        let Pointer {
            low,
            bias,
            high,
            base,
            offset,
        } = self.pointer;
        let lanes = |uniform: Option<u32>, slot: Slot| match uniform {
            Some(value) => [value; BLOCK],
            None => *gang.rows[slot.index()].block(block),
        };
        let low = lanes(self.low, low);
        Addresses {
            origin: base
                .pair_in(gang, gang.wave_of(block * BLOCK))
                .wrapping_add_signed(offset),
            low: from_fn(|lane| low[lane].wrapping_add(bias)),
            high: lanes(self.high, high),
        }
    }
}

/// The addresses of a block of lanes.
pub struct Addresses {
    origin: u64,
    low: [u32; BLOCK],
    high: [u32; BLOCK],
}

impl Addresses {
    #[inline(always)]
    pub fn at(&self, lane: usize) -> u64 {
        let (low, high) = (self.low[lane % BLOCK], self.high[lane % BLOCK]);
        self.origin
            .wrapping_add(u64::from(high) << 32 | u64::from(low))
    }

    /// The lanes whose address is not a multiple of `size`.
    #[inline(always)]
    pub fn misaligned(&self, size: u32) -> u32 {
        let excess = |lane: usize| self.low[lane].wrapping_add(self.origin as u32) & (size - 1);
        (0..BLOCK).fold(0, |lanes, lane| {
            lanes | if excess(lane) != 0 { 1 << lane } else { 0 }
        })
    }

    /// The offsets of `lanes` in a window that holds the first one's `size` bytes, if it holds the
    /// others' too and they share their upper dword.
    #[inline(always)]
    pub fn offsets_in(&self, window: &Window, size: u32, lanes: u32) -> Option<Offsets<'_>> {
        let first = lanes.trailing_zeros() as usize % BLOCK;
        let (offset, low, high) = (
            self.at(first) - window.start,
            self.low[first],
            self.high[first],
        );
        let below = offset.min(low.into()) as u32;
        let above = (window.len - u64::from(size) - offset).min((!low).into()) as u32;
        let mut strays = 0;
        for lane in 0..BLOCK * usize::from(!lanes.is_power_of_two()) {
            let is_outside = self.low[lane].wrapping_sub(low - below) > below + above;
            strays |= if is_outside | (self.high[lane] != high) {
                1 << lane
            } else {
                0
            };
        }
        (strays & lanes == 0).then_some(Offsets {
            base: offset.wrapping_sub(low.into()) as usize,
            low: &self.low,
        })
    }
}

pub struct Offsets<'a> {
    base: usize,
    low: &'a [u32; BLOCK],
}

impl Offsets<'_> {
    #[inline(always)]
    pub fn at(&self, lane: usize) -> usize {
        self.base.wrapping_add(self.low[lane % BLOCK] as usize)
    }

    #[inline(always)]
    pub fn are_adjacent(&self, size: u32) -> bool {
        let gap = |lane: usize| self.low[lane] ^ self.low[0].wrapping_add(lane as u32 * size);
        self.low[0].checked_add((BLOCK as u32 - 1) * size) == Some(self.low[BLOCK - 1])
            && (0..BLOCK).fold(0, |gaps, lane| gaps | gap(lane)) == 0
    }
}
