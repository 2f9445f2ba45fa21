//! Vector operations on floats.

use std::f64::consts::TAU;

use half::f16;

use super::lane::{ValidIf, Width};
use super::number::{Float, Integer};
use super::{Semantics, comparison, divide, rare, simd};
use crate::gang::Slot;
use crate::isa::{Binary as B, Predicate, Ternary as T, Type, Unary as U, VectorOp};
use VectorOp::*;

/// The first 1,201 bits of the fraction of 2/pi, which is all that the hardware holds.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9836e4e441529,
    0xfc2757d1f534ddc0,
    0xdb6295993c439041,
    0xfe5163abdebbc561,
    0xb7246e3a424dd2e0,
    0x06492eea09d1921c,
    0xfe1deb1cb129a73e,
    0xe88235f52ebb4484,
    0xe99c7026b45f7e41,
    0x3991d639835339f4,
    0x9c845f8bbdf9283b,
    0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f,
    0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea,
    0x6bfb5fb11f8d5d08,
    0x56033046fc7b0000,
];

pub fn semantics<F: Float>(op: VectorOp) -> Option<Semantics> {
    Some(match op {
        Unary(op, _) => unary::<F>(op)?,
        Binary(op, _) => binary::<F>(op)?,
        Ternary(op, _) => ternary::<F>(op)?,
        Compare(predicate, _) => comparison(predicate, 0b1111, basic_comparison::<F>)?,
        Class(_) => simd(|a: F, classes: u32| is_in_class(a, classes)),
        DivScale(_) => rare(divide::scale::<F>).unless(|a: F, b: F, c: F| {
            ValidIf((a, false), divide::is_moderate(b) & divide::is_moderate(c))
        }),
        DivFmas(_) => rare(divide::fma_and_unscale::<F>)
            .unless(|a: F, b: F, c: F, scaled: bool| ValidIf(a.fma(b, c), !scaled))
            .with(Slot::VCC),
        _ => return None,
    })
}

fn basic_comparison<F: Float>(outcomes: u8) -> Option<Semantics> {
    let is = |predicate: Predicate| outcomes == predicate as u8;
    Some(if is(Predicate::Lt) {
        simd(|a: F, b: F| a.wide() < b.wide())
    } else if is(Predicate::Le) {
        simd(|a: F, b: F| a.wide() <= b.wide())
    } else if is(Predicate::Eq) {
        simd(|a: F, b: F| a.wide() == b.wide())
    } else if is(Predicate::Lg) {
        simd(|a: F, b: F| differ(a, b))
    } else if is(Predicate::Unordered) {
        simd(|a: F, b: F| a.wide().is_nan() | b.wide().is_nan())
    } else {
        return None;
    })
}

fn unary<F: Float>(op: U) -> Option<Semantics> {
    Some(match op {
        U::Trunc => simd(|a: F| F::round(a.wide().trunc())),
        U::Ceil => simd(|a: F| F::round(a.wide().ceil())),
        U::Floor => simd(|a: F| F::round(a.wide().floor())),
        U::RoundEven => simd(|a: F| F::round(a.wide().round_ties_even())),
        U::Fract => simd(|a: F| {
            let fraction = F::round(a.wide() - a.wide().floor());
            F::from_bits(fraction.bits() - u64::from(fraction.wide() == 1.0))
        }),
        U::Reciprocal => simd(|a: F| transcendental(a, |x| 1.0 / x)),
        U::ReciprocalSqrt => simd(|a: F| transcendental(a, |x| 1.0 / F::round(x.sqrt()).wide())),
        U::Sqrt => simd(|a: F| transcendental(a, f64::sqrt)),
        U::Exp2 => rare(|a: F| transcendental(a, f64::exp2)),
        U::Log2 => rare(|a: F| transcendental(a, f64::log2)),
        U::Sin => rare(|a: F| F::round(sine_of_turns(a.wide()))),
        U::Cos => rare(|a: F| F::round(sine_of_turns(0.25 - a.wide().fract().abs()))),
        U::FrexpMantissa => rare(|a: F| F::round(libm::frexp(a.wide()).0)).unless(|a: F| {
            let exponent = (F::TOP_EXPONENT as u64) << F::FRACTION_BITS;
            let mantissa = a.bits() & !exponent | F::power_of_two(-1).bits();
            ValidIf(F::from_bits(mantissa), is_normal(a))
        }),
        U::FrexpExponent => rare(|a: F| libm::frexp(a.wide()).1)
            .unless(|a: F| ValidIf(a.biased_exponent() - F::BIAS + 1, is_normal(a))),
        U::FloorToInt => rare(|a: F| a.wide().floor() as i32),
        U::NearestToInt => rare(|a: F| (a.wide() + 0.5).floor() as i32),
        _ => return None,
    })
}

