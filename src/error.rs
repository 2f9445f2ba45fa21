//! The one error type of the core and its front ends, and the one way that a panic is stopped.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// What a caller may want to tell apart. The message says the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// No usable HSA library, or no GPU.
    NoDevice,
    InvalidArgument,
    /// The bytes are not a well-formed code object.
    InvalidImage,
    /// The code object is sound, but this device or this ROCm cannot run it.
    Incompatible,
    /// No kernel or variable has that name.
    NotFound,
    OutOfMemory,
    /// A launch asks for more than the kernel or the device allows.
    Limit,
    /// A kernel faulted or trapped, which leaves its device unusable. A GPU gives the address of
    /// the page, not of the byte.
    Fault {
        address: Option<u64>,
    },
    /// This process is a child forked after the GPU was first used.
    Forked,
    /// Any other failure of an HSA call.
    Hsa,
    /// A file could not be read.
    File,
    /// A bug of ours.
    Internal,
}

/// A kind, and a message that names the cause and any remedy. It is pointer-sized, so that
/// results on the launch path stay in registers.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.1)]
pub struct Error(Box<(ErrorKind, String)>);

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new((kind, message.to_string())))
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// Puts what was being done in front of the message.
    #[cold]
    pub fn context(self, action: impl fmt::Display) -> Self {
        Self::new(self.kind(), format_args!("{action}: {self}"))
    }
}

/// `error!(Kind, "format", ...)` makes an [`Error`].
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)*) => {
        $crate::Error::new($crate::ErrorKind::$kind, format_args!($($message)*))
    };
}

/// Runs the body of a function that C calls. A panic becomes an error, which the front end reports
/// like any other.
#[inline(always)]
pub fn catch_panic<T, E: From<Error>>(body: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| {
        Err(error!(
            Internal,
            "omprtl panicked, which is a bug; please report it"
        )
        .into())
    })
}
