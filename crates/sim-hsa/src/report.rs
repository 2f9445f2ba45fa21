//! Messages on standard error.

use std::fmt::Display;

pub use sim_gpu::report::print;
use sim_gpu::stats::Counter;

use crate::stats;
use crate::status::Status;

/// Reports something that would go wrong on a real GPU.
#[cold]
pub fn error(message: impl Display) {
    stats::add(Counter::Errors, 1);
    sim_gpu::report::error(message);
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
