//! Assumptions, and how freely they are made.

use super::{Lowered, Recorder, Refusal};
use crate::jit::graph::{Graph, Op, Size, Value};
use crate::jit::trace::{Claim, Guard};

/// The most scalars that are fixed in order to make a vector constant.
const MAX_PINNED: usize = 3;
/// The most instructions that traces for different ways through a fork each have before it.
const MAX_REPEATED: u32 = 8;

/// Where a trace stands among those with one starting point. Each failure before it makes it assume
/// less, and the last has no guards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attempt {
    failures: u8,
    /// How many traces with wrong guesses this one replaces.
    corrections: u8,
    /// Whether an earlier trace found that additions were not being combined.
    pub adds_directly: bool,
}

impl Attempt {
    /// Assumes only what memory accesses and fast paths need.
    pub const CAUTIOUS: Self = Self {
        failures: 6,
        corrections: 0,
        adds_directly: false,
    };

    pub fn next(self) -> Self {
        let failures = self.failures + 1;
        Self { failures, ..self }
    }

    pub fn corrected(self) -> Self {
        let corrections = self.corrections + 1;
        Self {
            corrections,
            ..self
        }
    }

    pub fn is_correction(self) -> bool {
        self.corrections != 0
    }

    fn guesses(self) -> bool {
        self.corrections < 3 && self.speculates()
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
            active: self.exec(),
            after,
            claim,
        };
        let is_same = |known: &Guard| {
            (known.condition, known.lanes, known.after) == (condition, lanes, after)
        };
        let Some(known) = self.guards.iter().position(is_same) else {
            self.guards.push(guard);
            return Some(self.guards.len() - 1);
        };
        self.guards[known].active = self.graph.or(self.guards[known].active, guard.active);
        Some(known)
    }

    /// A guard on scalars that holds until it is [tightened](Self::tighten).
    pub(super) fn open_guard(&mut self, after: Option<usize>) -> usize {
        let condition = self.graph.constant(Size::Dword, u64::MAX);
        self.guards.push(Guard {
            condition,
            lanes: 0,
            active: condition,
            after,
            claim: Claim::Values,
        });
        self.guards.len() - 1
    }

    /// Gives guards conditions that imply their present ones.
    pub(super) fn tighten(&mut self, guards: &[usize], conditions: &[Value]) -> Lowered {
        if !self.attempt.may_guard()
            || !conditions
                .iter()
                .all(|&condition| self.holds_in_sample(condition))
        {
            return Err(Refusal::Interpret);
        }
        for (&guard, &condition) in guards.iter().zip(conditions) {
            self.guards[guard].condition = condition;
        }
        Ok(())
    }

    /// Whether to assume, behind a [`Claim::Guess`], that the instruction always finds what it finds in the
    /// sample. That is so until any sample shows something else.
    pub(super) fn guess(&mut self, subject: u64, found: Option<i64>) -> bool {
        let key = [self.start, self.pc, subject];
        let known = self.knowledge.guesses.entry(key).or_insert(found);
        *known = found.filter(|_| *known == found);
        known.is_some() && self.attempt.guesses()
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
    pub(super) fn unless_inactive(&mut self, condition: Value) -> Value {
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
        (0..self.graph.lanes).all(|lane| self.graph.at(condition, lane) != 0)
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

    pub(super) fn learn(&mut self, scalar: Value, simpler: Value) {
        self.known.insert(scalar, simpler);
        if self.graph[scalar].size == Size::Quad {
            for half in [Graph::low, Graph::high] {
                self.known.insert(
                    half(&mut self.graph, scalar),
                    half(&mut self.graph, simpler),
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

    /// For a scalar instruction, which gains too little from a constant EXEC to be worth several traces.
    pub(super) fn expect_full_exec(&mut self) {
        let exec = self.exec();
        let is_full =
            self.graph.sample(exec) == self.graph.all_lanes() && !self.graph[exec].needs_lanes;
        if is_full && self.attempt.is_first() && !self.knowledge.forks.contains(&self.pc) {
            self.fix(exec, Claim::Path(self.pc));
        }
    }

    /// Makes EXEC constant if it is of a usual kind: all lanes, none, or a power of two of the first.
    pub(super) fn settle_exec(&mut self) -> Lowered {
        let exec = self.exec();
        let (node, lanes) = (&self.graph[exec], self.graph.sample(exec));
        if node.is_constant() || node.needs_lanes || self.settled_exec == Some(exec) {
            return Ok(());
        }
        let is_full = lanes == self.graph.all_lanes();
        let is_prefix = lanes & lanes.wrapping_add(1) == 0 && lanes.count_ones().is_power_of_two();
        if self.length != 0 && self.ends_at_fork() {
            return Err(Refusal::Split);
        }
        if (is_full || lanes == 0) && self.attempt.speculates()
            || is_prefix && self.attempt.fixes_values()
        {
            self.fix(exec, Claim::Path(self.pc));
            return Ok(());
        }
        if !self.confine_exec(exec) {
            let is_full = self.graph.with(Graph::equal, exec, u64::MAX);
            self.decide(is_full);
        }
        self.settled_exec = Some(self.exec());
        Ok(())
    }

    /// In a wave that started with few lanes, only those have their registers in forms. Guards that no
    /// others are active, so that the forms can be used.
    fn confine_exec(&mut self, exec: Value) -> bool {
        let (active, all) = (self.graph.sample(exec), self.graph.all_lanes());
        let formed = self.context.0.iter().filter_map(|(_, form)| form.lanes());
        let fitting = formed.filter(|&lanes| lanes != all && active & !lanes == 0);
        let Some(lanes) = fitting.max().filter(|_| self.attempt.fixes_values()) else {
            return false;
        };
        let [inside, outside] = [lanes, !lanes].map(|part| self.graph.with(Graph::and, exec, part));
        if inside != exec {
            let is_confined = self.graph.with(Graph::equal, outside, 0);
            self.guard(is_confined, Claim::Values, None);
            self.learn(exec, inside);
        }
        true
    }
}
