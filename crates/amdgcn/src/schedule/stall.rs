//! Notices a work-group whose waves spin without changing anything.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use rustc_hash::FxHasher;

use super::job::Job;
use crate::access::Spaces;
use crate::isa::register::AGPR0;
use crate::slot::Slot;
use crate::wave::Wave;

/// Rounds for which a state is looked for again. A short spin loop repeats within them.
const WINDOW: u64 = 16;
const FIRST_LOOK: u64 = 32;
const LONGEST_PAUSE: u64 = 4096;
/// How long a spin on global memory may last, with nothing else running, before it is taken for a
/// deadlock. Only the host or another kernel could still end it.
const PATIENCE: Duration = Duration::from_secs(10);

/// Watches the rounds since a wave last ended or passed a barrier.
pub struct Stall<'a> {
    job: &'a Arc<Job>,
    rounds: u64,
    /// The round at which the state is next recorded.
    next_look: u64,
    /// Fingerprints of the scalar registers, which are quick to compare, and of everything.
    state: (u64, u64),
    is_suspected: bool,
    since: Option<Instant>,
    /// Since when all the dispatch's threads have been stalled.
    stuck_since: Option<Instant>,
}

impl<'a> Stall<'a> {
    pub fn new(job: &'a Arc<Job>) -> Self {
        Self {
            job,
            rounds: 0,
            next_look: FIRST_LOOK,
            state: (0, 0),
            is_suspected: false,
            since: None,
            stuck_since: None,
        }
    }

    /// Whether the state has repeated, so that the waves must be interpreted to be sure of it.
    pub fn is_suspected(&self) -> bool {
        self.is_suspected
    }

    pub fn is_stalled(&self) -> bool {
        self.since.is_some()
    }

    /// Notes that the work-group has moved on.
    #[inline]
    pub fn reset(&mut self) {
        (self.rounds, self.next_look) = (0, FIRST_LOOK);
        self.end();
    }

    #[inline]
    fn end(&mut self) {
        self.is_suspected = false;
        if self.since.is_some() {
            (self.since, self.stuck_since) = (None, None);
            self.job.stalled.fetch_sub(1, Relaxed);
        }
    }

    /// Notes a round in which waves only took turns. Returns whether they will spin for ever.
    pub fn is_endless(&mut self, waves: &[Wave], spaces: &mut Spaces) -> bool {
        self.rounds += 1;
        if self.rounds < self.next_look {
            return false;
        }
        // Another work-group may be waiting for these.
        spaces.flush_sums();
        let scalars = fingerprint(waves, 0, &[]);
        let whole = || fingerprint(waves, self.job.kernel.vector_registers, spaces.lds());
        if self.rounds == self.next_look {
            self.state = (scalars, whole());
            spaces.forget_recent();
        } else if scalars == self.state.0 && whole() == self.state.1 {
            self.next_look = self.rounds + 1;
            let was_suspected = std::mem::replace(&mut self.is_suspected, true);
            return was_suspected && (self.wait() || !spaces.used_global_memory());
        } else if self.rounds == self.next_look + WINDOW {
            self.next_look = self.rounds + (4 * self.rounds).min(LONGEST_PAUSE);
            self.end();
        }
        false
    }

    /// Gives way to whatever the work-group waits for. Returns whether patience has run out.
    fn wait(&mut self) -> bool {
        let since = self.since.get_or_insert_with(|| {
            self.job.stalled.fetch_add(1, Relaxed);
            Instant::now()
        });
        let waited = since.elapsed();
        if waited < Duration::from_micros(500) {
            thread::yield_now();
            return false;
        }
        thread::sleep((waited / 8).min(Duration::from_millis(10)));
        if self.job.is_stuck() {
            return self.stuck_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE;
        }
        self.stuck_since = None;
        false
    }
}

impl Drop for Stall<'_> {
    fn drop(&mut self) {
        self.end();
    }
}

/// A hash of LDS, the scalar registers, and this many vector and accumulation registers.
fn fingerprint(waves: &[Wave], vectors: usize, lds: &[u64]) -> u64 {
    let mut hasher = FxHasher::default();
    lds.hash(&mut hasher);
    for wave in waves {
        // Compiled code keeps the first lanes of vector registers among the scalars.
        (
            wave.pc,
            wave.resumption,
            &wave.scalars[..Slot::V0.index() + vectors],
        )
            .hash(&mut hasher);
        for first in [Slot::V0, Slot::vector(AGPR0)] {
            wave.rows[first.index()..][..vectors]
                .as_flattened()
                .hash(&mut hasher);
        }
    }
    hasher.finish()
}
