//! Devices, which C names by number.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::sync::OnceLock;

use super::boundary::{Output, c_string, fill_struct, guard, omprtl_status};
use crate::grid_values::GridValues;
use crate::{Device, DeviceInfo, Result, Runtime, error};

/// The main facts of a device. What it would not tell is 0 or "". Strings last as long as the process.
#[repr(C)]
pub struct omprtl_device_info {
    /// Such as "gfx90a:sramecc+:xnack-".
    pub target_id: *const c_char,
    /// Such as "gfx90a".
    pub processor: *const c_char,
    pub product_name: *const c_char,
    pub vendor_name: *const c_char,
    pub uuid: *const c_char,
    pub memory_bytes: u64,
    /// The most LDS for one work-group.
    pub lds_bytes: u32,
    pub compute_units: u32,
    pub simds_per_compute_unit: u32,
    pub max_waves_per_compute_unit: u32,
    pub wavefront_size: u32,
    pub max_clock_mhz: u32,
    pub max_workgroup_size: u32,
    pub max_workgroup_dimensions: [u32; 3],
    /// In work-items.
    pub max_grid_dimensions: [u32; 3],
    /// Whether kernels can use any host address.
    pub unified_memory: bool,
}

/// What C may keep pointers into.
struct Description {
    info: DeviceInfo,
    names: [CString; 5],
    text: CString,
    json: CString,
}

pub(super) fn find(number: u32) -> Result<&'static Device> {
    let devices = Runtime::get()?.devices();
    devices.get(number as usize).ok_or_else(|| {
        error!(
            NoDevice,
            "there is no device {number}; the numbers go from 0 to {}",
            devices.len() - 1
        )
    })
}

fn describe(number: u32) -> Result<&'static Description> {
    static DESCRIPTIONS: OnceLock<Vec<OnceLock<Description>>> = OnceLock::new();
    let (device, devices) = (find(number)?, Runtime::get()?.devices());
    let descriptions =
        DESCRIPTIONS.get_or_init(|| devices.iter().map(|_| OnceLock::new()).collect());
    Ok(descriptions[device.index()].get_or_init(|| {
        let info = device.info();
        let [product, vendor, uuid] = [&info.product_name, &info.vendor_name, &info.uuid]
            .map(|name| name.as_deref().unwrap_or_default());
        Description {
            names: [
                &info.target_id,
                device.target_id().processor(),
                product,
                vendor,
                uuid,
            ]
            .map(c_string),
            text: c_string(&info.to_string()),
            json: c_string(&serde_json::to_string_pretty(&info).unwrap_or_default()),
            info,
        }
    }))
}

/// Counts the GPUs, which are numbered from 0. With none, it fails with OMPRTL_ERROR_NO_DEVICE,
/// and the message says why. A process that has only counted them may still fork.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_device_count(count: Option<&mut MaybeUninit<u32>>) -> omprtl_status {
    guard(|| Output::new(count, "count")?.set(Runtime::peek(|devices| devices.len() as u32)?))
}

/// Fills `info`, whose sizeof is `size`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_device_get_info(
    device: u32,
    info: *mut omprtl_device_info,
    size: usize,
) -> omprtl_status {
    guard(|| {
        let (description, device) = (describe(device)?, find(device)?);
        let [target_id, processor, product_name, vendor_name, uuid] =
            description.names.each_ref().map(|name| name.as_ptr());
        let limits = device.limits();
        let value = omprtl_device_info {
            target_id,
            processor,
            product_name,
            vendor_name,
            uuid,
            memory_bytes: limits.memory_bytes,
            lds_bytes: limits.lds_bytes,
            compute_units: limits.compute_units,
            simds_per_compute_unit: description.info.simds_per_cu.unwrap_or(0),
            max_waves_per_compute_unit: description.info.max_waves_per_cu.unwrap_or(0),
            wavefront_size: limits.wavefront_size,
            max_clock_mhz: description.info.max_clock_mhz.unwrap_or(0),
            max_workgroup_size: limits.max_group_size,
            max_workgroup_dimensions: limits.max_group_dimensions,
            max_grid_dimensions: limits.max_grid_dimensions,
            unified_memory: device.check_unified_memory().is_ok(),
        };
        // SAFETY: the struct has room for `size` bytes, as the header requires.
        unsafe { fill_struct(info, size, value) }
    })
}

/// All that is known of the device, as `llvm-omp-device-info` prints it. The string lasts as long
/// as the process.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_device_get_text(
    device: u32,
    text: Option<&mut MaybeUninit<*const c_char>>,
) -> omprtl_status {
    guard(|| Output::new(text, "text")?.set(describe(device)?.text.as_ptr()))
}

/// The same as a JSON object, with null for what the device would not tell.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_device_get_json(
    device: u32,
    json: Option<&mut MaybeUninit<*const c_char>>,
) -> omprtl_status {
    guard(|| Output::new(json, "json")?.set(describe(device)?.json.as_ptr()))
}

/// Fills `values`, whose sizeof is `size`, with the table for the device's wavefront size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_device_get_grid_values(
    device: u32,
    values: *mut GridValues,
    size: usize,
) -> omprtl_status {
    // SAFETY: the struct has room for `size` bytes, as the header requires.
    guard(|| unsafe { fill_struct(values, size, *find(device)?.grid_values()) })
}
