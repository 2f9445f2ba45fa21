//! Notices that all the resident work-groups of a dispatch have only polled for a long time.
//!
//! It counts them in *passes*. A pass ends when each has been idle for a slice.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::machine::Wait;

/// The passes for which work-groups are examined once patience has run out. Each is then sure to
/// have been interpreted for a slice, which shows whether it stores anything.
const EXAMINED_PASSES: u32 = 4;

/// The last pass in which a work-group was counted.
#[derive(Default)]
pub struct Attendance(Option<u64>);

#[derive(Default)]
pub struct Standstill {
    since: Option<Instant>,
    pass: u64,
    counted: u64,
    overdue_passes: u32,
    /// By instruction.
    waits: BTreeMap<(u64, bool), Wait>,
    is_reported: bool,
}

impl Standstill {
    /// Something has moved on.
    pub fn reset(&mut self) {
        (self.since, self.overdue_passes) = (None, 0);
        self.start_pass();
    }

    fn start_pass(&mut self) {
        (self.pass, self.counted) = (self.pass + 1, 0);
        self.waits.clear();
    }

    pub fn is_examining(&self) -> bool {
        self.overdue_passes != 0 && !self.is_reported
    }

    /// Notes an idle slice of one of the `residents`, whose waves stand at `waits`. Once in a dispatch,
    /// gives the places where they all stand.
    pub fn note(
        &mut self,
        attendance: &mut Attendance,
        residents: u64,
        patience: Duration,
        waits: impl FnOnce() -> Vec<Wait>,
    ) -> Option<Vec<Wait>> {
        if self.is_reported || attendance.0.replace(self.pass) == Some(self.pass) {
            return None;
        }
        self.counted += 1;
        let is_last_pass = self.overdue_passes == EXAMINED_PASSES;
        for wait in is_last_pass.then(waits).into_iter().flatten() {
            let same = self
                .waits
                .entry((wait.site.pc, wait.is_at_barrier))
                .or_insert(Wait { waves: 0, ..wait });
            same.waves += wait.waves;
            if wait.site.workgroup < same.site.workgroup {
                same.site = wait.site;
            }
        }
        if self.counted < residents {
            return None;
        }
        self.overdue_passes +=
            u32::from(self.since.get_or_insert_with(Instant::now).elapsed() >= patience);
        self.is_reported = is_last_pass;
        let waits = is_last_pass.then(|| self.waits.values().copied().collect());
        self.start_pass();
        waits
    }
}
