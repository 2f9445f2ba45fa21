//! Copies and fills, with their addresses checked.

use std::ffi::c_void;
use std::ptr;

use super::boundary::{Result, array, failure, guard, omprtl_status};
use super::regions::{self, Origin, Region, Regions};
use super::stream::{omprtl_stream, ready};
use crate::Device;

/// The region of the device's side of a transfer. With `user`, that GPU must reach it.
#[inline]
fn device_side(
    regions: &Regions,
    address: *const c_void,
    size: usize,
    role: &str,
    user: Option<&Device>,
) -> Result<Region> {
    let region = regions
        .containing(address as u64)
        .filter(|region| region.origin != Origin::Pin)
        .ok_or_else(|| {
            failure!(
                OMPRTL_ERROR_INVALID_ARGUMENT,
                "the {role}, {address:p}, is not in a live allocation or a module's variable"
            )
        })?;
    region.check_holds(address as u64, size, role)?;
    match user {
        Some(user) if region.is_on_device() && !ptr::eq(user, region.device) => Err(failure!(
            OMPRTL_ERROR_INVALID_ARGUMENT,
            "the {role} is on GPU {}, and the stream is on GPU {}",
            region.device.index(),
            user.index()
        )),
        _ => Ok(*region),
    }
}

/// Checks both sides of a copy between host and device, and tells whether the host's is pinned.
#[inline]
fn check_transfer(
    user: &Device,
    device: (*const c_void, &str),
    (host, role): (*const c_void, &str),
    size: usize,
) -> Result<bool> {
    let regions = regions::read()?;
    device_side(&regions, device.0, size, device.1, Some(user))?;
    match regions.containing(host as u64) {
        None if host.is_null() => Err(failure!(
            OMPRTL_ERROR_INVALID_ARGUMENT,
            "the {role} is NULL"
        )),
        None => Ok(false),
        Some(region) if region.is_on_device() => Err(failure!(
            OMPRTL_ERROR_INVALID_ARGUMENT,
            "the {role} is device memory; use omprtl_copy_between_devices"
        )),
        // The user's buffer may be pinned only in part.
        Some(region) if region.origin == Origin::Pin => Ok(region.holds(host as u64, size)),
        Some(region) => region.check_holds(host as u64, size, role).map(|()| true),
    }
}

/// Copies from any host memory. In this and the next three functions, device addresses lie in
/// memory from omprtl_allocate() or omprtl_module_find_global(). An unknown address, one on
/// another GPU than the stream's, or an overrun fails with OMPRTL_ERROR_INVALID_ARGUMENT. A size
/// of 0 does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_copy_to_device(
    stream: Option<&omprtl_stream>,
    destination: *mut c_void,
    source: *const c_void,
    size: usize,
) -> omprtl_status {
    guard(|| {
        let stream = &mut ready(stream)?.stream;
        if size == 0 {
            return Ok(());
        }
        check_transfer(
            stream.device(),
            (destination, "destination"),
            (source, "source"),
            size,
        )?;
        // SAFETY: the destination is checked and cannot be freed while in use; the caller keeps the source.
        Ok(unsafe { stream.copy_to_device(destination as u64, source.cast(), size) }?)
    })
}

/// Copies to any host memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_copy_to_host(
    stream: Option<&omprtl_stream>,
    destination: *mut c_void,
    source: *const c_void,
    size: usize,
) -> omprtl_status {
    guard(|| {
        let mut state = ready(stream)?;
        if size == 0 {
            return Ok(());
        }
        let is_pinned = check_transfer(
            state.stream.device(),
            (source, "source"),
            (destination, "destination"),
            size,
        )?;
        state.has_pageable_copy_back |= !is_pinned;
        // SAFETY: the source is checked and cannot be freed while in use; the caller keeps the destination.
        Ok(unsafe {
            state
                .stream
                .copy_to_host(destination.cast(), source as u64, size)
        }?)
    })
}

/// Copies from the stream's GPU to the same or another. The ranges may not overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_copy_between_devices(
    stream: Option<&omprtl_stream>,
    destination: *mut c_void,
    source: *const c_void,
    size: usize,
) -> omprtl_status {
    guard(|| {
        let stream = &mut ready(stream)?.stream;
        if size == 0 {
            return Ok(());
        }
        let regions = regions::read()?;
        device_side(&regions, source, size, "source", Some(stream.device()))?;
        let target = device_side(&regions, destination, size, "destination", None)?;
        drop(regions);
        if destination.addr().abs_diff(source.addr()) < size {
            return Err(failure!(
                OMPRTL_ERROR_INVALID_ARGUMENT,
                "the source and the destination overlap"
            ));
        }
        let device = if target.is_on_device() {
            target.device
        } else {
            stream.device()
        };
        // SAFETY: both ranges are checked, and cannot be freed while in use.
        Ok(unsafe { stream.copy_between(destination as u64, device, source as u64, size) }?)
    })
}

/// Repeats a pattern of any length over `size` bytes, which are a multiple of that length. The
/// pattern has been read when this returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_fill(
    stream: Option<&omprtl_stream>,
    destination: *mut c_void,
    pattern: *const c_void,
    pattern_size: usize,
    size: usize,
) -> omprtl_status {
    guard(|| {
        let stream = &mut ready(stream)?.stream;
        if size == 0 {
            return Ok(());
        }
        device_side(
            &*regions::read()?,
            destination,
            size,
            "destination",
            Some(stream.device()),
        )?;
        // SAFETY: the destination is checked, and the caller gives the pattern's size.
        Ok(unsafe {
            stream.fill(
                destination as u64,
                array(pattern.cast(), pattern_size, "pattern")?,
                size,
            )
        }?)
    })
}
