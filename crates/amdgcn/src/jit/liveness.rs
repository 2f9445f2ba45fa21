//! Which registers may still be read, so that compiled code need not keep the others.
//!
//! A vector instruction writes only the active lanes. So a vector register's liveness is in two
//! parts: for the lanes that are active at this point, and for those that are not.

use rustc_hash::{FxHashMap, FxHashSet};

use super::footprint::Footprint;
use crate::isa::Condition;
use crate::program::Translation;
use crate::slot::{SLOTS, Slot};
use crate::step::{Step, Stop};
use crate::wave::Bits;

const WORDS: usize = SLOTS / 64;
const SCALAR_WORDS: usize = Slot::V0.index() / 64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Set([u64; WORDS]);

impl Set {
    fn has(&self, slot: Slot) -> bool {
        self.0[slot.index() / 64] >> (slot.index() % 64) & 1 != 0
    }

    fn set(&mut self, slot: Slot, is_member: bool) {
        let (word, bit) = (&mut self.0[slot.index() / 64], slot.index() % 64);
        *word = *word & !(1 << bit) | u64::from(is_member) << bit;
    }

    fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    fn vectors(mut self) -> Self {
        self.0[..SCALAR_WORDS].fill(0);
        self
    }

    fn lasting(self) -> impl Iterator<Item = Slot> {
        let members =
            move |word: usize| Bits(self.0[word]).map(move |bit| Slot::at(64 * word + bit));
        (0..WORDS)
            .flat_map(members)
            .filter(|slot| slot.is_lasting())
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

    pub fn in_any_lane(&self, slot: Slot) -> bool {
        self.active.has(slot) || self.inactive.has(slot)
    }

    pub fn in_inactive_lanes(&self, slot: Slot) -> bool {
        slot.is_lasting() && self.inactive.has(slot)
    }

    pub fn scalars(&self) -> impl Iterator<Item = Slot> + use<> {
        self.active.lasting().take_while(|slot| !slot.is_vector())
    }

    pub fn vectors(&self) -> impl Iterator<Item = Slot> + use<> {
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
    fn before(mut self, step: &Footprint) -> Self {
        let is_exec = |slot: &Slot| Slot::EXEC.run(2).any(|half| half == *slot);
        if step.uses_any_scalar || step.writes.iter().any(is_exec) {
            let Self { active, inactive } = self;
            if !step.disables_no_lane {
                self.active = active.union(inactive.vectors());
            }
            if !step.enables_no_lane {
                self.inactive = inactive.union(active.vectors());
            }
        }
        step.writes
            .iter()
            .for_each(|&slot| self.active.set(slot, false));
        for &slot in step.reads.iter().chain(&step.reads_across) {
            self.active.set(slot, true);
        }
        for &slot in step.reads_across.iter().filter(|slot| slot.is_vector()) {
            self.inactive.set(slot, true);
        }
        if step.uses_any_scalar {
            self.active.0[..SCALAR_WORDS].fill(u64::MAX);
        }
        Slot::EXEC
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
    steps: Vec<Footprint>,
    successors: Vec<u64>,
    /// Whether it goes to an address that only running it can tell.
    jumps_anywhere: bool,
}

impl Summary {
    fn of(code: Translation, pc: u64) -> Self {
        let Some(instruction) = code.instruction(pc) else {
            return Self::default();
        };
        let (mask_dwords, last) = (
            code.variant.wave_size.lanes() / 32,
            instruction.steps.last(),
        );
        Self {
            steps: instruction
                .steps
                .iter()
                .map(|step| Footprint::of(step, mask_dwords))
                .collect(),
            successors: match last {
                Some(&Step::Branch {
                    condition: Condition::Always,
                    target,
                }) => vec![target],
                Some(&Step::Branch { target, .. }) => vec![target, instruction.next],
                Some(Step::Jump { .. } | Step::Stop(Stop::End)) => Vec::new(),
                _ => vec![instruction.next],
            },
            jumps_anywhere: matches!(last, Some(Step::Jump { .. })),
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
