//! Vector operations on integers.

use super::lane::Parameter;
use super::number::Integer;
use super::{Semantics, holds, operation};
use crate::isa::{Binary as B, Logic, Ternary as T, Type, Unary as U, VectorOp};
use crate::machine::Reg;
use VectorOp::*;

pub fn semantics(op: VectorOp, ty: Type) -> Option<Semantics> {
    match ty {
        Type::U16 => any_width::<u16>(op).or_else(|| narrow::<u16>(op)),
        Type::I16 => any_width::<i16>(op).or_else(|| narrow::<i16>(op)),
        Type::U32 => any_width::<u32>(op).or_else(|| narrow::<u32>(op)),
        Type::I32 => any_width::<i32>(op).or_else(|| narrow::<i32>(op)),
        Type::U64 => return any_width::<u64>(op).or_else(|| quadword(op)),
        Type::I64 => return any_width::<i64>(op),
        _ => None,
    }
    // Where the low half of a result needs only low halves, the destination's part drops the rest.
    .or_else(|| dword(op))
}

fn any_width<N: Integer>(op: VectorOp) -> Option<Semantics> {
    Some(match op {
        Compare(predicate, _) => operation(|a: N, b: N, wanted: Parameter| holds(wanted, a, b))
            .with_parameter(predicate as u8),
        Binary(B::ShiftLeft, _) => operation(|a: N, b: u32| a.shift_left(b)),
        Binary(B::ShiftRight, _) => operation(|a: N, b: u32| a.shift_right(b)),
        _ => return None,
    })
}

fn narrow<N: Integer>(op: VectorOp) -> Option<Semantics> {
    Some(match op {
        Binary(B::Min, _) => operation(|a: N, b: N| a.min(b)),
        Binary(B::Max, _) => operation(|a: N, b: N| a.max(b)),
        Ternary(T::Min3, _) => operation(|a: N, b: N, c: N| a.min(b).min(c)),
        Ternary(T::Max3, _) => operation(|a: N, b: N, c: N| a.max(b).max(c)),
        Ternary(T::Median, _) => operation(|a: N, b: N, c: N| a.min(b).max(a.max(b).min(c))),
        Ternary(T::MinMax, _) => operation(|a: N, b: N, c: N| a.min(b).max(c)),
        Ternary(T::MaxMin, _) => operation(|a: N, b: N, c: N| a.max(b).min(c)),
        _ if const { N::BITS == 16 } => return None,
        Unary(U::CountLeading, _) => operation(|a: N| a.count_leading()),
        Binary(B::MulHigh, _) => operation(|a: N, b: N| high_product(a, b)),
        Binary(B::Mul24, _) => operation(|a: N, b: N| N::wrap(product(a, b, 24))),
        Binary(B::MulHigh24, _) => operation(|a: N, b: N| high_product(a.extend(24), b.extend(24))),
        Ternary(T::MulAdd24, _) => {
            operation(|a: N, b: N, c: N| N::wrap(product(a, b, 24) + c.exact()))
        }
        Ternary(T::MulAdd16, _) => {
            operation(|a: N, b: N, c: N| N::wrap(product(a, b, 16) + c.exact()))
        }
        Ternary(T::ExtractBits, _) => {
            operation(|a: N, b: u32, c: u32| a.shift_right(b).extend(c % 32))
        }
        _ => return None,
    })
}

#[inline(always)]
fn product<N: Integer>(a: N, b: N, width: u32) -> i128 {
    a.extend(width).exact() * b.extend(width).exact()
}

#[inline(always)]
pub fn high_product<N: Integer>(a: N, b: N) -> u32 {
    ((a.exact() as i64).wrapping_mul(b.exact() as i64) >> 32) as u32
}

fn bits_below(lane: u32) -> u32 {
    ((1u64 << lane.min(32)) - 1) as u32
}

