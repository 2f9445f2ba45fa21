//! Which of a step's sources reach which of its results.

use crate::isa::{Binary, ScalarBinary, ScalarOp, ScalarUnary, Ternary, Unary, VectorOp};
use crate::machine::{Reg, Wave};
use crate::step::Usage;
use crate::step::alu::{Computation, Formula};

/// What an operation makes of a tainted source.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Copies,
    /// As a bit-field's update does.
    Merges,
    Computes,
}

/// `None` if the result is not taken to depend on this operand.
pub fn effect(formula: Formula, operand: usize) -> Option<Effect> {
    use {Ternary::*, VectorOp as V};
    Some(match formula {
        // Taints cover whole registers, so that of the part which is kept would spoil the new one.
        Formula::Insert if operand != 0 => return None,
        Formula::Scalar(
            ScalarOp::Unary(ScalarUnary::Move, _) | ScalarOp::Binary(ScalarBinary::Select, _),
        )
        | Formula::Vector(
            V::Select(_)
            | V::Unary(Unary::Move, _)
            | V::Binary(Binary::ShiftLeft | Binary::ShiftRight, _)
            | V::Ternary(ExtractBits, _),
        )
        | Formula::ChangeSign
        | Formula::Insert
        | Formula::Flush => Effect::Copies,
        Formula::Scalar(ScalarOp::Binary(ScalarBinary::Logic(_), _))
        | Formula::Vector(
            V::Binary(Binary::Logic(_) | Binary::Pack, _)
            | V::Ternary(
                InsertBits | TruthTable(_) | AndOr | ShiftOr | Or3 | PermuteBytes | AlignBits,
                _,
            ),
        ) => Effect::Merges,
        _ => Effect::Computes,
    })
}

/// The lanes in which a selection takes this operand. Other operations take it in all.
fn chosen_lanes(computation: &Computation, operand: usize, wave: &Wave) -> u64 {
    let mask = computation.inputs[2].scalar_pair(wave);
    match computation.formula {
        Formula::Vector(VectorOp::Select(_)) if operand == 1 => mask,
        Formula::Vector(VectorOp::Select(_)) => !mask,
        _ => u64::MAX,
    }
}

/// One way in which a register's value is used.
pub struct Edge {
    /// `None` for the lane mask of a comparison.
    pub to: Option<Reg>,
    pub effect: Effect,
    pub lanes: u64,
}

/// Where the value in `source` goes, in a vector operation.
pub fn edges(computation: &Computation, usage: &Usage, source: Reg, wave: &Wave) -> Vec<Edge> {
    let mut edges = Vec::new();
    for (operand, dwords) in usage.operands.iter().enumerate() {
        let from = dwords.iter().position(|&reg| reg == source);
        let (Some(from), Some(effect)) = (from, effect(computation.formula, operand)) else {
            continue;
        };
        let lanes = chosen_lanes(computation, operand, wave);
        let edge = |to: Option<Reg>| Edge { to, effect, lanes };
        if usage.results.is_empty() {
            edges.push(edge(None));
        }
        // A low dword of an integer does not depend on a high one, which compilers then leave undefined.
        let reaches = |to: usize| {
            from == to
                || computation.op.is_float[operand] && dwords.len() == 2
                || (from < to && effect == Effect::Computes)
        };
        let results = usage.results.iter().enumerate();
        edges.extend(
            results
                .filter(|&(to, _)| reaches(to))
                .map(|(_, &to)| edge(Some(to))),
        );
    }
    edges
}
