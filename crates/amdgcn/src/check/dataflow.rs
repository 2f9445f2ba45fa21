//! Which registers an instruction uses, and which of its sources reach which of its results.

use crate::isa::{
    Address, Binary, CrossLane, Memory, MemoryOp, Operand, Operation, Part, Scalar, ScalarBinary,
    ScalarOp, ScalarUnary, Ternary, Type, Unary, Vector, VectorOp,
};
use crate::slot::Slot;
use crate::translate::{destination, register};

/// What an operation makes of a tainted source.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Copies,
    /// As a bit-field's update does.
    Merges,
    Computes,
}

/// The mask register, if any, and the bit in it that selects a source.
pub type Choice = Option<(Slot, bool)>;

/// How one instruction moves values between registers.
#[derive(Default)]
pub struct Dataflow {
    /// Sources that must not be tainted.
    pub decisive: Vec<Slot>,
    pub stored: Vec<Slot>,
    /// From a source to a destination.
    pub edges: Vec<(Slot, Slot, Effect, Choice)>,
    pub written: Vec<Slot>,
    pub is_scalar: bool,
}

fn slots(operand: Operand, dwords: u32) -> impl Iterator<Item = Slot> + Clone {
    let is_register = matches!(operand, Operand::Sgpr(_) | Operand::Vgpr(_));
    (0..dwords as usize * usize::from(is_register)).map(move |dword| register(operand).plus(dword))
}

impl Dataflow {
    /// Unless `mixes`, a low dword of the result does not depend on a high dword of the source,
    /// which compilers then leave undefined.
    fn connect(
        &mut self,
        src: (Operand, Type),
        dst: (Operand, Type),
        effect: Effect,
        mixes: bool,
        choice: Choice,
    ) {
        for (from, source) in slots(src.0, src.1.dwords()).enumerate() {
            for (to, result) in slots(dst.0, dst.1.dwords()).enumerate() {
                if from == to || mixes || (from < to && effect == Effect::Computes) {
                    self.edges.push((source, result, effect, choice));
                }
            }
        }
    }

    fn scalar(&mut self, scalar: Scalar) {
        let [dst, types @ ..] = scalar.op.types();
        self.is_scalar = true;
        self.written.extend(slots(scalar.dst, dst.dwords()));
        for (index, source) in scalar.src.into_iter().zip(types).enumerate() {
            let (effect, choice) = match scalar.op {
                ScalarOp::Compare(..) | ScalarOp::TestBit(..) => {
                    self.decisive.extend(slots(source.0, source.1.dwords()));
                    continue;
                }
                ScalarOp::Unary(ScalarUnary::Move, _) => (Effect::Copies, None),
                ScalarOp::Binary(ScalarBinary::Select, _) => {
                    (Effect::Copies, Some((Slot::SCC, index == 0)))
                }
                // Lane masks start undefined, and are built up with these.
                ScalarOp::Binary(ScalarBinary::Logic(_), _) | ScalarOp::SaveExec(..) => continue,
                _ => (Effect::Computes, None),
            };
            self.connect(source, (scalar.dst, dst), effect, false, choice);
        }
    }

    fn vector(&mut self, vector: &Vector, mask_dwords: u32) {
        let dst = (vector.dst.operand, vector.dst.ty);
        self.written
            .extend(slots(dst.0, dst.1.dwords()).chain(slots(vector.mask_dst, mask_dwords)));
        let sources = vector
            .src
            .iter()
            .enumerate()
            .filter(|(_, source)| source.ty != Type::Mask);
        for (index, source) in sources.filter(|_| vector.dpp.is_none()) {
            let mut choice = None;
            let effect = match vector.op {
                VectorOp::Compare(..) | VectorOp::Class(_) => {
                    self.decisive
                        .extend(slots(source.operand, source.ty.dwords()));
                    continue;
                }
                VectorOp::Select(_) => {
                    choice = Some((register(vector.src[2].operand), index == 1));
                    Effect::Copies
                }
                VectorOp::Unary(Unary::Move, _)
                | VectorOp::Binary(Binary::ShiftLeft | Binary::ShiftRight, _) => Effect::Copies,
                VectorOp::Binary(Binary::Logic(_) | Binary::Pack, _)
                | VectorOp::Ternary(
                    Ternary::InsertBits
                    | Ternary::AndOr
                    | Ternary::ShiftOr
                    | Ternary::Or3
                    | Ternary::PermuteBytes
                    | Ternary::AlignBits,
                    _,
                ) => Effect::Merges,
                _ if vector.dst.part != Part::Whole && dst.1.bits() > 16 => Effect::Merges,
                _ => Effect::Computes,
            };
            self.connect(
                (source.operand, source.ty),
                dst,
                effect,
                source.ty == Type::F64,
                choice,
            );
        }
    }

    fn memory(&mut self, memory: &Memory) {
        self.decisive.extend(match memory.address {
            Address::Flat { base } => slots(base, 2).chain(slots(Operand::None, 0)),
            Address::Global { base, index } => slots(base, 2).chain(slots(index, 1)),
            Address::Lds { base } => slots(base, 1).chain(slots(Operand::None, 0)),
            Address::Scratch { vector, scalar } | Address::Buffer { vector, scalar, .. } => {
                slots(vector, 1).chain(slots(scalar, 1))
            }
        });
        let (each, results) = match memory.op {
            MemoryOp::Load { bytes, .. } | MemoryOp::Store { bytes, .. } => {
                (u32::from(bytes).div_ceil(4), 1)
            }
            MemoryOp::LoadPair { bytes, .. } | MemoryOp::StorePair { bytes, .. } => {
                (u32::from(bytes) / 4, 2)
            }
            MemoryOp::Atomic(_, ty) => (ty.dwords(), 1),
        };
        self.stored
            .extend(memory.data.into_iter().flat_map(|data| slots(data, each)));
        self.written.extend(slots(memory.dst, each * results));
    }

    /// `None` for program flow, which moves no values.
    pub fn of(operation: &Operation, mask_dwords: u32) -> Option<Self> {
        let mut flow = Self::default();
        match operation {
            Operation::Control(_) => return None,
            Operation::Scalar(scalar) => flow.scalar(*scalar),
            Operation::ScalarLoad(load) => {
                flow.is_scalar = true;
                flow.decisive
                    .extend(slots(load.base, 2).chain(slots(load.index, 1)));
                flow.written.extend(slots(load.dst, load.dwords.into()));
            }
            Operation::Vector(vector) => flow.vector(vector, mask_dwords),
            Operation::Pair(pair) => pair
                .iter()
                .for_each(|vector| flow.vector(vector, mask_dwords)),
            Operation::Memory(memory) => flow.memory(memory),
            // Inactive or unused lanes take part in these, so their taints are dropped.
            Operation::CrossLane(
                CrossLane::ReadFirstLane { dst, .. }
                | CrossLane::ReadLane { dst, .. }
                | CrossLane::WriteLane { dst, .. }
                | CrossLane::Gather { dst, .. }
                | CrossLane::Scatter { dst, .. }
                | CrossLane::Swizzle { dst, .. }
                | CrossLane::PermuteRow { dst, .. }
                | CrossLane::SwapHalves { dst, .. }
                | CrossLane::MoveRelative { dst, .. },
            ) => {
                flow.is_scalar = true;
                flow.written.push(destination(*dst));
            }
        }
        Some(flow)
    }
}
