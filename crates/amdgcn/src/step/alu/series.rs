//! `exp2` and `log2` as series, in steps that compiled code repeats exactly. They are computed in f64, and are
//! far more precise than the f32 or f16 that they are rounded to.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

/// Past this, every narrower result is zero or infinite.
pub const EXP2_REACH: f64 = 300.0;
/// Adding this leaves an integer in the low bits of an f64.
pub const SHIFTER: f64 = (3u64 << 51) as f64;
/// The bits of the least mantissa. Mantissas lie around 1, so that logarithms near 0 stay precise.
pub const LEAST_MANTISSA: u64 = FRAC_1_SQRT_2.to_bits();

/// Of `2^x` in powers of `x`, the highest first.
pub const EXP2_TERMS: [f64; 12] = {
    let (mut terms, mut power) = ([1.0; 12], 1);
    while power < 12 {
        terms[11 - power] = terms[12 - power] * LN_2 / power as f64;
        power += 1;
    }
    terms
};

/// Of `log2(x) / s` in powers of `s^2`, the highest first, where `s = (x - 1) / (x + 1)`.
pub const LOG2_TERMS: [f64; 8] = {
    let (mut terms, mut power) = ([0.0; 8], 0);
    while power < 8 {
        terms[7 - power] = 2.0 / LN_2 / (2 * power + 1) as f64;
        power += 1;
    }
    terms
};

#[inline(always)]
fn polynomial(terms: &[f64], x: f64) -> f64 {
    terms[1..]
        .iter()
        .fold(terms[0], |sum, &term| sum.mul_add(x, term))
}

#[inline(always)]
pub fn exp2(x: f64) -> f64 {
    let x = x.clamp(-EXP2_REACH, EXP2_REACH);
    let shifted = x + SHIFTER;
    let power = f64::from_bits((shifted.to_bits() << 52).wrapping_add(1f64.to_bits()));
    polynomial(&EXP2_TERMS, x - (shifted - SHIFTER)) * power
}

/// `x` is no denormal f64.
#[inline(always)]
pub fn log2(x: f64) -> f64 {
    let exponent = x.to_bits().wrapping_sub(LEAST_MANTISSA) as i64 >> 52;
    let mantissa = f64::from_bits(x.to_bits().wrapping_sub((exponent << 52) as u64));
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    match x {
        0.0 => f64::NEG_INFINITY,
        ..0.0 => -f64::NAN,
        f64::MIN_POSITIVE..f64::INFINITY => {
            polynomial(&LOG2_TERMS, s * s).mul_add(s, exponent as f64)
        }
        _ => x,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_series_agree_with_the_maths_library() {
        let is_near =
            |a: f64, b: f64| a == b || (a / b - 1.0).abs() < 1e-13 || a.is_nan() && b.is_nan();
        for bits in (0..=u32::MAX)
            .step_by(1 << 12)
            .flat_map(|bits| [bits, bits + 1])
        {
            let x = f64::from(f32::from_bits(bits));
            assert!(is_near(super::log2(x), x.log2()), "log2 of {x}");
            match x.abs() > super::EXP2_REACH {
                true => assert_eq!(super::exp2(x) as f32, x.exp2() as f32),
                false => assert!(is_near(super::exp2(x), x.exp2()), "exp2 of {x}"),
            }
        }
    }
}
