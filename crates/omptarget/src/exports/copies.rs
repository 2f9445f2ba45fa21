//! The routines that copy and fill device memory.

use std::ffi::{c_int, c_void};
use std::slice;

use omprtl_amdgpu::Result;
use omprtl_amdgpu::source::Location;

use super::devices::{answer, device_for_memory};
use super::memory::{FAILURE, backend};
use crate::backend::Stream;
use crate::construct::{self, or_stop};
use crate::copy::{Dimension, Strided, Way};
use crate::device::TargetDevice;
use crate::diagnostics::fail;
use crate::libomp::{self, Dependence};
use crate::ompt::caller;

caller::export_noting_caller!(
    omp_target_memcpy,
    omp_target_memcpy_async,
    omp_target_memcpy_rect,
    omp_target_memcpy_rect_async,
);

/// A copy whose arguments have been checked. The routine's caller keeps both sides valid.
struct Request {
    /// Its "host" side is the source, and its "device" side the destination.
    runs: Strided,
    from: Option<&'static TargetDevice>,
    to: Option<&'static TargetDevice>,
}

/// One side of a rectangular copy.
struct Side {
    address: usize,
    offsets: *const usize,
    dimensions: *const usize,
    device: c_int,
}

impl Request {
    fn new(runs: Option<Strided>, from: c_int, to: c_int) -> Result<Option<Self>> {
        let (from, to) = (device_for_memory(from)?, device_for_memory(to)?);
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
        // SAFETY: none is null, and the caller says that each has `rank` elements.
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
        let (way, device, runs) = match (from, to) {
            (None, Some(device)) => (Way::Upload, device, runs),
            (Some(device), None) => (Way::Download, device, runs.reversed()),
            // SAFETY: the routine's caller keeps both sides valid until the copy has ended.
            (Some(from), Some(to)) => return unsafe { construct::copy_between(from, to, &runs) },
            (None, None) => {
                for (source, destination) in runs.starts() {
                    // SAFETY: the routine's caller passes valid ranges of the host's memory.
                    unsafe {
                        std::ptr::copy(source as *const u8, destination as *mut u8, runs.width)
                    };
                }
                return Ok(());
            }
        };
        // SAFETY: the routine's caller keeps both sides valid until the copy has ended.
        unsafe { construct::copy_now(device, way, &runs) }
    }
}

fn run_now(routine: &str, copy: Result<Option<Request>>) -> c_int {
    answer(routine, FAILURE, || {
        copy?.map_or(Ok(()), Request::run).map(|()| 0)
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
    // SAFETY: the caller passes `count` dependence objects.
    let dependences = (0..count as usize)
        .map(|index| unsafe { **objects.add(index) })
        .collect();
    let address = caller::get();
    libomp::spawn(dependences, move || {
        caller::set(address);
        or_stop(Location::NONE, || {
            work().map_err(|error| error.context(routine))
        })
    });
    Ok(())
}

/// # Safety
/// As for [`spawn`].
unsafe fn run_later(
    routine: &'static str,
    copy: Result<Option<Request>>,
    count: c_int,
    objects: *const *const Dependence,
) -> c_int {
    answer(routine, FAILURE, || {
        let copy = copy?;
        // SAFETY: the caller passes `count` dependence objects.
        unsafe {
            spawn(routine, count, objects, || {
                copy.map_or(Ok(()), Request::run)
            })
        }
        .map(|()| 0)
    })
}

#[unsafe(export_name = "omp_target_memcpy_body")]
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
        Request::linear(
            (to, to_offset, to_device),
            (from, from_offset, from_device),
            size,
        ),
    )
}

#[unsafe(export_name = "omp_target_memcpy_async_body")]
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
    let copy = Request::linear(
        (to, to_offset, to_device),
        (from, from_offset, from_device),
        size,
    );
    // SAFETY: OpenMP asks for that many dependence objects.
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
#[unsafe(export_name = "omp_target_memcpy_rect_body")]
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
    // SAFETY: OpenMP asks for arrays of `rank` elements.
    run_now("omp_target_memcpy_rect", unsafe {
        Request::rectangle(to, from, element, rank, volume)
    })
}

#[unsafe(export_name = "omp_target_memcpy_rect_async_body")]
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
    // SAFETY: OpenMP asks for arrays of `rank` elements, and that many dependence objects.
    unsafe {
        let copy = Request::rectangle(to, from, element, rank, volume);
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
    let mut stream = Stream::new(backend(number)?);
    // SAFETY: the caller says that the range is that device's, and the wait follows.
    unsafe { stream.fill(address, byte as u8, size) }?;
    stream.synchronize()
}

/// Its result cannot tell of a failure, so one stops the program.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omp_target_memset(
    address: *mut c_void,
    byte: c_int,
    size: usize,
    number: c_int,
) -> *mut c_void {
    // SAFETY: OpenMP asks for a range of that device's memory.
    let filled = || unsafe { fill(address as u64, byte, size, number) };
    or_stop(Location::NONE, || {
        filled().map_err(|error| error.context("omp_target_memset"))
    });
    address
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
    // SAFETY: OpenMP asks for a range of that device's memory, and that many dependence objects.
    let spawned = || unsafe {
        spawn(ROUTINE, dependence_count, dependences, move || {
            fill(start, byte, size, number)
        })
    };
    or_stop(Location::NONE, || {
        spawned().map_err(|error| error.context(ROUTINE))
    });
    address
}
