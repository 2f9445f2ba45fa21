//! The operands of an address, and the addresses that they give.

use crate::gang::{BLOCK, BLOCKS, Bits, Gang, Shape, Slot};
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

    /// Puts the lanes' operands in rows, after which their registers may be opened for writing.
    #[inline(always)]
    pub fn fill_rows(self, gang: &mut Gang) -> PointerRows {
        let (low, high) = (
            gang.shapes[self.low.index()],
            gang.shapes[self.high.index()],
        );
        let mut rows = PointerRows {
            pointer: self,
            low_block_mask: BLOCKS - 1,
        };
        if low.is_uniform() {
            (rows.pointer.low, rows.low_block_mask) = (Slot::BROADCAST, 0);
            *gang.rows[Slot::BROADCAST.index()].block_mut(0) = [low.first; BLOCK];
        } else {
            gang.fill_row(self.low.index());
        }
        if high.is_uniform() {
            rows.pointer.high = Slot::ZERO;
            rows.pointer.offset = self.offset.wrapping_add(i64::from(high.first) << 32);
        } else {
            gang.fill_row(self.high.index());
        }
        rows
    }
}

/// A pointer whose vector operands are in their rows.
pub struct PointerRows {
    pointer: Pointer,
    /// Zero if every block's low dwords are the first's.
    low_block_mask: usize,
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
        Addresses {
            origin: base
                .pair_in(gang, gang.wave_of(block * BLOCK))
                .wrapping_add_signed(offset),
            low: (low, block & self.low_block_mask),
            bias,
            high: (high != Slot::ZERO).then_some((high, block)),
        }
    }
}

/// The addresses of a block of lanes. Each operand is a block of a row.
#[derive(Clone, Copy)]
pub struct Addresses {
    origin: u64,
    low: (Slot, usize),
    bias: u32,
    high: Option<(Slot, usize)>,
}

#[inline(always)]
fn lanes(gang: &Gang, (slot, block): (Slot, usize)) -> &[u32; BLOCK] {
    gang.rows[slot.index()].block(block)
}

/// The OR of `bits` over a block, in a loop that vectorises.
#[inline(always)]
fn any(lanes: &[u32; BLOCK], bits: impl Fn(u32, u32) -> u32) -> u32 {
    let mut any = 0;
    for (lane, &value) in (0..).zip(lanes) {
        any |= bits(lane, value);
    }
    any
}

impl Addresses {
    #[inline(always)]
    pub fn at(&self, gang: &Gang, lane: usize) -> u64 {
        let high = self.high.map_or(0, |high| lanes(gang, high)[lane % BLOCK]);
        self.without_high(gang, lane)
            .wrapping_add(u64::from(high) << 32)
    }

    #[inline(always)]
    pub fn without_high(&self, gang: &Gang, lane: usize) -> u64 {
        let low = lanes(gang, self.low)[lane % BLOCK].wrapping_add(self.bias);
        self.origin.wrapping_add(low.into())
    }

    /// The same addresses less `start`, with no high operand, if all the block's lanes share that.
    #[inline(always)]
    pub fn relative_to(&self, gang: &Gang, start: u64) -> Option<Self> {
        let mut origin = self.origin.wrapping_sub(start);
        if let Some(high) = self.high.map(|high| lanes(gang, high)) {
            if any(high, |_, lane| lane ^ high[0]) != 0 {
                return None;
            }
            origin = origin.wrapping_add(u64::from(high[0]) << 32);
        }
        Some(Self {
            origin,
            high: None,
            ..*self
        })
    }

    /// Whether the low operand rises by `stride` from each lane to the next, without wrapping.
    #[inline(always)]
    pub fn have_stride(&self, gang: &Gang, stride: u32) -> bool {
        let low = lanes(gang, self.low);
        let span = self
            .without_high(gang, BLOCK - 1)
            .wrapping_sub(self.without_high(gang, 0));
        span == u64::from(stride) * (BLOCK as u64 - 1)
            && any(low, |lane, value| {
                value ^ low[0].wrapping_add(lane.wrapping_mul(stride))
            }) == 0
    }

    /// Whether all the block's addresses, which have no high operand, are below `end`.
    #[inline(always)]
    pub fn are_below(&self, gang: &Gang, end: u64) -> bool {
        let (low, first) = (lanes(gang, self.low), self.without_high(gang, 0));
        let first_low = low[0].wrapping_add(self.bias);
        let below = first.min(first_low.into()) as u32;
        let above = end
            .saturating_sub(first)
            .saturating_sub(1)
            .min((!first_low).into()) as u32;
        let lowest = low[0].wrapping_sub(below);
        first < end
            && any(low, |_, lane| {
                (lane.wrapping_sub(lowest) > below + above).into()
            }) == 0
    }

    /// The first of the `active` lanes whose address is not a multiple of `size`.
    #[inline(always)]
    pub fn misaligned(&self, gang: &Gang, active: u32, size: u32) -> Option<usize> {
        let (low, shift) = (
            lanes(gang, self.low),
            self.bias.wrapping_add(self.origin as u32),
        );
        let excess = |value: u32| value.wrapping_add(shift) & (size - 1);
        if any(low, |_, value| excess(value)) == 0 {
            return None;
        }
        Bits(active).find(|&lane| excess(low[lane % BLOCK]) != 0)
    }
}
