//! The host bytes behind GPU addresses.

use super::{Mapping, racy};
use crate::{Agent, FrontEnd};

/// The host bytes behind a range of device addresses.
#[derive(Clone, Copy)]
pub struct Span {
    pub host: *mut u8,
    /// The matching part of the shadow memory, or null.
    pub shadow: *mut u8,
    /// `None` for the process's ordinary memory.
    pub mapping: Option<&'static Mapping>,
}

// SAFETY: the addresses mean the same in every thread.
unsafe impl Send for Span {}

impl Span {
    /// What `agent` sees at `address`, or `None` if it may not read, or write, all `size` bytes.
    #[inline(always)]
    pub fn new(
        front: &impl FrontEnd,
        agent: &Agent,
        address: u64,
        size: u64,
        writes: bool,
    ) -> Option<Self> {
        match front.mapping_at(address) {
            Some(mapping) => Self::within(mapping, address, size)
                .filter(|_| mapping.admits(agent) && (!writes || mapping.is_writable())),
            None => front
                .may_copy_in_place(agent, address, size, writes)
                .then(|| Self::pageable(address)),
        }
    }

    /// A part of `mapping`, whoever may access it.
    #[inline(always)]
    pub fn within(mapping: &'static Mapping, address: u64, size: u64) -> Option<Self> {
        let offset = address
            .checked_sub(mapping.start())
            .filter(|_| mapping.is_live())?;
        let whole = Self {
            host: mapping.host() as *mut u8,
            shadow: mapping.shadow(),
            mapping: Some(mapping),
        };
        (size <= mapping.size().checked_sub(offset)?).then(|| whole.advance(offset))
    }

    #[inline(always)]
    pub fn advance(mut self, offset: u64) -> Self {
        self.host = self.host.wrapping_add(offset as usize);
        if !self.shadow.is_null() {
            self.shadow = self.shadow.wrapping_add(offset as usize);
        }
        self
    }

    #[inline]
    pub fn pageable(address: u64) -> Self {
        Self {
            host: address as *mut u8,
            shadow: std::ptr::null_mut(),
            mapping: None,
        }
    }

    /// # Safety
    ///
    /// Both spans must have been made for at least `size` bytes, which must still exist.
    #[inline]
    pub unsafe fn copy_from(self, source: Self, size: usize) {
        // SAFETY: both spans have `size` bytes, and so have their shadows.
        unsafe {
            racy::copy(self.host, source.host, size);
            if source.shadow.is_null() {
                self.mark_written(size);
            } else if !self.shadow.is_null() {
                racy::copy(self.shadow, source.shadow, size);
                self.mapping
                    .inspect(|mapping| mapping.forget_written_prefix());
            }
        }
    }

    /// # Safety
    ///
    /// The span must have been made for at least `size` bytes.
    pub unsafe fn to_vec(self, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        // SAFETY: both have `size` bytes.
        unsafe { racy::copy(bytes.as_mut_ptr(), self.host, size) };
        bytes
    }

    /// # Safety
    ///
    /// The span must have been made for at least `count` words, and be aligned for them.
    pub unsafe fn fill(self, value: u32, count: usize) {
        // SAFETY: the span has `count` aligned words.
        unsafe {
            racy::fill_words(self.host.cast(), value, count);
            self.mark_written(4 * count);
        }
    }

    /// # Safety
    ///
    /// The span must have been made for at least `size` bytes.
    #[inline]
    pub unsafe fn mark_written(self, size: usize) {
        if !self.shadow.is_null() {
            // SAFETY: the shadow is as long as the allocation.
            unsafe { racy::fill_bytes(self.shadow, 1, size) };
        }
    }
}