fn binary<F: Float>(op: B) -> Option<Semantics> {
    Some(match op {
        B::Add => simd(|a: F, b: F| F::round(a.wide() + b.wide())),
        B::Sub => simd(|a: F, b: F| F::round(a.wide() - b.wide())),
        B::Mul => simd(|a: F, b: F| multiply(a, b)),
        B::MulLegacy => rare(|a: F, b: F| legacy(a, b, |a, b| multiply(a, b))),
        B::Min => rare(min::<F>)
            .unless(|a: F, b: F| ValidIf(if a.wide() < b.wide() { a } else { b }, ranks(a, b))),
        B::Max => rare(max::<F>)
            .unless(|a: F, b: F| ValidIf(if a.wide() > b.wide() { a } else { b }, ranks(a, b))),
        B::Ldexp => {
            rare(|a: F, b: F::Exponent| a.scaled(b.exact() as i32)).unless(|a: F, b: i32| {
                let in_range = (b.wrapping_add(F::BIAS - 1) as u32) < 2 * F::BIAS as u32;
                ValidIf(multiply(a, F::power_of_two(b)), in_range)
            })
        }
        B::TrigPreop => rare(two_over_pi_segment),
        _ => return None,
    })
}

fn ternary<F: Float>(op: T) -> Option<Semantics> {
    Some(match op {
        T::Fma => simd(|a: F, b: F, c: F| a.fma(b, c)),
        T::MulAdd => simd(|a: F, b: F, c: F| multiply_add(a, b, c)),
        T::FmaLegacy => rare(|a: F, b: F, c: F| legacy(a, b, |a, b| a.fma(b, c))),
        T::MulAddLegacy => rare(|a: F, b: F, c: F| legacy(a, b, |a, b| multiply_add(a, b, c))),
        T::Min3 => rare(|a: F, b: F, c: F| min(min(a, b), c)),
        T::Max3 => rare(|a: F, b: F, c: F| max(max(a, b), c)),
        T::MinMax => rare(|a: F, b: F, c: F| max(min(a, b), c)),
        T::MaxMin => rare(|a: F, b: F, c: F| min(max(a, b), c)),
        T::Median => rare(|a: F, b: F, c: F| {
            if [a, b, c].iter().any(|x| x.wide().is_nan()) {
                return min(min(a, b), c);
            }
            max(min(a, b), min(max(a, b), c))
        }),
        T::DivFixup => rare(divide::fix_up::<F>).unless(|a: F, b: F, c: F| {
            let quotient = a.magnitude().bits() | (b.bits() ^ c.bits()) & F::SIGN;
            let valid = divide::is_moderate(b) & divide::is_moderate(c) & !a.wide().is_nan();
            ValidIf(F::from_bits(quotient), valid)
        }),
        _ => return None,
    })
}

pub fn convert(to: Type, from: Type) -> Option<Semantics> {
    use Type::*;
    Some(match (to, from) {
        (F32, F64) => simd(|a: f64| a as f32),
        (F64, F32) => simd(|a: f32| f64::from(a)),
        (F16, F32) => rare(f16::from_f32),
        (F32, F16) => rare(f16::to_f32),
        (F16, U16) => from_integer::<f16, u16>(),
        (F16, I16) => from_integer::<f16, i16>(),
        (F32, U32) => from_integer::<f32, u32>(),
        (F32, I32) => from_integer::<f32, i32>(),
        (F64, U32) => from_integer::<f64, u32>(),
        (F64, I32) => from_integer::<f64, i32>(),
        (U16, F16) => to_integer::<u16, f16>(),
        (I16, F16) => to_integer::<i16, f16>(),
        (U32, F32) => to_integer::<u32, f32>(),
        (I32, F32) => to_integer::<i32, f32>(),
        (U32, F64) => to_integer::<u32, f64>(),
        (I32, F64) => to_integer::<i32, f64>(),
        (I32, I16) => rare(|a: i16| i32::from(a)),
        (U32, U16) | (U16 | I16, U32 | I32) => rare(|a: u16| a),
        _ => return None,
    })
}

fn from_integer<F: Float, N: Integer>() -> Semantics {
    if const { matches!(F::WIDTH, Width::Word) } {
        return rare(|a: N| F::round(a.to_f64()));
    }
    simd(|a: N| F::round(a.to_f64()))
}

