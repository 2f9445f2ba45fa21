//! Scalar operations. A closure's flag goes to SCC, and its third source is SCC.

use super::integer::{add_carry, high_product, sub_borrow};
use super::lane::{Lane, LaneFn, Outcome, Output, Width};
use super::number::Integer;
use super::{Semantics, rare};
use crate::gang::{Bits, Gang, MAX_WAVES, Scalars, Shape, Slot};
use crate::isa::{Logic, Predicate, ScalarBinary as B, ScalarOp, ScalarUnary as U, Type};
use crate::step::{Flow, Handler, Step};

/// A source's value if it is uniform, and a code that is zero if so.
#[inline(always)]
fn source<A, F: LaneFn<A>, const I: usize>(gang: &Gang, step: &Step) -> (u64, i32) {
    let (input, low) = (step.input(I), gang.shapes[step.slots[I].index()]);
    match const { F::SOURCES[I] } {
        Width::Absent => (0, 0),
        Width::Pair => (input.uniform_pair(gang), input.pair_code(gang)),
        _ => (u64::from(low.first) ^ input.constant, low.code),
    }
}

/// Computes the step once for all waves, if they are together and agree on its sources.
#[inline(always)]
fn try_uniform<A, F: LaneFn<A>>(gang: &Gang, step: &Step) -> Option<Outcome> {
    let ((a, a_code), (b, b_code)) = (source::<A, F, 0>(gang, step), source::<A, F, 1>(gang, step));
    let (mut sources, mut codes) = ([a, b, 0, 0], a_code | b_code);
    if const { !matches!(F::SOURCES[2], Width::Absent) } {
        let scc = gang.shapes[Slot::SCC.index()];
        (sources[2], sources[3], codes) =
            ((scc.first != 0).bits(), step.immediate, codes | scc.code);
    }
    if codes != 0 || !gang.waves.are_together() {
        return None;
    }
    Some(F::apply(sources))
}

#[inline(always)]
fn write_uniform(gang: &mut Gang, slot: Slot, width: Width, value: u64) {
    if width.dwords() > 0 {
        gang.shapes[slot.index()] = Shape::uniform(value as u32);
    }
    if width.dwords() > 1 {
        gang.shapes[slot.index() + 1] = Shape::uniform((value >> 32) as u32);
    }
}

/// `apart` does what `try_uniform` cannot.
#[inline(always)]
fn run<A, F: LaneFn<A>>(gang: &mut Gang, step: &Step, apart: fn(&mut Gang, &Step) -> Flow) -> Flow {
    let Some(result) = try_uniform::<A, F>(gang, step) else {
        return apart(gang, step);
    };
    write_uniform(gang, step.dst, F::Result::WIDTH, result.value);
    if F::Result::HAS_FLAG {
        write_uniform(gang, Slot::SCC, Width::Dword, result.flag.into());
    }
    Flow::Next
}

/// Runs the step for the active waves one by one.
#[inline(never)]
fn run_each_wave(gang: &mut Gang, step: &Step) -> Flow {
    let (op, mut results) = (step.lane_op(), [[0; MAX_WAVES]; 3]);
    for wave in Bits(gang.waves.active.into()) {
        let source = |source| step.input(source).pair_in(gang, wave);
        let scc = (gang.scalar_in(Slot::SCC, wave) != 0).bits();
        let Outcome { value, flag, .. } = (op.apply)([source(0), source(1), scc, step.immediate]);
        for (result, value) in
            results
                .iter_mut()
                .zip([value as u32, (value >> 32) as u32, flag.into()])
        {
            result[wave % MAX_WAVES] = value;
        }
    }
    for (dword, values) in results.into_iter().enumerate().take(op.result.dwords()) {
        gang.set_scalars(step.dst.plus(dword), values);
    }
    if op.has_flag {
        gang.set_scalars(Slot::SCC, results[2]);
    }
    Flow::Next
}

