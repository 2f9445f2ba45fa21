//! Keeps the simulator out of Valgrind's report of a program's leaks.
//!
//! The simulator's state and threads live until the process ends. Memcheck calls a block "possibly
//! lost", and fails the run, if only pointers into its middle remain, which is how Rust holds hash
//! tables and how glibc holds each thread's table of thread-local storage. AddressSanitizer accepts
//! such pointers, and so still finds real leaks here.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::{Mutex, OnceLock};

use crate::lock;

/// The system's allocator. Under Valgrind, it also keeps every live block on a list.
#[derive(Default)]
pub struct Allocator {
    is_under_valgrind: OnceLock<bool>,
    newest: Mutex<Link>,
}

#[derive(Clone, Copy, Default)]
struct Link(*mut Header);

// SAFETY: a header is touched only under the list's lock.
unsafe impl Send for Link {}

/// At the start of each listed block.
struct Header {
    older: Link,
    newer: Link,
}

/// The layout of a listed block, and the offset of the caller's part.
fn with_header(layout: Layout) -> Option<(Layout, usize)> {
    Layout::new::<Header>().extend(layout).ok()
}

impl Allocator {
    pub const fn new() -> Self {
        Self {
            is_under_valgrind: OnceLock::new(),
            newest: Mutex::new(Link(null_mut())),
        }
    }

    #[inline]
    fn lists_blocks(&self) -> bool {
        *self.is_under_valgrind.get_or_init(|| {
            // SAFETY: the name is a C string, and so is a value that is not null.
            unsafe {
                let preloaded = libc::getenv(c"LD_PRELOAD".as_ptr());
                !preloaded.is_null()
                    && (CStr::from_ptr(preloaded).to_str())
                        .is_ok_and(|list| list.contains("vgpreload_memcheck"))
            }
        })
    }

    /// The block is zeroed.
    #[cold]
    fn allocate_listed(&self, layout: Layout) -> Option<*mut u8> {
        let (whole, offset) = with_header(layout)?;
        // SAFETY: the layout holds a header, so its size is not 0.
        let block = unsafe { System.alloc_zeroed(whole) }.cast::<Header>();
        // SAFETY: the block is null or starts with a zeroed header, and the list has only live ones.
        unsafe {
            let (header, mut newest) = (block.as_mut()?, lock(&self.newest));
            header.older = std::mem::replace(&mut *newest, Link(block));
            if let Some(older) = header.older.0.as_mut() {
                older.newer = Link(block);
            }
        }
        Some(block.cast::<u8>().wrapping_add(offset))
    }

    /// # Safety
    ///
    /// `address` must come from `allocate_listed` with this layout.
    #[cold]
    unsafe fn free_listed(&self, address: *mut u8, layout: Layout) {
        let Some((whole, offset)) = with_header(layout) else {
            return;
        };
        let (block, mut newest) = (address.wrapping_sub(offset), lock(&self.newest));
        // SAFETY: the block starts with its header, whose neighbours are live.
        unsafe {
            let Header { older, newer } = block.cast::<Header>().read();
            if let Some(older) = older.0.as_mut() {
                older.newer = newer;
            }
            *newer
                .0
                .as_mut()
                .map_or(&mut *newest, |newer| &mut newer.older) = older;
            System.dealloc(block, whole);
        }
    }
}

// SAFETY: `lists_blocks` never changes, so each block is freed in the way in which it was allocated,
// and both ways get memory of the right size and alignment from the system.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match self.lists_blocks() {
            true => self.allocate_listed(layout).unwrap_or_default(),
            // SAFETY: the system's allocator asks the same of its caller.
            false => unsafe { System.alloc(layout) },
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        match self.lists_blocks() {
            true => self.allocate_listed(layout).unwrap_or_default(),
            // SAFETY: as for `alloc`.
            false => unsafe { System.alloc_zeroed(layout) },
        }
    }

    #[inline]
    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        // SAFETY: this allocator gave out the block, with this layout.
        unsafe {
            match self.lists_blocks() {
                true => self.free_listed(address, layout),
                false => System.dealloc(address, layout),
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, address: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as for `dealloc`, and the caller vouches that the new size makes a layout.
        unsafe {
            if !self.lists_blocks() {
                return System.realloc(address, layout, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(address, size.min(layout.size()));
                self.free_listed(address, layout);
            }
            moved
        }
    }
}

/// The start of the block that holds this thread's table of thread-local storage.
pub(crate) fn thread_storage_table() -> usize {
    #[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
    {
        let table: usize;
        // SAFETY: the ABI has the thread's control block at `fs`. Its second word is only read.
        unsafe {
            std::arch::asm!("mov {}, fs:8", out(reg) table, options(nostack, readonly, preserves_flags))
        };
        // glibc points past the first entry, which holds the length.
        table.wrapping_sub(16)
    }
    #[cfg(not(all(target_arch = "x86_64", target_env = "gnu")))]
    0
}
