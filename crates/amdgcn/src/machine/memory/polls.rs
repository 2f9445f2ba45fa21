//! Notices waves that read the same values from global memory again and again.
//!
//! This only guides scheduling and warnings, so hashes stand in for the addresses and values.

use std::hash::Hasher;

use rustc_hash::{FxHashMap, FxHasher};

use crate::machine::MAX_WAVES;

/// Past this many places, a work-group is streaming through memory and not polling it.
const MAX_PLACES: usize = 4096;

/// One instruction's atomic read of global memory, gathered over its lanes.
pub struct Poll {
    pc: u64,
    wave: usize,
    place: FxHasher,
    values: FxHasher,
    /// Whether the instruction also changed memory.
    pub has_updated: bool,
}

impl Poll {
    pub fn new(pc: u64, wave: usize) -> Self {
        let mut place = FxHasher::default();
        place.write_u64(pc);
        place.write_usize(wave);
        Self {
            pc,
            wave,
            place,
            values: FxHasher::default(),
            has_updated: false,
        }
    }

    #[inline(always)]
    pub fn add(&mut self, address: u64, value: u32) {
        self.place.write_u64(address);
        self.values.write_u32(value);
    }
}

/// What a work-group has done to synchronise with others.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// Reads that found what they had found the last time.
    pub repeats: u32,
    /// The other reads.
    pub news: u32,
    /// Atomic operations that returned a value and changed memory.
    pub updates: u32,
    /// Those of them that found what they had found the last time, as when a lock is taken again.
    pub echoes: u32,
    /// Cache invalidations, with which a loop can poll through plain loads.
    pub acquires: u32,
}

#[derive(Default)]
pub struct Polls {
    values: FxHashMap<u64, u64>,
    pub tally: Tally,
    /// Whether any read has found another value than the last time.
    pub has_seen_a_change: bool,
    /// For each wave, the instruction that last repeated a read.
    pub sites: [Option<u64>; MAX_WAVES],
}

impl Polls {
    #[inline(always)]
    pub fn start_group(&mut self) {
        (self.tally, self.has_seen_a_change) = (Tally::default(), false);
        if !self.values.is_empty() {
            self.values.clear();
            self.sites = Default::default();
        }
    }

    /// Returns whether the read was a repeat.
    pub fn note(&mut self, poll: &Poll) -> bool {
        if self.values.len() >= MAX_PLACES {
            self.values.clear();
        }
        let values = poll.values.finish();
        let last = self.values.insert(poll.place.finish(), values);
        let is_repeat = last == Some(values);
        self.has_seen_a_change |= last.is_some() && !is_repeat;
        if poll.has_updated {
            self.tally.updates += 1;
            self.tally.echoes += u32::from(is_repeat);
            return false;
        }
        self.tally.repeats += u32::from(is_repeat);
        self.tally.news += u32::from(!is_repeat);
        self.sites[poll.wave] = is_repeat.then_some(poll.pc);
        is_repeat
    }
}
