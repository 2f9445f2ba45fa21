//! Where warnings go. The core is silent until a front end gives it somewhere to write.

use std::fmt;
use std::io::Write;
use std::sync::RwLock;

use crate::sync::{read, write};

static SINK: RwLock<Option<fn(&str)>> = RwLock::new(None);

pub fn set_sink(sink: Option<fn(&str)>) {
    *write(&SINK) = sink;
}

/// The sink of the OpenMP front ends.
pub fn warn_on_stderr(message: &str) {
    print_line(format_args!("omprtl warning: {message}"));
}

#[cold]
pub fn warn(message: impl fmt::Display) {
    let sink = *read(&SINK);
    if let Some(sink) = sink {
        sink(&message.to_string());
    }
}

/// Writes a line to stderr in one piece, so that threads do not interleave. A closed stderr is
/// no reason to fail.
#[cold]
pub fn print_line(line: impl fmt::Display) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}
