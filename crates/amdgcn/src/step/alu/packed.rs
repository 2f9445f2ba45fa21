//! Vector operations on bytes and halves that share a dword.

use half::f16;

use super::lane::Lane;
use super::number::{Float, Integer};
use super::{Semantics, operation};
use crate::isa::{Binary as B, Ternary as T, Type, Unary as U, VectorOp};
use VectorOp::*;

pub fn semantics(op: VectorOp) -> Option<Semantics> {
    Some(match op {
        Unary(U::ByteToFloat(byte), _) => {
            operation(|a: u32, shift: u32| (a.shift_right(shift) & 0xff) as i32 as f32)
                .with_parameter(8 * byte)
        }
        Unary(U::SaturateBytes, _) => operation(|a: u32| {
            let byte = |half: u32| (half as i16).clamp(0, 255) as u16;
            byte(a) | byte(a >> 16) << 8
        }),
        Binary(B::Pack, Type::F16) => operation(|a: u16, b: u16| pack(a, b)),
        Binary(B::Pack, Type::F32) => {
            operation(|a: f32, b: f32| pack(toward_zero(a), toward_zero(b)))
        }
        Binary(B::Pack, Type::U32) => {
            operation(|a: u32, b: u32| pack(u16::saturate(a.into()), u16::saturate(b.into())))
        }
        Binary(B::Pack, _) => {
            operation(|a: i32, b: i32| pack(i16::saturate(a.into()), i16::saturate(b.into())))
        }
        Binary(B::PackNormalized { signed }, ty) => match (signed, ty) {
            (false, Type::F16) => operation(pack_normalized::<f16, u16>),
            (true, Type::F16) => operation(pack_normalized::<f16, i16>),
            (false, _) => operation(pack_normalized::<f32, u16>),
            (true, _) => operation(pack_normalized::<f32, i16>),
        },
        Ternary(T::PermuteBytes, _) => operation(|a: u32, b: u32, c: u32| {
            let byte = |at: u32| select_byte(a, b, c >> at & 0xff) << at;
            byte(0) | byte(8) | byte(16) | byte(24)
        }),
        Ternary(T::AverageBytes, _) => operation(|a: u32, b: u32, c: u32| {
            let byte = |at| (field(a, at, 8) + field(b, at, 8) + field(c, at, 1)) >> 1 << at;
            byte(0) | byte(8) | byte(16) | byte(24)
        }),
        Ternary(T::InsertFloatAsByte, _) => operation(|a: f32, b: u32, c: u32| {
            let at = 8 * (b % 4);
            c & !(0xff << at) | u32::from(a.round_ties_even() as u8) << at
        }),
        Ternary(T::SumAbsDifferences { .. }, _) | Dot { .. } => {
            operation(|a: u32, b: u32, c: u32, fields: u32| {
                u32::wrap(sum(a, b, fields) + c.exact())
            })
            .with_parameter(describe_fields(op)?)
        }
        FmaToHalf => operation(|a: f32, b: f32, c: f32| f16::from_f32(a.mul_add(b, c))),
        DotHalves { ty, negate } => match ty {
            Type::F16 => operation(dot_halves::<f16>),
            _ => operation(dot_halves::<f32>),
        }
        .with_parameter(negate),
        _ => return None,
    })
}

pub fn saturating<N: Integer>(op: VectorOp) -> Option<Semantics> {
    let add =
        operation(|a: u32, b: u32, c: N, fields: u32| N::saturate(sum(a, b, fields) + c.exact()));
    Some(add.with_parameter(describe_fields(op)?))
}

/// The parameter of [`sum`]: the fields' width, a shift, and two bytes of flags.
fn describe_fields(op: VectorOp) -> Option<u32> {
    Some(u32::from_le_bytes(match op {
        Dot {
            count,
            a_signed,
            b_signed,
        } => [
            32 / count,
            0,
            PRODUCTS,
            u8::from(a_signed) | u8::from(b_signed) << 1,
        ],
        Ternary(
            T::SumAbsDifferences {
                bits,
                shift,
                masked,
            },
            _,
        ) => [
            bits,
            shift,
            if masked {
                MASKED_DIFFERENCES
            } else {
                DIFFERENCES
            },
            0,
        ],
        _ => return None,
    }))
}

const PRODUCTS: u8 = 0;
const DIFFERENCES: u8 = 1;
const MASKED_DIFFERENCES: u8 = 2;

/// The sum of the products or absolute differences of two dwords' fields.
fn sum(a: u32, b: u32, fields: u32) -> i128 {
    let [width, shift, terms, signs] = fields.to_le_bytes();
    let value = |dword: u32, at: u32, signed: bool| match signed {
        true => ((dword >> at) as i32).extend(width.into()).exact(),
        false => field(dword, at, width.into()).exact(),
    };
    let term = |at| match (value(a, at, signs & 1 != 0), value(b, at, signs & 2 != 0)) {
        (a, b) if terms == PRODUCTS => a * b,
        (_, 0) if terms == MASKED_DIFFERENCES => 0,
        (a, b) => (a - b).abs(),
    };
    (0..32).step_by(width.into()).map(term).sum::<i128>() << shift
}

fn field(dword: u32, at: u32, width: u32) -> u32 {
    (dword >> at).extend(width)
}

#[inline(always)]
pub fn pack(low: impl Lane, high: impl Lane) -> u32 {
    (low.bits() | high.bits() << 16) as u32
}

pub fn halves(dword: u32) -> [f16; 2] {
    [dword as u16, (dword >> 16) as u16].map(f16::from_bits)
}

fn toward_zero(value: f32) -> f16 {
    let nearest = f16::from_f32(value);
    let went_up = nearest.to_f32().abs() > value.abs();
    f16::from_bits(nearest.to_bits() - u16::from(went_up))
}

fn pack_normalized<F: Float, N: Integer>(a: F, b: F) -> u32 {
    let scale = |x: F| N::truncate((x.wide().clamp(-1.0, 1.0) * N::MAX as f64).round_ties_even());
    pack(scale(a), scale(b))
}

#[inline(always)]
fn select_byte(high: u32, low: u32, selector: u32) -> u32 {
    let plain = if selector & 4 == 0 { low } else { high } >> (8 * (selector % 4));
    let signed = if selector & 2 == 0 { low } else { high } << (16 * (!selector & 1));
    0xff & match selector {
        0..8 => plain,
        8..12 => (signed as i32 >> 31) as u32,
        12 => 0,
        _ => 0xff,
    }
}

fn dot_halves<F: Float>(a: u32, b: u32, c: F, negate: u32) -> F {
    let (a, b) = (
        halves(a ^ (negate & 1) << 15 ^ (negate & 2) << 30),
        halves(b),
    );
    F::round(a[0].wide() * b[0].wide() + a[1].wide() * b[1].wide() + c.wide())
}
