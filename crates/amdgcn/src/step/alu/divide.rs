//! The three instructions that, around a Newton iteration, make division correctly rounded.

use super::number::Float;

/// The power of two by which operands are moved away from the ends of the range: 64 or 128.
const fn headroom<F: Float>() -> i32 {
    if F::EXPONENT_BITS > 8 { 128 } else { 64 }
}

/// A difference of exponents from which the quotient may overflow: 96 or 768.
const fn overflow_gap<F: Float>() -> i32 {
    (F::BIAS + 1) / 4 * 3
}

/// A division of numbers whose exponents are this close to 0 needs no scaling, and has no special
/// case.
pub const fn moderate_exponent<F: Float>() -> i32 {
    overflow_gap::<F>() / 2 - 2
}

/// See [`moderate_exponent`].
#[inline(always)]
pub fn is_moderate<F: Float>(x: F) -> bool {
    let least = F::BIAS - moderate_exponent::<F>();
    (least..=F::BIAS + moderate_exponent::<F>()).contains(&x.biased_exponent())
}

/// `v_div_scale`: `operand` scaled, and whether the quotient will have to be scaled back.
pub fn scale<F: Float>(operand: F, denominator: F, numerator: F) -> (F, bool) {
    let (d, n) = (denominator.wide(), numerator.wide());
    let is_tiny = |x: f64| F::round(x).biased_exponent() == 0;
    let only = |which: f64, by: i32| if operand.wide() == which { by } else { 0 };
    let up = headroom::<F>();
    if d == 0.0 || n == 0.0 {
        return (F::round(f64::NAN), true);
    }
    let gap = numerator.biased_exponent() - denominator.biased_exponent();
    // A card goes by the exponents, and so also scales some quotients that are just normal.
    let may_be_tiny = gap <= 1 - F::BIAS || is_tiny(n / d);
    let (exponent, changes_quotient) = if gap >= overflow_gap::<F>() {
        (only(d, up), true)
    } else if is_tiny(d) {
        (up, false)
    } else if is_tiny(1.0 / d) && may_be_tiny {
        (only(d, -up), true)
    } else if is_tiny(1.0 / d) {
        (-up, false)
    } else if may_be_tiny {
        (only(n, up), true)
    } else if numerator.biased_exponent() <= F::FRACTION_BITS as i32 + 1 {
        (up, false)
    } else {
        (0, false)
    };
    (operand.scaled(exponent), changes_quotient)
}

/// `v_div_fmas`: the last Newton step, which rounds once even if the result is a denormal.
pub fn fma_and_unscale<F: Float>(a: F, b: F, quotient: F, scaled: bool) -> F {
    let sum = a.fma(b, quotient);
    if !scaled {
        return sum;
    }
    if quotient.biased_exponent() > F::BIAS {
        return sum.scaled(headroom::<F>());
    }
    let result = sum.scaled(-headroom::<F>());
    // If the first rounding made a tie for the second, its error says which way is right.
    let dropped = sum.wide() - result.scaled(headroom::<F>()).wide();
    let error = a.fma(b, F::round(quotient.wide() - sum.wide())).wide();
    let least = F::from_bits(1);
    let is_tie = 2.0 * dropped.abs() == least.scaled(headroom::<F>()).wide();
    if is_tie && error != 0.0 && (error > 0.0) == (dropped > 0.0) {
        return F::round(result.wide() + least.wide().copysign(dropped));
    }
    result
}

/// `v_div_fixup`: the quotient with its sign, or the result of a special case.
pub fn fix_up<F: Float>(quotient: F, denominator: F, numerator: F) -> F {
    let (d, n) = (denominator.wide(), numerator.wide());
    if let Some(nan) = [numerator, denominator]
        .into_iter()
        .find(|x| x.wide().is_nan())
    {
        return nan.quieted();
    }
    if (d == 0.0 && n == 0.0) || (d.is_infinite() && n.is_infinite()) {
        return F::round(-f64::NAN);
    }
    let gap = numerator.biased_exponent() - denominator.biased_exponent();
    let magnitude = if d == 0.0 || n.is_infinite() {
        f64::INFINITY
    } else if d.is_infinite() || n == 0.0 || gap < -(F::BIAS + F::FRACTION_BITS as i32) {
        0.0
    } else if quotient.wide().is_nan() {
        // The iteration overflowed.
        f64::INFINITY
    } else {
        quotient.wide().abs()
    };
    signed(F::round(magnitude), denominator, numerator)
}

#[inline(always)]
pub fn signed<F: Float>(magnitude: F, denominator: F, numerator: F) -> F {
    F::from_bits(magnitude.bits() | (denominator.bits() ^ numerator.bits()) & F::SIGN)
}
