//! Limits the time that goes into comparing whole mappings around each kernel.

use std::time::{Duration, Instant};

/// Enough for a small run to be checked in full.
const RESERVE: Duration = Duration::from_millis(500);
/// Past the reserve, comparing gets this fraction of the run's time.
const SHARE: u32 = 8;

pub struct Allowance {
    start: Instant,
    spent: Duration,
    is_exhausted: bool,
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            start: Instant::now(),
            spent: Duration::ZERO,
            is_exhausted: false,
        }
    }
}

impl Allowance {
    /// Once it has run out, it stays so until the reserve is whole again. A finding takes several
    /// comparisons in a row.
    pub fn is_left(&mut self) -> bool {
        let reserve = if self.is_exhausted {
            Duration::ZERO
        } else {
            RESERVE
        };
        self.is_exhausted = self.spent > self.start.elapsed() / SHARE + reserve;
        !self.is_exhausted
    }

    pub fn spend_since(&mut self, start: Instant) {
        self.spent += start.elapsed();
    }
}
