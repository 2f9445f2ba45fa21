//! Threads that never need the dynamic loader's lock, and take none of the program's signals.
//!
//! A library's constructor holds that lock while it waits for the kernels that it launches, and
//! `std::thread` takes it to register destructors of thread-local variables.

use std::ffi::{CStr, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use crate::{leaks, report};

struct Start {
    name: &'static CStr,
    body: Box<dyn FnOnce() + Send>,
}

/// Starts a thread whose panic ends the process, since waiters would otherwise hang.
pub fn try_spawn(name: &'static CStr, body: Box<dyn FnOnce() + Send>) -> bool {
    let start = Box::into_raw(Box::new(Start { name, body }));
    let mut thread = 0;
    // SAFETY: `start` passes to the new thread, or is taken back if there is none.
    unsafe {
        let started = with_signals_blocked(|| {
            libc::pthread_create(&mut thread, ptr::null(), run, start.cast()) == 0
        });
        if started {
            libc::pthread_detach(thread);
        } else {
            drop(Box::from_raw(start));
        }
        started
    }
}

pub fn spawn(name: &'static CStr, body: impl FnOnce() + Send + 'static) {
    if !try_spawn(name, Box::new(body)) {
        report::error("cannot start a thread");
        std::process::abort();
    }
}

/// Asks Linux, from 6.12 on, to run this thread as soon as it wakes, though for no larger a share
/// of the time. A thread that spins for its result would otherwise first use up its time slice.
pub fn wake_promptly() {
    const SHORTEST_SLICE_NANOSECONDS: u64 = 100_000;
    let size = size_of::<libc::sched_attr>();
    // SAFETY: the structure is integers, has the size given, and describes only this thread.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0
            && attributes.sched_policy == libc::SCHED_OTHER as u32
        {
            attributes.sched_runtime = SHORTEST_SLICE_NANOSECONDS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

/// A new thread inherits the mask. Faults stay unblocked, so that their handlers still run.
fn with_signals_blocked<T>(action: impl FnOnce() -> T) -> T {
    // SAFETY: zeroed sets are valid, and only this thread's mask changes, for a moment.
    unsafe {
        let [mut blocked, mut before]: [libc::sigset_t; 2] = std::mem::zeroed();
        libc::sigfillset(&mut blocked);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut before);
        let outcome = action();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        outcome
    }
}

extern "C" fn run(start: *mut c_void) -> *mut c_void {
    // SAFETY: this is the box that `try_spawn` made, and its name is a C string.
    let start = unsafe {
        let start = Box::from_raw(start.cast::<Start>());
        libc::pthread_setname_np(libc::pthread_self(), start.name.as_ptr());
        start
    };
    // Kept on this stack for as long as the thread runs, for a leak checker to find.
    let table = leaks::thread_storage_table();
    std::hint::black_box(&table);
    catch_unwind(AssertUnwindSafe(start.body)).unwrap_or_else(|_| std::process::abort());
    std::hint::black_box(&table);
    ptr::null_mut()
}