/// Operations on 32 bits whose sign does not matter.
pub fn dword(op: VectorOp) -> Option<Semantics> {
    Some(match op {
        Unary(U::Move, _) => operation(|a: u32| a),
        Unary(U::Not, _) => operation(|a: u32| !a),
        Unary(U::ReverseBits, _) => operation(|a: u32| a.reverse_bits()),
        Unary(U::NextRandom, _) => operation(|a: u32| (a << 1) ^ ((a >> 31) * 197)),
        Unary(U::CountTrailing, _) => operation(|a: u32| a.count_trailing()),
        Binary(B::Add, _) => operation(|a: u32, b: u32| a.wrapping_add(b)),
        Binary(B::Sub, _) => operation(|a: u32, b: u32| a.wrapping_sub(b)),
        Binary(B::Mul, _) => operation(|a: u32, b: u32| a.wrapping_mul(b)),
        Binary(B::Logic(Logic::And), _) => operation(|a: u32, b: u32| a & b),
        Binary(B::Logic(Logic::Or), _) => operation(|a: u32, b: u32| a | b),
        Binary(B::Logic(Logic::Xor), _) => operation(|a: u32, b: u32| a ^ b),
        Binary(B::Logic(Logic::Xnor), _) => operation(|a: u32, b: u32| !(a ^ b)),
        Binary(B::BitMask, _) => operation(|a: u32, b: u32| bits_below(a % 32).shift_left(b)),
        Binary(B::CountBits, _) => operation(|a: u32, b: u32| a.count_ones().wrapping_add(b)),
        Binary(half @ (B::CountLowLanes | B::CountHighLanes), _) => match half {
            B::CountLowLanes => operation(|a: u32, b: u32, lane: u32| count_below(a, b, lane)),
            _ => operation(|a: u32, b: u32, lane: u32| count_below(a, b, lane.saturating_sub(32))),
        }
        .with(Reg::LANE),
        Ternary(T::MulAdd, _) => {
            operation(|a: u32, b: u32, c: u32| a.wrapping_mul(b).wrapping_add(c))
        }
        Ternary(T::InsertBits, _) => operation(|a: u32, b: u32, c: u32| (a & b) | (!a & c)),
        Ternary(T::AlignBits, _) => operation(|a: u32, b: u32, c: u32| align(a, b, c)),
        Ternary(T::AlignBytes, _) => operation(|a: u32, b: u32, c: u32| align(a, b, 8 * (c % 4))),
        Ternary(T::Add3, _) => {
            operation(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c))
        }
        Ternary(T::Or3, _) => operation(|a: u32, b: u32, c: u32| a | b | c),
        Ternary(T::Xor3, _) => operation(|a: u32, b: u32, c: u32| a ^ b ^ c),
        Ternary(T::TruthTable(table), _) => operation(|a: u32, b: u32, c: u32, table: u32| {
            let pick = |mask: u32, set: u32, clear: u32| (mask & set) | (!mask & clear);
            let entry = |index: u32| (table >> index & 1).wrapping_neg();
            let by_c = |first: u32| pick(c, entry(first + 1), entry(first));
            pick(a, pick(b, by_c(6), by_c(4)), pick(b, by_c(2), by_c(0)))
        })
        .with_parameter(table),
        Ternary(T::AndOr, _) => operation(|a: u32, b: u32, c: u32| (a & b) | c),
        Ternary(T::XorAdd, _) => operation(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)),
        Ternary(T::ShiftAdd, _) => {
            operation(|a: u32, b: u32, c: u32| a.shift_left(b).wrapping_add(c))
        }
        Ternary(T::AddShift, _) => {
            operation(|a: u32, b: u32, c: u32| a.wrapping_add(b).shift_left(c))
        }
        Ternary(T::ShiftOr, _) => operation(|a: u32, b: u32, c: u32| a.shift_left(b) | c),
        Select(_) => operation(|a: u32, b: u32, c: bool| if c { b } else { a }),
        // The standard library's carries would not become vector code.
        AddCarry => operation(|a: u32, b: u32, c: bool| {
            let sum = a.wrapping_add(b).wrapping_add(c.into());
            (sum, ((a & b) | ((a | b) & !sum)) >> 31 != 0)
        }),
        SubBorrow => operation(|a: u32, b: u32, c: bool| {
            let difference = a.wrapping_sub(b).wrapping_sub(c.into());
            (difference, ((!a & b) | ((!a | b) & difference)) >> 31 != 0)
        }),
        MulAddWide(Type::U64) => operation(|a: u32, b: u32, c: u64| {
            let sum = (u64::from(a) * u64::from(b)).wrapping_add(c);
            (sum, sum < c)
        }),
        MulAddWide(_) => operation(|a: i32, b: i32, c: i64| {
            let product = i64::from(a) * i64::from(b);
            let sum = product.wrapping_add(c);
            (sum, (product & c) | ((product | c) & sum) < 0)
        }),
        _ => return None,
    })
}

#[inline(always)]
fn count_below(mask: u32, addend: u32, lane: u32) -> u32 {
    (mask & bits_below(lane)).count_ones().wrapping_add(addend)
}

#[inline(always)]
fn align(high: u32, low: u32, amount: u32) -> u32 {
    low.shift_right(amount) | (high << 1).shift_left(!amount)
}

fn quadword(op: VectorOp) -> Option<Semantics> {
    Some(match op {
        Unary(U::Move, _) => operation(|a: u64| a),
        Ternary(T::ShiftAdd, _) => {
            operation(|a: u64, b: u32, c: u64| (a << (b % 8)).wrapping_add(c))
        }
        _ => return None,
    })
}

/// The operation under `clamp`, if that makes it saturate.
pub fn saturating(op: VectorOp) -> Option<Semantics> {
    match op.signature().dst? {
        Type::U16 => saturating_at::<u16>(op),
        Type::I16 => saturating_at::<i16>(op),
        Type::U32 => saturating_at::<u32>(op),
        Type::I32 => saturating_at::<i32>(op),
        Type::U64 => saturating_wide::<u32, u64>(op),
        Type::I64 => saturating_wide::<i32, i64>(op),
        _ => None,
    }
}

fn saturating_at<N: Integer>(op: VectorOp) -> Option<Semantics> {
    Some(match op {
        Binary(B::Add, _) => operation(|a: N, b: N| N::saturate(a.exact() + b.exact())),
        Binary(B::Sub, _) => operation(|a: N, b: N| N::saturate(a.exact() - b.exact())),
        Binary(B::Mul24, _) => operation(|a: N, b: N| N::saturate(product(a, b, 24))),
        Ternary(kind @ (T::MulAdd | T::MulAdd16 | T::MulAdd24), _) => {
            operation(|a: N, b: N, c: N, width: u32| N::saturate(product(a, b, width) + c.exact()))
                .with_parameter(if kind == T::MulAdd24 { 24u8 } else { 16 })
        }
        AddCarry => operation(|a: u32, b: u32, c: bool| match a.carrying_add(b, c) {
            (_, true) => (u32::MAX, true),
            sum => sum,
        }),
        SubBorrow => operation(|a: u32, b: u32, c: bool| match a.borrowing_sub(b, c) {
            (_, true) => (0, true),
            difference => difference,
        }),
        _ => return super::packed::saturating::<N>(op),
    })
}

fn saturating_wide<N: Integer, W: Integer>(op: VectorOp) -> Option<Semantics> {
    matches!(op, MulAddWide(_)).then(|| {
        operation(|a: N, b: N, c: W| {
            let sum = a.exact() * b.exact() + c.exact();
            (W::saturate(sum), sum >> 64 & 1 != 0)
        })
    })
}
