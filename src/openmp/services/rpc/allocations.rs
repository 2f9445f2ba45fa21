//! Device memory for kernels. It belongs to no image, as one library's kernel may free another's block.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::sync::lock;
use crate::{Device, MemoryKind};

/// LLVM's allocator asks for multiples of this, and finds a block's slab by rounding its address down.
const SLAB_BYTES: u64 = 2 << 20;

/// From an address that had to be rounded up to the allocation that holds it.
static ROUNDED_UP: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

/// `None` if the device has no room.
pub(super) fn allocate(device: &Device, size: u64) -> Option<u64> {
    if size > device.limits().memory_bytes {
        return None;
    }
    let allocate = |size: u64| device.allocate(size as usize, MemoryKind::Device).ok();
    let start = allocate(size.max(1))?;
    if size < SLAB_BYTES || start % SLAB_BYTES == 0 {
        return Some(start);
    }
    device.free(start).ok()?;
    let start = allocate(size + SLAB_BYTES)?;
    let address = start.next_multiple_of(SLAB_BYTES);
    lock(&ROUNDED_UP).insert(address, start);
    Some(address)
}

/// Says whether `address` was null or allocated.
pub(super) fn free(device: &Device, address: u64) -> bool {
    let start = lock(&ROUNDED_UP).remove(&address).unwrap_or(address);
    address == 0 || device.free(start).is_ok()
}
