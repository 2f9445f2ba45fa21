//! Threads that never take the program's signals.
//!
//! A signal sent to a process goes to any thread that does not block it. A program that collects
//! its signals with `sigwait` would be killed if one of our threads, or HSA's, took one.

use std::mem::MaybeUninit;
use std::thread::JoinHandle;

use crate::{Result, error};

/// Starts a thread with all signals blocked.
pub fn spawn<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    with_signals_blocked(|| std::thread::Builder::new().name(name.into()).spawn(body))
        .map_err(|cause| error!(OutOfMemory, "cannot start a thread: {cause}"))
}

/// Threads that `body` starts inherit the mask.
pub(super) fn with_signals_blocked<T>(body: impl FnOnce() -> T) -> T {
    struct Restore(libc::sigset_t);
    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the set is the one that `pthread_sigmask` gave.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
        }
    }
    let (mut all, mut earlier) = (MaybeUninit::zeroed(), MaybeUninit::zeroed());
    // SAFETY: both sets are valid places, and a zeroed set is a valid value.
    let _restore = unsafe {
        libc::sigfillset(all.as_mut_ptr());
        // A thread causes these itself. Blocking them would only bypass the program's handlers.
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE] {
            libc::sigdelset(all.as_mut_ptr(), fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), earlier.as_mut_ptr());
        Restore(earlier.assume_init())
    };
    body()
}
