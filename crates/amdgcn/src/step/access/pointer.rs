//! The operands of an address.

use crate::machine::{Bits, MAX_LANES, Reg, Wave};
use crate::step::Input;

/// `base + offset + (high << 32) + (low + bias) % 2^32`, with a scalar `base`.
#[derive(Clone, Copy)]
pub struct Pointer {
    pub low: Reg,
    pub bias: u32,
    pub high: Reg,
    pub base: Input,
    pub offset: i64,
}

impl Pointer {
    /// A 64-bit address in a pair of vector registers.
    pub fn flat(pair: Reg, offset: i32) -> Self {
        Self {
            high: pair.plus(1),
            ..Self::indexed(Input::ZERO, pair, offset)
        }
    }

    pub fn indexed(base: Input, index: Reg, offset: i32) -> Self {
        Self {
            low: index,
            bias: 0,
            high: Reg::ZERO,
            base,
            offset: offset.into(),
        }
    }

    /// A 32-bit address in LDS or the stack.
    pub fn within(aperture: u64, address: Input, offset: i32) -> Self {
        Self {
            bias: (address.constant as u32).wrapping_add_signed(offset),
            ..Self::indexed(Input::constant(aperture), address.reg, 0)
        }
    }

    #[inline(always)]
    pub fn all_addresses(&self, wave: &Wave) -> [u64; MAX_LANES] {
        let (low, high, origin) = (wave.read(self.low), wave.read(self.high), self.origin(wave));
        // Unlike `array::from_fn`, a loop is inlined and vectorised.
        let mut addresses = [0; MAX_LANES];
        for (lane, address) in addresses.iter_mut().enumerate() {
            *address = self.combine(origin, low[lane], high[lane]);
        }
        addresses
    }

    /// Whether the addresses of `lanes`, of which there are some, grow by `stride` from lane to lane.
    #[inline(always)]
    pub fn has_stride(&self, wave: &Wave, lanes: u64, stride: u32) -> bool {
        let (low, high) = (wave.read(self.low), wave.read(self.high));
        let start = |lane: usize| {
            self.combine(0, low[lane], high[lane])
                .wrapping_sub(u64::from(stride) * lane as u64)
        };
        // Most accesses that fail do so between the first lane and the last.
        let last = start(lanes.ilog2() as usize);
        Bits(lanes).all(|lane| start(lane) == last)
    }

    #[inline(always)]
    fn origin(&self, wave: &Wave) -> u64 {
        self.base.scalar_pair(wave).wrapping_add_signed(self.offset)
    }

    #[inline(always)]
    fn combine(&self, origin: u64, low: u32, high: u32) -> u64 {
        origin.wrapping_add(u64::from(high) << 32 | u64::from(low.wrapping_add(self.bias)))
    }

    #[inline(always)]
    pub fn address(&self, wave: &Wave, lane: usize) -> u64 {
        self.combine(
            self.origin(wave),
            wave.lane(self.low, lane),
            wave.lane(self.high, lane),
        )
    }
}
