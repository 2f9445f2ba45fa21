//! Arithmetic: what each operation does in one lane, and the ways to do that for a wave.

pub mod atomic;
#[cfg(target_arch = "x86_64")]
mod avx2;
mod divide;
mod float;
mod integer;
mod lane;
pub mod modifier;
mod number;
mod packed;
mod portable;
pub mod scalar;
mod shape;
#[cfg(test)]
mod tests;

use half::f16;
pub use lane::LaneOp;
use lane::{LaneFn, Width};
use shape::{Opaque, Rule};

use crate::gang::Slot;
use crate::isa::{Predicate, Type, VectorOp};
use crate::step::{Detail, Handler, Input, Step};

/// An operation, ready to be given operands.
#[derive(Clone, Copy)]
pub struct Semantics {
    run: Handler,
    op: &'static LaneOp,
    /// A source that follows the instruction's own.
    extra: Option<Input>,
    swaps_sources: bool,
    inverts_mask: bool,
}

impl Semantics {
    /// `None` for a combination that no instruction has.
    pub fn of(op: VectorOp, saturating: bool) -> Option<Self> {
        use VectorOp::*;
        if saturating && let Some(semantics) = integer::saturating(op) {
            return Some(semantics);
        }
        match op {
            Convert { to, from } => float::convert(to, from),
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
        }
    }

    pub fn step(self, dst: Slot, inputs: &[Input]) -> Step {
        let mut inputs: Vec<_> = inputs.iter().copied().chain(self.extra).collect();
        if self.swaps_sources {
            inputs.swap(0, 1);
        }
        Step {
            immediate: u64::from(self.inverts_mask).wrapping_neg(),
            detail: Detail::Lane(self.op),
            ..Step::new(self.run, dst, &inputs)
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

    fn with(self, extra: impl Into<Input>) -> Self {
        let extra = Some(extra.into());
        Self { extra, ..self }
    }

    fn with_parameter(self, parameter: impl Into<u64>) -> Self {
        self.with(Input::constant(parameter.into()))
    }

    /// Lets SIMD compute `short_cut`, leaving to `self` the lanes for which it is not valid.
    fn unless<A, F: LaneFn<A>>(self, short_cut: F) -> Self {
        let run = simd(short_cut).run;
        Self { run, ..self }
    }
}

/// An operation that runs lane by lane.
fn rare<A, F: LaneFn<A>>(op: F) -> Semantics {
    Semantics {
        run: portable::run,
        op: LaneOp::of(op),
        extra: None,
        swaps_sources: false,
        inverts_mask: false,
    }
}

/// An operation that is worth its own SIMD code.
fn simd<A, F: LaneFn<A>>(op: F) -> Semantics {
    shaped(Opaque, op)
}

/// As [`simd`], for an operation that keeps strided sources in shape by a rule.
fn shaped<A, F: LaneFn<A>, R: Rule>(_: R, op: F) -> Semantics {
    let semantics = rare(op);
    // f16 is converted in software, which does not vectorise.
    #[cfg(target_arch = "x86_64")]
    if const { !(F::IS_FLOAT[0] && matches!(F::SOURCES[0], Width::Word)) }
        && let Some(run) = avx2::handler::<A, F, R>()
    {
        return Semantics { run, ..semantics };
    }
    semantics
}

/// Builds a comparison from those that `basic` gives, swapping the sources or inverting the result.
/// `outcomes` is the set of [`Predicate`] bits that can occur.
fn comparison(
    predicate: Predicate,
    outcomes: u8,
    basic: impl Fn(u8) -> Option<Semantics>,
) -> Option<Semantics> {
    let forms = [(false, false), (true, false), (false, true), (true, true)];
    forms.into_iter().find_map(|(swaps_sources, inverts_mask)| {
        let mut set = (predicate as u8 ^ u8::from(inverts_mask).wrapping_neg()) & outcomes;
        if swaps_sources {
            set = set & 0b1010 | (set & 1) << 2 | (set & 4) >> 2;
        }
        let semantics = match set {
            0 => rare(|_: u32, _: u32| false),
            _ => basic(set)?,
        };
        Some(Semantics {
            swaps_sources,
            inverts_mask,
            ..semantics
        })
    })
}
