//! Operand modifiers, each an operation of its own that runs before or after the instruction's.

use half::f16;

use super::number::{Float, Integer};
use super::{Formula, Semantics, operation};
use crate::isa::{Binary, Extension, OutputScale, Part, Rest, Ternary, Type, Unary, VectorOp};
use crate::machine::Reg;
use crate::step::Input;

fn plain(op: VectorOp) -> Semantics {
    Semantics::of(op, false).expect("an instruction has this operation")
}

pub fn copy() -> Semantics {
    plain(VectorOp::Unary(Unary::Move, Type::U32))
}

pub fn add() -> Semantics {
    plain(VectorOp::Binary(Binary::Add, Type::U32))
}

/// `(a & b) ^ c`, which clears or flips a sign.
pub fn change_sign(ty: Type) -> Semantics {
    match ty.dwords() {
        1 => operation(|a: u32, keep: u32, flip: u32| (a & keep) ^ flip),
        _ => operation(|a: u64, keep: u64, flip: u64| (a & keep) ^ flip),
    }
    .named(Formula::ChangeSign)
}

/// Makes a dword of a part of `source`. Gives the operation and its inputs.
pub fn extract(source: Input, part: Part, extension: Extension) -> (Semantics, [Input; 3]) {
    let (offset, width) = part.bit_range();
    let semantics = match extension {
        Extension::Zero => plain(VectorOp::Ternary(Ternary::ExtractBits, Type::U32)),
        Extension::Sign => plain(VectorOp::Ternary(Ternary::ExtractBits, Type::I32)),
        Extension::Half => operation(|a: u32, at: u32| f16::from_bits((a >> at) as u16).to_f32()),
    };
    let [offset, width] = [offset, width].map(|bits| Input::constant(bits.into()));
    (semantics, [source, offset, width])
}

pub fn part_mask(part: Part) -> u32 {
    let (offset, width) = part.bit_range();
    u32::MAX.extend(width) << offset
}

/// Puts the first source in a part of the second. The third is the part's mask.
pub fn insert(part: Part, rest: Rest) -> Semantics {
    match rest {
        Rest::SignExtend => operation(|a: i32, _: u32, mask: u32, at: u32| {
            a.extend(mask.count_ones()).shift_left(at)
        }),
        _ => operation(|a: u32, old: u32, mask: u32, at: u32| {
            (a.shift_left(at) & mask) | (old & !mask)
        })
        .named(Formula::Insert),
    }
    .with_parameter(part.bit_range().0)
}

pub fn clamp(ty: Type) -> Semantics {
    fn at<F: Float>() -> Semantics {
        operation(|a: F| {
            let low = if a.wide() > 0.0 { a } else { F::round(0.0) };
            if low.wide() < 1.0 { low } else { F::round(1.0) }
        })
        .named(Formula::Clamp)
    }
    match ty {
        Type::F16 => at::<f16>(),
        Type::F32 => at::<f32>(),
        _ => at::<f64>(),
    }
}

/// Which side of an operation [`flush`] is for, as its bit in a pair of MODE's denormal bits.
#[derive(Clone, Copy)]
pub enum Side {
    Source,
    Result,
}

/// Makes a denormal zero, unless MODE keeps denormals of this type on this side.
pub fn flush(ty: Type, side: Side) -> (Semantics, Input) {
    fn at<F: Float>() -> Semantics {
        operation(|a: F, keep: u32, mode: u32| if mode & keep == 0 { a.flushed() } else { a })
    }
    let (semantics, first_bit) = match ty {
        Type::F16 => (at::<f16>(), 6),
        Type::F32 => (at::<f32>(), 4),
        _ => (at::<f64>(), 6),
    };
    (
        semantics.named(Formula::Flush).with(Reg::MODE),
        Input::constant(1 << (first_bit + side as u32)),
    )
}

/// `omod`, whose second source is the exponent from [`scale_exponent`].
pub fn scale(ty: Type) -> Semantics {
    fn at<F: Float, const DISABLING_MODES: u32>(a: F, exponent: i32, mode: u32) -> F {
        if mode & DISABLING_MODES != 0 {
            return a;
        }
        F::round(a.scaled(exponent).flushed().wide() + 0.0)
    }
    const IEEE: u32 = 1 << 9;
    const F32_MODES: u32 = IEEE | 1 << 5;
    const OTHER_MODES: u32 = IEEE | 1 << 7;
    match ty {
        Type::F16 => operation(at::<f16, OTHER_MODES>),
        Type::F32 => operation(at::<f32, F32_MODES>),
        _ => operation(at::<f64, OTHER_MODES>),
    }
    .with(Reg::MODE)
}

pub fn scale_exponent(scale: OutputScale) -> i32 {
    match scale {
        OutputScale::Half => -1,
        OutputScale::One => 0,
        OutputScale::Two => 1,
        OutputScale::Four => 2,
    }
}
