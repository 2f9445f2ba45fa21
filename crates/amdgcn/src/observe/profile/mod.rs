//! Counts, for each instruction of a kernel, what decides its speed on a card.
//!
//! Only the interpreter shows every instruction's lanes and addresses, and it is far slower than
//! compiled code. So once a kernel has run for a while, a [sample](sampler) of it is interpreted and
//! counted, and the rest runs as it would without a profile.

mod counts;
mod footprint;
mod kinds;
mod profiler;
mod sampler;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;

pub use counts::{Counter, Counts, Stride};
use profiler::Profiler;
use sampler::Sample;
pub use sampler::{Sampler, Stretch};

use crate::lock::lock;

/// How much of a kernel is observed.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// After n times this many instructions, one in n is observed. So no stretch ever stands for
    /// more than a small, fixed share of the run so far.
    pub step: u64,
    /// At least one in this many is.
    pub longest_period: u64,
}

impl Sampling {
    pub const EVERYTHING: Self = Self {
        step: u64::MAX,
        longest_period: 1,
    };

    fn period_after(self, instructions: u64) -> u64 {
        (instructions / self.step).clamp(1, self.longest_period)
    }
}

/// The counts of one kernel, over all the dispatches that are given it.
pub struct Profile {
    segment_bytes: u64,
    sampling: Sampling,
    /// Instructions so far, roughly.
    executed: AtomicU64,
    /// Those that no thread is using.
    samples: Mutex<Vec<Sample>>,
}

/// What a [`Profile`] has found.
#[derive(Debug, Default)]
pub struct Estimate {
    /// Instructions, each counted once for its whole wave. This is never estimated.
    pub executed: u64,
    /// If these are all of them, the counts are exact too.
    pub observed: u64,
    /// By the instruction's address.
    pub counts: BTreeMap<u64, Counts>,
}

impl Profile {
    /// Global memory moves in aligned segments of `segment_bytes`, a power of two.
    pub fn new(segment_bytes: u32, sampling: Sampling) -> Self {
        assert!(segment_bytes.is_power_of_two() && sampling.longest_period != 0);
        Self {
            segment_bytes: segment_bytes.into(),
            sampling,
            executed: AtomicU64::new(0),
            samples: Mutex::default(),
        }
    }

    /// While a dispatch runs, this lacks what its threads have counted.
    pub fn estimate(&self) -> Estimate {
        let mut estimate = Estimate::default();
        for sample in lock(&self.samples).iter() {
            estimate.executed += sample.executed;
            if let Some(profiler) = &sample.profiler {
                estimate.observed += profiler.observed;
                for (pc, counts) in profiler.counts() {
                    *estimate.counts.entry(pc).or_default() += counts;
                }
            }
        }
        // The true total corrects for a sample that happened to draw long or short stretches.
        let weighted = estimate.counts.values().map(Counts::instructions).sum();
        for counts in estimate.counts.values_mut() {
            counts.scale(estimate.executed, weighted);
        }
        estimate
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Profile({:?})", self.sampling)
    }
}
