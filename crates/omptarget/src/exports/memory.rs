//! The routines that allocate device memory and look into the mapping table.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use omprtl_amdgpu::events::{self, Operation};
use omprtl_amdgpu::{ErrorKind, MemoryKind, Result};

use super::devices::{answer, backend_of, device, device_for_memory};
use crate::backend::Backend;
use crate::diagnostics::fail;
use crate::ompt::caller;
use crate::registry;

caller::export_noting_caller!(
    omp_target_alloc,
    omp_target_free,
    llvm_omp_target_alloc_device,
    llvm_omp_target_free_device,
    llvm_omp_target_alloc_host,
    llvm_omp_target_free_host,
    llvm_omp_target_alloc_shared,
    llvm_omp_target_free_shared,
    omp_target_associate_ptr,
    omp_target_disassociate_ptr,
);

pub(super) const FAILURE: c_int = -1;

#[inline]
pub(super) fn backend(number: c_int) -> Result<Backend> {
    Ok(backend_of(device_for_memory(number)?))
}

#[inline]
fn allocate(routine: &str, size: usize, number: c_int, kind: MemoryKind) -> *mut c_void {
    if size == 0 {
        return null_mut();
    }
    // Running out is the caller's to handle, and to report.
    answer(routine, null_mut(), || {
        let device = device_for_memory(number)?;
        let attempt = || backend_of(device).allocate(size, kind);
        let outcome = attempt().or_else(|error| match device {
            // The mapping table has spare blocks of its own.
            Some(device)
                if error.kind() == ErrorKind::OutOfMemory && device.data.drop_spare_blocks() =>
            {
                attempt()
            }
            _ => Err(error),
        });
        let address = match outcome {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => return Ok(null_mut()),
            address => address?,
        };
        if let Some(device) = device {
            events::operation(device.number, || Operation::Allocated { address, size });
        }
        Ok(address as *mut c_void)
    })
}

/// # Safety
/// The address is null or was allocated on that device.
#[inline]
unsafe fn free(routine: &str, address: *mut c_void, number: c_int) {
    if !address.is_null() {
        answer(routine, (), || {
            let (device, address) = (device_for_memory(number)?, address as u64);
            if let Some(device) = device {
                events::operation(device.number, || Operation::Freeing { address });
            }
            // SAFETY: the caller gives up an allocation of that device.
            unsafe { backend_of(device).free(address) }
        });
    }
}

#[unsafe(export_name = "omp_target_alloc_body")]
pub extern "C" fn omp_target_alloc(size: usize, number: c_int) -> *mut c_void {
    // Under unified shared memory, the host may use the result too.
    let kind = if registry::is_unified() {
        MemoryKind::Shared
    } else {
        MemoryKind::Device
    };
    allocate("omp_target_alloc", size, number, kind)
}

#[unsafe(export_name = "omp_target_free_body")]
pub unsafe extern "C" fn omp_target_free(address: *mut c_void, number: c_int) {
    // SAFETY: OpenMP asks for null or an address that was allocated on that device.
    unsafe { free("omp_target_free", address, number) }
}

#[unsafe(export_name = "llvm_omp_target_alloc_device_body")]
pub extern "C" fn llvm_omp_target_alloc_device(size: usize, number: c_int) -> *mut c_void {
    allocate(
        "llvm_omp_target_alloc_device",
        size,
        number,
        MemoryKind::Device,
    )
}

#[unsafe(export_name = "llvm_omp_target_free_device_body")]
pub unsafe extern "C" fn llvm_omp_target_free_device(address: *mut c_void, number: c_int) {
    // SAFETY: OpenMP asks for null or an address that was allocated on that device.
    unsafe { free("llvm_omp_target_free_device", address, number) }
}

#[unsafe(export_name = "llvm_omp_target_alloc_host_body")]
pub extern "C" fn llvm_omp_target_alloc_host(size: usize, number: c_int) -> *mut c_void {
    allocate(
        "llvm_omp_target_alloc_host",
        size,
        number,
        MemoryKind::Pinned,
    )
}

#[unsafe(export_name = "llvm_omp_target_free_host_body")]
pub unsafe extern "C" fn llvm_omp_target_free_host(address: *mut c_void, number: c_int) {
    // SAFETY: OpenMP asks for null or an address that was allocated on that device.
    unsafe { free("llvm_omp_target_free_host", address, number) }
}

#[unsafe(export_name = "llvm_omp_target_alloc_shared_body")]
pub extern "C" fn llvm_omp_target_alloc_shared(size: usize, number: c_int) -> *mut c_void {
    allocate(
        "llvm_omp_target_alloc_shared",
        size,
        number,
        MemoryKind::Shared,
    )
}

