//! The few functions of libdrm through which ROCr learns about a render node.

use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::OnceLock;

use sim_gpu::model::REAL_TIME_CLOCK_HZ;
use sim_gpu::{Gpu, MAX_GPUS};

use super::Original;
use crate::driver::Driver;
use crate::memory::Node;

/// A simulated GPU's `amdgpu_device_handle` is the address of its element.
static DEVICES: [OnceLock<CString>; MAX_GPUS] = [const { OnceLock::new() }; _];

type Handle = *const c_void;

fn gpu_of(handle: Handle) -> Option<(&'static Driver, &'static Gpu)> {
    let driver = Driver::existing()?;
    Some((
        driver,
        driver.gpus().get(position_of(handle)?)?.gpu.as_ref()?,
    ))
}

fn position_of(handle: Handle) -> Option<usize> {
    let is_it = |device: &OnceLock<CString>| std::ptr::from_ref(device).cast() == handle;
    DEVICES.iter().position(is_it)
}

/// `amdgpu_gpu_info`.
#[repr(C)]
struct GpuInfo {
    chip_id: u32,
    _revisions: [u32; 2],
    family: u32,
    flags: u64,
    _engines: [u32; 12],
    counter_khz: u32,
    _rest: [u32; 85],
}

/// `AMDGPU_IDS_FLAGS_FUSION`, which marks an APU.
const FUSION: u64 = 1;

replace! {
    fn amdgpu_device_initialize(descriptor: c_int, major: *mut u32, minor: *mut u32, handle: *mut Handle) -> c_int {
        match Driver::existing().and_then(|driver| driver.file.node_open_as(descriptor)) {
            // SAFETY: libdrm requires all three results to have a place.
            Some(Node::Render(position)) => unsafe {
                (*major, *minor) = (3, 54);
                *handle = std::ptr::from_ref(&DEVICES[position]).cast();
                Some(0)
            },
            _ => None,
        }
    }

    fn amdgpu_device_deinitialize(handle: Handle) -> c_int {
        // A forked child releases its parent's handles before it opens a driver of its own.
        position_of(handle).map(|_| 0)
    }

    fn amdgpu_device_get_fd(handle: Handle) -> c_int {
        let open = |(driver, gpu): (&Driver, &Gpu)| driver.file.open(Node::Render(gpu.position), libc::O_CLOEXEC);
        gpu_of(handle).map(|device| open(device).unwrap_or(-1))
    }

    fn amdgpu_get_marketing_name(handle: Handle) -> *const c_char {
        gpu_of(handle).map(|(_, gpu)| {
            let name = || CString::new(gpu.product_name()).unwrap_or_default();
            DEVICES[gpu.position].get_or_init(name).as_ptr()
        })
    }

    fn amdgpu_query_gpu_info(handle: Handle, info: *mut GpuInfo) -> c_int {
        gpu_of(handle).map(|(_, gpu)| {
            let answer = GpuInfo {
                chip_id: gpu.model.chip_id,
                _revisions: [0; _],
                family: gpu.model.driver_family,
                flags: if gpu.model.is_apu { FUSION } else { 0 },
                _engines: [0; _],
                counter_khz: (REAL_TIME_CLOCK_HZ / 1000) as u32,
                _rest: [0; _],
            };
            // SAFETY: the caller gave room for the structure.
            unsafe { info.write(answer) };
            0
        })
    }
}
