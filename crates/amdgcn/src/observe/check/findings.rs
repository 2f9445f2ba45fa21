//! Passes what the checks find to the caller, who decides what comes of it.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::races::RaceTracker;
use crate::machine::{Fallible, Fault, LaneFault, Placement, Wave};

/// How a dispatch is checked.
#[derive(Clone)]
pub struct Checks {
    /// Shared by all the dispatches and copies that could race.
    pub tracker: Arc<RaceTracker>,
    pub reviewer: Arc<dyn Reviewer>,
    /// Whether each lane is a thread of its own, as in clang's OpenMP, so that lockstep orders nothing.
    pub lanes_are_threads: bool,
    /// Whether to look for NaNs and infinities too. Nothing is then compiled.
    pub finds_nan: bool,
    /// How much longer the dispatch is taken to run, so that others can be seen to overlap it.
    pub linger: Duration,
}

/// Called on any of the dispatch's threads, and maybe more than once for the same instructions.
pub trait Reviewer: Send + Sync {
    fn review(&self, finding: &Fault) -> Verdict;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It is no fault, going by what the caller knows of the source.
    Dismiss,
    GoOn,
    /// The dispatch ends with this fault.
    Stop,
}

/// The instructions that a finding is about.
type Key = (u64, u64);

pub struct Findings {
    reviewer: Arc<dyn Reviewer>,
    pub placement: Placement,
    verdicts: FxHashMap<Key, Verdict>,
}

impl Findings {
    pub fn new(reviewer: Arc<dyn Reviewer>) -> Self {
        Self {
            reviewer,
            placement: Placement::default(),
            verdicts: FxHashMap::default(),
        }
    }

    pub fn verdict_on(&self, key: Key) -> Option<Verdict> {
        self.verdicts.get(&key).copied()
    }

    /// Gives the fault back if the dispatch must stop.
    pub fn submit(&mut self, key: Key, fault: Box<LaneFault>, wave: &Wave) -> Fallible<Verdict> {
        let review = || {
            self.reviewer
                .review(&self.placement.fault(wave, (*fault).clone()))
        };
        match *self.verdicts.entry(key).or_insert_with(review) {
            Verdict::Stop => Err(fault),
            verdict => Ok(verdict),
        }
    }

    /// As [`submit`](Self::submit), for a finding about the one instruction that it blames.
    pub fn submit_one(&mut self, fault: Box<LaneFault>, wave: &Wave) -> Fallible {
        self.submit((fault.pc.unwrap_or(0), u64::MAX), fault, wave)
            .map(drop)
    }
}
