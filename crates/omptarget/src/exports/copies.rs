//! The routines that copy and fill device memory.

use std::ffi::{c_int, c_void};
use std::slice;

use super::devices::{answer, device};
use super::memory::{FAILURE, backend};
use crate::backend::Backend;
use crate::construct::Construct;
use crate::device::Device;
use crate::failure::{Result, fail, fatal};
use crate::info::{self, Direction};
use crate::libomp::{self, Dependence};
use crate::source::{Location, Name};
use crate::transfer::{Dimension, Strided};

/// A copy whose arguments have been checked. Holding one is the promise that both sides are valid.
struct Transfer {
    /// Its "host" side is the source, and its "device" side the destination.
    runs: Strided,
    from: Option<&'static Device>,
    to: Option<&'static Device>,
}

/// One side of a rectangular copy.
struct Side {
    address: usize,
    offsets: *const usize,
    dimensions: *const usize,
    device: c_int,
}

impl Transfer {
    fn new(runs: Option<Strided>, from: c_int, to: c_int) -> Result<Option<Self>> {
        let (from, to) = (device(from)?, device(to)?);
        Ok(runs.map(|runs| Self { runs, from, to }))
    }

    #[inline]
    fn linear(
        to: (*mut c_void, usize, c_int),
        from: (*const c_void, usize, c_int),
        size: usize,
    ) -> Result<Option<Self>> {
        if size != 0 && (to.0.is_null() || from.0.is_null()) {
            fail!("the source or the destination is null");
        }
        let (source, destination) = (
            (from.0 as usize).wrapping_add(from.1),
            (to.0 as usize).wrapping_add(to.1),
        );
        Self::new(
            Strided::new(source, destination as u64, size, std::iter::empty()),
            from.2,
            to.2,
        )
    }

    /// # Safety
    /// Each array that is not null has `rank` elements.
    unsafe fn rectangle(
        to: Side,
        from: Side,
        element: usize,
        rank: c_int,
        volume: *const usize,
    ) -> Result<Option<Self>> {
        let arrays = [
            volume,
            to.offsets,
            to.dimensions,
            from.offsets,
            from.dimensions,
        ];
        if to.address == 0
            || from.address == 0
            || element == 0
            || rank < 1
            || arrays.iter().any(|array| array.is_null())
        {
            fail!("a pointer is null, or the element size or the number of dimensions is 0");
        }
        // SAFETY: the caller's promise.
        let [volume, to_offsets, to_sizes, from_offsets, from_sizes] =
            arrays.map(|array| unsafe { slice::from_raw_parts(array, rank as usize) });
        let (mut source, mut destination) = (from.address, to.address);
        let (mut source_stride, mut destination_stride) = (element, element);
        let mut dimensions = Vec::with_capacity(volume.len());
        for (axis, &count) in volume.iter().enumerate().rev() {
            let fits = |offsets: &[usize], sizes: &[usize]| {
                offsets[axis].saturating_add(count) <= sizes[axis]
            };
            // The outermost size takes no part in addressing, and programs often leave it loose.
            if axis != 0 && !(fits(to_offsets, to_sizes) && fits(from_offsets, from_sizes)) {
                fail!(
                    "in dimension {axis}, the offset and the volume reach past the size of the array"
                );
            }
            source = source.wrapping_add(from_offsets[axis].wrapping_mul(source_stride));
            destination =
                destination.wrapping_add(to_offsets[axis].wrapping_mul(destination_stride));
            dimensions.push(Dimension {
                count,
                host_stride: source_stride,
                device_stride: destination_stride,
            });
            source_stride = source_stride.wrapping_mul(from_sizes[axis]);
            destination_stride = destination_stride.wrapping_mul(to_sizes[axis]);
        }
        Self::new(
            Strided::new(
                source,
                destination as u64,
                element,
                dimensions.into_iter().rev(),
            ),
            from.device,
            to.device,
        )
    }

    fn run(self) -> Result {
        let Self { runs, from, to } = self;
        let (direction, device, runs) = match (from, to) {
            (None, Some(device)) => (Direction::ToDevice, device, runs),
            (Some(device), None) => (Direction::ToHost, device, runs.reversed()),
            _ => {
                let mut queue = Backend::of(from).queue();
                for (source, destination) in runs.starts() {
                    // SAFETY: the copy's promise.
                    unsafe {
                        queue.copy_to(Backend::of(to), destination, source as u64, runs.width)
                    }?;
                }
                return queue.synchronize();
            }
        };
        let mut construct = Construct::new(device, Location::NONE);
        if construct.info.wants(info::TRANSFER) {
            for (host, device) in runs.starts() {
                construct
                    .info
                    .copy(direction, host, device, runs.width, Name::NONE);
            }
        }
        let started = construct.start_strided(direction, &runs);
        // Even after a failure, as earlier copies may still be on their way.
        let outcome = started.and(construct.wait());
        construct.put_back();
        outcome
    }
}

fn run_now(routine: &str, copy: Result<Option<Transfer>>) -> c_int {
    answer(routine, FAILURE, || {
        copy?.map_or(Ok(()), Transfer::run).map(|()| 0)
    })
}

