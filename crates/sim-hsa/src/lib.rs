//! An HSA runtime library whose GPUs are simulated.
//!
//! It follows ROCr's headers and source, and refuses with a report what ROCr forbids or mishandles.
//! The only interface is the C one, in `api`.

mod api;
mod config;
mod events;
mod loader;
mod memory;
mod model;
mod queue;
mod report;
mod runtime;
mod signal;
mod stats;
mod status;
mod thread;
mod topology;
mod work;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic aborts the process, so no poisoned lock is ever seen for long.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
