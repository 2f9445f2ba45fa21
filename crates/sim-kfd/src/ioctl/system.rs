//! Calls about the driver and the process as a whole.

use std::sync::atomic::Ordering::Relaxed;

use sim_gpu::kernel::{PRIVATE_APERTURE, SHARED_APERTURE};
use sim_gpu::memory::{AddressSpace, Mapping};
use sim_gpu::timestamp;

use super::List;
use crate::driver::{Driver, gpu_clock, gpu_id};
use crate::{Errno, Result, require};

/// For calls whose effect no program can see here: cache policies, masks of compute units, the
/// place of scratch memory, and a trap handler whose reports the driver makes itself.
pub fn accept(_: &Driver, _: &mut ()) -> Result {
    Ok(())
}

/// That of Linux 6.6.
pub fn get_version(_: &Driver, version: &mut [u32; 2]) -> Result {
    *version = [1, 14];
    Ok(())
}

#[repr(C)]
pub struct ClockCounters {
    gpu: u64,
    cpu: u64,
    system: u64,
    system_frequency: u64,
}

pub fn get_clock_counters(_: &Driver, counters: &mut ClockCounters) -> Result {
    let now = timestamp();
    *counters = ClockCounters {
        gpu: gpu_clock(now),
        cpu: now,
        system: now,
        system_frequency: 1_000_000_000,
    };
    Ok(())
}

#[repr(C)]
pub struct TileConfig {
    _lists: [u64; 2],
    lengths: [u32; 2],
}

/// Only GPUs before gfx9 have any.
pub fn get_tile_config(_: &Driver, config: &mut TileConfig) -> Result {
    config.lengths = [0; 2];
    Ok(())
}

/// Each with its first and last address.
#[repr(C)]
struct Apertures {
    lds: [u64; 2],
    scratch: [u64; 2],
    global: [u64; 2],
    gpu_id: u32,
}

#[repr(C)]
pub struct GetApertures {
    apertures: List<Apertures>,
    count: u32,
}

pub fn get_apertures(driver: &Driver, call: &mut GetApertures) -> Result {
    let four_gib = |start: u64| [start, start + u64::from(u32::MAX)];
    for (place, gpu) in call
        .apertures
        .get(call.count)?
        .iter_mut()
        .zip(driver.gpus())
    {
        *place = Apertures {
            lds: four_gib(SHARED_APERTURE),
            scratch: four_gib(PRIVATE_APERTURE),
            global: [0x10000, AddressSpace::<Mapping>::END - 1],
            gpu_id: gpu_id(gpu),
        };
    }
    // With no room, the caller asks how many there are.
    let gpus = driver.gpus().len() as u32;
    call.count = if call.count == 0 {
        gpus
    } else {
        gpus.min(call.count)
    };
    Ok(())
}

/// A negative mode asks. The settings have decided it already, `HSA_XNACK` among them.
pub fn set_xnack_mode(driver: &Driver, mode: &mut i32) -> Result {
    require(
        *mode < 0 || (*mode != 0) == driver.has_xnack(),
        Errno(libc::EPERM),
    )?;
    *mode = driver.has_xnack().into();
    Ok(())
}

#[repr(C)]
pub struct RuntimeEnable {
    debug_list: u64,
    _mode: u32,
    capabilities: u32,
}

pub fn runtime_enable(driver: &Driver, call: &mut RuntimeEnable) -> Result {
    /// Keeps ROCr from trying to write a core dump of the GPU, for which it needs a debugger's calls.
    const DRIVER_DUMPS_CORES: u32 = 1 << 31;
    driver
        .code_objects
        .debug_list
        .store(call.debug_list, Relaxed);
    call.capabilities = DRIVER_DUMPS_CORES;
    Ok(())
}

/// ROCm 5 would pass its list for debuggers through this call, which only AMD's own build of the
/// driver has. It is refused as Linux refuses it, and the list is looked up by name.
pub fn old_debug_call(driver: &Driver, _: &mut ()) -> Result {
    // SAFETY: the names are C strings, and no library is loaded or, on balance, released.
    unsafe {
        let rocr = libc::dlopen(
            c"libhsa-runtime64.so.1".as_ptr(),
            libc::RTLD_LAZY | libc::RTLD_NOLOAD,
        );
        if !rocr.is_null() {
            let list = libc::dlsym(rocr, c"_amdgpu_r_debug".as_ptr());
            driver.code_objects.debug_list.store(list as u64, Relaxed);
            libc::dlclose(rocr);
        }
    }
    Err(crate::INVALID)
}
