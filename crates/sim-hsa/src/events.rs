//! The one thread that runs the program's callbacks, as in ROCr.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use sim_gpu::aql::Condition;
use sim_gpu::thread;

use crate::signal::{Held, spin_while};
use crate::status::Status;
use crate::{lock, report};

#[derive(Default)]
pub struct Events {
    state: Mutex<State>,
    /// Counts what the thread must look at: new work, and changes of watched signals.
    changes: AtomicU64,
    sleeping: AtomicBool,
    changed: Condvar,
    fault_handlers: Mutex<Vec<FaultHandler>>,
}

#[derive(Default)]
struct State {
    started: bool,
    tasks: VecDeque<Box<dyn FnOnce() + Send>>,
    watches: VecDeque<Watch>,
}

/// An asynchronous signal handler.
pub struct Watch {
    pub signal: Held,
    pub condition: Condition,
    /// Gets the signal's value and `data`, and returns whether to go on watching.
    pub handler: extern "C" fn(i64, usize) -> bool,
    pub data: usize,
}

/// `hsa_amd_event_t`, holding a memory fault.
#[repr(C)]
pub struct FaultEvent {
    /// `HSA_AMD_GPU_MEMORY_FAULT_EVENT` is 0.
    pub event_type: u32,
    pub agent: u64,
    pub address: u64,
    pub reasons: u32,
}

#[derive(Clone, Copy)]
pub struct FaultHandler {
    pub callback: extern "C" fn(&FaultEvent, usize) -> Status,
    pub data: usize,
}

impl Events {
    pub fn watch(&'static self, watch: Watch) {
        self.change(|state| state.watches.push_back(watch));
    }

    pub fn post(&'static self, task: impl FnOnce() + Send + 'static) {
        self.change(|state| state.tasks.push_back(Box::new(task)));
    }

    /// A watched signal has changed.
    pub fn wake(&self) {
        self.changes.fetch_add(1, SeqCst);
        if self.sleeping.load(SeqCst) {
            // The thread holds the lock until it really sleeps.
            drop(lock(&self.state));
            self.changed.notify_one();
        }
    }

    fn change(&'static self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        if !std::mem::replace(&mut state.started, true) {
            thread::spawn(c"sim-events", || self.serve());
        }
        drop(state);
        self.wake();
    }

    fn serve(&self) {
        let mut state = lock(&self.state);
        loop {
            let seen = self.changes.load(SeqCst);
            let due = state.watches.iter().enumerate().find_map(|(index, watch)| {
                let value = watch.signal.load();
                watch.condition.holds(value).then_some((index, value))
            });
            if let Some(task) = state.tasks.pop_front() {
                drop(state);
                task();
                state = lock(&self.state);
            } else if let Some((index, value)) = due {
                let watch = state.watches.remove(index);
                drop(state);
                let kept = watch.filter(|watch| (watch.handler)(value, watch.data));
                state = lock(&self.state);
                state.watches.extend(kept);
            } else {
                drop(state);
                self.await_change(seen);
                state = lock(&self.state);
            }
        }
    }

    fn await_change(&self, seen: u64) {
        let unchanged = || self.changes.load(SeqCst) == seen;
        if spin_while(Duration::MAX, unchanged) {
            let state = lock(&self.state);
            self.sleeping.store(true, SeqCst);
            drop(self.changed.wait_while(state, |_| unchanged()));
            self.sleeping.store(false, SeqCst);
        }
    }

    pub fn add_fault_handler(&self, handler: FaultHandler) {
        lock(&self.fault_handlers).push(handler);
    }

    pub fn forget_fault_handlers(&self) {
        lock(&self.fault_handlers).clear();
    }

    /// Every handler hears of the fault. The process ends unless one accepts it.
    pub fn raise(&'static self, fault: FaultEvent) {
        self.post(move || {
            let handlers = lock(&self.fault_handlers).clone();
            let mut accepted = false;
            for handler in handlers {
                accepted |= (handler.callback)(&fault, handler.data) == Status::SUCCESS;
            }
            if !accepted {
                report::abort();
            }
        });
    }
}
