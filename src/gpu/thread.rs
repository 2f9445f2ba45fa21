//! Threads that never take the program's signals.
//!
//! A signal sent to a process goes to any thread that does not block it. A program that collects
//! its signals with `sigwait` would be killed if one of our threads, or HSA's, took one.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex};

use crate::sync::lock;
use crate::{Result, catch_panic, error};

type Body = (&'static CStr, Box<dyn FnOnce() + Send>);

/// Dropping it leaves the thread running.
pub struct Thread<T> {
    handle: Option<libc::pthread_t>,
    result: Arc<Mutex<Option<T>>>,
}

impl<T> Thread<T> {
    /// Waits for the thread, and gives its result unless it panicked.
    pub fn join(mut self) -> Option<T> {
        // SAFETY: the thread has been neither joined nor detached, and now never will be again.
        unsafe { libc::pthread_join(self.handle.take()?, std::ptr::null_mut()) };
        lock(&self.result).take()
    }
}

impl<T> Drop for Thread<T> {
    fn drop(&mut self) {
        // SAFETY: while the handle is here, the thread has been neither joined nor detached.
        self.handle
            .map(|handle| unsafe { libc::pthread_detach(handle) });
    }
}

/// Starts a thread with all signals blocked.
///
/// Both sides of `std::thread::spawn` take the dynamic loader's lock, so a thread started that way
/// would not run until the end of a constructor that is waiting for it.
pub fn spawn<T: Send + 'static>(
    name: &'static CStr,
    body: impl FnOnce() -> T + Send + 'static,
) -> Result<Thread<T>> {
    extern "C" fn run(body: *mut c_void) -> *mut c_void {
        // SAFETY: this is the box that `spawn` gave to this thread alone.
        let (name, body) = *unsafe { Box::from_raw(body.cast::<Body>()) };
        // SAFETY: the name is a C string. One that is too long is only ignored.
        unsafe { libc::pthread_setname_np(libc::pthread_self(), name.as_ptr()) };
        let _: Result<()> = catch_panic(|| {
            body();
            Ok(())
        });
        std::ptr::null_mut()
    }
    let result = Arc::new(Mutex::new(None));
    let place = Arc::clone(&result);
    let body = Box::into_raw(Box::<Body>::new((
        name,
        Box::new(move || *lock(&place) = Some(body())),
    )));
    let mut handle = 0;
    // SAFETY: `run` expects this box, and takes it over if the thread starts.
    let start = || unsafe { libc::pthread_create(&mut handle, std::ptr::null(), run, body.cast()) };
    match with_signals_blocked(start) {
        0 => Ok(Thread {
            handle: Some(handle),
            result,
        }),
        code => {
            // SAFETY: no thread has taken the box.
            drop(unsafe { Box::from_raw(body) });
            let cause = std::io::Error::from_raw_os_error(code);
            Err(error!(OutOfMemory, "cannot start a thread: {cause}"))
        }
    }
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