/// Starts a task, which has nobody to return a failure to.
///
/// # Safety
/// `objects` holds `count` dependence objects.
unsafe fn spawn(
    routine: &'static str,
    count: c_int,
    objects: *const *const Dependence,
    work: impl FnOnce() -> Result + Send + 'static,
) -> Result {
    if count < 0 || (count > 0 && objects.is_null()) {
        fail!("the list of {count} dependence objects is not valid");
    }
    // SAFETY: the caller's promise.
    let dependences = (0..count as usize)
        .map(|index| unsafe { **objects.add(index) })
        .collect();
    libomp::spawn(dependences, move || {
        work().unwrap_or_else(|error| fatal(Location::NONE, format_args!("{routine}: {error}")))
    });
    Ok(())
}

/// # Safety
/// As for [`spawn`].
unsafe fn run_later(
    routine: &'static str,
    copy: Result<Option<Transfer>>,
    count: c_int,
    objects: *const *const Dependence,
) -> c_int {
    answer(routine, FAILURE, || {
        let copy = copy?;
        // SAFETY: the caller's promise.
        unsafe {
            spawn(routine, count, objects, || {
                copy.map_or(Ok(()), Transfer::run)
            })
        }
        .map(|()| 0)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn omp_target_memcpy(
    to: *mut c_void,
    from: *const c_void,
    size: usize,
    to_offset: usize,
    from_offset: usize,
    to_device: c_int,
    from_device: c_int,
) -> c_int {
    run_now(
        "omp_target_memcpy",
        Transfer::linear(
            (to, to_offset, to_device),
            (from, from_offset, from_device),
            size,
        ),
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn omp_target_memcpy_async(
    to: *mut c_void,
    from: *const c_void,
    size: usize,
    to_offset: usize,
    from_offset: usize,
    to_device: c_int,
    from_device: c_int,
    dependence_count: c_int,
    dependences: *const *const Dependence,
) -> c_int {
    let copy = Transfer::linear(
        (to, to_offset, to_device),
        (from, from_offset, from_device),
        size,
    );
    // SAFETY: the caller's arguments.
    unsafe {
        run_later(
            "omp_target_memcpy_async",
            copy,
            dependence_count,
            dependences,
        )
    }
}

/// With both pointers null, it gives the number of dimensions that it supports.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omp_target_memcpy_rect(
    to: *mut c_void,
    from: *const c_void,
    element: usize,
    rank: c_int,
    volume: *const usize,
    to_offsets: *const usize,
    from_offsets: *const usize,
    to_sizes: *const usize,
    from_sizes: *const usize,
    to_device: c_int,
    from_device: c_int,
) -> c_int {
    if to.is_null() && from.is_null() {
        return c_int::MAX;
    }
    let to = Side {
        address: to as usize,
        offsets: to_offsets,
        dimensions: to_sizes,
        device: to_device,
    };
    let from = Side {
        address: from as usize,
        offsets: from_offsets,
        dimensions: from_sizes,
        device: from_device,
    };
    // SAFETY: the caller's arguments.
    run_now("omp_target_memcpy_rect", unsafe {
        Transfer::rectangle(to, from, element, rank, volume)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn omp_target_memcpy_rect_async(
    to: *mut c_void,
    from: *const c_void,
    element: usize,
    rank: c_int,
    volume: *const usize,
    to_offsets: *const usize,
    from_offsets: *const usize,
    to_sizes: *const usize,
    from_sizes: *const usize,
    to_device: c_int,
    from_device: c_int,
    dependence_count: c_int,
    dependences: *const *const Dependence,
) -> c_int {
    if to.is_null() && from.is_null() {
        return c_int::MAX;
    }
    let to = Side {
        address: to as usize,
        offsets: to_offsets,
        dimensions: to_sizes,
        device: to_device,
    };
    let from = Side {
        address: from as usize,
        offsets: from_offsets,
        dimensions: from_sizes,
        device: from_device,
    };
    // SAFETY: the caller's arguments.
    unsafe {
        let copy = Transfer::rectangle(to, from, element, rank, volume);
        run_later(
            "omp_target_memcpy_rect_async",
            copy,
            dependence_count,
            dependences,
        )
    }
}

/// # Safety
/// The range is memory of that device.
unsafe fn fill(address: u64, byte: c_int, size: usize, number: c_int) -> Result {
    if address == 0 || size == 0 {
        return Ok(());
    }
    let mut queue = backend(number)?.queue();
    // SAFETY: the caller's promise.
    unsafe { queue.fill(address, byte as u8, size) }?;
    queue.synchronize()
}

/// Its result cannot tell of a failure, so one stops the program.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omp_target_memset(
    address: *mut c_void,
    byte: c_int,
    size: usize,
    number: c_int,
) -> *mut c_void {
    // SAFETY: the caller's arguments.
    match unsafe { fill(address as u64, byte, size, number) } {
        Ok(()) => address,
        Err(error) => fatal(Location::NONE, format_args!("omp_target_memset: {error}")),
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn omp_target_memset_async(
    address: *mut c_void,
    byte: c_int,
    size: usize,
    number: c_int,
    dependence_count: c_int,
    dependences: *const *const Dependence,
) -> *mut c_void {
    const ROUTINE: &str = "omp_target_memset_async";
    let start = address as u64;
    // SAFETY: the caller's arguments.
    match unsafe {
        spawn(ROUTINE, dependence_count, dependences, move || {
            fill(start, byte, size, number)
        })
    } {
        Ok(()) => address,
        Err(error) => fatal(Location::NONE, format_args!("{ROUTINE}: {error}")),
    }
}
