//! Limits how many threads run kernels at once, however many dispatches there are.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, Mutex};

use crate::lock::lock;

/// A semaphore that serves its waiters in order.
pub struct Permits {
    tickets: Mutex<Tickets>,
    released: Condvar,
    waiters: AtomicUsize,
}

struct Tickets {
    next: usize,
    /// Those below this may run.
    admitted: usize,
}

/// Released when dropped.
pub struct Permit<'a>(&'a Permits);

impl Permits {
    pub fn new(count: usize) -> Self {
        Self {
            tickets: Mutex::new(Tickets {
                next: 0,
                admitted: count,
            }),
            released: Condvar::new(),
            waiters: AtomicUsize::new(0),
        }
    }

    pub fn take(&self) -> Permit<'_> {
        self.acquire();
        Permit(self)
    }

    fn acquire(&self) {
        let mut tickets = lock(&self.tickets);
        let own = tickets.next;
        tickets.next += 1;
        if own >= tickets.admitted {
            self.waiters.fetch_add(1, Relaxed);
            drop(
                self.released
                    .wait_while(tickets, |tickets| own >= tickets.admitted),
            );
            self.waiters.fetch_sub(1, Relaxed);
        }
    }

    fn release(&self) {
        let mut tickets = lock(&self.tickets);
        tickets.admitted += 1;
        if tickets.next >= tickets.admitted {
            self.released.notify_all();
        }
    }
}

impl Permit<'_> {
    /// Lets another thread have the permit meanwhile.
    pub fn lend(&self, meanwhile: impl FnOnce()) {
        self.0.release();
        meanwhile();
        self.0.acquire();
    }

    /// Lets the threads that wait have a turn.
    pub fn share(&self) {
        if self.0.waiters.load(Relaxed) != 0 {
            self.lend(|| {});
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.release();
    }
}
