//! Device memory, as the caller presents it.

use std::sync::Arc;

/// The start of the 4 GiB of flat addresses that mean the work-group's LDS.
pub const SHARED_APERTURE: u64 = 0x0001_0000_0000_0000;
/// The start of the 4 GiB of flat addresses that mean the work-item's stack.
pub const PRIVATE_APERTURE: u64 = 0x0002_0000_0000_0000;

/// Where the buffer descriptors that waves are given for their stacks point. No memory is there, as
/// far as this crate knows: it recognises buffer accesses by this bit, and keeps the stacks itself.
/// Bits 32 to 46 number the resident waves, for code that uses the base as a plain address.
pub const STACK_BASE: u64 = 0x8000_0000_0000;

/// A run of device addresses, and the host bytes behind it.
#[derive(Clone)]
pub struct Region {
    pub start: u64,
    /// Exact: an access one byte further faults, unless a compiler may have widened it.
    pub len: u64,
    /// The bytes at `start`. Congruent to `start` modulo 8, so that atomics stay aligned.
    pub host: *mut u8,
    pub writable: bool,
    /// Whether only kernels see the memory while one runs, as with VRAM that the host cannot map.
    pub coarse_grained: bool,
    /// A [state](super::shadow) for each byte of the region. Null if all count as written.
    pub shadow: *mut u8,
    /// Whether all those states are known to be valid, so that reads need not look at them.
    pub is_all_valid: bool,
    /// Held while the region is in use, so that freeing it under a running kernel is harmless.
    pub owner: Option<Arc<dyn Send + Sync>>,
}

/// The address space of a dispatch.
///
/// # Safety
///
/// A returned region's `host` and `shadow` must be valid for `len` bytes, for writes too if it is
/// `writable`, until its `owner` is dropped or, if it has none, until the dispatch ends. `host` must
/// also be valid to the end of the last aligned dword. Nothing may hold a Rust reference to either.
pub unsafe trait DeviceMemory: Send + Sync {
    /// The region that holds `address`, if the device may access it. Answers are cached until the
    /// dispatch ends, so this need not be fast.
    fn resolve(&self, address: u64) -> Option<Region>;

    /// A wave has interrupted the host with `s_sendmsg`. Its earlier writes are visible.
    fn interrupt(&self) {}
}
