//! Device memory, as the caller presents it.

use std::sync::Arc;

/// The start of the 4 GiB of flat addresses that mean the work-group's LDS.
pub const SHARED_APERTURE: u64 = 0x0001_0000_0000_0000;
/// The start of the 4 GiB of flat addresses that mean the work-item's stack.
pub const PRIVATE_APERTURE: u64 = 0x0002_0000_0000_0000;

/// A run of device addresses, and the host bytes behind it.
#[derive(Clone)]
pub struct Region {
    pub start: u64,
    /// Exact: an access one byte further faults.
    pub len: u64,
    /// The bytes at `start`. Congruent to `start` modulo 8, so that atomics stay aligned.
    pub host: *mut u8,
    pub writable: bool,
    /// One byte for each byte of the region, 0 until it is written and then 1. Null if the whole
    /// region counts as written.
    pub written: *mut u8,
    /// Held while the region is in use, so that freeing it under a running kernel is harmless.
    pub owner: Option<Arc<dyn Send + Sync>>,
}

/// The address space of a dispatch.
///
/// # Safety
///
/// A returned region's `host` and `written` must be valid for `len` bytes, for writes too if it is
/// `writable`, until its `owner` is dropped or, if it has none, until the dispatch ends.
pub unsafe trait DeviceMemory: Send + Sync {
    /// The region that holds `address`, if the device may access it. Answers are cached until the
    /// dispatch ends, so this need not be fast.
    fn resolve(&self, address: u64) -> Option<Region>;
}
