//! What a profile counts. docs/profiling.md defines each count for users.

use std::ops::{AddAssign, Index, IndexMut};

macro_rules! counters {
    ($($counter:ident $name:literal,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Counter {
            $($counter,)+
        }

        const NAMES: &[&str] = &[$($name,)+];
    };
}

counters! {
    // Each instruction of a wave counts as one of these.
    IntegerInstructions "integer_instructions",
    F32Instructions "f32_instructions",
    F64Instructions "f64_instructions",
    GlobalInstructions "global_instructions",
    LdsInstructions "lds_instructions",
    ScratchInstructions "scratch_instructions",
    ScalarInstructions "scalar_instructions",
    ScalarLoadInstructions "scalar_load_instructions",
    BranchInstructions "branch_instructions",
    BarrierInstructions "barrier_instructions",
    WaitInstructions "wait_instructions",

    ActiveLanes "active_lanes",
    F32Operations "f32_operations",
    F64Operations "f64_operations",
    GlobalBytes "global_bytes",
    Segments "segments",
    FewestSegments "fewest_segments",
    LdsPasses "lds_passes",
    FewestLdsPasses "fewest_lds_passes",
    ScratchBytes "scratch_bytes",
    GlobalAtomics "global_atomics",
    ContendedGlobalAtomics "contended_global_atomics",
    LdsAtomics "lds_atomics",
    ContendedLdsAtomics "contended_lds_atomics",
}

impl Counter {
    /// Whether instructions of this kind work in each active lane.
    pub(super) fn has_lanes(self) -> bool {
        self as usize <= Self::ScratchInstructions as usize
    }
}

/// The counts of an instruction, or of several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    values: [u64; NAMES.len()],
    pub global_stride: Stride,
    pub lds_stride: Stride,
}

/// How far apart the lanes were in the most wasteful access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stride {
    /// In segments or passes.
    pub(super) excess: u64,
    /// From most lanes to the next, if there is such a distance.
    pub bytes: Option<i64>,
}

impl Counts {
    pub fn instructions(&self) -> u64 {
        self.values[..=Counter::WaitInstructions as usize]
            .iter()
            .sum()
    }

    pub fn named(&self) -> impl Iterator<Item = (&'static str, u64)> {
        NAMES.iter().copied().zip(self.values)
    }

    pub(super) fn scale(&mut self, numerator: u64, denominator: u64) {
        let [numerator, denominator] = [numerator, denominator].map(u128::from);
        for value in &mut self.values {
            *value = ((u128::from(*value) * numerator + denominator / 2) / denominator) as u64;
        }
    }
}

impl Index<Counter> for Counts {
    type Output = u64;

    fn index(&self, counter: Counter) -> &u64 {
        &self.values[counter as usize]
    }
}

impl IndexMut<Counter> for Counts {
    fn index_mut(&mut self, counter: Counter) -> &mut u64 {
        &mut self.values[counter as usize]
    }
}

impl AddAssign<&Self> for Counts {
    fn add_assign(&mut self, other: &Self) {
        for (value, more) in self.values.iter_mut().zip(other.values) {
            *value += more;
        }
        self.global_stride = self.global_stride.max(other.global_stride);
        self.lds_stride = self.lds_stride.max(other.lds_stride);
    }
}
