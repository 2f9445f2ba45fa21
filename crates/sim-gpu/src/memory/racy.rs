//! Bulk accesses to memory that a faulty program's kernel may be using at the same time.
//!
//! A race on Rust's own accesses would be undefined behaviour, so these call the C library, through
//! pointers that the optimiser cannot see through.

use std::ffi::{c_int, c_void};
use std::hint::black_box;

unsafe extern "C" {
    fn wmemset(start: *mut u32, value: u32, count: usize) -> *mut u32;
}

/// # Safety
///
/// Both addresses must be valid for `size` bytes.
#[inline(always)]
pub unsafe fn copy(to: *mut u8, from: *const u8, size: usize) {
    type Function = unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> *mut c_void;
    // SAFETY: both ranges are valid, and they may overlap.
    unsafe { black_box(libc::memmove as Function)(to.cast(), from.cast(), size) };
}

/// # Safety
///
/// `start` must be valid for `size` bytes.
pub unsafe fn fill_bytes(start: *mut u8, value: u8, size: usize) {
    type Function = unsafe extern "C" fn(*mut c_void, c_int, usize) -> *mut c_void;
    // SAFETY: the range is valid.
    unsafe { black_box(libc::memset as Function)(start.cast(), value.into(), size) };
}

/// # Safety
///
/// `start` must be valid, and aligned, for `count` words.
pub unsafe fn fill_words(start: *mut u32, value: u32, count: usize) {
    type Function = unsafe extern "C" fn(*mut u32, u32, usize) -> *mut u32;
    // SAFETY: the range is valid, and a wide character is a word on Linux.
    unsafe { black_box(wmemset as Function)(start, value, count) };
}

/// The position of the first byte that is 0, 2 or 4, which are the shadows of invalid bytes.
///
/// # Safety
///
/// `start` must be valid for `size` bytes.
pub unsafe fn find_even(start: *const u8, size: usize) -> Option<usize> {
    type Function = unsafe extern "C" fn(*const c_void, c_int, usize) -> *mut c_void;
    [0, 2, 4].into_iter().fold(None, |first, value| {
        // SAFETY: the range is valid, and an earlier find lies in it.
        let found = unsafe {
            black_box(libc::memchr as Function)(start.cast(), value, first.unwrap_or(size))
        };
        (!found.is_null())
            .then(|| found as usize - start as usize)
            .or(first)
    })
}
