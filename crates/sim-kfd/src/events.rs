//! Events, through which the GPUs wake the host's threads.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use sim_gpu::lock;
use sim_gpu::memory::{Lease, Mapping};

use crate::{Errno, INVALID, Result, require};

/// Each signal's event has a mailbox, and its ID is that mailbox's index. 0 is never used.
const MAILBOXES: u32 = 4096;
const EMPTY_MAILBOX: u64 = u64::MAX;
const FIRST_WITHOUT_MAILBOX: u32 = 1 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Signal,
    MemoryFault,
    /// One that the simulated GPUs never set, such as a hardware exception.
    Other,
}

/// The 32 bytes that a wait passes in and out for an event. A signal's first word is its age.
pub type Payload = [u64; 4];

/// `kfd_event_data`.
#[repr(C)]
pub struct Awaited {
    payload: Payload,
    _extension: u64,
    id: u32,
    _padding: u32,
}

#[derive(Default)]
pub struct Events(Mutex<State>);

#[derive(Default)]
struct State {
    events: BTreeMap<u32, Event>,
    /// No ID up to this one is free.
    taken_through: u32,
    /// The buffer that holds the mailboxes.
    page: Option<Lease>,
}

struct Event {
    kind: Kind,
    resets_itself: bool,
    is_set: bool,
    /// One more than the number of times that it was set.
    age: u64,
    fault: Payload,
    /// Each with this event's position in its list.
    waiters: Vec<(Arc<Waiter>, usize)>,
}

struct Waiter {
    woken: Condvar,
    /// Which of its events were set. Changed only under the lock.
    activated: Box<[AtomicBool]>,
    lost_an_event: AtomicBool,
}

impl Event {
    fn set(&mut self) {
        self.is_set = !self.resets_itself || self.waiters.is_empty();
        self.age += 1;
        for (waiter, position) in &self.waiters {
            waiter.activated[*position].store(true, Relaxed);
            waiter.woken.notify_one();
        }
    }
}

fn mailboxes(page: &Option<Lease>) -> &[AtomicU64] {
    // SAFETY: `set_page` checked the size, and the lease keeps the memory.
    let slice = |page: &Lease| unsafe {
        std::slice::from_raw_parts(page.0.host() as *const AtomicU64, MAILBOXES as usize)
    };
    page.as_ref().map_or(&[], slice)
}

impl Events {
    pub fn set_page(&self, page: &'static Mapping) -> Result {
        require(page.size() >= 8 * u64::from(MAILBOXES), INVALID)?;
        let mut state = lock(&self.0);
        state.page = Some(page.lease());
        for mailbox in mailboxes(&state.page) {
            mailbox.store(EMPTY_MAILBOX, Relaxed);
        }
        Ok(())
    }

    /// Returns the new event's ID.
    pub fn create(&self, kind: Kind, resets_itself: bool) -> Result<u32> {
        let mut state = lock(&self.0);
        let mut ids = match kind {
            Kind::Signal => state.taken_through + 1..MAILBOXES,
            _ => FIRST_WITHOUT_MAILBOX..u32::MAX,
        };
        let id = ids
            .find(|id| !state.events.contains_key(id))
            .ok_or(Errno(libc::ENOSPC))?;
        if kind == Kind::Signal {
            state.taken_through = id;
        }
        let event = Event {
            kind,
            resets_itself,
            is_set: false,
            age: 1,
            fault: [0; _],
            waiters: Vec::new(),
        };
        state.events.insert(id, event);
        Ok(id)
    }

    pub fn destroy(&self, id: u32) -> Result {
        let mut state = lock(&self.0);
        for (waiter, _) in state.events.remove(&id).ok_or(INVALID)?.waiters {
            waiter.lost_an_event.store(true, Relaxed);
            waiter.woken.notify_one();
        }
        state.taken_through = state.taken_through.min(id - 1);
        Ok(())
    }

    fn with_signal_event(&self, id: u32, action: impl FnOnce(&mut Event)) -> Result {
        let mut state = lock(&self.0);
        let event = state
            .events
            .get_mut(&id)
            .filter(|event| event.kind == Kind::Signal);
        event.map(action).ok_or(INVALID)
    }

