//! Reads and writes the [shadow memory](crate::machine::memory::shadow) of an access.

use std::marker::PhantomData;

use crate::machine::memory::shadow::{STALE, VALID, in_each_byte};
use crate::machine::memory::{Window, host};

/// The shadow of some bytes, which other threads may be changing.
#[derive(Clone, Copy)]
pub struct Shadow<'a> {
    start: *mut u8,
    len: usize,
    window: PhantomData<&'a Window>,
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

    /// As much of it as there is.
    pub fn dword(self, number: usize) -> Self {
        let offset = self.len.min(4 * number);
        Self {
            start: self.start.wrapping_add(offset),
            len: (self.len - offset).min(4),
            ..self
        }
    }

    /// Each piece, with its size.
    #[inline(always)]
    fn pieces(self) -> impl Iterator<Item = (u64, usize)> {
        // SAFETY: a window's shadow is as long as the window, which holds the piece.
        host::pieces(self.len)
            .map(move |(offset, size)| (unsafe { host::load(self.start.add(offset), size) }, size))
    }

    #[inline(always)]
    pub fn is_all(self, state: u8) -> bool {
        let mut differences = 0;
        for (found, size) in self.pieces() {
            differences |= found ^ in_each_byte(state, size);
        }
        differences == 0
    }

    #[inline(always)]
    pub fn is_all_valid(self) -> bool {
        self.pieces()
            .all(|(found, size)| !found & in_each_byte(VALID, size) == 0)
    }

    pub fn is_any_valid(self) -> bool {
        self.pieces()
            .any(|(found, _)| found & in_each_byte(VALID, 8) != 0)
    }

    pub fn is_any_stale(self) -> bool {
        self.pieces()
            .any(|(found, _)| found & in_each_byte(STALE, 8) != 0)
    }

    #[inline(always)]
    pub fn fill(self, state: u8) {
        let whole = self.len / 8 * 8;
        let tail = host::pieces(self.len - whole).map(|(offset, size)| (whole + offset, size));
        // SAFETY: a window's shadow is as long as the window, which holds each piece.
        let store = |(offset, size)| unsafe {
            host::store(self.start.add(offset), size, in_each_byte(state, 8))
        };
        (0..whole / 8).for_each(|word| store((8 * word, 8)));
        tail.for_each(store);
    }
}
