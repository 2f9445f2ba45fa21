//! Ranges of flat addresses, and the host bytes behind them.

use std::mem::offset_of;
use std::ptr::null_mut;

use super::{Region, host};
use crate::machine::{Access, AccessKind};

/// As on a card, stacks are interleaved: a *block* has the first dwords of this many, then the second ones,
/// and so on. A wave's lanes mostly use the same offset, and so find their dwords side by side.
pub const STACKS_IN_BLOCK: usize = 64;
/// The bytes from one dword of a stack to the next. An odd number of lines uses every set of the host's cache.
pub const STACK_PITCH: usize = 4 * STACKS_IN_BLOCK + 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Global,
    Lds,
    Private,
}

/// A range of flat addresses that is contiguous on the host, or else is the stack.
#[derive(Clone, Copy)]
pub struct Window {
    pub start: u64,
    pub len: u64,
    host: *mut u8,
    /// As [`Region::shadow`].
    pub shadow: *mut u8,
    /// True if there is no shadow.
    pub is_all_valid: bool,
    /// The bytes of a block of stacks; zero elsewhere.
    block: u64,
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
            block: 0,
            space,
            writable: true,
        }
    }

    /// The bytes that a block of stacks of this size takes.
    pub const fn stack_block(size: u32) -> usize {
        size.div_ceil(4) as usize * STACK_PITCH
    }

    pub const fn stack(start: u64, host: *mut u8, size: u32) -> Self {
        let block = Self::stack_block(size) as u64;
        Self {
            block,
            ..Self::local(Space::Private, start, host, size)
        }
    }

    /// The offsets and values of the fields with the host address and the size of a block of stacks.
    pub fn stack_fields(&self) -> [(usize, u64); 2] {
        let host = self.host.expose_provenance() as u64;
        [
            (offset_of!(Self, host), host),
            (offset_of!(Self, block), self.block),
        ]
    }

    pub fn global(region: &Region) -> Self {
        Self {
            start: region.start,
            len: region.len,
            host: region.host,
            shadow: region.shadow,
            is_all_valid: region.is_all_valid || region.shadow.is_null(),
            coarse_grained: region.coarse_grained,
            block: 0,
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

    /// Valid for as many bytes as the window holds from `address`, or on the stack to the end of the dword.
    #[inline(always)]
    pub fn host(&self, address: u64, workitem: usize) -> *mut u8 {
        let offset = address.wrapping_sub(self.start) as usize;
        if self.space != Space::Private {
            return self.host.wrapping_add(offset);
        }
        let own =
            workitem / STACKS_IN_BLOCK * self.block as usize + 4 * (workitem % STACKS_IN_BLOCK);
        self.host
            .wrapping_add(own + offset / 4 * STACK_PITCH + offset % 4)
    }

    /// The host addresses of an access's parts, each with its offset in the value and its size.
    #[inline(always)]
    pub fn pieces(
        &self,
        address: u64,
        bytes: usize,
        workitem: usize,
    ) -> impl Iterator<Item = (*mut u8, usize, usize)> {
        let most = match self.space {
            Space::Private => 1 << address.trailing_zeros().min(2),
            _ => 8,
        };
        let runs = (0..bytes)
            .step_by(most)
            .map(move |start| (start, most.min(bytes - start)));
        let pieces = runs
            .flat_map(|(start, run)| host::pieces(run).map(move |(at, size)| (start + at, size)));
        pieces.map(move |(at, size)| (self.host(address + at as u64, workitem), at, size))
    }
}
