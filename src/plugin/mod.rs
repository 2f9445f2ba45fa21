//! The `__tgt_rtl_*` functions through which libomptarget 16, 17 and 18 drive a plugin.
//!
//! Their safety contract is libomptarget's: pointers are valid for what the call does with them.
//! Null, where a pointer is needed, and a wrong device number are reported as failures.
//!
//! No entry point calls another: plugins are loaded globally, so the name would bind to that of
//! the first one loaded.

mod abi;
mod devices;
mod host_version;
mod images;
mod memory;
mod selection;
mod streams;

use crate::{Result, catch_panic, error, log};

const SUCCESS: i32 = 0;
const FAILURE: i32 = -1;

/// Runs an entry point. libomptarget learns only that it failed, so the reason goes to stderr.
#[inline]
fn guard<T>(on_failure: T, body: impl FnOnce() -> Result<T>) -> T {
    catch_panic(body).unwrap_or_else(|cause| {
        log::print_line(format_args!("omprtl error: {cause}"));
        on_failure
    })
}

#[inline]
fn status(body: impl FnOnce() -> Result<()>) -> i32 {
    guard(FAILURE, || body().map(|()| SUCCESS))
}

#[inline]
fn required<T>(pointer: Option<T>, what: &str) -> Result<T> {
    pointer.ok_or_else(|| error!(InvalidArgument, "{what} is null"))
}

#[inline]
fn byte_count(size: i64) -> Result<usize> {
    size.try_into()
        .map_err(|_| error!(InvalidArgument, "the size {size} is negative"))
}
