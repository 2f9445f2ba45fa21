//! The operands of an address.

use crate::machine::{MAX_LANES, Reg, Wave};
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
        std::array::from_fn(|lane| self.combine(origin, low[lane], high[lane]))
    }

    /// Whether each of the wave's lanes has the address of the one before, plus `stride`.
    #[inline(always)]
    pub fn has_stride(&self, wave: &Wave, stride: u32) -> bool {
        let rises_by = |reg: Reg, stride: u32| {
            if !reg.is_vector() {
                return stride == 0;
            }
            let row = &wave.rows[reg.index()];
            let departures = |half: usize| {
                (32 * half..32 * half + 32).fold(0, |bits, lane| {
                    bits | row[lane].wrapping_sub(stride * lane as u32) ^ row[0]
                })
            };
            departures(0) == 0 && (wave.size() == 32 || departures(1) == 0)
        };
        let first = wave.lane(self.low, 0).wrapping_add(self.bias);
        wave.lane(self.low, 1).wrapping_sub(wave.lane(self.low, 0)) == stride
            && first.checked_add(stride * MAX_LANES as u32).is_some()
            && rises_by(self.low, stride)
            && rises_by(self.high, 0)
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
