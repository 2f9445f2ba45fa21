//! Errors, and the two things that a construct can do about one: warn or stop the program.

use std::fmt::{self, Display};

use omprtl_amdgpu::ErrorKind;
use omprtl_amdgpu::log::print_line;

use crate::source::Location;

/// A message that names the cause and, where there is one, the remedy.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    message: String,
    /// Set if it comes from the plugin's core.
    kind: Option<ErrorKind>,
}

pub type Result<T = ()> = std::result::Result<T, Error>;

impl Error {
    #[cold]
    pub fn new(message: impl Display) -> Self {
        Self(Box::new(Details {
            message: message.to_string(),
            kind: None,
        }))
    }

    /// The address that a kernel could not access, if that is what went wrong.
    pub fn fault_address(&self) -> Option<u64> {
        match self.0.kind {
            Some(ErrorKind::Fault { address }) => address,
            _ => None,
        }
    }

    /// Whether an image was refused before any of it ran.
    pub fn is_incompatible(&self) -> bool {
        self.0.kind == Some(ErrorKind::Incompatible)
    }

    pub fn is_out_of_memory(&self) -> bool {
        self.0.kind == Some(ErrorKind::OutOfMemory)
    }
}

impl From<omprtl_amdgpu::Error> for Error {
    #[cold]
    fn from(error: omprtl_amdgpu::Error) -> Self {
        Self(Box::new(Details {
            message: error.to_string(),
            kind: Some(error.kind()),
        }))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

/// Returns an [`Error`] with a formatted message.
macro_rules! fail {
    ($($format:tt)*) => {
        return Err($crate::failure::Error::new(format_args!($($format)*)))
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
    let mandatory = crate::settings::policy() == crate::settings::Policy::Mandatory;
    let reason = if mandatory {
        " while offloading is mandatory"
    } else {
        ""
    };
    print_line(format_args!(
        "omptarget fatal error 1: failure of target construct{reason}"
    ));
    omprtl_amdgpu::events::finish();
    std::process::abort()
}
