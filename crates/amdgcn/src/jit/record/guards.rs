//! Assumptions, and how freely they are made.

use super::{Lowered, Recorder, Refusal};
use crate::jit::graph::{Graph, Op, Size, Value};
use crate::jit::trace::{Claim, Guard};
use crate::machine::Reg;

/// The most scalars that are fixed in order to make a vector constant.
const MAX_PINNED: usize = 3;
/// The most instructions that traces for different ways through a fork each have before it.
const MAX_REPEATED: u32 = 8;

/// Where a trace stands among those with one starting point. Each failure before it makes it assume
/// less, and the last has no guards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attempt {
    failures: u8,
    /// Whether an earlier trace found that additions were not being combined.
    pub adds_directly: bool,
}

impl Attempt {
    /// Assumes only what memory accesses and fast paths need.
    pub const CAUTIOUS: Self = Self {
        failures: 6,
        adds_directly: false,
    };

    pub fn next(self) -> Self {
        let failures = self.failures + 1;
        Self { failures, ..self }
    }

    pub fn is_first(self) -> bool {
        self.failures == 0
    }

    /// Whether a slow path is guarded too, so that a fast one can be added when it is possible.
    fn guards_slow_paths(self) -> bool {
        self.failures < 2
    }

    pub fn fixes_values(self) -> bool {
        self.failures < 4
    }

    pub fn speculates(self) -> bool {
        self.failures < Self::CAUTIOUS.failures
    }

    pub fn may_guard(self) -> bool {
        self.failures < 9
    }
}

