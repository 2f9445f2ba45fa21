//! Allocating and pinning.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::boundary::{Output, enum_number, fill_struct, guard, omprtl_status};
use super::ranges::{self, KnownRange, Origin};
use super::{device, host_functions};
use crate::{MemoryKind, Result, Runtime, error};
use omprtl_memory_kind::*;

#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum omprtl_memory_kind {
    /// On one GPU, out of the CPU's reach.
    OMPRTL_MEMORY_DEVICE = 1,
    /// On the host, copied from and to without staging.
    OMPRTL_MEMORY_PINNED = 2,
    /// Used by the CPU and by kernels on all GPUs, at one address.
    OMPRTL_MEMORY_SHARED = 3,
}

#[repr(C)]
pub struct omprtl_memory_info {
    pub base: *mut c_void,
    pub size: usize,
    pub kind: omprtl_memory_kind,
    /// The device that it was allocated on; 0 for the user's pinned memory.
    pub device: u32,
}

/// Allocates `size` bytes, at least 1, aligned to 256 and not cleared. Fails with
/// OMPRTL_ERROR_OUT_OF_MEMORY, after which the program can go on.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_allocate(
    device: u32,
    kind: MaybeUninit<omprtl_memory_kind>,
    size: usize,
    address: Option<&mut MaybeUninit<*mut c_void>>,
) -> omprtl_status {
    guard(|| {
        let (address, device) = (Output::new(address, "address")?, device::find(device)?);
        let (kind, core_kind) = match enum_number(kind) {
            1 => (OMPRTL_MEMORY_DEVICE, MemoryKind::Device),
            2 => (OMPRTL_MEMORY_PINNED, MemoryKind::Pinned),
            3 => (OMPRTL_MEMORY_SHARED, MemoryKind::Shared),
            other => {
                return Err(error!(
                    InvalidArgument,
                    "{other} is not an omprtl_memory_kind"
                ));
            }
        };
        let start = device.allocate(size, core_kind)?;
        ranges::write()?.insert(KnownRange {
            start,
            size,
            kind,
            device,
            origin: Origin::Allocation,
        });
        address.set(start as *mut c_void)
    })
}

/// Forgets a range, and waits until no queued work can be using it.
fn withdraw(start: u64, origin: Origin, maker: &str) -> Result<KnownRange> {
    // First, since they may still copy from or to it.
    host_functions::wait_for_all()?;
    let range = ranges::write()?.remove(start, origin).ok_or_else(|| {
        error!(
            InvalidArgument,
            "{start:#x} is not the start of live memory from {maker}"
        )
    })?;
    let devices = Runtime::get()?.devices();
    for device in devices {
        match device.wait_idle() {
            Err(cause) if std::ptr::eq(device, range.device) || !range.is_on_device() => {
                return Err(cause);
            }
            // A fault on another GPU does not keep this one's memory from reuse.
            _ => {}
        }
    }
    Ok(range)
}

/// Waits for the work and host functions that have been sent to any stream, then frees the memory.
/// Any address but NULL and those from omprtl_allocate() fails with OMPRTL_ERROR_INVALID_ARGUMENT.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_free(address: *mut c_void) -> omprtl_status {
    guard(|| {
        if address.is_null() {
            return Ok(());
        }
        let range = withdraw(address as u64, Origin::Allocation, "omprtl_allocate")?;
        range.device.free(range.start)
    })
}

/// Gives the driver back the memory that omprtl_free() has kept for reuse, so that other libraries
/// and processes can have it. `bytes`, which may be NULL, gets how much of the GPU's that was.
/// OpenMP has a cache of its own, which omp_pause_resource() empties.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_release_cached_memory(
    device: u32,
    bytes: Option<&mut MaybeUninit<usize>>,
) -> omprtl_status {
    guard(|| {
        let released = device::find(device)?.release_cached_memory()?;
        bytes.map(|output| output.write(released));
        Ok(())
    })
}

/// Pins the program's own memory, so that copies need no staging. It must stay mapped until it is
/// unpinned, and may not overlap other pinned memory. Kernels reach it at `device_address`, which
/// may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_pin(
    address: *mut c_void,
    size: usize,
    device_address: Option<&mut MaybeUninit<*mut c_void>>,
) -> omprtl_status {
    guard(|| {
        let (start, device) = (address as u64, device::find(0)?);
        let mut ranges = ranges::write()?;
        if ranges.overlaps(start, size) {
            return Err(error!(
                InvalidArgument,
                "cannot pin {size} bytes at {start:#x}: some are pinned already, or are device memory"
            ));
        }
        // SAFETY: the caller keeps the range mapped.
        let reached_at = unsafe { device.pin(start, size) }?;
        ranges.insert(KnownRange {
            start,
            size,
            kind: OMPRTL_MEMORY_PINNED,
            device,
            origin: Origin::Pin,
        });
        device_address.map(|output| output.write(reached_at as *mut c_void));
        Ok(())
    })
}

/// Waits for the work and host functions that have been sent to any stream, then undoes
/// omprtl_pin() of this address.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_unpin(address: *mut c_void) -> omprtl_status {
    guard(|| {
        let range = withdraw(address as u64, Origin::Pin, "omprtl_pin")?;
        range.device.unpin(range.start)
    })
}

/// Fills `info`, whose sizeof is `size`, for the allocation, pinned range or found variable that
/// contains `address`, be it OpenMP's or HIP's. Fails with OMPRTL_ERROR_NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_memory_get_info(
    address: *const c_void,
    info: *mut omprtl_memory_info,
    size: usize,
) -> omprtl_status {
    guard(|| {
        let range = ranges::find(address as u64)?
            .ok_or_else(|| error!(NotFound, "{address:p} is not in memory that omprtl knows"))?;
        let device = range.device.index() as u32;
        let value = omprtl_memory_info {
            base: range.start as *mut c_void,
            size: range.size,
            kind: range.kind,
            device,
        };
        // SAFETY: `info` has room for `size` bytes, as the header requires.
        unsafe { fill_struct(info, size, value) }
    })
}
