//! Which registers may still be read, so that compiled code need not keep the others.
//!
//! A vector instruction writes only the active lanes. So a vector register's liveness is in two
//! parts: for the lanes that are active at this point, and for those that are not.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::machine::Bits;
use crate::machine::{REGS, Reg};
use crate::step::Usage;
use crate::translate::Translation;

const WORDS: usize = REGS / 64;
const SCALAR_WORDS: usize = Reg::V0.index() / 64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Set([u64; WORDS]);

impl Set {
    fn has(&self, reg: Reg) -> bool {
        self.0[reg.index() / 64] >> (reg.index() % 64) & 1 != 0
    }

    fn set(&mut self, reg: Reg, is_member: bool) {
        let (word, bit) = (&mut self.0[reg.index() / 64], reg.index() % 64);
        *word = *word & !(1 << bit) | u64::from(is_member) << bit;
    }

    fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    fn vectors(mut self) -> Self {
        self.0[..SCALAR_WORDS].fill(0);
        self
    }

    fn lasting(self) -> impl Iterator<Item = Reg> {
        let members =
            move |word: usize| Bits(self.0[word]).map(move |bit| Reg::at(64 * word + bit));
        (0..WORDS).flat_map(members).filter(|reg| reg.is_lasting())
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Live {
    /// Scalar registers too.
    active: Set,
    inactive: Set,
}

impl Live {
    pub const EVERYTHING: Self = Self {
        active: Set([u64::MAX; WORDS]),
        inactive: Set([u64::MAX; WORDS]),
    };

    pub fn in_any_lane(&self, reg: Reg) -> bool {
        self.active.has(reg) || self.inactive.has(reg)
    }

    pub fn in_inactive_lanes(&self, reg: Reg) -> bool {
        reg.is_lasting() && self.inactive.has(reg)
    }

    pub fn scalars(&self) -> impl Iterator<Item = Reg> + use<> {
        self.active.lasting().take_while(|reg| !reg.is_vector())
    }

    pub fn vectors(&self) -> impl Iterator<Item = Reg> + use<> {
        self.active.union(self.inactive).vectors().lasting()
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            active: self.active.union(other.active),
            inactive: self.inactive.union(other.inactive),
        }
    }

    pub fn without_inactive_lanes(self) -> Self {
        let inactive = Set::default();
        Self { inactive, ..self }
    }

    /// Turns what is live after a step into what is live before it.
    fn undo(&mut self, step: &Effect) {
        let Self { active, inactive } = self;
        if step.disables_lanes {
            *active = active.union(inactive.vectors());
        }
        if step.enables_lanes {
            *inactive = inactive.union(active.vectors());
        }
        for &(reg, role) in &step.registers {
            active.set(reg, role != Role::Written);
            if role == Role::ReadAcross {
                inactive.set(reg, true);
            }
        }
        if step.uses_any_scalar {
            active.0[..SCALAR_WORDS].fill(u64::MAX);
        }
        Reg::EXEC.run(2).for_each(|half| active.set(half, true));
        if step.uses_any_vector {
            active.0[SCALAR_WORDS..].fill(u64::MAX);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Written,
    Read,
    /// A vector register, in lanes that may be inactive.
    ReadAcross,
}

/// The little of a step's [`Usage`] that matters here.
struct Effect {
    /// Those that are written come first.
    registers: SmallVec<[(Reg, Role); 8]>,
    disables_lanes: bool,
    enables_lanes: bool,
    uses_any_scalar: bool,
    uses_any_vector: bool,
}

impl Effect {
    fn of(step: &Usage) -> Self {
        let is_exec = |reg: Reg| Reg::EXEC.run(2).any(|half| half == reg);
        let changes_exec = step.uses_any_scalar || step.writes().any(is_exec);
        let mut registers = SmallVec::new();
        step.writes()
            .for_each(|reg| registers.push((reg, Role::Written)));
        step.reads()
            .for_each(|reg| registers.push((reg, Role::Read)));
        for &reg in &step.reads_across {
            registers.push((
                reg,
                if reg.is_vector() {
                    Role::ReadAcross
                } else {
                    Role::Read
                },
            ));
        }
        Self {
            registers,
            disables_lanes: changes_exec && !step.disables_no_lane,
            enables_lanes: changes_exec && !step.enables_no_lane,
            uses_any_scalar: step.uses_any_scalar,
            uses_any_vector: step.uses_any_vector,
        }
    }
}

/// An instruction, as the analysis sees it.
#[derive(Default)]
struct Summary {
    steps: SmallVec<[Effect; 1]>,
    successors: SmallVec<[u64; 2]>,
    /// Whether it goes to an address that only running it can tell.
    jumps_anywhere: bool,
}

impl Summary {
    fn of(code: Translation, pc: u64) -> Self {
        let Some(instruction) = code.instruction(pc) else {
            return Self::default();
        };
        let (mask_dwords, successors) = (
            code.variant.wave_size.lanes() / 32,
            instruction.successors(),
        );
        Self {
            steps: instruction
                .steps
                .iter()
                .map(|step| Effect::of(&Usage::of(step, mask_dwords)))
                .collect(),
            successors: successors.into_iter().flatten().flatten().collect(),
            jumps_anywhere: successors.is_none(),
        }
    }
}

#[derive(Default)]
pub struct Liveness(FxHashMap<u64, Box<Live>>);

impl Liveness {
    /// What is live before the instruction at `pc`.
    pub fn at(&mut self, code: Translation, pc: u64) -> Live {
        if !self.0.contains_key(&pc) {
            self.analyse(code, pc);
        }
        *self.0[&pc]
    }

    /// Covers all that can be reached from `start` without a call or a return.
    fn analyse(&mut self, code: Translation, start: u64) {
        let (mut found, mut pending) = (Vec::new(), vec![start]);
        while let Some(pc) = pending.pop() {
            self.0.entry(pc).or_insert_with(|| {
                let summary = Summary::of(code, pc);
                pending.extend(&summary.successors);
                found.push((pc, summary));
                Box::default()
            });
        }
        // Most successors come later, so they are then done first.
        found.sort_unstable_by_key(|&(pc, _)| Reverse(pc));
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (pc, summary) in &found {
                let mut live = match summary.successors[..] {
                    _ if summary.jumps_anywhere => Live::EVERYTHING,
                    [] => Live::default(),
                    [only] => *self.0[&only],
                    [a, b, ..] => self.0[&a].union(*self.0[&b]),
                };
                summary.steps.iter().rev().for_each(|step| live.undo(step));
                let known = &mut **self.0.entry(*pc).or_default();
                has_changed |= *known != live;
                *known = live;
            }
        }
    }
}