impl Recorder<'_> {
    /// Adds a guard, unless there is no need. Returns its number.
    pub(super) fn guard(
        &mut self,
        condition: Value,
        claim: Claim,
        after: Option<usize>,
    ) -> Option<usize> {
        if self
            .graph
            .as_constant(condition)
            .is_some_and(|bits| bits != 0)
        {
            return after;
        }
        let lanes = match self.graph[condition].is_uniform() {
            true => 0,
            false => self.possible_lanes(),
        };
        let guard = Guard {
            condition,
            lanes,
            after,
            claim,
        };
        let is_same = |known: &Guard| {
            (known.condition, known.lanes, known.after) == (condition, lanes, after)
        };
        self.guards.iter().position(is_same).or_else(|| {
            self.guards.push(guard);
            Some(self.guards.len() - 1)
        })
    }

    /// Whether a scalar boolean may be taken to hold.
    pub(super) fn decide(&mut self, condition: Value) -> bool {
        if let Some(bits) = self.graph.as_constant(condition) {
            return bits != 0;
        }
        let holds = self.graph.sample(condition) != 0;
        if holds && self.attempt.speculates() {
            self.guard(condition, Claim::Values, None);
            return true;
        }
        if !holds && self.attempt.guards_slow_paths() {
            let opposite = self.graph.not(condition);
            self.guard(opposite, Claim::Values, None);
        }
        false
    }

    /// A boolean that holds wherever this one does or the lane is inactive.
    fn unless_inactive(&mut self, condition: Value) -> Value {
        if self.graph[condition].is_uniform() {
            return condition;
        }
        let exec = self.exec();
        let active = self.graph.expand(exec);
        let inactive = self.graph.not(active);
        let inactive = self
            .graph
            .resize(inactive, self.graph[condition].size, true);
        self.graph.or(condition, inactive)
    }

    fn holds_in_sample(&self, condition: Value) -> bool {
        (0..self.graph.lanes).all(|lane| self.graph[condition].sample.at(lane) != 0)
    }

    /// Guards what an instruction cannot be compiled without, in the active lanes.
    pub(super) fn require(
        &mut self,
        condition: Value,
        after: Option<usize>,
    ) -> Lowered<Option<usize>> {
        let condition = self.unless_inactive(condition);
        self.require_everywhere(condition, after)
    }

    pub(super) fn require_everywhere(
        &mut self,
        condition: Value,
        after: Option<usize>,
    ) -> Lowered<Option<usize>> {
        let is_free = self.graph[condition].is_constant();
        match self.holds_in_sample(condition) && (is_free || self.attempt.may_guard()) {
            true => Ok(self.guard(condition, Claim::Values, after)),
            false => Err(Refusal::Interpret),
        }
    }

    /// As [`require`](Self::require), for what is so usual that one exception should not rule it out.
    pub(super) fn expect(&mut self, condition: Value) -> Lowered {
        if self.attempt.is_first() && !self.graph[condition].is_constant() {
            let condition = self.unless_inactive(condition);
            self.guard(condition, Claim::Values, None);
            return Ok(());
        }
        self.require(condition, None).map(drop)
    }

    /// Guards that a scalar is what it is in the sample.
    pub(super) fn fix(&mut self, scalar: Value, claim: Claim) -> Value {
        let constant = self.graph.sampled(scalar);
        let is_same = self.graph.equal(scalar, constant);
        self.guard(is_same, claim, None);
        self.learn(scalar, constant);
        constant
    }

    pub(super) fn fix_until_it_changes(&mut self, value: Value) -> Value {
        let has_changed = self.knowledge.forks.contains(&self.pc);
        match self.attempt.fixes_values() && !has_changed && !self.graph[value].needs_lanes {
            true => self.fix(value, Claim::Path(self.pc)),
            false => value,
        }
    }

    pub(super) fn learn(&mut self, scalar: Value, constant: Value) {
        self.known.insert(scalar, constant);
        if self.graph[scalar].size == Size::Quad {
            for half in [Graph::low, Graph::high] {
                self.known.insert(
                    half(&mut self.graph, scalar),
                    half(&mut self.graph, constant),
                );
            }
        }
    }

    /// Makes a value constant, if it comes from constants and a few scalars.
    pub(super) fn pin(&mut self, value: Value) -> Option<Value> {
        let (mut scalars, mut seen, mut pending) = (Vec::new(), Vec::new(), vec![value]);
        while let Some(part) = pending.pop() {
            let node = &self.graph[part];
            if node.is_constant() || seen.contains(&part) {
                continue;
            }
            seen.push(part);
            match node.op {
                _ if !node.needs_lanes => scalars.push(part),
                Op::Row(_) | Op::Load(_) | Op::Undefined => return None,
                _ => pending.extend(&node.args),
            }
        }
        if scalars.len() > MAX_PINNED || !(scalars.is_empty() || self.attempt.fixes_values()) {
            return None;
        }
        for scalar in scalars {
            self.fix(scalar, Claim::Values);
        }
        Some(self.graph.sampled(value))
    }

    /// The value of an operand that must be one constant.
    pub(super) fn pin_scalar(&mut self, value: Value) -> Lowered<u64> {
        let node = &self.graph[value];
        if node.needs_lanes || !(node.is_constant() || self.attempt.may_guard()) {
            return Err(Refusal::Interpret);
        }
        self.fix(value, Claim::Values);
        Ok(self.graph.sample(value))
    }

    /// Whether control has gone more than one way here, and a trace for each would repeat too much.
    pub(super) fn ends_at_fork(&self) -> bool {
        self.knowledge.forks.contains(&self.pc)
            && (self.length >= MAX_REPEATED || self.attempt.failures >= 3)
    }

    /// Makes EXEC constant if it is of a usual kind: the first lanes, or all of them.
    pub(super) fn settle_exec(&mut self) -> Lowered {
        let exec = self.exec();
        let (node, lanes) = (&self.graph[exec], self.graph.sample(exec));
        if node.is_constant() || node.needs_lanes || self.settled_exec == Some(exec) {
            return Ok(());
        }
        let is_full = lanes == self.graph.all_lanes();
        let is_prefix = lanes & lanes.wrapping_add(1) == 0;
        if self.length != 0 && self.ends_at_fork() {
            return Err(Refusal::Split);
        }
        if (is_full || lanes == 0) && self.attempt.speculates()
            || is_prefix && self.attempt.fixes_values()
        {
            self.fix(exec, Claim::Path(self.pc));
            return Ok(());
        }
        let is_full = self.graph.with(Graph::equal, exec, u64::MAX);
        self.decide(is_full);
        // Half of a wave64 is all that a team of 32 has.
        if self.graph.lanes == 64 && lanes >> 32 == 0 && self.attempt.speculates() {
            let upper = self.read_scalar(Reg::EXEC.plus(1));
            self.fix(upper, Claim::Values);
        }
        self.settled_exec = Some(self.exec());
        Ok(())
    }
}