/// Runs a bitwise step for all waves at once, since lane masks often differ between them. If
/// `SAVES`, the result goes to EXEC, the second source, and that to the destination.
#[inline(never)]
fn run_bitwise<A, F: LaneFn<A>, const SAVES: bool>(gang: &mut Gang, step: &Step) -> Flow {
    let source = |source: usize, dword: usize| -> Scalars {
        let constant = (step.constants[source] >> (32 * dword)) as u32;
        gang.scalars(step.slots[source].plus(dword))
            .map(|value| value ^ constant)
    };
    let sources = [[source(0, 0), source(1, 0)], [source(0, 1), source(1, 1)]];
    let mut any = [0; MAX_WAVES];
    for (dword, [a, b]) in sources
        .into_iter()
        .enumerate()
        .take(F::Result::WIDTH.dwords())
    {
        let apply = |wave: usize| F::apply([a[wave].into(), b[wave].into(), 0, 0]).value as u32;
        let values: Scalars = std::array::from_fn(apply);
        any = std::array::from_fn(|wave| any[wave] | values[wave]);
        gang.set_scalars(step.dst.plus(dword), if SAVES { b } else { values });
        if SAVES {
            gang.set_scalars(Slot::EXEC.plus(dword), values);
        }
    }
    if F::Result::HAS_FLAG {
        gang.set_scalars(Slot::SCC, any.map(|bits| u32::from(bits != 0)));
    }
    Flow::Next
}

fn scalar<A, F: LaneFn<A>>(op: F) -> Semantics {
    let run: Handler = |gang, step, _| run::<A, F>(gang, step, run_each_wave);
    Semantics { run, ..rare(op) }
}

fn bitwise<A, F: LaneFn<A>>(op: F) -> Semantics {
    let run: Handler = |gang, step, _| run::<A, F>(gang, step, run_bitwise::<A, F, false>);
    Semantics { run, ..rare(op) }
}

/// The destination gets EXEC, and EXEC gets `F(source, EXEC)`.
fn saving_exec<A, F: LaneFn<A>>(op: F) -> Semantics {
    let run: Handler = |gang, step, _| {
        let Some(new) = try_uniform::<A, F>(gang, step) else {
            return run_bitwise::<A, F, true>(gang, step);
        };
        write_uniform(
            gang,
            step.dst,
            F::Result::WIDTH,
            step.input(1).uniform_pair(gang),
        );
        write_uniform(gang, Slot::EXEC, F::Result::WIDTH, new.value);
        write_uniform(gang, Slot::SCC, Width::Dword, new.flag.into());
        Flow::Next
    };
    Semantics { run, ..rare(op) }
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

/// An operation on registers alone, and its step's immediate.
pub fn semantics(op: ScalarOp) -> Option<(Semantics, u64)> {
    use ScalarOp::*;
    match op {
        Unary(_, ty) | Binary(_, ty) | Compare(_, ty) | TestBit(_, ty) | SaveExec(_, ty) => {
            match ty {
                Type::U32 => at::<u32>(op),
                Type::I32 => at::<i32>(op),
                Type::U64 => at::<u64>(op),
                Type::I64 => at::<i64>(op),
                _ => None,
            }
        }
        _ => None,
    }
}

pub fn copy(dwords: usize) -> Semantics {
    match dwords {
        1 => bitwise(|a: u32| a),
        _ => bitwise(|a: u64| a),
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

fn at<N: Integer>(op: ScalarOp) -> Option<(Semantics, u64)> {
    let handler = match op {
        ScalarOp::Binary(B::Logic(logic), _) if const { N::MIN == 0 } => {
            with_logic!(logic, bitwise)
        }
        ScalarOp::Unary(op, _) => return Some(unary::<N>(op)),
        ScalarOp::Binary(op, _) => return binary::<N>(op),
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
        ScalarOp::SaveExec(logic, _) if const { N::MIN == 0 } => with_logic!(logic, saving_exec),

        _ => return None,
    };
    Some((handler, 0))
}

fn unary<N: Integer>(op: U) -> (Semantics, u64) {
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

fn binary<N: Integer>(op: B) -> Option<(Semantics, u64)> {
    let handler = match op {
        B::Logic(_) => return None,
        B::Add => scalar(|a: N, b: N| overflowing::<N>(a.exact() + b.exact())),
        B::Sub => scalar(|a: N, b: N| overflowing::<N>(a.exact() - b.exact())),
        B::AddCarry => scalar(add_carry),
        B::SubBorrow => scalar(sub_borrow),
        B::Min => scalar(|a: N, b: N| (a.min(b), a < b)),
        B::Max => scalar(|a: N, b: N| (a.max(b), a > b)),
        B::Mul => scalar(u32::wrapping_mul),
        B::MulHigh => scalar(high_product::<N>),
        B::Select => scalar(|a: N, b: N, scc: bool| if scc { a } else { b }),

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
            return Some((shift_add, amount.into()));
        }
        B::Pack { a_high, b_high } => {
            let pack = scalar(|a: u32, b: u32, _: bool, high: u32| {
                (a >> (16 * (high & 1))) & 0xffff | (b >> (8 * (high & 2))) << 16
            });
            return Some((pack, u64::from(a_high) | u64::from(b_high) << 1));
        }
    };
    Some((handler, 0))
}