    pub fn set(&self, id: u32) -> Result {
        self.with_signal_event(id, Event::set)
    }

    pub fn reset(&self, id: u32) -> Result {
        self.with_signal_event(id, |event| event.is_set = false)
    }

    /// Sets the events whose mailboxes a GPU has written: `likely` if it is one, or else all.
    pub fn interrupt(&self, likely: Option<u32>) {
        let State { events, page, .. } = &mut *lock(&self.0);
        let deliver = |id: u32, event: &mut Event| {
            let mailbox = mailboxes(page).get(id as usize);
            let has_mail =
                mailbox.is_some_and(|mailbox| mailbox.swap(EMPTY_MAILBOX, SeqCst) != EMPTY_MAILBOX);
            has_mail.then(|| event.set())
        };
        if likely
            .and_then(|id| deliver(id, events.get_mut(&id)?))
            .is_none()
        {
            for (&id, event) in events.range_mut(..MAILBOXES) {
                deliver(id, event);
            }
        }
    }

    pub fn raise_memory_fault(&self, fault: Payload) {
        let mut state = lock(&self.0);
        for event in state
            .events
            .values_mut()
            .filter(|event| event.kind == Kind::MemoryFault)
        {
            event.fault = fault;
            event.set();
        }
    }

    /// Waits for one of the events, or `all`, and returns whether that happened in time.
    pub fn wait(
        &self,
        awaited: &mut [Awaited],
        all: bool,
        timeout: Duration,
        on_sleep: impl FnOnce(),
    ) -> Result<bool> {
        let waiter = Arc::new(Waiter {
            woken: Condvar::new(),
            activated: awaited.iter().map(|_| AtomicBool::new(false)).collect(),
            lost_an_event: AtomicBool::new(false),
        });
        let mut state = lock(&self.0);
        require(
            awaited
                .iter()
                .all(|entry| state.events.contains_key(&entry.id)),
            INVALID,
        )?;
        for (position, entry) in awaited.iter().enumerate() {
            state.events.entry(entry.id).and_modify(|event| {
                let has_aged = entry.age(event).is_some_and(|age| age != event.age);
                if event.is_set || has_aged {
                    waiter.activated[position].store(true, Relaxed);
                } else {
                    event.waiters.push((waiter.clone(), position));
                }
                event.is_set &= !event.resets_itself;
            });
        }

        let is_complete = || {
            let mut activated = waiter.activated.iter().map(|flag| flag.load(Relaxed));
            if all {
                activated.all(|flag| flag)
            } else {
                activated.any(|flag| flag)
            }
        };
        let is_pending = || !is_complete() && !waiter.lost_an_event.load(Relaxed);
        if is_pending() && !timeout.is_zero() {
            on_sleep();
            let outcome = waiter
                .woken
                .wait_timeout_while(state, timeout, |_| is_pending());
            (state, _) = outcome.unwrap_or_else(PoisonError::into_inner);
        }

        let is_complete = is_complete();
        for (entry, activated) in awaited.iter_mut().zip(&waiter.activated) {
            state.events.entry(entry.id).and_modify(|event| {
                event
                    .waiters
                    .retain(|(other, _)| !Arc::ptr_eq(other, &waiter));
                if is_complete && activated.load(Relaxed) {
                    entry.answer(event);
                }
            });
        }
        require(!waiter.lost_an_event.load(Relaxed), Errno(libc::EIO))?;
        Ok(is_complete)
    }
}

impl Awaited {
    /// The age at which the caller last saw the event, if it keeps track.
    fn age(&self, event: &Event) -> Option<u64> {
        Some(self.payload[0]).filter(|&age| age != 0 && event.kind == Kind::Signal)
    }

    fn answer(&mut self, event: &Event) {
        if event.kind == Kind::MemoryFault {
            self.payload = event.fault;
        } else if self.age(event).is_some() {
            self.payload[0] = event.age;
        }
    }
}
