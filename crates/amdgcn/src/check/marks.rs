//! The marks that say which bytes of memory have been written.

use crate::access::Window;

/// The written-or-not marks of an access's bytes.
///
/// # Safety
///
/// The window has marks, and holds `size` bytes from `address`.
pub unsafe fn marks<'a>(window: &Window, address: u64, size: usize) -> &'a mut [u8] {
    // SAFETY: the caller's promise. Other threads only ever set marks to 1.
    unsafe {
        std::slice::from_raw_parts_mut(window.written.add((address - window.start) as usize), size)
    }
}

#[inline(always)]
pub fn all_written(marks: &[u8]) -> bool {
    match marks.len() {
        4 => marks == [1; 4],
        8 => marks == [1; 8],
        _ => marks.iter().fold(1, |all, mark| all & mark) != 0,
    }
}
