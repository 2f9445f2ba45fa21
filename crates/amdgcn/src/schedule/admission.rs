//! Decides what a thread does after a slice: go on, switch to a suspended work-group, or start another.
//!
//! A work-group that reads the same value again and again may be waiting for one that has not started,
//! or only checking a flag while it works. Waits must be short, as they may be bounded. But each
//! resident work-group takes memory. So more start, in doubling numbers, whenever all the resident ones
//! have polled in turn, up to an *allowance*. Past that, one work-group runs on for a while, to see
//! whether it ends unaided.

use super::slice::Activity;

/// Instructions for which one polling work-group runs on before the first allowance is doubled.
const TRIAL: u64 = 1 << 20;
/// A work-group that does not poll could still be waiting. So one more starts after this many
/// instructions for each that is suspended.
const START_AFTER: u64 = 1 << 24;
/// The work-groups that a seeded schedule keeps suspended, to interleave them.
const INTERLEAVED: u64 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    GoOn,
    Resume,
    Start,
}

pub struct Admission {
    first_allowance: u64,
    allowance: u64,
    starts_due: u64,
    /// Slices in a row that ended in a wait.
    streak: u64,
    /// Those of them, in a row, that were proven to be stalled.
    stalls: u64,
    /// Instructions towards [`TRIAL`] and [`START_AFTER`].
    trial: u64,
    effort: u64,
}

impl Admission {
    pub fn new(allowance: u64) -> Self {
        Self {
            first_allowance: allowance,
            allowance,
            starts_due: 0,
            streak: 0,
            stalls: 0,
            trial: 0,
            effort: 0,
        }
    }

    /// `was_unaided` if a work-group had seemed to wait, and ended though nothing that it read changed.
    pub fn note_end(&mut self, was_unaided: bool) {
        (self.streak, self.trial, self.effort) = (0, 0, 0);
        if was_unaided {
            (self.allowance, self.starts_due) = (1, 0);
        }
    }

    /// After a slice of this many instructions, with room on the card for another work-group or without.
    pub fn choose(
        &mut self,
        activity: Activity,
        executed: u64,
        residents: u64,
        has_room: bool,
    ) -> Choice {
        let is_waiting = activity.is_idle() || activity == Activity::Waiting;
        self.stalls = if activity == Activity::Stalled {
            self.stalls + 1
        } else {
            0
        };
        match activity {
            _ if !has_room => return Choice::Resume,
            Activity::Preempted if residents <= INTERLEAVED => return Choice::Start,
            Activity::Preempted => return Choice::Resume,
            _ if is_waiting => self.streak += 1,
            _ => {
                (self.streak, self.trial) = (0, 0);
                self.effort += match activity {
                    Activity::Synchronising(length) => START_AFTER * u64::from(length),
                    _ => executed,
                };
                if self.effort >= START_AFTER * residents {
                    (self.effort, self.starts_due) = (0, self.starts_due.max(1));
                }
            }
        }
        if self.starts_due == 0 && self.streak > residents {
            self.trial += executed;
            let is_tried = self.trial >= TRIAL * residents.div_ceil(self.first_allowance);
            if residents >= self.allowance && (is_tried || self.stalls > residents) {
                self.allowance = self.first_allowance.max(2 * residents);
            }
            if residents >= self.allowance {
                // A trial of a stalled work-group would show nothing.
                return if self.stalls == 0 {
                    Choice::GoOn
                } else {
                    Choice::Resume
                };
            }
            self.starts_due = residents.min(self.allowance - residents);
        }
        if self.starts_due == 0 {
            return Choice::Resume;
        }
        (self.starts_due, self.streak, self.trial) = (self.starts_due - 1, 0, 0);
        Choice::Start
    }
}
