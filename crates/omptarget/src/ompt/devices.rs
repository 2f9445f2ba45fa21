//! Devices as a tool knows them: from its initialize callback to its finalize callback.

use std::ffi::{CString, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::ptr::{self, null};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use omprtl_amdgpu::events::{self, DeviceChange};
use omprtl_amdgpu::sync::lock;
use omprtl_amdgpu::{LoadedObject, Runtime};

use super::abi::ADDRESS_NONE;
use super::trace::Trace;
use super::{callbacks, lookup};
use crate::registry::MAX_DEVICES;

/// What an `ompt_device_t *` points at. It is never freed, as tools use it until they end.
pub struct ToolDevice {
    pub number: c_int,
    /// `None` for the host device.
    pub gpu: Option<&'static omprtl_amdgpu::Device>,
    pub trace: Trace,
    kind: CString,
    is_initialized: AtomicBool,
    /// Keeps other threads' events back until the tool has initialized the device.
    changing: Mutex<()>,
}

static DEVICES: [OnceLock<Box<ToolDevice>>; MAX_DEVICES] = [const { OnceLock::new() }; _];

fn all() -> impl Iterator<Item = &'static ToolDevice> {
    DEVICES.iter().filter_map(|place| Some(&**place.get()?))
}

/// `None` if the tool must not hear of it.
#[inline]
pub fn initialized(number: u32) -> Option<&'static ToolDevice> {
    let device = DEVICES[number as usize].get()?;
    (device.is_initialized.load(Ordering::Acquire)).then_some(device)
}

/// `None` if it is no pointer that we gave the tool.
pub fn from_handle(handle: *const c_void) -> Option<&'static ToolDevice> {
    all().find(|&device| ptr::addr_eq(device, handle))
}

pub fn any_traced() -> bool {
    all().any(|device| device.trace.is_started())
}

pub fn flush_traces() {
    all().for_each(|device| _ = device.trace.flush());
}

pub fn observe(number: u32, change: &DeviceChange) {
    match (change, initialized(number)) {
        (DeviceChange::Started { gpu }, None) => {
            let new = || Box::new(ToolDevice::new(number, *gpu));
            DEVICES[number as usize].get_or_init(new).initialize();
        }
        (DeviceChange::ImageLoaded(image), Some(device)) => device.load(image),
        (DeviceChange::ImageFinished(image), Some(device)) => {
            // Records of its kernels should reach the tool while that still knows the image.
            device.trace.flush();
            if let Some(unload) = callbacks::device_unload() {
                unload(device.number, image.start as u64);
            }
        }
        (DeviceChange::Finished, Some(device)) => device.finalize(),
        _ => {}
    }
}

impl ToolDevice {
    fn new(number: u32, gpu: Option<usize>) -> Self {
        let gpu = gpu.and_then(|index| Runtime::get().ok()?.devices().get(index));
        // LLVM's names for them.
        let kind = match gpu {
            Some(gpu) => gpu.info().name.unwrap_or_default(),
            None => "generic-64bit".to_owned(),
        };
        Self {
            number: number as c_int,
            gpu,
            trace: Trace::new(number as c_int),
            kind: CString::new(kind).unwrap_or_default(),
            is_initialized: AtomicBool::new(false),
            changing: Mutex::new(()),
        }
    }

    fn initialize(&'static self) {
        let _changing = lock(&self.changing);
        if self.is_initialized.load(Ordering::Acquire) {
            return;
        }
        if let Some(initialize) = callbacks::device_initialize() {
            let (lookup, documentation) = lookup::for_device(self.gpu.is_some());
            let handle = ptr::from_ref(self).cast();
            initialize(
                self.number,
                self.kind.as_ptr(),
                handle,
                lookup,
                documentation.as_ptr(),
            );
        }
        // The tool may have waited for a device before it registered its other callbacks.
        events::update_wanted();
        self.is_initialized.store(true, Ordering::Release);
    }

    fn finalize(&self) {
        let _changing = lock(&self.changing);
        if !self.is_initialized.swap(false, Ordering::AcqRel) {
            return;
        }
        self.trace.flush();
        if let Some(finalize) = callbacks::device_finalize() {
            finalize(self.number);
        }
        self.trace.stop();
    }

    /// An image's address in its library identifies it for as long as it is loaded.
    fn load(&self, image: &Range<usize>) {
        let Some(load) = callbacks::device_load() else {
            return;
        };
        let (path, offset, address_in_file) = match place_in_file(image.start) {
            Some((path, offset, address)) => (Some(path), offset as i64, address),
            None => (None, -1, ADDRESS_NONE),
        };
        load(
            self.number,
            path.as_deref().map_or(null(), |path| path.as_ptr()),
            offset,
            address_in_file,
            image.len(),
            image.start,
            ADDRESS_NONE,
            image.start as u64,
        );
    }
}

/// The file that an address was loaded from, with its offset there and its address as linked.
fn place_in_file(address: usize) -> Option<(CString, u64, usize)> {
    let object = LoadedObject::at(address)?;
    let offset = object.file_offset(address)?;
    let path = match object.path.as_str() {
        "" => std::env::current_exe().ok()?.into_os_string().into_vec(),
        path => path.into(),
    };
    Some((CString::new(path).ok()?, offset, address - object.bias))
}
