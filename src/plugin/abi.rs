//! libomptarget's structures, as LLVM 16 to 18 lay them out.

use std::ffi::{c_char, c_void};
use std::ptr::NonNull;

use crate::Stream;

pub const ENTRY_INDIRECT: i32 = 0x8;
pub const ENTRY_REQUIRES: i32 = 0x10;
pub const REQUIRES_UNIFIED_SHARED_MEMORY: i64 = 0x8;

#[repr(C)]
pub struct Image {
    pub start: *const u8,
    pub end: *const u8,
    pub entries: Table,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Entry {
    pub address: u64,
    pub name: *const c_char,
    /// 0 for a kernel.
    pub size: usize,
    pub flags: i32,
    pub data: i32,
}

#[repr(C)]
pub struct Table {
    pub begin: *const Entry,
    pub end: *const Entry,
}

#[repr(C)]
pub struct BinaryDescriptor {
    pub image_count: i32,
    pub images: *const Image,
    pub entries: Table,
}

/// libomptarget waits for the queue only while it is not null. From 18 on, more fields follow.
#[repr(C)]
pub struct AsyncInfo {
    pub queue: Option<NonNull<Stream>>,
}

#[repr(C)]
pub struct InteropDeviceInfo {
    pub context: *mut c_void,
    pub device: u64,
}

#[repr(C)]
pub struct KernelArguments {
    pub version: u32,
    pub count: u32,
    pub mapping_arrays: [*const c_void; 6],
    pub trip_count: u64,
    pub flags: u64,
    pub teams: [u32; 3],
    pub thread_limit: [u32; 3],
    pub dynamic_lds_bytes: u32,
}

impl Image {
    /// # Safety
    /// The bounds are those of a live image.
    pub unsafe fn bytes<'a>(&self) -> &'a [u8] {
        if self.start.is_null() {
            return &[];
        }
        // SAFETY: the caller vouches for the bounds.
        unsafe {
            std::slice::from_raw_parts(
                self.start,
                self.end.addr().saturating_sub(self.start.addr()),
            )
        }
    }
}

impl Table {
    /// # Safety
    /// The bounds are those of a live table.
    pub unsafe fn to_vec(&self) -> Vec<Entry> {
        let count = self.end.addr().saturating_sub(self.begin.addr()) / size_of::<Entry>();
        // SAFETY: the caller vouches for the bounds. The table's section has an alignment of 1.
        (0..count)
            .map(|index| unsafe { self.begin.add(index).read_unaligned() })
            .collect()
    }
}
