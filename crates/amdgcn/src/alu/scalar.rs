//! Scalar operations. A closure's flag goes to SCC, and its third source is SCC.

use super::integer::{add_carry, high_product, sub_borrow};
use super::lane::{Lane, LaneFn, Output, Width};
use super::number::Integer;
use crate::isa::{Logic, Predicate, ScalarBinary as B, ScalarOp, ScalarUnary as U, Type};
use crate::step::{Flow, Handler};
use crate::wave::{Slot, Wave};

#[inline(always)]
fn write(wave: &mut Wave, slot: Slot, width: Width, value: u64) {
    match width.dwords() {
        0 => {}
        1 => wave.set_scalar(slot, value as u32),
        _ => wave.set_scalar_pair(slot, value),
    }
}

fn scalar<A, F: LaneFn<A>>(_: F) -> Handler {
    |wave, step, _| {
        let source = |index: usize| match F::SOURCES[index] {
            Width::Pair => step.input(index).scalar_pair(wave),
            _ => step.input(index).scalar(wave).into(),
        };
        let scc = (wave.scalar(Slot::SCC) != 0).bits();
        let result = F::apply([source(0), source(1), scc, step.immediate]);
        write(wave, step.dst, F::Result::WIDTH, result.value);
        if F::Result::HAS_FLAG {
            wave.set_scalar(Slot::SCC, result.flag.into());
        }
        Flow::Next
    }
}

/// EXEC becomes `F(source, EXEC)`. The destination gets the old EXEC if `SAVES`, else the new.
fn on_exec<const SAVES: bool, A, F: LaneFn<A>>(_: F) -> Handler {
    |wave, step, _| {
        let old = wave.scalar_pair(Slot::EXEC);
        let new = F::apply([step.input(0).scalar_pair(wave), old, 0, 0]);
        write(
            wave,
            step.dst,
            F::Result::WIDTH,
            if SAVES { old } else { new.value },
        );
        write(wave, Slot::EXEC, F::Result::WIDTH, new.value);
        wave.set_scalar(Slot::SCC, new.flag.into());
        Flow::Next
    }
}

/// Calls `$make` with the closure for a [`Logic`] operation at type `N`.
macro_rules! with_logic {
    ($logic:expr, $make:expr) => {
        with_logic!($logic, $make, And Or Xor Nand Nor Xnor AndNot OrNot NotAnd NotOr)
    };
    ($logic:expr, $make:expr, $($name:ident)*) => {
        match $logic {
            $(Logic::$name => $make(|a: N, b: N| {
                tested(N::from_bits(Logic::$name.apply(a.bits(), b.bits())))
            }),)*
        }
    };
}

/// The handler of an operation on registers alone, and its step's immediate.
pub fn handler(op: ScalarOp) -> Option<(Handler, u64)> {
    use ScalarOp::*;
    match op {
        Unary(_, ty)
        | Binary(_, ty)
        | Compare(_, ty)
        | TestBit(_, ty)
        | SaveExec(_, ty)
        | WriteExec(_, ty) => match ty {
            Type::U32 => at::<u32>(op),
            Type::I32 => at::<i32>(op),
            Type::U64 => at::<u64>(op),
            Type::I64 => at::<i64>(op),
            _ => None,
        },
        _ => None,
    }
}