#[unsafe(export_name = "llvm_omp_target_free_shared_body")]
pub unsafe extern "C" fn llvm_omp_target_free_shared(address: *mut c_void, number: c_int) {
    // SAFETY: OpenMP asks for null or an address that was allocated on that device.
    unsafe { free("llvm_omp_target_free_shared", address, number) }
}

/// Only kernels have dynamic shared memory.
#[unsafe(no_mangle)]
pub extern "C" fn llvm_omp_target_dynamic_shared_alloc() -> *mut c_void {
    null_mut()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn llvm_omp_target_lock_mem(
    address: *mut c_void,
    size: usize,
    number: c_int,
) -> *mut c_void {
    answer("llvm_omp_target_lock_mem", null_mut(), || {
        match backend(number)? {
            _ if size == 0 || address.is_null() => Ok(null_mut()),
            // SAFETY: the caller keeps the range until it unlocks it.
            Backend::Gpu(gpu) => Ok(unsafe { gpu.pin(address as u64, size) }? as *mut c_void),
            Backend::Host => Ok(address),
        }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn llvm_omp_target_unlock_mem(address: *mut c_void, number: c_int) {
    answer("llvm_omp_target_unlock_mem", (), || {
        match backend(number)? {
            Backend::Gpu(gpu) if !address.is_null() => gpu.unpin(address as u64),
            _ => Ok(()),
        }
    });
}

/// What libomp's `omp_pause_resource` and `omp_pause_resource_all` call. Either kind of pause gives
/// cached memory back to the driver, and keeps all data.
#[unsafe(no_mangle)]
pub extern "C" fn tgt_pause_resource(kind: c_int, number: c_int) -> c_int {
    const SOFT_AND_HARD: [c_int; 2] = [1, 2];
    const ALL_DEVICES: c_int = -11;
    answer("omp_pause_resource", 1, || {
        if !SOFT_AND_HARD.contains(&kind) {
            fail!("{kind} is neither omp_pause_soft nor omp_pause_hard");
        }
        if number != ALL_DEVICES {
            registry::check_number(number.into())?;
        }
        // A device that has not been used holds nothing, and is not started.
        registry::started_devices()
            .filter(|device| number == ALL_DEVICES || number == device.number as c_int)
            .try_for_each(|device| device.data.release_cached_memory())?;
        Ok(0)
    })
}

fn mapped_address(routine: &str, address: *const c_void, number: c_int) -> Option<u64> {
    if address.is_null() {
        return None;
    }
    answer(routine, None, || {
        let Some(device) = device(number)? else {
            return Ok(Some(address as u64));
        };
        Ok(device.data.translate(address as usize))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn omp_target_is_present(address: *const c_void, number: c_int) -> c_int {
    mapped_address("omp_target_is_present", address, number)
        .is_some()
        .into()
}

#[unsafe(no_mangle)]
pub extern "C" fn omp_get_mapped_ptr(address: *const c_void, number: c_int) -> *mut c_void {
    mapped_address("omp_get_mapped_ptr", address, number).unwrap_or(0) as *mut c_void
}

#[unsafe(no_mangle)]
pub extern "C" fn omp_target_is_accessible(
    address: *const c_void,
    _size: usize,
    number: c_int,
) -> c_int {
    answer("omp_target_is_accessible", 0, || {
        let reaches = device(number)?.is_none_or(|device| device.backend.reaches_host_memory());
        Ok((reaches && !address.is_null()).into())
    })
}

#[unsafe(export_name = "omp_target_associate_ptr_body")]
pub extern "C" fn omp_target_associate_ptr(
    host: *const c_void,
    storage: *const c_void,
    size: usize,
    offset: usize,
    number: c_int,
) -> c_int {
    answer("omp_target_associate_ptr", FAILURE, || {
        let Some(device) = device(number)? else {
            return Ok(FAILURE);
        };
        let end = (host as usize)
            .checked_add(size)
            .filter(|_| size != 0 && !host.is_null() && !storage.is_null());
        let Some(end) = end else {
            fail!("it needs a host pointer, a device pointer and a size above 0");
        };
        let address = (storage as u64).wrapping_add(offset as u64);
        let host = host as usize..end;
        device.data.associate(host.clone(), address)?;
        events::operation(device.number, || Operation::Associated { host, address });
        Ok(0)
    })
}

#[unsafe(export_name = "omp_target_disassociate_ptr_body")]
pub extern "C" fn omp_target_disassociate_ptr(host: *const c_void, number: c_int) -> c_int {
    answer("omp_target_disassociate_ptr", FAILURE, || {
        let Some(device) = device(number)? else {
            return Ok(FAILURE);
        };
        let host = host as usize;
        device.data.disassociate(host)?;
        events::operation(device.number, || Operation::Disassociated { host });
        Ok(0)
    })
}
