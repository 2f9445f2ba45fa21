//! Statuses, the panic guard, and the checks on what C passes in.

use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::{ptr, slice};

use crate::{Error, ErrorKind, Result, ThreadSlot, catch_panic, error};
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

/// An output parameter.
pub(super) struct Output<'a, T>(&'a mut MaybeUninit<T>);

impl From<ErrorKind> for omprtl_status {
    fn from(kind: ErrorKind) -> Self {
        match kind {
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
            ErrorKind::File => OMPRTL_ERROR_FILE,
        }
    }
}

thread_local!(static LAST_ERROR: ThreadSlot<CString> = const { ThreadSlot::new() });

pub(super) fn last_error() -> *const c_char {
    let Some(message) = ThreadSlot::take(&LAST_ERROR) else {
        return c"".as_ptr();
    };
    // The text is on the heap, so moving the string leaves it in place.
    let text = message.as_ptr();
    ThreadSlot::replace(&LAST_ERROR, message);
    text
}

/// The body of every export that can fail.
#[inline]
pub(super) fn guard(body: impl FnOnce() -> Result) -> omprtl_status {
    catch_panic(body).map_or_else(remember, |()| OMPRTL_SUCCESS)
}

#[cold]
fn remember(error: Error) -> omprtl_status {
    ThreadSlot::replace(&LAST_ERROR, c_string(&error.to_string()));
    error.kind().into()
}

pub(super) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

#[inline]
pub(super) fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| error!(InvalidArgument, "{name} is NULL"))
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
        return Err(error!(
            InvalidArgument,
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
    // SAFETY: the caller says that a pointer that is not null is to a C string.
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
        return Err(error!(InvalidArgument, "{name} cannot be {count} long"));
    }
    // SAFETY: the caller says that a pointer that is not null is to `count` elements.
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
