//! Which registers a step uses.

use crate::access::{Direction, Transfer};
use crate::alu::{Computation, Formula, Width};
use crate::interpret::tested_by;
use crate::isa::{Logic, ScalarBinary, ScalarOp};
use crate::slot::Slot;
use crate::step::{Routine, Step};

#[derive(Default)]
pub struct Footprint {
    /// Vector registers are read and written in the active lanes.
    pub reads: Vec<Slot>,
    pub writes: Vec<Slot>,
    /// Vector registers that are read in lanes that may be inactive.
    pub reads_across: Vec<Slot>,
    /// Registers of which only some active lanes are written.
    pub alters: Vec<Slot>,
    pub uses_any_scalar: bool,
    /// In the active lanes.
    pub uses_any_vector: bool,
    /// What is known of a write to EXEC.
    pub enables_no_lane: bool,
    pub disables_no_lane: bool,
}

impl Footprint {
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
            Step::Transfer(transfer) => used.transfer(transfer),
            Step::ScalarLoad(load) => {
                used.reads.extend(load.base.run(2).chain([load.index.slot]));
                used.writes.extend(load.dst.run(load.dwords));
            }
            Step::BufferAddress(address) => {
                used.reads
                    .extend(address.descriptor.run(4).chain(address.index));
                used.reads.extend([address.vector, address.scalar.slot]);
                used.writes.extend(address.dst.run(2));
            }
            Step::ReadLane { dst, src, lane } => {
                used.reads.extend(lane.map(|lane| lane.slot));
                used.reads_across.push(src.slot);
                used.writes.push(*dst);
            }
            Step::WriteLane { dst, src, lane } => {
                used.reads.extend([src.slot, lane.slot]);
                used.alters.push(*dst);
            }
            Step::Permute(permutation) => {
                used.reads.extend([permutation.src, permutation.address]);
                used.writes.push(permutation.dst);
            }
            Step::Branch { condition, .. } => {
                used.reads.extend(tested_by(*condition).0.run(mask_dwords))
            }
            Step::Jump { address, link } => {
                used.reads.extend(address.slot.run(2));
                used.writes.extend(link.run(2));
            }
            Step::Routine(Routine { touches, .. }) => {
                used.reads_across.extend(touches);
                used.uses_any_scalar = true;
            }
            Step::MoveRelative(relative) => {
                used.reads.extend([Slot::M0, relative.src.slot]);
                used.uses_any_vector = true;
            }
            // A check reads only what the step after it reads.
            Step::Stop(_) | Step::Fence | Step::Check(_) => {}
        }
        used
    }

    pub fn touches(&self, vector: Slot) -> bool {
        let lists = [&self.reads, &self.writes, &self.reads_across, &self.alters];
        self.uses_any_vector || lists.iter().any(|list| list.contains(&vector))
    }

    fn compute(&mut self, computation: &Computation, flag_dwords: usize) {
        let op = computation.op;
        let dwords = |width: Width| {
            if width == Width::Bit {
                flag_dwords
            } else {
                width.dwords()
            }
        };
        for (input, width) in computation.inputs.iter().zip(op.sources) {
            self.reads.extend(input.slot.run(dwords(width)));
        }
        self.writes.extend(computation.dst.run(op.result.dwords()));
        self.writes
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

    fn transfer(&mut self, transfer: &Transfer) {
        let (pointer, dwords) = (transfer.pointer, transfer.dwords());
        self.reads
            .extend(pointer.base.slot.run(2).chain([pointer.low, pointer.high]));
        match transfer.direction {
            Direction::Load { dst, .. } => self.writes.extend(dst.run(dwords)),
            Direction::Store { data } | Direction::Sum { data } => {
                self.reads.extend(data.run(dwords))
            }
            Direction::FetchAdd { dst, data } => {
                self.reads.extend(data.run(dwords));
                self.writes.extend(dst.run(dwords));
            }
            Direction::Atomic { dst, data, .. } => {
                self.reads
                    .extend(data.into_iter().flat_map(|data| data.run(dwords)));
                self.writes.extend(dst.run(dwords));
            }
        }
    }
}
