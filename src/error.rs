//! The one error type of the core.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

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
    /// A kernel faulted or trapped, which leaves its device unusable.
    Fault {
        address: Option<u64>,
    },
    /// This process is a child forked after the GPU was first used.
    Forked,
    /// Any other failure of an HSA call.
    Hsa,
}

/// Pointer-sized, so that results on the launch path stay in registers.
#[derive(Clone, Debug)]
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

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl std::error::Error for Error {}

impl From<crate::image::Error> for Error {
    fn from(error: crate::image::Error) -> Self {
        Self::new(ErrorKind::InvalidImage, error)
    }
}

/// `error!(Kind, "format", ...)` makes an [`Error`].
macro_rules! error {
    ($kind:ident, $($message:tt)*) => {
        $crate::Error::new($crate::ErrorKind::$kind, format_args!($($message)*))
    };
}
pub(crate) use error;
