//! Arithmetic: what each operation does in one lane.

pub mod atomic;
mod chunks;
mod computation;
pub mod divide;
mod float;
mod integer;
mod lane;
pub mod modifier;
pub mod number;
mod packed;
mod prepared;
pub mod scalar;
pub mod series;
#[cfg(test)]
mod tests;
pub mod turns;

use std::cmp::Ordering;

pub use computation::Computation;
pub use float::two_over_pi_segment;
use half::f16;
use lane::{LaneFn, Parameter};
pub use lane::{LaneOp, Width};
pub use prepared::Prepared;

use crate::isa::{Predicate, ScalarOp, Type, VectorOp};
use crate::machine::Reg;
use crate::step::Input;

/// Names an operation for the compiler, which cannot see into its closure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Formula {
    Opaque,
    Vector(VectorOp),
    /// On integers, with `clamp`.
    Saturating(VectorOp),
    Scalar(ScalarOp),
    /// These are the [`modifier`]s of the same names.
    ChangeSign,
    Insert,
    Clamp,
    Flush,
}

/// An operation, ready to be given operands.
#[derive(Clone, Copy)]
pub struct Semantics {
    op: &'static LaneOp,
    formula: Formula,
    /// A source that follows the instruction's own.
    extra: Option<Input>,
}

impl Semantics {
    /// `None` for a combination that no instruction has.
    pub fn of(op: VectorOp, saturating: bool) -> Option<Self> {
        use VectorOp::*;
        if saturating && let Some(semantics) = integer::saturating(op) {
            return Some(semantics.named(Formula::Saturating(op)));
        }
        let semantics = match op {
            Convert { to, from } => float::convert(to, from),
            Extremum(extremum, nans, ty) => float::extremum(extremum, nans, ty),
            FmaToHalf | Dot { .. } | DotHalves { .. } => packed::semantics(op),
            AddCarry | SubBorrow | Select(_) | MulAddWide(_) => integer::dword(op),
            Unary(_, ty)
            | Binary(_, ty)
            | Ternary(_, ty)
            | Compare(_, ty)
            | Class(ty)
            | DivScale(ty)
            | DivFmas(ty) => match ty {
                Type::F16 => float::semantics::<f16>(op),
                Type::F32 => float::semantics::<f32>(op),
                Type::F64 => float::semantics::<f64>(op),
                _ => integer::semantics(op, ty),
            }
            .or_else(|| packed::semantics(op)),
        };
        Some(semantics?.named(Formula::Vector(op)))
    }

    /// The operation on these operands, with its flag unused.
    pub fn on(self, dst: Reg, inputs: &[Input]) -> Computation {
        let mut inputs = inputs.iter().copied().chain(self.extra);
        Computation {
            op: self.op,
            formula: self.formula,
            dst,
            flag: Reg::DISCARD,
            inputs: std::array::from_fn(|_| inputs.next().unwrap_or(Input::ZERO)),
        }
    }

    /// Whether the operation can flip the sign of this source itself.
    pub fn can_negate(self, source: usize) -> bool {
        self.op.is_float[source]
    }

    /// Whether the upper half of the result is zero.
    pub fn gives_word(self) -> bool {
        self.op.result == Width::Word
    }

    fn opaque(op: &'static LaneOp) -> Self {
        Self {
            op,
            formula: Formula::Opaque,
            extra: None,
        }
    }

    fn named(self, formula: Formula) -> Self {
        Self { formula, ..self }
    }

    fn with(self, extra: impl Into<Input>) -> Self {
        let extra = Some(extra.into());
        Self { extra, ..self }
    }

    fn with_parameter(self, parameter: impl Into<u64>) -> Self {
        self.with(Input::constant(parameter.into()))
    }
}

fn operation<A, F: LaneFn<A>>(op: F) -> Semantics {
    Semantics::opaque(LaneOp::vector(op))
}

/// See [`LaneOp::with_shortcut`].
fn with_shortcut<A, F: LaneFn<A>>(
    op: F,
    is_usual: impl LaneFn<A, Result = bool>,
    quick: impl LaneFn<A, Result = F::Result>,
) -> Semantics {
    Semantics::opaque(LaneOp::with_shortcut(op, is_usual, quick))
}

/// Whether a [`Predicate`], given as its bits, holds. A three-way comparison would not become vector code.
#[inline(always)]
fn holds<T: PartialOrd>(Parameter(predicate): Parameter, a: T, b: T) -> bool {
    let wants = |outcome| predicate & u32::from(Predicate::outcome(outcome)) != 0;
    let (less, equal, greater) = (a < b, a == b, a > b);
    less & wants(Some(Ordering::Less))
        | equal & wants(Some(Ordering::Equal))
        | greater & wants(Some(Ordering::Greater))
        | !(less | equal | greater) & wants(None)
}
