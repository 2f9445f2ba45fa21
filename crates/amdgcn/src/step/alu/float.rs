//! Vector operations on floats.

use std::f64::consts::TAU;

use half::f16;

use super::lane::{Parameter, Width};
use super::number::{Float, Integer, is_normal_exponent};
use super::{Semantics, divide, holds, operation, series, with_shortcut};
use crate::isa::{self, Binary as B, Nans, Ternary as T, Type, Unary as U, VectorOp};
use crate::machine::Reg;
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
        Compare(predicate, _) => {
            operation(|a: F, b: F, wanted: Parameter| holds(wanted, a.wide(), b.wide()))
                .with_parameter(predicate as u8)
        }
        Class(_) => operation(|a: F, classes: u32| is_in_class(a, classes)),
        DivScale(_) => with_shortcut(
            divide::scale::<F>,
            |a: F, b: F, c: F| {
                divide::is_moderate(a) & divide::is_moderate(b) & divide::is_moderate(c)
            },
            |a: F, _: F, _: F| (a, false),
        ),
        DivFmas(_) => with_shortcut(
            divide::fma_and_unscale::<F>,
            |_: F, _: F, _: F, scaled: bool| !scaled,
            |a: F, b: F, c: F, _: bool| a.fma(b, c),
        )
        .with(Reg::VCC),
        _ => return None,
    })
}

fn unary<F: Float>(op: U) -> Option<Semantics> {
    Some(match op {
        U::Trunc => operation(|a: F| F::round(a.wide().trunc())),
        U::Ceil => operation(|a: F| F::round(a.wide().ceil())),
        U::Floor => operation(|a: F| F::round(a.wide().floor())),
        U::RoundEven => operation(|a: F| F::round(a.wide().round_ties_even())),
        U::Fract => operation(|a: F| {
            let fraction = F::round(a.wide() - a.wide().floor());
            F::from_bits(fraction.bits() - u64::from(fraction.wide() == 1.0))
        }),
        U::Reciprocal => operation(|a: F| transcendental(a, |x| 1.0 / x)),
        U::ReciprocalSqrt => {
            operation(|a: F| transcendental(a, |x| 1.0 / F::round(x.sqrt()).wide()))
        }
        U::Sqrt => operation(|a: F| transcendental(a, f64::sqrt)),
        U::Exp2 => operation(|a: F| transcendental(a, series::exp2)),
        U::Log2 => operation(|a: F| transcendental(a, series::log2)),
        U::Sin => operation(|a: F| F::round(sine_of_turns(a.wide()))),
        U::Cos => operation(|a: F| F::round(sine_of_turns(0.25 - a.wide().fract().abs()))),
        U::FrexpMantissa => with_shortcut(
            |a: F| F::round(libm::frexp(a.wide()).0),
            is_normal::<F>,
            |a: F| {
                F::from_bits(a.bits() & (F::SIGN | (2 * F::QUIET - 1)) | F::power_of_two(-1).bits())
            },
        ),
        U::FrexpExponent => with_shortcut(
            |a: F| libm::frexp(a.wide()).1,
            is_normal::<F>,
            |a: F| a.biased_exponent() + 1 - F::BIAS,
        ),
        U::FloorToInt => operation(|a: F| a.wide().floor() as i32),
        U::NearestToInt => operation(|a: F| (a.wide() + 0.5).floor() as i32),
        _ => return None,
    })
}

fn binary<F: Float>(op: B) -> Option<Semantics> {
    Some(match op {
        B::Add => operation(|a: F, b: F| F::round(a.wide() + b.wide())),
        B::Sub => operation(|a: F, b: F| F::round(a.wide() - b.wide())),
        B::Mul => operation(|a: F, b: F| multiply(a, b)),
        B::MulLegacy => operation(|a: F, b: F| legacy(a, b, |a, b| multiply(a, b))),
        B::Min => with_shortcut(min::<F>, are_ordered::<F>, |a: F, b: F| {
            ordered_pick(a, b, a.wide() < b.wide(), a.bits() | b.bits())
        }),
        B::Max => with_shortcut(max::<F>, are_ordered::<F>, |a: F, b: F| {
            ordered_pick(a, b, a.wide() > b.wide(), a.bits() & b.bits())
        }),
        B::Ldexp => with_shortcut(
            |a: F, b: F::Exponent| a.scaled(b.exact() as i32),
            |_: F, b: F::Exponent| is_normal_exponent(b.exact() as i32),
            |a: F, b: F::Exponent| F::round(a.wide() * f64::power_of_two(b.exact() as i32)),
        ),
        B::TrigPreop => operation(two_over_pi_segment),
        _ => return None,
    })
}

fn ternary<F: Float>(op: T) -> Option<Semantics> {
    Some(match op {
        T::Fma => operation(|a: F, b: F, c: F| a.fma(b, c)),
        T::MulAdd => operation(|a: F, b: F, c: F| multiply_add(a, b, c)),
        T::FmaLegacy => operation(|a: F, b: F, c: F| legacy(a, b, |a, b| a.fma(b, c))),
        T::MulAddLegacy => operation(|a: F, b: F, c: F| legacy(a, b, |a, b| multiply_add(a, b, c))),
        T::Min3 => operation(|a: F, b: F, c: F| min(min(a, b), c)),
        T::Max3 => operation(|a: F, b: F, c: F| max(max(a, b), c)),
        T::MinMax => operation(|a: F, b: F, c: F| max(min(a, b), c)),
        T::MaxMin => operation(|a: F, b: F, c: F| min(max(a, b), c)),
        T::Median => operation(|a: F, b: F, c: F| median([a, b, c], min)),
        T::MulLit => operation(|a: f32, b: f32, c: f32| match b > f32::MIN && c > 0.0 {
            true => legacy(a, b, multiply),
            false => f32::MIN,
        }),
        T::DivFixup => with_shortcut(
            divide::fix_up::<F>,
            |a: F, b: F, c: F| !a.wide().is_nan() & divide::is_moderate(b) & divide::is_moderate(c),
            |a: F, b: F, c: F| divide::signed(a.magnitude(), b, c),
        ),
        _ => return None,
    })
}

