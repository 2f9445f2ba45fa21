//! Entry points for start-up and for devices, and the numbering of devices.

use std::ffi::c_char;
use std::io::Write;
use std::sync::atomic::{AtomicI64, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, Once, OnceLock};

use super::abi::InteropDeviceInfo;
use super::host_version::host_version;
use super::{SUCCESS, guard, required, status};
use crate::settings::{self, Policy};
use crate::sync::lock;
use crate::{Device, Error, ErrorKind, Result, Runtime, error, events, log, openmp};

/// The bits of the program's `requires` directives.
pub static REQUIREMENTS: AtomicI64 = AtomicI64::new(0);
/// The OpenMP number of our first device. Only libomptarget 18 tells it.
pub static FIRST_NUMBER: AtomicU32 = AtomicU32::new(0);

/// The GPUs that an image was seen to fit, by [`Device::index`].
static FITTING: Mutex<Vec<usize>> = Mutex::new(Vec::new());
static NUMBERED: OnceLock<Vec<&'static Device>> = OnceLock::new();

pub fn note_fit(device: &Device) {
    let mut fitting = lock(&FITTING);
    if !fitting.contains(&device.index()) {
        fitting.push(device.index());
    }
}

/// libomptarget asks for the count before it shows any image, so GPUs that the program cannot
/// use are counted too. They come last, which leaves device 0 one that works.
#[cold]
fn number_devices() -> Result<&'static Vec<&'static Device>> {
    let mut devices: Vec<_> = Runtime::get()?.devices().iter().collect();
    let fitting = lock(&FITTING);
    devices.sort_by_key(|device| !fitting.contains(&device.index()));
    Ok(NUMBERED.get_or_init(|| devices))
}

#[inline]
pub fn device(number: i32) -> Result<&'static Device> {
    let devices = NUMBERED.get().map_or_else(number_devices, Ok)?;
    devices
        .get(number as usize)
        .copied()
        .ok_or_else(|| no_such_device(number, devices.len()))
}

#[cold]
fn no_such_device(number: i32, count: usize) -> Error {
    error!(
        InvalidArgument,
        "there is no device {number}: the GPUs are numbered 0 to {}",
        count - 1
    )
}

/// Counts the GPUs without using them.
pub fn count() -> Result<usize> {
    host_version()?;
    Runtime::peek(<[Device]>::len)
}

/// On a machine without a GPU, running on the host is what the user expects.
fn explain_absence(cause: &Error) {
    static SAID: Once = Once::new();
    if settings::policy() == Policy::Mandatory
        || cause.kind() != ErrorKind::NoDevice
        || Runtime::gpu_is_expected()
        || events::info_bits() != 0
    {
        SAID.call_once(|| log::warn(format_args!("no AMD GPU can be used: {cause}")));
    }
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_init_plugin() -> i32 {
    status(|| {
        log::set_sink(Some(log::warn_on_stderr));
        // Before the program's constructors, so that the summary comes after its destructors.
        events::start();
        Ok(())
    })
}

/// Not the end: libomptarget calls this after every `dlclose`, and goes on launching.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_deinit_plugin() -> i32 {
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_number_of_devices() -> i32 {
    guard(0, || {
        Ok(count().inspect_err(explain_absence).unwrap_or(0) as i32)
    })
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_set_device_offset(offset: i32) -> i32 {
    status(|| {
        let offset = offset
            .try_into()
            .map_err(|_| error!(InvalidArgument, "the device offset {offset} is negative"))?;
        FIRST_NUMBER.store(offset, Relaxed);
        Ok(())
    })
}

/// Anything but 0 makes libomptarget 18 drop the device in silence, so what is required is
/// checked when an image is loaded.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_init_requires(requirements: i64) -> i64 {
    REQUIREMENTS.fetch_or(requirements, Relaxed);
    0
}

/// libomptarget 18 calls this for every device before `main`, so all set-up waits for first use.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_init_device(number: i32) -> i32 {
    status(|| match count()? {
        count if (number as usize) < count => Ok(()),
        count => Err(no_such_device(number, count)),
    })
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_deinit_device(number: i32) -> i32 {
    status(|| device(number)?.wait_idle())
}

/// Whether mapped data is used in place. Even on an APU the user has to ask, as libomptarget 18 then
/// no longer sets the device's pointers to `declare target link` variables.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_use_auto_zero_copy(number: i32) -> i32 {
    guard(0, || {
        Ok((openmp::is_zero_copy_asked() && openmp::is_zero_copy(device(number)?)).into())
    })
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_set_info_flag(bits: u32) {
    guard((), || {
        events::set_info_bits(bits);
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_print_device_info(number: i32) {
    guard((), || {
        let mut info = device(number)?.info();
        info.number = number as usize;
        // SAFETY: flushing every stream is always allowed. It keeps the caller's heading first.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        let _ = std::io::stdout().write_all(info.to_string().as_bytes());
        Ok(())
    });
}

/// libomptarget declares the result as 64 bits wide.
#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_init_device_info(
    number: i32,
    info: Option<&mut InteropDeviceInfo>,
    message: Option<&mut *const c_char>,
) -> i64 {
    let result = status(|| {
        *required(info, "the device info")? = InteropDeviceInfo {
            context: std::ptr::null_mut(),
            device: device(number)?.agent_handle(),
        };
        Ok(())
    });
    if let Some(message) = message {
        *message = if result == SUCCESS {
            c""
        } else {
            c"no such device"
        }
        .as_ptr();
    }
    result.into()
}
