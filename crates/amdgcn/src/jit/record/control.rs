//! Branches and jumps, which the trace follows for as long as they always go one way.

use super::{Lowered, Recorder, Refusal};
use crate::isa::Condition;
use crate::jit::graph::{Size, Value};
use crate::jit::trace::{Claim, Ending};
use crate::machine::Reg;
use crate::step::Input;
use crate::step::tested_by;

impl Recorder<'_> {
    /// Whether the trace may go on in the direction that a value has in the sample.
    fn may_follow(&self, deciding: Value) -> bool {
        self.attempt.speculates() && !self.graph[deciding].needs_lanes && !self.ends_at_fork()
    }

    pub(super) fn branch(
        &mut self,
        condition: Condition,
        target: u64,
        next: u64,
    ) -> Lowered<Ending> {
        let (reg, if_set) = tested_by(condition);
        let tested = match reg {
            Reg::SCC => self.read_scalar(reg),
            _ => self.read_mask(reg.into()),
        };
        let (is_set, has_bits) = (self.is_set(tested), self.graph.sample(tested) != 0);
        self.defer_branch(is_set, if_set)?;
        let as_sampled = if has_bits {
            is_set
        } else {
            self.graph.not(is_set)
        };
        let targets = if has_bits == if_set {
            [target, next]
        } else {
            [next, target]
        };
        if !self.graph[as_sampled].is_constant() {
            if !self.may_follow(as_sampled) || targets[0] == self.pc || self.ends_at(targets[0]) {
                return self.leave(&targets, Ending::Branch(as_sampled, targets));
            }
            self.guard(as_sampled, Claim::Path(self.pc), None);
            if !has_bits {
                let zero = self.graph.like(tested, 0);
                self.learn(tested, zero);
            }
        }
        self.leave(&targets[..1], Ending::Go(targets[0]))
    }

    pub(super) fn jump(&mut self, address: Input, link: Reg, next: u64) -> Lowered<Ending> {
        let (address, next) = (
            self.scalar_input(address, Size::Quad),
            self.graph.constant(Size::Quad, next),
        );
        let target = self.graph.sample(address);
        self.write_scalar(link, next);
        if self.graph[address].is_constant() || self.attempt.speculates() {
            self.fix(address, Claim::Values);
            return self.leave(&[target], Ending::Go(target));
        }
        if !self.pending.is_empty() {
            return Err(Refusal::Split);
        }
        self.jump_target = Some(address);
        Ok(Ending::Jump)
    }

    /// The interpreter reports a jump out of the code.
    fn leave(&self, targets: &[u64], ending: Ending) -> Lowered<Ending> {
        let are_valid = targets
            .iter()
            .all(|&target| self.code.instruction(target).is_some());
        are_valid.then_some(ending).ok_or(Refusal::Interpret)
    }
}
