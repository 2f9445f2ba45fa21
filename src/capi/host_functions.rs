//! The thread that runs one stream's host functions, and waiting for all of them.

use std::cell::Cell;
use std::collections::{BTreeSet, VecDeque};
use std::ffi::c_void;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::JoinHandle;

use super::boundary::{guard, omprtl_status};
use crate::sync::lock;
use crate::{PooledStream, Result, gpu};

pub(super) type Function = unsafe extern "C" fn(omprtl_status, *mut c_void);

/// The calls of all streams, numbered in the order in which they were asked for.
struct Tickets {
    issued: u64,
    unfinished: BTreeSet<u64>,
}

static TICKETS: Mutex<Tickets> = Mutex::new(Tickets {
    issued: 0,
    unfinished: BTreeSet::new(),
});
static CALL_ENDED: Condvar = Condvar::new();

thread_local! {
    /// While a host function runs on this thread: its stream's ID, and its ticket.
    static RUNNING: Cell<Option<(usize, u64)>> = const { Cell::new(None) };
}

/// Counts as unfinished until it is dropped.
pub(super) struct Call {
    function: Function,
    context: usize,
    ticket: u64,
}

impl Call {
    /// # Safety
    /// `function` may be called with `context` on any thread.
    pub unsafe fn new(function: Function, context: *mut c_void) -> Self {
        let mut tickets = lock(&TICKETS);
        let ticket = tickets.issued;
        tickets.issued += 1;
        tickets.unfinished.insert(ticket);
        Self {
            function,
            context: context.expose_provenance(),
            ticket,
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        lock(&TICKETS).unfinished.remove(&self.ticket);
        CALL_ENDED.notify_all();
    }
}

/// Waits for the host functions that have been asked for. One of them waits only for earlier
/// ones, so that no two wait for each other.
pub(super) fn wait_for_all() -> Result {
    gpu::runtime::check_not_forked()?;
    let tickets = lock(&TICKETS);
    let end = RUNNING.get().map_or(tickets.issued, |(_, own)| own);
    let has_earlier =
        |tickets: &mut Tickets| tickets.unfinished.first().is_some_and(|&first| first < end);
    drop(
        CALL_ENDED
            .wait_while(tickets, has_earlier)
            .unwrap_or_else(PoisonError::into_inner),
    );
    Ok(())
}

/// Whether this thread runs a host function of the stream with this ID.
#[inline]
pub(super) fn is_inside(stream: usize) -> bool {
    RUNNING.get().is_some_and(|(running, _)| running == stream)
}

/// Waits for a stream's work, runs its calls in order, and ends when there are no more.
pub(super) struct Worker {
    /// `None` once the thread takes no more.
    calls: Arc<Mutex<Option<VecDeque<Call>>>>,
    thread: JoinHandle<Option<PooledStream>>,
}

impl Worker {
    pub fn start(stream: usize, mut work: Option<PooledStream>, first: Call) -> Result<Self> {
        let calls = Arc::new(Mutex::new(Some(VecDeque::from([first]))));
        let shared = calls.clone();
        let next = move || {
            let mut calls = lock(&shared);
            calls.as_mut()?.pop_front().or_else(|| {
                *calls = None;
                None
            })
        };
        let thread = gpu::spawn("omprtl-host-call", move || {
            while let Some(call) = next() {
                let status = guard(|| super::stream::finish(&mut work));
                RUNNING.set(Some((stream, call.ticket)));
                // SAFETY: `Call::new` was promised that this call is sound.
                unsafe {
                    (call.function)(status, std::ptr::with_exposed_provenance_mut(call.context))
                };
            }
            work
        })?;
        Ok(Self { calls, thread })
    }

    /// Gives the call back if the thread is ending.
    pub fn add(&self, call: Call) -> Option<Call> {
        match &mut *lock(&self.calls) {
            Some(calls) => calls.push_back(call),
            None => return Some(call),
        }
        None
    }

    pub fn is_finished(&self) -> bool {
        lock(&self.calls).is_none()
    }

    /// Waits for the calls. Gives the stream's work back if that failed.
    pub fn join(self) -> Option<PooledStream> {
        self.thread.join().ok().flatten()
    }
}
