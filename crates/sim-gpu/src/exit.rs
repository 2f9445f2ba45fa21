//! The end of the process.

use std::ffi::{c_int, c_void};

use crate::config::Config;

/// Gets the exit status.
pub type Handler = extern "C" fn(c_int, *mut c_void);

unsafe extern "C" {
    fn on_exit(handler: Handler, argument: *mut c_void) -> c_int;
}

/// Has `handler`, of a library that is never unloaded, run at exit before all those known so far.
/// If a destructor calls this, the handler runs after every library's destructors.
pub fn register(handler: Handler) {
    // SAFETY: registering has no preconditions.
    unsafe { on_exit(handler, std::ptr::null_mut()) };
}

/// For a handler: ends the process without running any other.
pub fn at_once(exit_status: c_int) -> ! {
    // SAFETY: flushing every stream has no preconditions.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(exit_status)
    }
}

/// A checked run fails after a report, even if the program made light of it.
pub fn fail_if_checks_did(config: &Config, exit_status: c_int, errors: u64) {
    if config.check && exit_status == 0 && errors > 0 {
        at_once(1);
    }
}
