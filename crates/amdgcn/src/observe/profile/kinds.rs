//! The kind of an instruction, and the floating-point operations that it stands for.

use super::Counter;
use crate::isa::{
    Address, Binary, Control, CrossLane, Element, Matrix, Operation, Ternary, Type, Unary, Vector,
    VectorOp,
};

#[derive(Clone, Copy)]
pub struct Kind {
    /// For a flat or buffer access, the usual one. Its address has the last word.
    pub counter: Counter,
    /// In each active lane.
    pub operations: u64,
}

impl Kind {
    pub fn of(operation: &Operation) -> Self {
        let counter = match operation {
            Operation::Vector(vector) => return Self::of_vector(vector),
            Operation::Pair(pair) => {
                let [first, second] = pair.each_ref().map(Self::of_vector);
                return Self {
                    operations: first.operations + second.operations,
                    ..if first.operations != 0 { first } else { second }
                };
            }
            Operation::Matrix(matrix) => return Self::of_matrix(matrix),
            // These do the work of one lane, whichever are active.
            Operation::CrossLane(
                CrossLane::ReadFirstLane { .. }
                | CrossLane::ReadLane { .. }
                | CrossLane::WriteLane { .. },
            )
            | Operation::Scalar(_)
            | Operation::Uniform(_) => Counter::ScalarInstructions,
            Operation::CrossLane(_) => Counter::IntegerInstructions,
            Operation::ScalarLoad(_) => Counter::ScalarLoadInstructions,
            Operation::Memory(memory) => match memory.address {
                Address::Flat { .. } | Address::Global { .. } => Counter::GlobalInstructions,
                Address::Scratch { .. } | Address::Buffer { .. } => Counter::ScratchInstructions,
                Address::Lds { .. } => Counter::LdsInstructions,
            },
            Operation::Control(
                Control::Branch { .. } | Control::Call { .. } | Control::Jump { .. } | Control::End,
            ) => Counter::BranchInstructions,
            Operation::Control(Control::Barrier) => Counter::BarrierInstructions,
            Operation::Control(Control::Nop | Control::Sleep | Control::Fence(_)) => {
                Counter::WaitInstructions
            }
            Operation::Control(_) => Counter::ScalarInstructions,
        };
        Self {
            counter,
            operations: 0,
        }
    }

    fn of_matrix(matrix: &Matrix) -> Self {
        let [blocks, size, depth] = matrix.shape.extents();
        let operations = (2 * blocks * size * size * depth / matrix.wave_size.lanes()) as u64;
        let (counter, operations) = match matrix.sum {
            Element::Float(Type::F64) => (Counter::F64Instructions, operations),
            Element::Float(_) => (Counter::F32Instructions, operations),
            Element::Integer { .. } => (Counter::IntegerInstructions, 0),
        };
        Self {
            counter,
            operations,
        }
    }

    fn of_vector(vector: &Vector) -> Self {
        let signature = vector.op.signature();
        let types = [signature.dst, signature.src[0]];
        let counter = if types.contains(&Some(Type::F64)) {
            Counter::F64Instructions
        } else if types.into_iter().flatten().any(Type::is_float) {
            Counter::F32Instructions
        } else {
            Counter::IntegerInstructions
        };
        let operations = match vector.op {
            VectorOp::Unary(Unary::Move, _) | VectorOp::Select(_) => {
                return Self {
                    counter: Counter::IntegerInstructions,
                    operations: 0,
                };
            }
            _ if counter == Counter::IntegerInstructions => 0,
            VectorOp::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::MulLegacy, _)
            | VectorOp::Unary(
                Unary::Reciprocal
                | Unary::ReciprocalSqrt
                | Unary::Sqrt
                | Unary::Exp2
                | Unary::Log2
                | Unary::Sin
                | Unary::Cos,
                _,
            ) => 1,
            VectorOp::Ternary(
                Ternary::MulAdd | Ternary::Fma | Ternary::MulAddLegacy | Ternary::FmaLegacy,
                _,
            )
            | VectorOp::DivFmas(_)
            | VectorOp::FmaToHalf => 2,
            VectorOp::DotHalves { .. } => 4,
            _ => 0,
        };
        Self {
            counter,
            operations,
        }
    }
}
