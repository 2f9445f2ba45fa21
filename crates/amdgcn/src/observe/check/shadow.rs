//! Shadow memory, which says which bytes of device memory have been written.

use std::marker::PhantomData;

use crate::machine::memory::{Window, host};

/// The shadow of some bytes. Other threads may be setting it, but none clears it while a kernel runs.
#[derive(Clone, Copy)]
pub struct Shadow<'a> {
    start: *mut u8,
    len: usize,
    window: PhantomData<&'a Window>,
}

/// The shadow of `bytes` written bytes, of which there are 1 to 8.
pub const fn written(bytes: usize) -> u64 {
    (u64::MAX / 255) >> (64 - 8 * bytes)
}

impl<'a> Shadow<'a> {
    /// `None` unless the window has a shadow, and holds these bytes.
    #[inline(always)]
    pub fn of(window: &'a Window, address: u64, size: u32) -> Option<Self> {
        (!window.shadow.is_null() && window.holds(address, size)).then(|| Self {
            start: window
                .shadow
                .wrapping_add((address - window.start) as usize),
            len: size as usize,
            window: PhantomData,
        })
    }

    /// Each piece, with what it would be if wholly written.
    #[inline(always)]
    fn pieces(self) -> impl Iterator<Item = (u64, u64)> {
        // SAFETY: a window's shadow is as long as the window, which holds the piece.
        let load = move |offset, size| unsafe { host::load(self.start.add(offset), size) };
        host::pieces(self.len).map(move |(offset, size)| (load(offset, size), written(size)))
    }

    #[inline(always)]
    pub fn is_all_written(self) -> bool {
        self.pieces().all(|(found, whole)| found == whole)
    }

    pub fn is_any_written(self) -> bool {
        self.pieces().any(|(found, _)| found != 0)
    }

    #[inline(always)]
    pub fn set_written(self) {
        for (offset, size) in host::pieces(self.len) {
            // SAFETY: a window's shadow is as long as the window, which holds the piece.
            unsafe { host::store(self.start.add(offset), size, written(8)) };
        }
    }
}
