//! Notices that all the resident work-groups of a dispatch have only polled for a long time.
//!
//! It counts them in *passes*. A pass ends when each has been idle for a whole slice that began within
//! it. So if all of those slices were stalled, they all saw the same memory.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::slice::{Activity, Reach};
use crate::machine::Wait;

/// After this many slices, a work-group that is in a short cycle has been shown to be.
const PASSES_FOR_PROOF: u32 = 32;

/// A work-group's part in the passes.
#[derive(Default)]
pub struct Attendance {
    /// The pass in which its slice began.
    began: u64,
    counted: Option<u64>,
}

#[derive(Default)]
pub struct Standstill {
    since: Option<Instant>,
    pass: u64,
    /// The passes that have ended since something last moved on.
    idle_passes: u32,
    counted: u64,
    /// Whether a slice in this pass may have been released by something other than a work-group's start.
    may_end: bool,
    /// By instruction. Present in a pass that began after patience ran out.
    waits: Option<BTreeMap<(u64, bool), Wait>>,
}

pub struct Verdict {
    pub waits: Vec<Wait>,
    /// Whether only the dispatch's own work-groups could end the wait, and no resident one will.
    pub is_certain: bool,
    /// Whether it is too soon to say that it is not.
    pub is_under_review: bool,
}

impl Standstill {
    pub fn begin_slice(&self, attendance: &mut Attendance) {
        attendance.began = self.pass;
    }

    /// Something has moved on.
    pub fn reset(&mut self) {
        (self.since, self.waits, self.idle_passes) = (None, None, 0);
        self.start_pass();
    }

    fn start_pass(&mut self) {
        self.pass += 1;
        (self.counted, self.may_end) = (0, false);
    }

    /// Notes an idle slice of one of the `residents`, whose waves stand at `waits`.
    pub fn note(
        &mut self,
        (activity, attendance): (Activity, &mut Attendance),
        residents: u64,
        patience: Duration,
        waits: impl FnOnce() -> Vec<Wait>,
    ) -> Option<Verdict> {
        self.may_end |= !matches!(activity, Activity::Stalled(reach) if reach < Reach::Host);
        if attendance.began != self.pass || attendance.counted.replace(self.pass) == Some(self.pass)
        {
            return None;
        }
        self.counted += 1;
        if let Some(known) = &mut self.waits {
            for wait in waits() {
                let same = known
                    .entry((wait.site.pc, wait.is_at_barrier))
                    .or_insert(Wait { waves: 0, ..wait });
                same.waves += wait.waves;
                if wait.site.workgroup < same.site.workgroup {
                    same.site = wait.site;
                }
            }
        }
        if self.counted < residents {
            return None;
        }
        let is_overdue = self.since.get_or_insert_with(Instant::now).elapsed() >= patience;
        let waits = std::mem::replace(&mut self.waits, is_overdue.then(BTreeMap::new));
        let is_certain = !self.may_end;
        self.idle_passes = self.idle_passes.saturating_add(1);
        let is_under_review = self.idle_passes < PASSES_FOR_PROOF;
        self.start_pass();
        waits.map(|waits| Verdict {
            waits: waits.into_values().collect(),
            is_certain,
            is_under_review,
        })
    }
}
