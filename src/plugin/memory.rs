//! Entry points that allocate, pin and copy.

use super::abi::AsyncInfo;
use super::devices::device;
use super::streams::on_stream;
use super::{byte_count, guard, required, status};
use crate::{MemoryKind, Result, error};

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_data_alloc(number: i32, size: i64, _host: *const u8, kind: i32) -> u64 {
    guard(0, || {
        let kind = match kind {
            0 | 3 => MemoryKind::Device,
            1 => MemoryKind::Pinned,
            2 => MemoryKind::Shared,
            _ => {
                return Err(error!(
                    InvalidArgument,
                    "{kind} is not a kind of allocation"
                ));
            }
        };
        match byte_count(size)? {
            0 => Ok(0),
            size => device(number)?.allocate(size, kind),
        }
    })
}

/// The address tells the kind.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_data_delete(number: i32, address: u64, _kind: i32) -> i32 {
    status(|| {
        if address == 0 {
            device(number).map(drop)
        } else {
            device(number)?.free(address)
        }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_data_lock(
    number: i32,
    host: u64,
    size: i64,
    pinned: Option<&mut u64>,
) -> i32 {
    status(|| {
        let pinned = required(pinned, "the place for the pinned address")?;
        // SAFETY: the user keeps the range mapped until unlocking it.
        *pinned = unsafe { device(number)?.pin(host, byte_count(size)?) }?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_data_unlock(number: i32, host: u64) -> i32 {
    status(|| device(number)?.unpin(host))
}

/// Mappings are not pinned: a pin must not outlive the copy, since the user may free the memory.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_data_notify_mapped(number: i32, _host: u64, _size: i64) -> i32 {
    status(|| device(number).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_data_notify_unmapped(number: i32, _host: u64) -> i32 {
    status(|| device(number).map(drop))
}

#[inline]
fn copy_size(size: i64, addresses: [u64; 2]) -> Result<usize> {
    if size != 0 && addresses.contains(&0) {
        return Err(error!(
            InvalidArgument,
            "cannot copy {size} bytes from or to a null pointer"
        ));
    }
    byte_count(size)
}

/// Defines a copy's blocking entry point, and the one that takes an async info as well.
macro_rules! copy_entry_points {
    ($blocking:ident, $asynchronous:ident, ($number:ident: i32, $($name:ident: $type:ty),*), |$stream:ident| $copy:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $blocking($number: i32, $($name: $type),*) -> i32 {
            // SAFETY: libomptarget passes valid ranges, and this call waits.
            on_stream($number, None, |$stream| unsafe { $copy })
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $asynchronous($number: i32, $($name: $type),*, info: Option<&mut AsyncInfo>) -> i32 {
            // SAFETY: libomptarget keeps both ranges until it has synchronised.
            on_stream($number, info, |$stream| unsafe { $copy })
        }
    };
}

copy_entry_points!(
    __tgt_rtl_data_submit,
    __tgt_rtl_data_submit_async,
    (number: i32, target: u64, host: *const u8, size: i64),
    |stream| stream.copy_to_device(target, host, copy_size(size, [target, host as u64])?)
);

copy_entry_points!(
    __tgt_rtl_data_retrieve,
    __tgt_rtl_data_retrieve_async,
    (number: i32, host: *mut u8, target: u64, size: i64),
    |stream| stream.copy_to_host(host, target, copy_size(size, [target, host as u64])?)
);

copy_entry_points!(
    __tgt_rtl_data_exchange,
    __tgt_rtl_data_exchange_async,
    (from: i32, source: u64, to: i32, destination: u64, size: i64),
    |stream| stream.copy_between(destination, device(to)?, source, copy_size(size, [source, destination])?)
);

/// Any two of our devices will do: GPUs that are not peers copy through the host.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_is_data_exchangable(from: i32, to: i32) -> i32 {
    guard(
        0,
        || Ok((device(from).is_ok() && device(to).is_ok()).into()),
    )
}
