//! The work-groups of a dispatch that have yet to start.
//!
//! A card starts them in ascending order, each when there is room. So one may start here exactly when
//! a card would have started it: when its number is below the count of those that have ended plus the
//! count that the card holds. That way, later ones never take the room that an earlier one needs.

use std::cmp::Reverse;
use std::ops::Range;

/// Work-groups that a thread takes at once, so that it streams through adjacent memory.
const MAX_BATCH: u64 = 64;

pub struct Backlog {
    total: u64,
    room: u64,
    threads: u64,
    next: u64,
    /// Batches that a thread took and gave back. The lowest is last.
    returned: Vec<Range<u64>>,
    pub ended: u64,
}

impl Backlog {
    pub fn new(total: u64, room: u64, threads: usize) -> Self {
        Self {
            total,
            room,
            threads: threads as u64,
            next: 0,
            returned: Vec::new(),
            ended: 0,
        }
    }

    fn limit(&self) -> u64 {
        self.total.min(self.ended + self.room)
    }

    /// How many could start now.
    pub fn startable(&self) -> u64 {
        self.limit() - self.next
            + self
                .returned
                .iter()
                .map(|batch| batch.end - batch.start)
                .sum::<u64>()
    }

    /// How many must wait for others to end.
    pub fn without_room(&self) -> u64 {
        self.total - self.limit()
    }

    pub fn is_done(&self) -> bool {
        self.ended == self.total
    }

    pub fn take(&mut self) -> Option<Range<u64>> {
        // Batches are small at both ends. A short OpenMP loop leaves all its work to the first teams.
        let from_nearer_end = self.next.min(self.total - self.next);
        let share = (from_nearer_end / 4).min(self.room) / self.threads;
        self.returned.pop().or_else(|| {
            let batch = self.next..self.limit().min(self.next + share.clamp(1, MAX_BATCH));
            self.next = batch.end;
            (!batch.is_empty()).then_some(batch)
        })
    }

    /// Takes back what a thread has not started, since the work-group that it has may wait for those.
    pub fn give_back(&mut self, batch: Range<u64>) {
        if !batch.is_empty() {
            self.returned.push(batch);
            self.returned.sort_by_key(|batch| Reverse(batch.start));
        }
    }
}
