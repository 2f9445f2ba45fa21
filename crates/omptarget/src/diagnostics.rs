//! What the runtime can do about an error: warn, report it and return a failure, or stop the program.

use std::fmt::Display;

use omprtl_amdgpu::events;
use omprtl_amdgpu::log::print_line;
use omprtl_amdgpu::settings::{Policy, policy};
use omprtl_amdgpu::source::Location;

/// Returns an error about what the program asked for, with a formatted message.
macro_rules! fail {
    ($($format:tt)*) => {
        return Err(omprtl_amdgpu::error!(InvalidArgument, $($format)*))
    };
}
pub(crate) use fail;

#[cold]
pub fn warn(message: impl Display) {
    print_line(format_args!("omptarget warning: {message}"));
}

/// Explains why a routine returns a failure to its caller.
#[cold]
pub fn report(message: impl Display) {
    print_line(format_args!("omptarget error: {message}"));
}

/// Stops the program, as a construct has no way to return a failure.
#[cold]
pub fn fatal(location: Location, message: impl Display) -> ! {
    // SAFETY: a null stream means all of them. What the program printed so far is kept.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    match location.position() {
        position if position.is_known() => report(format_args!("{position}: {message}")),
        _ => report(message),
    }
    let reason = match policy() {
        Policy::Mandatory => " while offloading is mandatory",
        _ => "",
    };
    print_line(format_args!(
        "omptarget fatal error 1: failure of target construct{reason}"
    ));
    events::finish();
    std::process::abort()
}
