//! How long a work-group runs before the others are considered, and what it was doing meanwhile.

use crate::machine::memory::Tally;

/// Instructions in the first slice. They double while the work-group computes.
const SHORTEST: u64 = 1 << 18;
const LONGEST: u64 = 1 << 22;
/// Synchronising operations that end a slice.
const SYNCHRONISATIONS: u32 = 256;
/// What a repeated read counts as. A few end a slice, so that a bounded wait does not run out.
const REPEAT: u32 = 64;
/// Slices spent waiting, after which they grow: the wait is a long one, or no wait at all.
pub const SHORT_WAIT: u32 = 8;
/// More instructions than this for each poll are work.
const INSTRUCTIONS_PER_POLL: u64 = 2048;

/// The memory that a loop reads, by who could change it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    #[default]
    WorkGroup,
    Device,
    Host,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// A seeded schedule cut the slice short. The rest of it comes later.
    Preempted,
    /// This many instructions, with little or no synchronisation.
    Computing(u64),
    /// It acquires or reads atomically, but keeps finding something new.
    Synchronising,
    /// It got something done, and then read the same value twice.
    Waiting,
    /// It did nothing but read the same values.
    Polling,
    /// It is proven to repeat itself, changing nothing, until the memory that it reads changes.
    Stalled(Reach),
}

impl Activity {
    pub fn is_idle(self) -> bool {
        matches!(self, Self::Polling | Self::Stalled(_))
    }
}

pub struct Slice {
    pub executed: u64,
    length: u64,
    /// Slices in a row that ended in a wait.
    pub waits: u32,
    synchronisations: u32,
}

impl Default for Slice {
    fn default() -> Self {
        Self {
            executed: 0,
            length: SHORTEST,
            waits: 0,
            synchronisations: SYNCHRONISATIONS,
        }
    }
}

fn pressure(tally: &Tally) -> u32 {
    REPEAT * tally.repeats + tally.news + tally.acquires
}

impl Slice {
    #[inline(always)]
    pub fn is_over(&self, tally: &Tally) -> bool {
        self.executed >= self.length || pressure(tally) >= self.synchronisations
    }

    /// Starts the next slice, and says what this one was spent on.
    pub fn end(&mut self, tally: Tally) -> Activity {
        let executed = std::mem::take(&mut self.executed);
        let polls = u64::from(tally.repeats + tally.acquires);
        let activity = match tally {
            Tally {
                news: 0,
                updates: 0,
                ..
            } if polls != 0 && executed <= INSTRUCTIONS_PER_POLL * polls => Activity::Polling,
            Tally { repeats: 1.., .. } => Activity::Waiting,
            _ if executed < self.length => Activity::Synchronising,
            _ => Activity::Computing(executed),
        };
        self.waits = match activity {
            Activity::Polling => self.waits.saturating_add(1),
            // Reading a flag now and then is not waiting for it, so such slices grow too.
            Activity::Waiting if tally.news == 0 => self.waits.saturating_add(1),
            _ => 0,
        };
        self.synchronisations = SYNCHRONISATIONS << self.waits.saturating_sub(SHORT_WAIT).min(6);
        if let Activity::Computing(_) = activity {
            self.length = LONGEST.min(2 * self.length);
        }
        activity
    }
}
