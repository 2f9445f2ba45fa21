//! What machine code means: targets, a target-independent [`Instruction`], and the decoder.
//!
//! The decoder spells out whatever an encoding leaves implicit (VCC, accumulators, reversed
//! operands, the value of a constant, what happens to the rest of a 16-bit destination), so that
//! an operation has one meaning on every target, in every encoding and at both wave sizes.

mod cross_lane;
mod decode;
mod fence;
mod instruction;
mod instruction_set;
mod matrix;
mod memory;
mod mnemonics;
mod operand;
mod scalar;
mod tables;
mod target;
mod vector;
mod vector_op;

pub use cross_lane::{CrossLane, Dpp, DppPattern};
pub use decode::decode;
pub use fence::{Counters, Fence, Scope};
pub use instruction::{Condition, Control, DecodeError, Instruction, Operation};
pub use instruction_set::{Accumulation, Generation, InstructionSet};
pub use matrix::{Element, Layout, Matrix, Place, Shape};
pub use memory::{Address, AtomicOp, Memory, MemoryOp, Narrow, ScalarLoad};
pub use operand::{Aperture, Logic, Operand, Predicate, Type, register};
pub use scalar::{HardwareField, Scalar, ScalarBinary, ScalarOp, ScalarUnary};
pub use target::{Generic, Lds, Simd, Target, WaveSize};
pub use vector::{Destination, Extension, OutputScale, Part, Rest, Source, Vector};
pub use vector_op::{Binary, Extremum, Nans, Signature, Ternary, Unary, VectorOp};
