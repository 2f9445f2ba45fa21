//! Statuses, the panic guard, and the checks on what C passes in.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, slice};

use crate::{ErrorKind, image};
use omprtl_status::*;

#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum omprtl_status {
    OMPRTL_SUCCESS = 0,
    /// A NULL pointer, an unknown address, or kernel arguments that do not match the kernel.
    OMPRTL_ERROR_INVALID_ARGUMENT = 1,
    /// There is no usable HSA library or no GPU, or no device has that number.
    OMPRTL_ERROR_NO_DEVICE = 2,
    /// The bytes are not a well-formed code object.
    OMPRTL_ERROR_INVALID_IMAGE = 3,
    /// The code object is sound, but the device or its ROCm cannot run it.
    OMPRTL_ERROR_INCOMPATIBLE = 4,
    /// There is no such kernel, variable, argument or allocation, or that figure is not known.
    OMPRTL_ERROR_NOT_FOUND = 5,
    OMPRTL_ERROR_OUT_OF_MEMORY = 6,
    /// A launch asks for more than the kernel or the device allows.
    OMPRTL_ERROR_LIMIT = 7,
    /// A kernel faulted or trapped. Its device stays unusable in this process.
    OMPRTL_ERROR_FAULT = 8,
    /// This process was forked after its parent had used a GPU.
    OMPRTL_ERROR_FORKED = 9,
    /// An HSA call failed in another way.
    OMPRTL_ERROR_HSA = 10,
    /// A file could not be read.
    OMPRTL_ERROR_FILE = 11,
    /// A bug in this library.
    OMPRTL_ERROR_INTERNAL = 12,
}

#[derive(Clone)]
pub(super) struct Failure(Box<(omprtl_status, String)>);

pub(super) type Result<T = ()> = std::result::Result<T, Failure>;

/// An output parameter.
pub(super) struct Output<'a, T>(&'a mut MaybeUninit<T>);

impl Failure {
    #[cold]
    pub fn new(status: omprtl_status, message: impl Display) -> Self {
        Self(Box::new((status, message.to_string())))
    }

    #[cold]
    pub fn context(self, action: impl Display) -> Self {
        Self::new(self.0.0, format_args!("{action}: {}", self.0.1))
    }
}

/// `failure!(STATUS, "format", ...)` makes a [`Failure`].
macro_rules! failure {
    ($status:ident, $($message:tt)*) => {
        $crate::capi::boundary::Failure::new($crate::capi::boundary::omprtl_status::$status, format_args!($($message)*))
    };
}
pub(super) use failure;

impl From<crate::Error> for Failure {
    #[cold]
    fn from(error: crate::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::NoDevice => OMPRTL_ERROR_NO_DEVICE,
            ErrorKind::InvalidArgument => OMPRTL_ERROR_INVALID_ARGUMENT,
            ErrorKind::InvalidImage => OMPRTL_ERROR_INVALID_IMAGE,
            ErrorKind::Incompatible => OMPRTL_ERROR_INCOMPATIBLE,
            ErrorKind::NotFound => OMPRTL_ERROR_NOT_FOUND,
            ErrorKind::OutOfMemory => OMPRTL_ERROR_OUT_OF_MEMORY,
            ErrorKind::Limit => OMPRTL_ERROR_LIMIT,
            ErrorKind::Fault { .. } => OMPRTL_ERROR_FAULT,
            ErrorKind::Forked => OMPRTL_ERROR_FORKED,
            ErrorKind::Hsa => OMPRTL_ERROR_HSA,
            ErrorKind::Internal => OMPRTL_ERROR_INTERNAL,
        };
        Self::new(status, error)
    }
}

impl From<image::Error> for Failure {
    fn from(error: image::Error) -> Self {
        match error {
            image::Error::NoSuchKernel(_) => Self::new(OMPRTL_ERROR_NOT_FOUND, error),
            _ => Self::new(OMPRTL_ERROR_INVALID_IMAGE, error),
        }
    }
}

thread_local! {
    static LAST_ERROR: RefCell<Option<CString>> = const { RefCell::new(None) };
}

pub(super) fn last_error() -> *const c_char {
    // The thread's storage is gone by the time that `atexit` handlers run.
    LAST_ERROR
        .try_with(|last| last.borrow().as_deref().unwrap_or_default().as_ptr())
        .unwrap_or(c"no message is kept while the thread exits".as_ptr())
}

/// The body of every export that can fail.
#[inline]
pub(super) fn guard(body: impl FnOnce() -> Result) -> omprtl_status {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => OMPRTL_SUCCESS,
        Ok(Err(failure)) => remember(failure),
        Err(_) => remember(failure!(
            OMPRTL_ERROR_INTERNAL,
            "omprtl panicked, which is a bug; please report it"
        )),
    }
}

#[cold]
fn remember(failure: Failure) -> omprtl_status {
    let (status, message) = *failure.0;
    let _ = LAST_ERROR.try_with(|last| last.replace(Some(c_string(&message))));
    status
}

pub(super) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

#[inline]
pub(super) fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| failure!(OMPRTL_ERROR_INVALID_ARGUMENT, "{name} is NULL"))
}

impl<'a, T> Output<'a, T> {
    /// Checked before the work is done, so that its result cannot be lost.
    #[inline]
    pub fn new(pointer: Option<&'a mut MaybeUninit<T>>, name: &str) -> Result<Self> {
        required(pointer, name).map(Self)
    }

    #[inline]
    pub fn set(self, value: T) -> Result {
        self.0.write(value);
        Ok(())
    }
}

/// Fills a struct that the caller may know from a later release, where it is longer.
///
/// # Safety
/// `place` is null or has room for `size` bytes.
pub(super) unsafe fn fill_struct<T>(place: *mut T, size: usize, value: T) -> Result {
    let place = required(ptr::NonNull::new(place), "the struct to fill")?;
    let Some(unknown) = size.checked_sub(size_of::<T>()) else {
        return Err(failure!(
            OMPRTL_ERROR_INVALID_ARGUMENT,
            "the size is {size}, but the struct has {} bytes; pass its sizeof",
            size_of::<T>()
        ));
    };
    // SAFETY: both writes lie within `size` bytes.
    unsafe {
        place.write(value);
        place.add(1).cast::<u8>().write_bytes(0, unknown);
    }
    Ok(())
}

/// # Safety
/// `pointer` is null or a C string that outlives the result.
pub(super) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a CStr> {
    // SAFETY: passed on to the caller.
    required(
        (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }),
        name,
    )
}

/// # Safety
/// Unless `count` is 0, `pointer` is null or points at that many elements, which outlive the result.
#[inline]
pub(super) unsafe fn array<'a, T>(pointer: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    if count > isize::MAX as usize / size_of::<T>() {
        return Err(failure!(
            OMPRTL_ERROR_INVALID_ARGUMENT,
            "{name} cannot be {count} long"
        ));
    }
    // SAFETY: passed on to the caller.
    required(
        (!pointer.is_null()).then(|| unsafe { slice::from_raw_parts(pointer, count) }),
        name,
    )
}

/// The number in an enum from C, which need not be one of its enumerators. cbindgen shows
/// `MaybeUninit<T>` as `T`.
#[inline]
pub(super) fn enum_number<T: Copy>(value: MaybeUninit<T>) -> u32 {
    const { assert!(size_of::<T>() == 4) };
    // SAFETY: C passed a 32-bit integer.
    unsafe { std::mem::transmute_copy(&value) }
}
