//! The integer and float types of operands, so that an operation is written once for all widths.

use std::ops::Shr;

use half::{bf16, f16};

use super::lane::{Lane, Width};
use super::series::SHIFTER;

pub trait Integer: Lane + Ord + Shr<u32, Output = Self> {
    const BITS: u32;
    const MIN: i128;
    const MAX: i128;

    fn exact(self) -> i128;

    /// The low bits of `value`.
    #[inline(always)]
    fn wrap(value: i128) -> Self {
        Self::from_bits(value as u64)
    }

    fn saturate(value: i128) -> Self {
        Self::wrap(value.clamp(Self::MIN, Self::MAX))
    }

    /// Rounds toward zero and saturates. NaN gives 0.
    #[inline(always)]
    fn truncate(value: f64) -> Self {
        const { assert!(Self::BITS <= 32) };
        // A cast would not become vector code.
        let number = if value.is_nan() { 0.0 } else { value };
        let whole = number.clamp(Self::MIN as f64, Self::MAX as f64).trunc();
        Self::from_bits((whole + SHIFTER).to_bits())
    }

    fn to_f64(self) -> f64;

    #[inline(always)]
    fn shift_left(self, amount: u32) -> Self {
        Self::from_bits(self.bits() << (amount % Self::BITS))
    }

    #[inline(always)]
    fn shift_right(self, amount: u32) -> Self {
        self >> (amount % Self::BITS)
    }

    /// The low `width` bits, extended as the type's sign says.
    #[inline(always)]
    fn extend(self, width: u32) -> Self {
        let unused = Self::BITS.saturating_sub(width);
        let extended = self.shift_left(unused).shift_right(unused);
        if width == 0 { Self::wrap(0) } else { extended }
    }

    /// How many leading bits are zero or, if signed, equal to the sign. -1 if all are.
    #[inline(always)]
    fn count_leading(self) -> u32 {
        let negative = self < Self::wrap(0);
        let bits = if negative {
            !self.exact()
        } else {
            self.exact()
        } as u64;
        match bits {
            0 => u32::MAX,
            _ => bits.leading_zeros() - (64 - Self::BITS),
        }
    }

    /// -1 for zero.
    #[inline(always)]
    fn count_trailing(self) -> u32 {
        match self.bits() {
            0 => u32::MAX,
            bits => bits.trailing_zeros(),
        }
    }
}

