//! The version, messages and the log.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::RwLock;

use super::boundary::{c_string, enum_number, last_error, omprtl_status};
use crate::log;
use crate::sync::{read, write};

/// Receives a warning. It may run on any thread, and must not call this library.
pub type omprtl_log_callback =
    Option<unsafe extern "C" fn(message: *const c_char, context: *mut c_void)>;

/// The callback and the address of its context.
static LOG: RwLock<(omprtl_log_callback, usize)> = RwLock::new((None, 0));

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The enumerator's name, such as "OMPRTL_ERROR_LIMIT", or "unknown status".
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_status_name(status: MaybeUninit<omprtl_status>) -> *const c_char {
    const NAMES: &[&CStr] = &[
        c"OMPRTL_SUCCESS",
        c"OMPRTL_ERROR_INVALID_ARGUMENT",
        c"OMPRTL_ERROR_NO_DEVICE",
        c"OMPRTL_ERROR_INVALID_IMAGE",
        c"OMPRTL_ERROR_INCOMPATIBLE",
        c"OMPRTL_ERROR_NOT_FOUND",
        c"OMPRTL_ERROR_OUT_OF_MEMORY",
        c"OMPRTL_ERROR_LIMIT",
        c"OMPRTL_ERROR_FAULT",
        c"OMPRTL_ERROR_FORKED",
        c"OMPRTL_ERROR_HSA",
        c"OMPRTL_ERROR_FILE",
        c"OMPRTL_ERROR_INTERNAL",
    ];
    NAMES
        .get(enum_number(status) as usize)
        .unwrap_or(&c"unknown status")
        .as_ptr()
}

/// The message of this thread's latest error, or "". It is valid until the thread's next error.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_last_error() -> *const c_char {
    last_error()
}

/// Sends warnings, such as of a junk setting, to `callback`. NULL, the default, drops them.
/// Once this returns, the earlier callback is no longer running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_set_log_callback(
    callback: omprtl_log_callback,
    context: *mut c_void,
) {
    *write(&LOG) = (callback, context.expose_provenance());
    log::set_sink(Some(|message| {
        if let (Some(callback), context) = *read(&LOG) {
            // SAFETY: the user gave this pair, and cannot withdraw it while the lock is held.
            unsafe {
                callback(
                    c_string(message).as_ptr(),
                    std::ptr::with_exposed_provenance_mut(context),
                )
            };
        }
    }));
}
