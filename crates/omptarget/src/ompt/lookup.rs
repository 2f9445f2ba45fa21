//! The entry points of a device's tracing interface, which a tool looks up by name.
//!
//! A cursor is the address of a record.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::null;
use std::sync::LazyLock;

use omprtl_amdgpu::events;

use super::abi::{
    Address, BufferComplete, BufferRequest, DeviceTime, Id, Lookup, Record, SetResult,
};
use super::devices::from_handle;
use crate::libomp;

type Handle = *const c_void;

/// A device's lookup function, and its documentation for the tool.
pub fn for_device(is_gpu: bool) -> (Lookup, &'static CStr) {
    extern "C" fn nothing(_name: *const c_char) -> *const c_void {
        null()
    }
    if is_gpu {
        (lookup, c"omprtl: traces hold OMPT records of constructs, data operations and kernels. Device times are nanoseconds.")
    } else {
        (nothing, c"omprtl: the host device cannot be traced.")
    }
}

unsafe extern "C" fn lookup(name: *const c_char) -> *const c_void {
    if name.is_null() {
        return null();
    }
    // SAFETY: the tool passes a C string.
    match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"ompt_get_device_num_procs" => num_procs as _,
        b"ompt_get_device_time" => device_time as _,
        b"ompt_translate_time" => translate_time as _,
        b"ompt_set_trace_ompt" => set_trace_ompt as _,
        b"ompt_set_trace_native" => set_trace_native as _,
        b"ompt_get_buffer_limits" => buffer_limits as _,
        b"ompt_start_trace" => start_trace as _,
        b"ompt_pause_trace" => pause_trace as _,
        b"ompt_flush_trace" => flush_trace as _,
        b"ompt_stop_trace" => stop_trace as _,
        b"ompt_advance_buffer_cursor" => advance_cursor as _,
        b"ompt_get_record_type" => record_type as _,
        b"ompt_get_record_ompt" => record_ompt as _,
        b"ompt_get_record_native" => record_native as _,
        b"ompt_get_record_abstract" => record_abstract as _,
        _ => null(),
    }
}

extern "C" fn num_procs(device: Handle) -> c_int {
    let gpu = from_handle(device).and_then(|device| device.gpu);
    gpu.map_or(0, |gpu| gpu.limits().compute_units as c_int)
}

extern "C" fn device_time(_device: Handle) -> DeviceTime {
    events::now() as DeviceTime
}

/// Gives seconds on the clock of `omp_get_wtime`.
extern "C" fn translate_time(_device: Handle, time: DeviceTime) -> f64 {
    static ORIGIN: LazyLock<f64> = LazyLock::new(|| {
        let (seconds, nanoseconds) = events::moment_of(libomp::wall_time);
        seconds - nanoseconds / 1e9
    });
    *ORIGIN + time as f64 / 1e9
}

extern "C" fn set_trace_ompt(device: Handle, enable: c_uint, event: c_uint) -> SetResult {
    from_handle(device).map_or(SetResult::Error, |device| {
        device.trace.select(event, enable != 0)
    })
}

/// There are no native records.
extern "C" fn set_trace_native(device: Handle, _enable: c_int, _flags: c_int) -> SetResult {
    from_handle(device).map_or(SetResult::Error, |_| SetResult::Never)
}

/// From OpenMP 6.0. A device fills one buffer at a time.
extern "C" fn buffer_limits(_device: Handle, count: Option<&mut c_int>, bytes: Option<&mut usize>) {
    const RECOMMENDED_RECORDS: usize = 1024;
    if let Some(count) = count {
        *count = 1;
    }
    if let Some(bytes) = bytes {
        *bytes = RECOMMENDED_RECORDS * size_of::<Record>();
    }
}

extern "C" fn start_trace(
    device: Handle,
    request: Option<BufferRequest>,
    complete: Option<BufferComplete>,
) -> c_int {
    let (Some(device), Some(request), Some(complete)) = (from_handle(device), request, complete)
    else {
        return 0;
    };
    device.trace.start(request, complete).into()
}

extern "C" fn pause_trace(device: Handle, pause: c_int) -> c_int {
    (from_handle(device).is_some_and(|device| device.trace.pause(pause != 0))).into()
}

extern "C" fn flush_trace(device: Handle) -> c_int {
    (from_handle(device).is_some_and(|device| device.trace.flush())).into()
}

extern "C" fn stop_trace(device: Handle) -> c_int {
    (from_handle(device).is_some_and(|device| device.trace.stop())).into()
}

/// Needs no device, since a buffer's callback is told only the device's number.
extern "C" fn advance_cursor(
    _device: Handle,
    buffer: Address,
    size: usize,
    current: Address,
    next: Option<&mut Address>,
) -> c_int {
    let following = current.saturating_add(size_of::<Record>());
    let fits = following.saturating_add(size_of::<Record>()) <= buffer.saturating_add(size);
    let Some(next) = next.filter(|_| fits && current >= buffer) else {
        return 0;
    };
    *next = following;
    1
}

extern "C" fn record_type(buffer: Address, cursor: Address) -> c_int {
    const OMPT: c_int = 1;
    const INVALID: c_int = 3;
    if record_ompt(buffer, cursor) == 0 {
        INVALID
    } else {
        OMPT
    }
}

extern "C" fn record_ompt(buffer: Address, cursor: Address) -> Address {
    let is_record = |offset: usize| offset.is_multiple_of(size_of::<Record>());
    if cursor.checked_sub(buffer).is_some_and(is_record) {
        cursor
    } else {
        0
    }
}

extern "C" fn record_native(_buffer: Address, _cursor: Address, _id: *mut Id) -> Address {
    0
}

extern "C" fn record_abstract(_native_record: Address) -> Address {
    0
}
