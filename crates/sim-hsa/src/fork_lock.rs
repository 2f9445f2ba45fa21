//! The lock that ROCr holds across `fork`, and takes when it starts or shuts down.
//!
//! Prepare handlers run in the reverse order of their registration. So one that a program registered
//! before its first `hsa_init` runs under this lock, and would deadlock if it shut HSA down.

use std::cell::UnsafeCell;

use crate::report;

struct ForkLock(UnsafeCell<libc::pthread_mutex_t>);

// SAFETY: only the C library's functions for mutexes touch it, or a child that has one thread.
unsafe impl Sync for ForkLock {}

const UNLOCKED: libc::pthread_mutex_t = libc::PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

static LOCK: ForkLock = ForkLock(UnsafeCell::new(UNLOCKED));

/// Runs `action` under the lock, for the HSA function `name`.
pub fn hold<T>(name: &str, action: impl FnOnce() -> T) -> T {
    // SAFETY: the mutex is initialised.
    if unsafe { libc::pthread_mutex_lock(LOCK.0.get()) } == libc::EDEADLK {
        report::fatal(format_args!(
            "{name} was called from a fork handler that runs under ROCr's own lock, where ROCr would \
             deadlock; call pthread_atfork after the first hsa_init"
        ));
    }
    let outcome = action();
    release();
    outcome
}

pub extern "C" fn acquire() {
    // SAFETY: the mutex is initialised.
    unsafe { libc::pthread_mutex_lock(LOCK.0.get()) };
}

pub extern "C" fn release() {
    // SAFETY: the mutex is initialised, and refuses a thread that does not hold it.
    unsafe { libc::pthread_mutex_unlock(LOCK.0.get()) };
}

/// # Safety
///
/// The process must have no other thread, as in a forked child.
pub unsafe fn reset() {
    // SAFETY: no other thread can be using it.
    unsafe { LOCK.0.get().write(UNLOCKED) };
}
