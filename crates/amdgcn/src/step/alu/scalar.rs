//! Scalar operations. A closure's flag goes to SCC, and its third source is SCC.

use super::integer::high_product;
use super::lane::{Lane, LaneFn, LaneOp, Parameter};
use super::number::Integer;
use super::{Formula, Semantics, holds};
use crate::isa::{Logic, ScalarBinary as B, ScalarOp, ScalarUnary as U, Type};
use crate::machine::Reg;
use crate::step::{Input, Step};

/// The step for an operation on registers alone.
pub fn step(op: ScalarOp, dst: Reg, [a, b]: [Input; 2]) -> Option<Step> {
    use ScalarOp::*;
    let (Unary(_, ty) | Binary(_, ty) | Compare(_, ty) | TestBit(_, ty)) = op else {
        return None;
    };
    let semantics = match ty {
        Type::U32 => at::<u32>(op),
        Type::I32 => at::<i32>(op),
        Type::U64 => at::<u64>(op),
        Type::I64 => at::<i64>(op),
        _ => None,
    }?;
    let mut computation = semantics
        .named(Formula::Scalar(op))
        .on(dst, &[a, b, Reg::SCC.into()]);
    computation.flag = Reg::SCC;
    Some(Step::Scalar(computation))
}

pub fn copy(dwords: usize, dst: Reg, src: Input) -> Step {
    let ty = if dwords == 1 { Type::U32 } else { Type::U64 };
    step(ScalarOp::Unary(U::Move, ty), dst, [src, Input::ZERO]).expect("both moves exist")
}

fn operation<A, F: LaneFn<A>>(op: F) -> Semantics {
    Semantics::opaque(LaneOp::scalar(op))
}

#[inline(always)]
fn tested<N: Lane>(value: N) -> (N, bool) {
    (value, value.bits() != 0)
}

/// The wrapped value, and whether it differs from the exact one.
#[inline(always)]
fn overflowing<N: Integer>(exact: i128) -> (N, bool) {
    (N::wrap(exact), N::wrap(exact).exact() != exact)
}

fn at<N: Integer>(op: ScalarOp) -> Option<Semantics> {
    Some(match op {
        ScalarOp::Unary(op, _) => unary::<N>(op),
        ScalarOp::Binary(op, _) => binary::<N>(op),
        ScalarOp::Compare(predicate, _) => {
            operation(|a: N, b: N, _: (), wanted: Parameter| holds(wanted, a, b))
                .with_parameter(predicate as u8)
        }
        ScalarOp::TestBit(true, _) => operation(|a: N, b: u32| a.shift_right(b).bits() & 1 == 1),
        ScalarOp::TestBit(false, _) => operation(|a: N, b: u32| a.shift_right(b).bits() & 1 == 0),
        _ => return None,
    })
}

fn unary<N: Integer>(op: U) -> Semantics {
    match op {
        U::Move => operation(|a: N| a),
        U::Not => operation(|a: N| tested(N::from_bits(!a.bits()))),
        U::Abs => operation(|a: N| tested(N::wrap(a.exact().abs()))),
        U::ReverseBits => operation(|a: N| N::from_bits(a.bits().reverse_bits() >> (64 - N::BITS))),
        U::CountBits(true) => operation(|a: N| tested(a.bits().count_ones())),
        U::CountBits(false) => operation(|a: N| tested(N::BITS - a.bits().count_ones())),
        U::FindLowest(true) => operation(|a: N| a.count_trailing()),
        U::FindLowest(false) => operation(|a: N| N::from_bits(!a.bits()).count_trailing()),
        U::CountLeading => operation(|a: N| a.count_leading()),
        U::SignExtend(width) => {
            operation(|a: i32, _: (), _: (), width: u32| a.extend(width)).with_parameter(width)
        }
        U::WholeQuads => operation(|a: N| tested(N::from_bits(regroup(a.bits(), 4, 4)))),
        U::QuadMask => operation(|a: N| tested(N::from_bits(regroup(a.bits(), 4, 1)))),
        U::ReplicateBits => operation(|a: u32| regroup(a.into(), 1, 2)),
    }
}

/// Turns each group of `from` bits into `to` bits, all set if any was.
fn regroup(bits: u64, from: u32, to: u32) -> u64 {
    (0..64 / from.max(to))
        .filter(|group| (bits >> (group * from)).extend(from) != 0)
        .map(|group| u64::MAX.extend(to) << (group * to))
        .sum()
}

fn logic<N: Integer>(logic: Logic) -> Semantics {
    macro_rules! each {
        ($($name:ident)*) => {
            match logic {
                $(Logic::$name => operation(|a: N, b: N| {
                    tested(N::from_bits(Logic::$name.apply(a.bits(), b.bits())))
                }),)*
            }
        };
    }
    each!(And Or Xor Nand Nor Xnor AndNot OrNot NotAnd NotOr)
}

fn binary<N: Integer>(op: B) -> Semantics {
    match op {
        B::Logic(op) => logic::<N>(op),
        B::Add => operation(|a: N, b: N| overflowing::<N>(a.exact() + b.exact())),
        B::Sub => operation(|a: N, b: N| overflowing::<N>(a.exact() - b.exact())),
        B::AddCarry => operation(u32::carrying_add),
        B::SubBorrow => operation(u32::borrowing_sub),
        B::Min => operation(|a: N, b: N| (a.min(b), a < b)),
        B::Max => operation(|a: N, b: N| (a.max(b), a > b)),
        B::Mul => operation(|a: N, b: N| N::from_bits(a.bits().wrapping_mul(b.bits()))),
        B::WrappingAdd => operation(u64::wrapping_add),
        B::WrappingSub => operation(u64::wrapping_sub),
        B::MulHigh => operation(high_product::<N>),
        B::Select => operation(|a: N, b: N, scc: bool| if scc { a } else { b }),

        B::ShiftLeft => operation(|a: N, b: u32| tested(a.shift_left(b))),
        B::ShiftRight => operation(|a: N, b: u32| tested(a.shift_right(b))),
        B::BitMask => {
            operation(|a: u32, b: u32| N::from_bits((1 << (a % N::BITS)) - 1).shift_left(b))
        }
        B::ExtractBits => operation(|a: N, b: u32| tested(a.shift_right(b).extend(b >> 16 & 0x7f))),
        B::SetBit(true) => operation(|a: N, b: u32| N::from_bits(a.bits() | 1 << (b % N::BITS))),
        B::SetBit(false) => {
            operation(|a: N, b: u32| N::from_bits(a.bits() & !(1 << (b % N::BITS))))
        }
        B::AbsDifference => operation(|a: i32, b: i32| tested(a.wrapping_sub(b).wrapping_abs())),
        B::ShiftAdd(amount) => operation(|a: u32, b: u32, _: (), amount: u32| {
            overflowing::<u32>((a.exact() << amount) + b.exact())
        })
        .with_parameter(amount),
        B::Pack { a_high, b_high } => operation(|a: u32, b: u32, _: (), high: u32| {
            (a >> (16 * (high & 1))) & 0xffff | (b >> (8 * (high & 2))) << 16
        })
        .with_parameter(u8::from(a_high) | u8::from(b_high) << 1),
    }
}
