//! Ranges of flat addresses, and the host bytes behind them.

use std::ptr::null_mut;

use super::Region;
use crate::machine::{Access, AccessKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Global,
    Lds,
    Private,
}

/// A range of flat addresses that is contiguous on the host.
#[derive(Clone, Copy)]
pub struct Window {
    pub start: u64,
    pub len: u64,
    host: *mut u8,
    /// As [`Region::shadow`].
    pub shadow: *mut u8,
    /// True if there is no shadow.
    pub is_all_valid: bool,
    /// The distance between work-items' stacks; zero elsewhere.
    pub workitem_stride: u32,
    pub space: Space,
    pub writable: bool,
    /// As [`Region::coarse_grained`].
    pub coarse_grained: bool,
}

// SAFETY: the pointers are to device memory, which any thread may use, or to a mapping that is
// owned by whatever holds the window and moves with it.
unsafe impl Send for Window {}

impl Window {
    pub const EMPTY: Self = Self::local(Space::Private, 0, null_mut(), 0);

    pub const fn local(space: Space, start: u64, host: *mut u8, len: u32) -> Self {
        Self {
            start,
            len: len as u64,
            host,
            shadow: null_mut(),
            is_all_valid: true,
            coarse_grained: false,
            workitem_stride: 0,
            space,
            writable: true,
        }
    }

    pub fn global(region: &Region) -> Self {
        Self {
            start: region.start,
            len: region.len,
            host: region.host,
            shadow: region.shadow,
            is_all_valid: region.is_all_valid || region.shadow.is_null(),
            coarse_grained: region.coarse_grained,
            workitem_stride: 0,
            space: Space::Global,
            writable: region.writable,
        }
    }

    /// The same addresses, with other bytes behind them.
    pub fn moved_to(&self, host: *mut u8) -> Self {
        Self { host, ..*self }
    }

    /// The window up to the end of its last aligned dword, without shadow memory.
    pub fn padded(&self) -> Self {
        Self {
            len: (self.start + self.len).next_multiple_of(4) - self.start,
            shadow: null_mut(),
            is_all_valid: true,
            ..*self
        }
    }

    #[inline(always)]
    pub fn holds(&self, address: u64, size: u32) -> bool {
        let offset = address.wrapping_sub(self.start);
        offset < self.len && self.len - offset >= size.into()
    }

    #[inline(always)]
    pub fn allows(&self, access: Access) -> bool {
        self.holds(access.address, access.size)
            && (self.writable || access.kind == AccessKind::Read)
    }

    /// Valid for as many bytes as the window holds from `address`.
    #[inline(always)]
    pub fn host(&self, address: u64, workitem: usize) -> *mut u8 {
        let offset = address.wrapping_sub(self.start) as usize;
        self.host
            .wrapping_add(offset + workitem * self.workitem_stride as usize)
    }
}
