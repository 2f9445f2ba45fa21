//! The counts of a line or a kernel, and what follows from them.

use std::iter::Sum;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// What findings are ranked by, in units of one instruction of a wave. These are rough ratios
/// between the rates at which a compute unit does each thing, and predict no time.
pub mod weight {
    /// Of a byte that goes to or from memory.
    pub const BYTE: f64 = 1.0 / 16.0;
    pub const LDS_PASS: f64 = 1.0;
    pub const CONTENDED_GLOBAL_ATOMIC: f64 = 16.0;
    pub const CONTENDED_LDS_ATOMIC: f64 = 1.0;
}

macro_rules! counts {
    ($($name:ident),+ $(,)?) => {
        /// docs/profiling.md defines each.
        #[derive(Clone, Copy, Default, Deserialize, Serialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Counts {
            $(pub $name: u64,)+
        }

        impl AddAssign<&Self> for Counts {
            fn add_assign(&mut self, other: &Self) {
                $(self.$name += other.$name;)+
            }
        }
    };
}

counts! {
    integer_instructions,
    f32_instructions,
    f64_instructions,
    global_instructions,
    lds_instructions,
    scratch_instructions,
    scalar_instructions,
    scalar_load_instructions,
    branch_instructions,
    barrier_instructions,
    wait_instructions,
    active_lanes,
    f32_operations,
    f64_operations,
    global_bytes,
    segments,
    fewest_segments,
    lds_passes,
    fewest_lds_passes,
    scratch_bytes,
    global_atomics,
    contended_global_atomics,
    lds_atomics,
    contended_lds_atomics,
}

impl<'a> Sum<&'a Self> for Counts {
    fn sum<I: Iterator<Item = &'a Self>>(parts: I) -> Self {
        let mut sum = Self::default();
        parts.for_each(|part| sum += part);
        sum
    }
}

/// `None` if there is no whole.
pub fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole != 0).then(|| part as f64 / whole as f64)
}

impl Counts {
    /// The instructions of each kind, under a name for people.
    pub fn kinds(&self) -> [(&'static str, u64); 11] {
        [
            ("f64", self.f64_instructions),
            ("f32", self.f32_instructions),
            ("integer", self.integer_instructions),
            ("global", self.global_instructions),
            ("LDS", self.lds_instructions),
            ("scratch", self.scratch_instructions),
            ("scalar", self.scalar_instructions),
            ("scalar load", self.scalar_load_instructions),
            ("branch", self.branch_instructions),
            ("barrier", self.barrier_instructions),
            ("wait", self.wait_instructions),
        ]
    }

    pub fn instructions(&self) -> u64 {
        self.kinds().iter().map(|&(_, count)| count).sum()
    }

    /// Those that work in each active lane.
    pub fn vector_instructions(&self) -> u64 {
        self.integer_instructions
            + self.f32_instructions
            + self.f64_instructions
            + self.global_instructions
            + self.lds_instructions
            + self.scratch_instructions
    }

    /// In a vector instruction.
    pub fn mean_active_lanes(&self) -> Option<f64> {
        ratio(self.active_lanes, self.vector_instructions())
    }

    pub fn segments_over_fewest(&self) -> Option<f64> {
        ratio(self.segments, self.fewest_segments)
    }

    pub fn lds_passes_over_fewest(&self) -> Option<f64> {
        ratio(self.lds_passes, self.fewest_lds_passes)
    }

    pub fn atomics(&self) -> u64 {
        self.global_atomics + self.lds_atomics
    }

    pub fn contended_share(&self) -> Option<f64> {
        let contended = self.contended_global_atomics + self.contended_lds_atomics;
        ratio(contended, self.atomics())
    }

    pub fn operations(&self) -> u64 {
        self.f32_operations + self.f64_operations
    }

    /// What would cross to and from memory if there were no caches.
    pub fn moved_bytes(&self, segment_bytes: u64) -> u64 {
        self.segments * segment_bytes + self.scratch_bytes
    }

    /// `None` without the one or the other.
    pub fn bytes_per_operation(&self, segment_bytes: u64) -> Option<f64> {
        ratio(self.moved_bytes(segment_bytes), self.operations()).filter(|&bytes| bytes != 0.0)
    }

    pub fn contention_weight(&self) -> f64 {
        self.contended_global_atomics as f64 * weight::CONTENDED_GLOBAL_ATOMIC
            + self.contended_lds_atomics as f64 * weight::CONTENDED_LDS_ATOMIC
    }

    pub fn weight(&self, segment_bytes: u64) -> f64 {
        self.instructions() as f64
            + self.moved_bytes(segment_bytes) as f64 * weight::BYTE
            + self.lds_passes as f64 * weight::LDS_PASS
            + self.contention_weight()
    }
}
