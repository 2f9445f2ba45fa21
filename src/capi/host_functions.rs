//! The thread that runs one stream's host functions, and waiting for all of them.

use std::cell::Cell;
use std::collections::{BTreeSet, VecDeque};
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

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
/// Spares other programs a look at `RUNNING` in every call.
static ANY_HAS_RUN: AtomicBool = AtomicBool::new(false);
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
    ANY_HAS_RUN.load(Relaxed) && RUNNING.get().is_some_and(|(running, _)| running == stream)
}

/// Waits for a stream's work, runs its calls in order, and ends when there are no more.
pub(super) struct Worker(Arc<(Mutex<Stage>, Condvar)>);

enum Stage {
    Running(VecDeque<Call>),
    /// With the stream that it was lent.
    Ended(Option<PooledStream>),
}

impl Worker {
    pub fn start(stream: usize, work: Option<PooledStream>, first: Call) -> Result<Self> {
        let shared = Arc::new((Mutex::new(Stage::Running([first].into())), Condvar::new()));
        let worker = Self(shared.clone());
        gpu::spawn(c"omprtl-callback", move || worker.run(stream, work))?;
        Ok(Self(shared))
    }

    fn run(&self, stream: usize, mut work: Option<PooledStream>) {
        let (stage, ended) = &*self.0;
        loop {
            let mut stage = lock(stage);
            let Stage::Running(calls) = &mut *stage else {
                return;
            };
            let Some(call) = calls.pop_front() else {
                *stage = Stage::Ended(work);
                return ended.notify_all();
            };
            drop(stage);
            let status = guard(|| super::stream::finish(&mut work));
            ANY_HAS_RUN.store(true, Relaxed);
            RUNNING.set(Some((stream, call.ticket)));
            let context = std::ptr::with_exposed_provenance_mut(call.context);
            // SAFETY: `Call::new` was promised that this call is sound.
            unsafe { (call.function)(status, context) };
        }
    }

    /// Gives the call back if the thread has ended.
    pub fn add(&self, call: Call) -> Option<Call> {
        match &mut *lock(&self.0.0) {
            Stage::Running(calls) => calls.push_back(call),
            Stage::Ended(_) => return Some(call),
        }
        None
    }

    pub fn is_finished(&self) -> bool {
        matches!(*lock(&self.0.0), Stage::Ended(_))
    }

    /// Waits for the calls, and takes the stream back.
    pub fn join(self) -> Option<PooledStream> {
        let (stage, ended) = &*self.0;
        let mut stage = lock(stage);
        loop {
            match &mut *stage {
                Stage::Ended(work) => return work.take(),
                Stage::Running(_) => {
                    stage = ended.wait(stage).unwrap_or_else(PoisonError::into_inner)
                }
            }
        }
    }
}