fn to_integer<N: Integer, F: Float>() -> Semantics {
    // A saturating cast does not vectorise. Adding 1.5 * 2^52 leaves an integer in the low bits.
    simd(|a: F| {
        let (value, low, high) = (a.wide(), N::MIN as f64, N::MAX as f64);
        let value = if value.is_nan() { 0.0 } else { value.trunc() };
        let value = if value < low { low } else { value };
        let value = if value > high { high } else { value };
        N::from_bits((value + (3u64 << 51) as f64).to_bits())
    })
}

/// At f32, hardware has no denormals for these in any mode, and compilers scale around that.
#[inline(always)]
fn transcendental<F: Float>(a: F, function: impl Fn(f64) -> f64) -> F {
    match F::WIDTH {
        Width::Dword => F::round(function(a.flushed().wide())).flushed(),
        _ => F::round(function(a.wide())),
    }
}

#[inline(always)]
fn multiply<F: Float>(a: F, b: F) -> F {
    F::round(a.wide() * b.wide())
}

#[inline(always)]
fn multiply_add<F: Float>(a: F, b: F, c: F) -> F {
    let product = multiply(a.flushed(), b.flushed()).flushed();
    F::round(product.wide() + c.flushed().wide()).flushed()
}

/// Applies `op` to two factors, under the rule that zero times anything is +0.
fn legacy<F: Float>(a: F, b: F, op: impl Fn(F, F) -> F) -> F {
    if a.wide() == 0.0 || b.wide() == 0.0 {
        return op(F::from_bits(0), F::from_bits(0));
    }
    op(a, b)
}

#[inline(always)]
fn differ<F: Float>(a: F, b: F) -> bool {
    (a.wide() < b.wide()) | (a.wide() > b.wide())
}

/// Whether a plain comparison is enough to pick the lesser or the greater.
#[inline(always)]
fn ranks<F: Float>(a: F, b: F) -> bool {
    differ(a, b) | ((a.wide() == b.wide()) & (a.bits() == b.bits()))
}

#[inline(always)]
fn is_normal<F: Float>(a: F) -> bool {
    (a.biased_exponent() != 0) & (a.biased_exponent() != F::TOP_EXPONENT)
}

pub fn min<F: Float>(a: F, b: F) -> F {
    pick(a, b, a.wide().total_cmp(&b.wide()).is_lt())
}

pub fn max<F: Float>(a: F, b: F) -> F {
    pick(a, b, a.wide().total_cmp(&b.wide()).is_gt())
}

fn pick<F: Float>(a: F, b: F, prefers_a: bool) -> F {
    match [a, b].into_iter().find(|x| x.is_signalling()) {
        Some(signalling) => signalling.quieted(),
        None if a.wide().is_nan() => b,
        None if b.wide().is_nan() || prefers_a => a,
        None => b,
    }
}

#[inline(always)]
fn is_in_class<F: Float>(a: F, classes: u32) -> bool {
    let magnitude = a.magnitude().bits() as i64;
    let normal = 1 << F::FRACTION_BITS;
    let infinity = i64::from(F::TOP_EXPONENT) * normal;
    let at_least = |bound: i64| u64::from(magnitude >= bound);
    // 0 for zeros, 1 for denormals, 2 for normals, 3 for infinities.
    let rank = at_least(1) + at_least(normal) + at_least(infinity);
    let number = if a.is_negative() { 5 - rank } else { 6 + rank };
    let nan = at_least(infinity + F::QUIET as i64);
    let class = if magnitude > infinity { nan } else { number };
    u64::from(classes) >> class & 1 != 0
}

/// `sin(2 pi turns)`, exact at each quarter turn.
fn sine_of_turns(turns: f64) -> f64 {
    let near = turns - turns.round_ties_even();
    match near.abs() {
        _ if turns == 0.0 => turns,
        0.5 => 0.0,
        _ => (near * TAU).sin(),
    }
}

fn two_over_pi_segment(a: f64, segment: u32) -> f64 {
    let exponent = a.biased_exponent();
    let shift = (segment % 32 * 53) as i32 + (exponent - 1077).max(0);
    let word = |index: i32| u128::from(*TWO_OVER_PI.get(index as usize).unwrap_or(&0));
    let window = (word(shift / 64) << 64 | word(shift / 64 + 1)) << (shift % 64);
    let headroom = if exponent >= 1968 { 128 } else { 0 };
    ((window >> (128 - 53)) as f64).scaled(headroom - 53 - shift)
}
