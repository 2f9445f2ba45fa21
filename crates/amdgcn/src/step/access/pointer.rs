//! The operands of an address.

use crate::machine::Reg;
use crate::machine::Wave;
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
    pub fn address(&self, wave: &Wave, lane: usize) -> u64 {
        let low = wave.lane(self.low, lane).wrapping_add(self.bias);
        let origin = self.base.scalar_pair(wave).wrapping_add_signed(self.offset);
        origin.wrapping_add(u64::from(wave.lane(self.high, lane)) << 32 | u64::from(low))
    }
}
