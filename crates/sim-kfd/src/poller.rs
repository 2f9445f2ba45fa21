//! The thread that notices doorbells and changed signals, which are plain stores to memory.
//!
//! It looks ever more rarely while nothing happens, so an idle process costs next to nothing, and
//! work is late by at most a quarter of the idle time before it.

use std::sync::{Condvar, Mutex, Once, PoisonError};
use std::time::Duration;

use sim_gpu::{lock, thread, timestamp};

use crate::driver::Driver;

const SHORTEST_PAUSE: Duration = Duration::from_micros(40);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// How long to sleep before looking again at something that has not changed for `idle`.
pub fn pause_after(idle: Duration) -> Duration {
    (idle / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

pub struct Poller {
    started: Once,
    state: Mutex<State>,
    woken: Condvar,
}

#[derive(Default)]
struct State {
    last_activity: u64,
    pause: Duration,
}

impl Default for Poller {
    fn default() -> Self {
        Self {
            started: Once::new(),
            state: Mutex::default(),
            woken: Condvar::new(),
        }
    }
}

impl Poller {
    pub fn start(&self, driver: &'static Driver) {
        self.started
            .call_once(|| thread::spawn(c"sim-doorbells", move || driver.poller.run(driver)));
    }

    /// Something has happened, so more work may soon follow.
    pub fn note_activity(&self) {
        let mut state = lock(&self.state);
        state.last_activity = timestamp();
        if std::mem::take(&mut state.pause) > 4 * SHORTEST_PAUSE {
            self.woken.notify_one();
        }
    }

    fn run(&self, driver: &'static Driver) {
        // SAFETY: this only makes this thread's timers exact, which are otherwise up to 50 µs late.
        unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1000usize) };
        // The workers that this thread starts inherit that.
        thread::wake_promptly();
        loop {
            if driver.scheduler.poll(driver) {
                self.note_activity();
            }
            let mut state = lock(&self.state);
            let idle = Duration::from_nanos(timestamp() - state.last_activity);
            let pause = pause_after(idle);
            state.pause = pause;
            drop((self.woken.wait_timeout(state, pause)).unwrap_or_else(PoisonError::into_inner));
        }
    }
}
