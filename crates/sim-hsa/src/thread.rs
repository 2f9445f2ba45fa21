//! Threads that never need the dynamic loader's lock.
//!
//! A library's constructor holds that lock while it waits for the kernels that it launches, and
//! `std::thread` takes it to register destructors of thread-local variables.

use std::ffi::{CStr, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use crate::report;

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
        let started = libc::pthread_create(&mut thread, ptr::null(), run, start.cast()) == 0;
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
        report::fatal("cannot start a thread");
    }
}

extern "C" fn run(start: *mut c_void) -> *mut c_void {
    // SAFETY: this is the box that `try_spawn` made, and its name is a C string.
    let start = unsafe {
        let start = Box::from_raw(start.cast::<Start>());
        libc::pthread_setname_np(libc::pthread_self(), start.name.as_ptr());
        start
    };
    catch_unwind(AssertUnwindSafe(start.body)).unwrap_or_else(|_| report::abort());
    ptr::null_mut()
}
