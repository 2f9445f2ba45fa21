//! Which registers a step uses, and for what. The compiler finds from this which are live, and the
//! checks where values go.

use smallvec::SmallVec;

use super::access::VectorAccess;
use super::alu::{Computation, Formula, Width};
use super::{Routine, Step, tested_by};
use crate::isa::{Logic, ScalarBinary, ScalarOp};
use crate::machine::Reg;

type Regs = SmallVec<[Reg; 8]>;

/// Vector registers are read and written in the active lanes, unless said otherwise.
#[derive(Default)]
pub struct Usage {
    /// The dwords of each of a computation's operands, but for lane masks and SCC.
    pub operands: [Regs; 4],
    pub addresses: Regs,
    /// What goes to memory.
    pub stored: Regs,
    /// Whatever else is read: lane masks, lane numbers, values that move between lanes.
    pub controls: Regs,
    /// Vector registers that are read in lanes that may be inactive.
    pub reads_across: Regs,
    /// The dwords of the result.
    pub results: Regs,
    /// The lane mask or SCC that is written beside it.
    pub flags: Regs,
    /// Registers of which only some active lanes are written.
    pub alters: Regs,
    pub uses_any_scalar: bool,
    pub uses_any_vector: bool,
    /// What is known of a write to EXEC.
    pub enables_no_lane: bool,
    pub disables_no_lane: bool,
}

impl Usage {
    pub fn of(step: &Step, mask_dwords: usize) -> Self {
        let mut used = Self::default();
        match step {
            Step::Vector(computation) => {
                used.compute(computation, mask_dwords);
                used.enables_no_lane = true;
            }
            Step::Scalar(computation) => {
                used.compute(computation, 1);
                used.classify_logic(computation);
            }
            Step::VectorAccess(access) => used.access(access, mask_dwords),
            Step::ScalarLoad(load) => {
                used.addresses
                    .extend(load.base.run(2).chain([load.index.reg]));
                used.results.extend(load.dst.run(load.dwords));
            }
            Step::BufferAddress(address) => {
                used.controls.extend(address.descriptor.run(4));
                used.addresses.extend([address.vector, address.scalar.reg]);
                used.addresses.extend(address.index);
                used.results.extend(address.dst.run(2));
                used.flags.extend(address.in_range.run(mask_dwords));
            }
            Step::ReadLane { dst, src, lane } => {
                used.controls.extend(lane.map(|lane| lane.reg));
                used.reads_across.push(src.reg);
                used.results.push(*dst);
            }
            Step::WriteLane { dst, src, lane } => {
                used.controls.extend([src.reg, lane.reg]);
                used.alters.push(*dst);
            }
            Step::Permute(permutation) => {
                used.controls.extend([permutation.src, permutation.address]);
                used.results.push(permutation.dst);
            }
            Step::Branch { condition, .. } => used
                .controls
                .extend(tested_by(*condition).0.run(mask_dwords)),
            Step::Jump { address, link } => {
                used.controls.extend(address.reg.run(2));
                used.results.extend(link.run(2));
            }
            Step::Routine(Routine { touches, .. }) => {
                used.reads_across.extend_from_slice(touches);
                used.uses_any_scalar = true;
            }
            Step::MoveRelative(relative) => {
                used.controls.extend([Reg::M0, relative.src.reg]);
                used.uses_any_vector = true;
            }
            Step::Stop(_) | Step::Fence(_) => {}
        }
        used
    }

    /// All but [`reads_across`](Self::reads_across).
    pub fn reads(&self) -> impl Iterator<Item = Reg> {
        let lists = self
            .operands
            .iter()
            .chain([&self.addresses, &self.stored, &self.controls]);
        lists.flatten().copied()
    }

    pub fn writes(&self) -> impl Iterator<Item = Reg> {
        self.results.iter().chain(&self.flags).copied()
    }

    pub fn touches(&self, vector: Reg) -> bool {
        let others = self.reads_across.iter().chain(&self.alters).copied();
        self.uses_any_vector
            || self
                .reads()
                .chain(self.writes())
                .chain(others)
                .any(|reg| reg == vector)
    }

    fn compute(&mut self, computation: &Computation, flag_dwords: usize) {
        let op = computation.op;
        for ((input, width), operand) in computation
            .inputs
            .iter()
            .zip(op.sources)
            .zip(&mut self.operands)
        {
            match width {
                Width::Bit => self.controls.extend(input.reg.run(flag_dwords)),
                _ => operand.extend(input.reg.run(width.dwords())),
            }
        }
        self.results.extend(computation.dst.run(op.result.dwords()));
        self.flags
            .extend(computation.flag.run(flag_dwords).filter(|_| op.has_flag));
    }

    fn classify_logic(&mut self, computation: &Computation) {
        let Formula::Scalar(ScalarOp::Binary(ScalarBinary::Logic(logic), _)) = computation.formula
        else {
            return;
        };
        let [a, b] = [0, 1].map(|source| computation.inputs[source] == computation.dst.into());
        match logic {
            Logic::And => self.enables_no_lane = a || b,
            Logic::AndNot => self.enables_no_lane = a,
            Logic::NotAnd => self.enables_no_lane = b,
            Logic::Or => self.disables_no_lane = a || b,
            _ => {}
        }
    }

    fn access(&mut self, access: &VectorAccess, mask_dwords: usize) {
        let (pointer, direction) = (access.pointer, access.direction);
        let value = |first: Reg| first.run(access.dwords());
        self.addresses
            .extend(pointer.base.reg.run(2).chain([pointer.low, pointer.high]));
        self.controls.extend(
            access
                .in_range
                .into_iter()
                .flat_map(|mask| mask.run(mask_dwords)),
        );
        self.stored
            .extend(direction.data().into_iter().flatten().flat_map(value));
        self.results
            .extend(direction.result().into_iter().flat_map(value));
    }
}
