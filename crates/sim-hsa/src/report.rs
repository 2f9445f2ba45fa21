//! Messages on standard error.

use std::fmt::Display;
use std::io::Write;

use crate::stats::{self, Counter};
use crate::status::Status;

/// One write for the whole message, so that threads do not interleave.
pub fn print(message: impl Display) {
    let text = format!("omprtl-sim: {message}\n");
    // With standard error closed there is nobody to tell.
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// Reports something that would go wrong on a real GPU.
#[cold]
pub fn error(message: impl Display) {
    stats::add(Counter::Errors, 1);
    print(format_args!("error: {message}"));
}

/// Reports a misuse of a function that can fail, and gives the status to fail with.
#[cold]
pub fn refuse(status: Status, message: impl Display) -> Status {
    error(message);
    status
}

/// Reports a misuse of a function that has no way to fail.
#[cold]
pub fn fatal(message: impl Display) -> ! {
    error(message);
    abort()
}

pub fn abort() -> ! {
    stats::write_file();
    std::process::abort()
}
