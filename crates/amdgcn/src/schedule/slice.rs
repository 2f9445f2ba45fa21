//! How long a work-group runs before the others are considered, and what it was doing meanwhile.

use crate::machine::memory::Tally;

/// Instructions in the first slice. They double while the work-group computes.
const SHORTEST: u64 = 1 << 18;
const LONGEST: u64 = 1 << 22;
/// Synchronising operations that end a slice.
const SYNCHRONISATIONS: u32 = 256;
const MAX_GROWTH: u32 = 64;
/// What a repeated read counts as. A few end a slice, so that a bounded wait does not run out.
const REPEAT: u32 = 64;
/// Slices spent waiting, after which they grow: the wait is a long one, or no wait at all.
pub const SHORT_WAIT: u32 = 8;
/// More instructions than this for each poll are work.
const INSTRUCTIONS_PER_POLL: u64 = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// A seeded schedule cut the slice short. The rest of it comes later.
    Preempted,
    /// With little or no synchronisation.
    Computing,
    /// It updates shared memory, or keeps finding something new there. The slice was this many times the shortest.
    Synchronising(u32),
    /// It found something new, and then read the same value twice.
    Waiting,
    /// It read the same values, with few instructions between if it `is_tight`.
    Polling { is_tight: bool },
    /// It is proven to repeat itself, changing nothing, until the memory that it reads changes.
    Stalled,
}

impl Activity {
    pub fn is_idle(self) -> bool {
        matches!(self, Self::Polling { .. } | Self::Stalled)
    }
}

pub struct Slice {
    pub executed: u64,
    length: u64,
    /// Slices in a row that ended in a wait.
    pub waits: u32,
    /// The instructions in the last slice that ended.
    pub spent: u64,
    has_polled: bool,
    synchronisations: u32,
}

impl Default for Slice {
    fn default() -> Self {
        Self {
            executed: 0,
            length: SHORTEST,
            waits: 0,
            spent: 0,
            has_polled: false,
            synchronisations: SYNCHRONISATIONS,
        }
    }
}

impl Slice {
    #[inline(always)]
    pub fn is_over(&self, tally: &Tally) -> bool {
        let repeats = if self.waits == 0 {
            SYNCHRONISATIONS
        } else {
            self.synchronisations
        };
        self.executed >= self.length
            || REPEAT * tally.repeats >= repeats
            || tally.news + tally.acquires + tally.echoes >= self.synchronisations
    }

    pub fn has_polled(&self) -> bool {
        self.has_polled
    }

    /// Starts the next slice, and says what this one was spent on.
    pub fn end(&mut self, tally: Tally) -> Activity {
        self.spent = std::mem::take(&mut self.executed);
        let activity = match tally {
            Tally { repeats: 0, .. } if self.spent >= self.length => Activity::Computing,
            Tally { updates: 1.., .. }
            | Tally {
                repeats: 0,
                news: 1..,
                ..
            } => Activity::Synchronising(self.synchronisations / SYNCHRONISATIONS),
            Tally { news: 1.., .. } => Activity::Waiting,
            Tally {
                repeats, acquires, ..
            } => Activity::Polling {
                is_tight: self.spent <= INSTRUCTIONS_PER_POLL * u64::from(repeats + acquires),
            },
        };
        self.has_polled |= activity.is_idle();
        self.waits = if activity.is_idle() {
            self.waits.saturating_add(1)
        } else {
            0
        };
        self.synchronisations = SYNCHRONISATIONS
            * match activity {
                // It may hold a lock, for which the others would only spin.
                Activity::Synchronising(length) => 2 * length,
                _ => {
                    1 << self
                        .waits
                        .saturating_sub(SHORT_WAIT)
                        .min(MAX_GROWTH.ilog2())
                }
            }
            .min(MAX_GROWTH);
        if activity == Activity::Computing {
            self.length = LONGEST.min(2 * self.length);
        }
        activity
    }
}