macro_rules! integers {
    ($($ty:ty, $unsigned:ty, $width:ident;)*) => {$(
        impl Lane for $ty {
            const WIDTH: Width = Width::$width;

            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                bits as Self
            }

            #[inline(always)]
            fn bits(self) -> u64 {
                (self as $unsigned).into()
            }
        }

        impl Integer for $ty {
            const BITS: u32 = <$ty>::BITS;
            const MIN: i128 = <$ty>::MIN as i128;
            const MAX: i128 = <$ty>::MAX as i128;

            #[inline(always)]
            fn exact(self) -> i128 {
                self.into()
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

integers! {
    u16, u16, Word;
    i16, u16, Word;
    u32, u32, Dword;
    i32, u32, Dword;
    u64, u64, Pair;
    i64, u64, Pair;
}

/// Operations compute in f64 and round once, which for one basic operation is exact for the
/// narrower types. The compiler turns most of that back into f32 arithmetic.
pub trait Float: Lane {
    const FRACTION_BITS: u32;
    const EXPONENT_BITS: u32;
    const SIGN: u64 = 1 << (Self::FRACTION_BITS + Self::EXPONENT_BITS);
    /// The biased exponent of infinities and NaNs.
    const TOP_EXPONENT: i32 = (1 << Self::EXPONENT_BITS) - 1;
    const BIAS: i32 = Self::TOP_EXPONENT / 2;
    /// The fraction bit that makes a NaN quiet.
    const QUIET: u64 = 1 << (Self::FRACTION_BITS - 1);
    /// The type of an exponent operand.
    type Exponent: Integer;

    fn wide(self) -> f64;
    fn round(value: f64) -> Self;
    fn fma(self, factor: Self, addend: Self) -> Self;

    #[inline(always)]
    fn biased_exponent(self) -> i32 {
        (self.bits() >> Self::FRACTION_BITS) as i32 & Self::TOP_EXPONENT
    }

    #[inline(always)]
    fn is_negative(self) -> bool {
        self.bits() & Self::SIGN != 0
    }

    #[inline(always)]
    fn magnitude(self) -> Self {
        Self::from_bits(self.bits() & !Self::SIGN)
    }

    /// `2^exponent`, which must be a normal number.
    #[inline(always)]
    fn power_of_two(exponent: i32) -> Self {
        Self::from_bits(u64::from(exponent.wrapping_add(Self::BIAS) as u32) << Self::FRACTION_BITS)
    }

    /// Zero in place of a denormal.
    #[inline(always)]
    fn flushed(self) -> Self {
        let zero = Self::from_bits(self.bits() & Self::SIGN);
        if self.biased_exponent() == 0 {
            zero
        } else {
            self
        }
    }

    fn quieted(self) -> Self {
        Self::from_bits(self.bits() | Self::QUIET)
    }

    fn is_signalling(self) -> bool {
        self.wide().is_nan() && self.bits() & Self::QUIET == 0
    }

    #[inline(always)]
    fn scaled(self, exponent: i32) -> Self {
        Self::round(match is_normal_exponent(exponent) {
            true => self.wide() * f64::power_of_two(exponent),
            false => libm::scalbn(self.wide(), exponent),
        })
    }
}

/// Whether this power of two, and its reciprocal, are normal f64s.
#[inline(always)]
pub fn is_normal_exponent(exponent: i32) -> bool {
    exponent.unsigned_abs() < f64::BIAS as u32
}

macro_rules! float_lanes {
    ($($ty:ty, $width:ident;)*) => {$(
        impl Lane for $ty {
            const WIDTH: Width = Width::$width;
            const IS_FLOAT: bool = true;

            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                <$ty>::from_bits(bits as _)
            }

            #[inline(always)]
            fn bits(self) -> u64 {
                self.to_bits().into()
            }
        }
    )*};
}

float_lanes! {
    f16, Word;
    f32, Dword;
    f64, Pair;
}

macro_rules! native_floats {
    ($($ty:ty, $exponent_bits:literal;)*) => {$(
        impl Float for $ty {
            const FRACTION_BITS: u32 = <$ty>::MANTISSA_DIGITS - 1;
            const EXPONENT_BITS: u32 = $exponent_bits;
            type Exponent = i32;

            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn round(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn fma(self, factor: Self, addend: Self) -> Self {
                self.mul_add(factor, addend)
            }
        }
    )*};
}

native_floats! {
    f32, 8;
    f64, 11;
}

impl Float for f16 {
    const FRACTION_BITS: u32 = 10;
    const EXPONENT_BITS: u32 = 5;
    type Exponent = i16;

    fn wide(self) -> f64 {
        self.to_f64()
    }

    fn round(value: f64) -> Self {
        Self::from_f32(rounded_to_odd(value))
    }

    fn fma(self, factor: Self, addend: Self) -> Self {
        Self::round(self.wide() * factor.wide() + addend.wide())
    }
}

/// The step on the way to a 16-bit float, as rounding to nearest twice could break a tie wrongly.
fn rounded_to_odd(value: f64) -> f32 {
    const DROPPED: u64 = (1 << 29) - 1;
    let bits = value.to_bits();
    let sticky = u64::from(bits & DROPPED != 0) << 29;
    f64::from_bits(bits & !DROPPED | sticky) as f32
}

/// The bits of the nearest bfloat16.
pub fn round_to_bfloat(value: f64) -> u16 {
    bf16::from_f32(rounded_to_odd(value)).to_bits()
}