pub fn copy(dwords: usize) -> Handler {
    match dwords {
        1 => scalar(|a: u32| a),
        _ => scalar(|a: u64| a),
    }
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

fn at<N: Integer>(op: ScalarOp) -> Option<(Handler, u64)> {
    let handler = match op {
        ScalarOp::Unary(op, _) => return Some(unary::<N>(op)),
        ScalarOp::Binary(op, _) => return Some(binary::<N>(op)),
        ScalarOp::Compare(predicate, _) => match predicate {
            Predicate::Lt => scalar(|a: N, b: N| a < b),
            Predicate::Eq => scalar(|a: N, b: N| a == b),
            Predicate::Le => scalar(|a: N, b: N| a <= b),
            Predicate::Gt => scalar(|a: N, b: N| a > b),
            Predicate::Lg => scalar(|a: N, b: N| a != b),
            Predicate::Ge => scalar(|a: N, b: N| a >= b),
            _ => return None,
        },
        ScalarOp::TestBit(true, _) => scalar(|a: N, b: u32| a.shift_right(b).bits() & 1 == 1),
        ScalarOp::TestBit(false, _) => scalar(|a: N, b: u32| a.shift_right(b).bits() & 1 == 0),
        ScalarOp::SaveExec(logic, _) => with_logic!(logic, on_exec::<true, _, _>),
        ScalarOp::WriteExec(logic, _) => with_logic!(logic, on_exec::<false, _, _>),
        _ => return None,
    };
    Some((handler, 0))
}

fn unary<N: Integer>(op: U) -> (Handler, u64) {
    let handler = match op {
        U::Move => copy(N::WIDTH.dwords()),
        U::Not => scalar(|a: N| tested(N::from_bits(!a.bits()))),
        U::Abs => scalar(|a: N| tested(N::wrap(a.exact().abs()))),
        U::ReverseBits => scalar(|a: N| N::from_bits(a.bits().reverse_bits() >> (64 - N::BITS))),
        U::CountBits(true) => scalar(|a: N| tested(a.bits().count_ones())),
        U::CountBits(false) => scalar(|a: N| tested(N::BITS - a.bits().count_ones())),
        U::FindLowest(true) => scalar(|a: N| a.count_trailing()),
        U::FindLowest(false) => scalar(|a: N| N::from_bits(!a.bits()).count_trailing()),
        U::CountLeading => scalar(|a: N| a.count_leading()),
        U::SignExtend(width) => {
            let extend = scalar(|a: i32, _: u32, _: bool, width: u32| a.extend(width));
            return (extend, width.into());
        }
        U::WholeQuads => scalar(|a: N| tested(N::from_bits(regroup(a.bits(), 4, 4)))),
        U::QuadMask => scalar(|a: N| tested(N::from_bits(regroup(a.bits(), 4, 1)))),
        U::ReplicateBits => scalar(|a: u32| regroup(a.into(), 1, 2)),
    };
    (handler, 0)
}

/// Turns each group of `from` bits into `to` bits, all set if any was.
fn regroup(bits: u64, from: u32, to: u32) -> u64 {
    (0..64 / from.max(to))
        .filter(|group| (bits >> (group * from)).extend(from) != 0)
        .map(|group| u64::MAX.extend(to) << (group * to))
        .sum()
}

fn binary<N: Integer>(op: B) -> (Handler, u64) {
    let handler = match op {
        B::Add => scalar(|a: N, b: N| overflowing::<N>(a.exact() + b.exact())),
        B::Sub => scalar(|a: N, b: N| overflowing::<N>(a.exact() - b.exact())),
        B::AddCarry => scalar(add_carry),
        B::SubBorrow => scalar(sub_borrow),
        B::Min => scalar(|a: N, b: N| (a.min(b), a < b)),
        B::Max => scalar(|a: N, b: N| (a.max(b), a > b)),
        B::Mul => scalar(u32::wrapping_mul),
        B::MulHigh => scalar(high_product::<N>),
        B::Select => scalar(|a: N, b: N, scc: bool| if scc { a } else { b }),
        B::Logic(logic) => with_logic!(logic, scalar),
        B::ShiftLeft => scalar(|a: N, b: u32| tested(a.shift_left(b))),
        B::ShiftRight => scalar(|a: N, b: u32| tested(a.shift_right(b))),
        B::BitMask => scalar(|a: u32, b: u32| N::from_bits((1 << (a % N::BITS)) - 1).shift_left(b)),
        B::ExtractBits => scalar(|a: N, b: u32| tested(a.shift_right(b).extend(b >> 16 & 0x7f))),
        B::SetBit(true) => scalar(|a: N, b: u32| N::from_bits(a.bits() | 1 << (b % N::BITS))),
        B::SetBit(false) => scalar(|a: N, b: u32| N::from_bits(a.bits() & !(1 << (b % N::BITS)))),
        B::AbsDifference => scalar(|a: i32, b: i32| tested(a.wrapping_sub(b).wrapping_abs())),
        B::ShiftAdd(amount) => {
            let shift_add = scalar(|a: u32, b: u32, _: bool, amount: u32| {
                overflowing::<u32>((a.exact() << amount) + b.exact())
            });
            return (shift_add, amount.into());
        }
        B::Pack { a_high, b_high } => {
            let pack = scalar(|a: u32, b: u32, _: bool, high: u32| {
                (a >> (16 * (high & 1))) & 0xffff | (b >> (8 * (high & 2))) << 16
            });
            return (pack, u64::from(a_high) | u64::from(b_high) << 1);
        }
    };
    (handler, 0)
}
