//! Copies and fills, with their addresses checked.

use std::ffi::c_void;
use std::ptr;

use super::boundary::{array, guard, omprtl_status};
use super::ranges::{self, KnownRange, Origin};
use super::stream::{omprtl_stream, with_stream};
use crate::{Device, Result, Stream, error};

/// Checks the device's side of a transfer, which lies in `found`. With `user`, that GPU must reach it.
#[inline(always)]
fn check_device_side<'a>(
    found: Option<&'a KnownRange>,
    (address, role): (*const c_void, &str),
    size: usize,
    user: Option<&Device>,
) -> Result<&'a KnownRange> {
    let range = found
        .filter(|range| range.origin != Origin::Pin)
        .ok_or_else(|| {
            error!(
                InvalidArgument,
                "the {role}, {address:p}, is not in a live allocation or a module's variable"
            )
        })?;
    range.check_holds(address as u64, size, role)?;
    match user {
        Some(user) if range.is_on_device() && !ptr::eq(user, range.device) => Err(error!(
            InvalidArgument,
            "the {role} is on GPU {}, and the stream is on GPU {}",
            range.device.index(),
            user.index()
        )),
        _ => Ok(range),
    }
}

fn device_side(
    side: (*const c_void, &str),
    size: usize,
    user: Option<&Device>,
) -> Result<KnownRange> {
    check_device_side(ranges::find(side.0 as u64)?.as_ref(), side, size, user).copied()
}

/// Checks both sides of a copy between host and device.
#[inline]
fn check_transfer(
    user: &Device,
    device: (*const c_void, &str),
    (host, role): (*const c_void, &str),
    size: usize,
) -> Result {
    let (ranges, foreign) = (ranges::read()?, &mut [None; 2]);
    let (on_device, on_host) = match ranges.containing(device.0 as u64) {
        ours @ Some(_) => (ours, ranges.containing(host as u64)),
        None => {
            drop(ranges);
            *foreign = [
                ranges::find_foreign(device.0 as u64)?,
                ranges::find(host as u64)?,
            ];
            (foreign[0].as_ref(), foreign[1].as_ref())
        }
    };
    check_device_side(on_device, device, size, Some(user))?;
    match on_host {
        None if host.is_null() => Err(error!(InvalidArgument, "the {role} is NULL")),
        Some(range) if range.is_on_device() => Err(error!(
            InvalidArgument,
            "the {role} is device memory; use omprtl_copy_between_devices"
        )),
        // The user's buffer may be pinned only in part.
        Some(range) if range.origin != Origin::Pin => range.check_holds(host as u64, size, role),
        _ => Ok(()),
    }
}

/// The body of a transfer, which does nothing for a size of 0.
#[inline]
fn transfer(
    stream: Option<&omprtl_stream>,
    size: usize,
    send: impl FnOnce(&mut Stream) -> Result,
) -> omprtl_status {
    guard(|| {
        with_stream(
            stream,
            |stream| if size == 0 { Ok(()) } else { send(stream) },
        )
    })
}

/// Copies from any host memory. In this and the next three functions, device addresses lie in
/// memory from omprtl_allocate() or omprtl_module_find_global(), or in what OpenMP or HIP has
/// allocated. An unknown address, one on another GPU than the stream's, or an overrun fails with
/// OMPRTL_ERROR_INVALID_ARGUMENT. A size of 0 does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_copy_to_device(
    stream: Option<&omprtl_stream>,
    destination: *mut c_void,
    source: *const c_void,
    size: usize,
) -> omprtl_status {
    transfer(stream, size, |stream| {
        check_transfer(
            stream.device(),
            (destination, "destination"),
            (source, "source"),
            size,
        )?;
        // SAFETY: the destination is checked and cannot be freed while in use; the caller keeps the source.
        unsafe { stream.copy_to_device(destination as u64, source.cast(), size) }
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
    transfer(stream, size, |stream| {
        check_transfer(
            stream.device(),
            (source, "source"),
            (destination, "destination"),
            size,
        )?;
        // SAFETY: the source is checked and cannot be freed while in use; the caller keeps the destination.
        unsafe { stream.copy_to_host(destination.cast(), source as u64, size) }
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
    transfer(stream, size, |stream| {
        device_side((source, "source"), size, Some(stream.device()))?;
        let target = device_side((destination, "destination"), size, None)?;
        if destination.addr().abs_diff(source.addr()) < size {
            return Err(error!(
                InvalidArgument,
                "the source and the destination overlap"
            ));
        }
        let device = if target.is_on_device() {
            target.device
        } else {
            stream.device()
        };
        // SAFETY: both ranges are checked, and cannot be freed while in use.
        unsafe { stream.copy_between(destination as u64, device, source as u64, size) }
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
    transfer(stream, size, |stream| {
        device_side((destination, "destination"), size, Some(stream.device()))?;
        // SAFETY: the destination is checked, and the header requires `pattern_size` bytes of pattern.
        unsafe {
            stream.fill(
                destination as u64,
                array(pattern.cast(), pattern_size, "pattern")?,
                size,
            )
        }
    })
}
