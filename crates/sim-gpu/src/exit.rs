//! The end of the process.

use std::ffi::{c_int, c_void};

use crate::config::Config;

/// Gets the exit status.
pub type Handler = extern "C" fn(c_int, *mut c_void);

unsafe extern "C" {
    fn on_exit(handler: Handler, argument: *mut c_void) -> c_int;
}

/// For a destructor of a library that is never unloaded: has `handler` run after every other
/// library's destructors, which may still use a GPU.
pub fn after_all_destructors(handler: Handler) {
    // SAFETY: registering has no preconditions.
    unsafe { on_exit(handler, std::ptr::null_mut()) };
}

/// A checked run fails after a report, even if the program made light of it.
pub fn fail_if_checks_did(config: &Config, exit_status: c_int, errors: u64) {
    if config.check && exit_status == 0 && errors > 0 {
        // SAFETY: flushes every stream, which is all that `exit` had left to do.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(1);
        }
    }
}
