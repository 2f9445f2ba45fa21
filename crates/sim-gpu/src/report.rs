//! Messages on standard error.

use std::fmt::Display;
use std::io::Write;

/// One write for the whole message, so that threads do not interleave.
pub fn print(message: impl Display) {
    let text = format!("omprtl-sim: {message}\n");
    // With standard error closed there is nobody to tell.
    let _ = std::io::stderr().write_all(text.as_bytes());
}

pub fn error(message: impl Display) {
    print(format_args!("error: {message}"));
}