pub fn extremum(extremum: isa::Extremum, nans: Nans, ty: Type) -> Option<Semantics> {
    fn at<F: Float>(extremum: isa::Extremum, nans: Nans) -> Semantics {
        use isa::Extremum::*;
        let semantics = match extremum {
            Min => operation(|a: F, b: F, wins: u32| lesser(a, b, wins)),
            Max => operation(|a: F, b: F, wins: u32| greater(a, b, wins)),
            Min3 => operation(|a: F, b: F, c: F, wins: u32| lesser(lesser(a, b, wins), c, wins)),
            Max3 => operation(|a: F, b: F, c: F, wins: u32| greater(greater(a, b, wins), c, wins)),
            MinMax => operation(|a: F, b: F, c: F, wins: u32| greater(lesser(a, b, wins), c, wins)),
            MaxMin => operation(|a: F, b: F, c: F, wins: u32| lesser(greater(a, b, wins), c, wins)),
            Median => operation(|a: F, b: F, c: F| median([a, b, c], |a, b| lesser(a, b, 0))),
        };
        semantics.with_parameter(nans == Nans::Win)
    }
    match ty {
        Type::F16 => Some(at::<f16>(extremum, nans)),
        Type::F32 => Some(at::<f32>(extremum, nans)),
        Type::F64 => Some(at::<f64>(extremum, nans)),
        _ => None,
    }
}

pub fn convert(to: Type, from: Type) -> Option<Semantics> {
    use Type::*;
    Some(match (to, from) {
        (F32, F64) => operation(|a: f64| a as f32),
        (F64, F32) => operation(|a: f32| f64::from(a)),
        (F16, F32) => operation(f16::from_f32),
        (F32, F16) => operation(f16::to_f32),
        (F32, Bf16) => operation(|a: u32| a << 16),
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
        (I32, I16) => operation(|a: i16| i32::from(a)),
        (U32, U16) | (U16 | I16, U32 | I32) => operation(|a: u16| a),
        _ => return None,
    })
}

fn from_integer<F: Float, N: Integer>() -> Semantics {
    operation(|a: N| F::round(a.to_f64()))
}

fn to_integer<N: Integer, F: Float>() -> Semantics {
    operation(|a: F| N::truncate(a.wide()))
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

pub fn min<F: Float>(a: F, b: F) -> F {
    pick(a, b, a.wide().total_cmp(&b.wide()).is_lt())
}

pub fn max<F: Float>(a: F, b: F) -> F {
    pick(a, b, a.wide().total_cmp(&b.wide()).is_gt())
}

#[inline(always)]
fn is_normal<F: Float>(a: F) -> bool {
    (1..F::TOP_EXPONENT).contains(&a.biased_exponent())
}

#[inline(always)]
fn are_ordered<F: Float>(a: F, b: F) -> bool {
    !a.wide().is_nan() & !b.wide().is_nan()
}

/// Of two numbers. `if_equal` decides between zeros of different signs.
#[inline(always)]
fn ordered_pick<F: Float>(a: F, b: F, prefers_a: bool, if_equal: u64) -> F {
    let picked = if prefers_a { a.bits() } else { b.bits() };
    F::from_bits(if a.wide() == b.wide() {
        if_equal
    } else {
        picked
    })
}

/// With a NaN among them, the least of the three by this `least`.
fn median<F: Float>([a, b, c]: [F; 3], least: impl Fn(F, F) -> F) -> F {
    if [a, b, c].iter().any(|x| x.wide().is_nan()) {
        return least(least(a, b), c);
    }
    max(min(a, b), min(max(a, b), c))
}

fn lesser<F: Float>(a: F, b: F, nan_wins: u32) -> F {
    unless_nan(a, b, nan_wins != 0, min)
}

fn greater<F: Float>(a: F, b: F, nan_wins: u32) -> F {
    unless_nan(a, b, nan_wins != 0, max)
}

fn unless_nan<F: Float>(a: F, b: F, nan_wins: bool, ordinary: impl Fn(F, F) -> F) -> F {
    match (a.wide().is_nan(), b.wide().is_nan()) {
        (false, false) => ordinary(a, b),
        (true, false) if !nan_wins => b,
        (false, true) if !nan_wins => a,
        (true, _) => a.quieted(),
        (false, true) => b.quieted(),
    }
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

pub fn two_over_pi_segment(a: f64, segment: u32) -> f64 {
    let exponent = a.biased_exponent();
    let shift = (segment % 32 * 53) as i32 + (exponent - 1077).max(0);
    let word = |index: i32| u128::from(*TWO_OVER_PI.get(index as usize).unwrap_or(&0));
    let window = (word(shift / 64) << 64 | word(shift / 64 + 1)) << (shift % 64);
    let headroom = if exponent >= 1968 { 128 } else { 0 };
    ((window >> (128 - 53)) as u64 as f64).scaled(headroom - 53 - shift)
}
