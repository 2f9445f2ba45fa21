//! Which registers may still be read, so that compiled code need not keep the others.
//!
//! A vector instruction writes only the active lanes. So a vector register's liveness is in two
//! parts: for the lanes that are active at this point, and for those that are not.

use rustc_hash::{FxHashMap, FxHashSet};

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

    /// What is live before a step, given what is live after it.
    fn before(mut self, step: &Usage) -> Self {
        let is_exec = |reg: &Reg| Reg::EXEC.run(2).any(|half| half == *reg);
        if step.uses_any_scalar || step.writes().any(|reg| is_exec(&reg)) {
            let Self { active, inactive } = self;
            if !step.disables_no_lane {
                self.active = active.union(inactive.vectors());
            }
            if !step.enables_no_lane {
                self.inactive = inactive.union(active.vectors());
            }
        }
        step.writes().for_each(|reg| self.active.set(reg, false));
        for reg in step.reads().chain(step.reads_across.iter().copied()) {
            self.active.set(reg, true);
        }
        for &reg in step.reads_across.iter().filter(|reg| reg.is_vector()) {
            self.inactive.set(reg, true);
        }
        if step.uses_any_scalar {
            self.active.0[..SCALAR_WORDS].fill(u64::MAX);
        }
        Reg::EXEC
            .run(2)
            .for_each(|half| self.active.set(half, true));
        if step.uses_any_vector {
            self.active.0[SCALAR_WORDS..].fill(u64::MAX);
        }
        self
    }
}

/// An instruction, as the analysis sees it.
#[derive(Default)]
struct Summary {
    steps: Vec<Usage>,
    successors: Vec<u64>,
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
                .map(|step| Usage::of(step, mask_dwords))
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
        let (mut found, mut seen, mut pending) = (Vec::new(), FxHashSet::default(), vec![start]);
        while let Some(pc) = pending.pop() {
            if !self.0.contains_key(&pc) && seen.insert(pc) {
                let summary = Summary::of(code, pc);
                pending.extend(&summary.successors);
                found.push((pc, summary));
            }
        }
        self.0
            .extend(found.iter().map(|&(pc, _)| (pc, Box::default())));
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (pc, summary) in found.iter().rev() {
                let after = match summary.jumps_anywhere {
                    true => Live::EVERYTHING,
                    false => (summary.successors.iter())
                        .fold(Live::default(), |live, next| live.union(*self.0[next])),
                };
                let before = summary.steps.iter().rfold(after, Live::before);
                let known = self.0.entry(*pc).or_default();
                has_changed |= std::mem::replace(&mut **known, before) != before;
            }
        }
    }
}
