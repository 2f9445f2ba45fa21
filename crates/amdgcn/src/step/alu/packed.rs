//! Vector operations on bytes and halves that share a dword.

use half::f16;

use super::lane::Lane;
use super::number::{Float, Integer, round_to_bfloat};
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
        Unary(U::Normalize { signed: true }, _) => operation(normalize::<f16, i16>),
        Unary(U::Normalize { signed: false }, _) => operation(normalize::<f16, u16>),
        Binary(B::PackTruncated { signed }, _) => match signed {
            true => operation(|a: f32, b: f32| pack(a as i16, b as i16)),
            false => operation(|a: f32, b: f32| pack(a as u16, b as u16)),
        },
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
        Binary(B::PackRounded(Type::F16), _) => {
            operation(|a: f32, b: f32| pack(f16::from_f32(a), f16::from_f32(b)))
        }
        Binary(B::PackRounded(_), _) => {
            operation(|a: f32, b: f32| pack(round_to_bfloat(a.into()), round_to_bfloat(b.into())))
        }
        Ternary(T::ShiftToBytes { signed }, _) => {
            operation(|a: i32, b: i32, c: u32, least: i32| {
                let byte = |x: i32| x.shift_right(c).clamp(least, least + 255) as u8;
                u16::from_le_bytes([byte(a), byte(b)])
            })
            .with_parameter(if signed { (-128i32).cast_unsigned() } else { 0 })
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
        DotHalves {
            ty,
            halves: half,
            negate,
        } => match (ty, half) {
            (Type::F16, _) => operation(dot_halves::<f16>),
            (Type::Bf16, _) => operation(|a: u32, b: u32, c: u16, negate: u32| {
                round_to_bfloat(dot(a, b, negate, bfloats) + bfloats(c.into())[0])
            }),
            (_, Type::Bf16) => operation(|a: u32, b: u32, c: f32, negate: u32| {
                (dot(a, b, negate, bfloats) + c.wide()) as f32
            }),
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

fn normalize<F: Float, N: Integer>(a: F) -> N {
    N::truncate((a.wide().clamp(-1.0, 1.0) * N::MAX as f64).round_ties_even())
}

fn pack_normalized<F: Float, N: Integer>(a: F, b: F) -> u32 {
    pack(normalize::<F, N>(a), normalize::<F, N>(b))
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

fn bfloats(dword: u32) -> [f64; 2] {
    [dword << 16, dword & 0xffff_0000].map(|bits| f32::from_bits(bits).into())
}

/// The sum of the products of the two floats that `unpack` finds in each dword.
fn dot(a: u32, b: u32, negate: u32, unpack: impl Fn(u32) -> [f64; 2]) -> f64 {
    let (a, b) = (
        unpack(a ^ (negate & 1) << 15 ^ (negate & 2) << 30),
        unpack(b),
    );
    a[0] * b[0] + a[1] * b[1]
}

fn dot_halves<F: Float>(a: u32, b: u32, c: F, negate: u32) -> F {
    F::round(dot(a, b, negate, |dword| halves(dword).map(f16::wide)) + c.wide())
}
