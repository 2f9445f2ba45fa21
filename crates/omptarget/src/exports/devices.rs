//! Registration, and the routines that ask about devices.

use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::Mutex;

use omprtl_amdgpu::image::abi::BinaryDescriptor;
use omprtl_amdgpu::source::Location;
use omprtl_amdgpu::sync::lock;
use omprtl_amdgpu::{Result, catch_panic, events};

use crate::backend::Backend;
use crate::construct::or_stop;
use crate::device::TargetDevice;
use crate::diagnostics::report;
use crate::{ompt, registry};

/// Gives a routine's result, or says why it failed and gives `failure`.
#[inline]
pub(super) fn answer<T>(routine: &str, failure: T, body: impl FnOnce() -> Result<T>) -> T {
    catch_panic(body).unwrap_or_else(|error| {
        report(format_args!("{routine}: {error}"));
        failure
    })
}

/// `None` is the host.
#[inline]
pub(super) fn device(number: c_int) -> Result<Option<&'static TargetDevice>> {
    registry::device(number.into())
}

/// The same, for a routine that uses only the device's memory.
#[inline]
pub(super) fn device_for_memory(number: c_int) -> Result<Option<&'static TargetDevice>> {
    registry::device_for_memory(number.into())
}

#[inline]
pub(super) fn backend_of(device: Option<&TargetDevice>) -> Backend {
    device.map_or(Backend::Host, |device| device.backend)
}

/// Goes through C's stream, to stay in order with the program's own output.
fn print(text: &str) {
    // SAFETY: the pattern takes a length and that many bytes.
    unsafe { libc::printf(c"%.*s".as_ptr(), text.len() as c_int, text.as_ptr()) };
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn __tgt_register_lib(descriptor: *const BinaryDescriptor) {
    if !descriptor.is_null() {
        or_stop(Location::NONE, || {
            ompt::connect();
            // SAFETY: the compiler's descriptor lasts until its library unregisters it.
            unsafe { registry::register(descriptor) };
            Ok(())
        })
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn __tgt_unregister_lib(descriptor: *const BinaryDescriptor) {
    registry::unregister(descriptor);
}

#[unsafe(no_mangle)]
pub extern "C" fn __tgt_register_requires(clauses: i64) {
    registry::require(clauses as u64);
}

/// Nothing has to be started or stopped: each part starts when it is first used.
#[unsafe(no_mangle)]
pub extern "C" fn __tgt_rtl_init() {}

#[unsafe(no_mangle)]
pub extern "C" fn __tgt_rtl_deinit() {}

#[unsafe(no_mangle)]
pub extern "C" fn __tgt_init_all_rtls() {
    registry::number_all_hardware();
}

#[unsafe(no_mangle)]
pub extern "C" fn __tgt_set_info_flag(bits: u32) {
    events::set_info_bits(bits);
}

/// Returns 1 if it printed something.
#[unsafe(no_mangle)]
pub extern "C" fn __tgt_print_device_info(number: i64) -> c_int {
    answer("__tgt_print_device_info", 0, || {
        let device = registry::device(registry::resolve_default(number))?;
        Ok(device
            .map(|device| print(&device.backend.describe()))
            .is_some()
            .into())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn ompx_dump_mapping_tables() {
    let location = Location::from_text(c";libomptarget;libomptarget;0;0;;");
    for device in registry::updated_devices() {
        print(&(events::table_text(device.number, location, &device.data.mappings()) + "\n"));
    }
}

/// What libomp's own `omp_get_num_devices` looks for first.
#[unsafe(no_mangle)]
pub extern "C" fn __tgt_get_num_devices() -> c_int {
    registry::device_count() as c_int
}

#[unsafe(no_mangle)]
pub extern "C" fn omp_get_num_devices() -> c_int {
    registry::device_count() as c_int
}

#[unsafe(no_mangle)]
pub extern "C" fn omp_get_initial_device() -> c_int {
    registry::device_count() as c_int
}

#[unsafe(no_mangle)]
pub extern "C" fn omp_get_device_num() -> c_int {
    registry::device_count() as c_int
}

/// The most bytes of `dyn_groupprivate` memory that a contention group can have.
#[unsafe(no_mangle)]
pub extern "C" fn omp_get_gprivate_limit(number: c_int, access_group: c_int) -> usize {
    const CONTENTION_GROUP: c_int = 0;
    answer("omp_get_gprivate_limit", 0, || {
        match backend_of(device_for_memory(number)?) {
            Backend::Gpu(gpu) if access_group == CONTENTION_GROUP => {
                Ok(gpu.limits().lds_bytes as usize)
            }
            _ => Ok(0),
        }
    })
}

/// The identifier that HSA gives a GPU, or one made of the device's number.
fn uid_of(number: c_int) -> Result<String> {
    Ok(match device(number)?.map(|device| device.backend) {
        None => "HOST".to_owned(),
        Some(Backend::Host) => format!("HOST-{number}"),
        // A GPU without an identifier reports "GPU-XX".
        Some(Backend::Gpu(gpu)) => gpu
            .info()
            .uuid
            .filter(|uuid| uuid != "GPU-XX")
            .unwrap_or_else(|| format!("GPU-{number}")),
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn omp_get_uid_from_device(number: c_int) -> *const c_char {
    static HANDED_OUT: Mutex<Vec<CString>> = Mutex::new(Vec::new());
    answer("omp_get_uid_from_device", std::ptr::null(), || {
        let uid = CString::new(uid_of(number)?).unwrap_or_default();
        let mut all = lock(&HANDED_OUT);
        let position = all
            .iter()
            .position(|known| *known == uid)
            .unwrap_or_else(|| {
                all.push(uid);
                all.len() - 1
            });
        Ok(all[position].as_ptr())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn omp_get_device_from_uid(uid: *const c_char) -> c_int {
    const INVALID_DEVICE: c_int = -2;
    if uid.is_null() {
        return INVALID_DEVICE;
    }
    // SAFETY: the caller passes a C string.
    let wanted = unsafe { CStr::from_ptr(uid) }.to_bytes();
    let is_wanted = |number: &c_int| uid_of(*number).is_ok_and(|uid| uid.as_bytes() == wanted);
    (0..=registry::device_count() as c_int)
        .find(is_wanted)
        .unwrap_or(INVALID_DEVICE)
}
