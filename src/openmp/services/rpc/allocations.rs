//! The device memory that an image's kernels have asked the host for.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::sync::lock;
use crate::{Device, MemoryKind};

/// LLVM's allocator asks for multiples of this, and finds a block's slab by rounding its address down.
const SLAB_BYTES: u64 = 2 << 20;

pub(super) struct Allocations {
    device: &'static Device,
    /// From the address that the kernel got to the allocation that holds it.
    live: Mutex<BTreeMap<u64, u64>>,
}

impl Allocations {
    pub fn new(device: &'static Device) -> Self {
        Self {
            device,
            live: Mutex::default(),
        }
    }

    /// `None` if the device has no room.
    pub fn allocate(&self, size: u64) -> Option<u64> {
        if size > self.device.limits().memory_bytes {
            return None;
        }
        let allocate = |size: u64| self.device.allocate(size as usize, MemoryKind::Device).ok();
        let alignment = if size < SLAB_BYTES { 1 } else { SLAB_BYTES };
        let mut start = allocate(size.max(1))?;
        if start % alignment != 0 {
            self.device.free(start).ok()?;
            start = allocate(size + alignment)?;
        }
        let address = start.next_multiple_of(alignment);
        lock(&self.live).insert(address, start);
        Some(address)
    }

    /// Says whether `address` was null or allocated.
    pub fn free(&self, address: u64) -> bool {
        let start = lock(&self.live).remove(&address);
        address == 0 || start.is_some_and(|start| self.device.free(start).is_ok())
    }
}

impl Drop for Allocations {
    fn drop(&mut self) {
        // After a fault waves may still use them. Freeing fails only after a fork.
        if !self.device.has_failed() {
            for &start in lock(&self.live).values() {
                let _ = self.device.free(start);
            }
        }
    }
}
