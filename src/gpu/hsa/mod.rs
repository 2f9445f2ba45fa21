//! HSA, opened at run time: generated bindings below, owning types above.

mod agent;
#[rustfmt::skip]
#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
mod bindings;
mod events;
mod executable;
mod leak_sanitizer;
mod library;
mod memory;
mod queue;
mod signal;

use std::ffi::{CStr, c_void};

pub(crate) use agent::{Agent, Pool, PoolFlags, Segment};
pub(crate) use events::{Fault, FaultSink};
pub(crate) use executable::Executable;
pub(crate) use memory::{HostLock, PoolMemory, Rows};
pub(crate) use queue::{Dispatch, Queue};
pub(crate) use signal::{Signal, Waiting};

use super::thread::with_signals_blocked;
use crate::{Error, ErrorKind, Result};
use bindings::{hsa_status_t, hsa_system_info_t};
use leak_sanitizer::LeakSanitizer;

/// The functions of an HSA library that stays open for the life of the process.
#[derive(Clone, Copy)]
pub(crate) struct Hsa(&'static library::Library);

/// Calls an HSA function and turns a failure into an error that names it.
macro_rules! call {
    ($hsa:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $hsa.call(stringify!($function), || ($hsa.0.$function)($($argument),*))
    };
}
use call;

impl Hsa {
    #[inline(always)]
    fn call(self, function: &'static str, call: impl FnOnce() -> hsa_status_t) -> Result<()> {
        let sanitizer = self.0.leak_sanitizer.as_ref();
        let ignoring = sanitizer.map(LeakSanitizer::ignore_allocations);
        let status = call();
        drop(ignoring);
        if status == hsa_status_t::HSA_STATUS_SUCCESS {
            Ok(())
        } else {
            Err(self.failure(function, status))
        }
    }

    #[cold]
    fn failure(self, function: &str, status: hsa_status_t) -> Error {
        let kind = match status {
            // The second is ROCr's answer to a size beyond the whole pool.
            hsa_status_t::HSA_STATUS_ERROR_OUT_OF_RESOURCES
            | hsa_status_t::HSA_STATUS_ERROR_INVALID_ALLOCATION => ErrorKind::OutOfMemory,
            hsa_status_t::HSA_STATUS_ERROR_INVALID_CODE_OBJECT
            | hsa_status_t::HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS
            | hsa_status_t::HSA_STATUS_ERROR_INVALID_ISA
            | hsa_status_t::HSA_STATUS_ERROR_INVALID_ISA_NAME
            | hsa_status_t::HSA_STATUS_ERROR_VARIABLE_ALREADY_DEFINED
            | hsa_status_t::HSA_STATUS_ERROR_VARIABLE_UNDEFINED => ErrorKind::Incompatible,
            _ => ErrorKind::Hsa,
        };
        Error::new(
            kind,
            format_args!("{function} failed: {}", self.describe(status)),
        )
    }

    fn describe(self, status: hsa_status_t) -> String {
        let mut text = std::ptr::null();
        // SAFETY: `text` is a valid place for the result.
        let found = unsafe { self.0.hsa_status_string(status, &mut text) };
        if found != hsa_status_t::HSA_STATUS_SUCCESS || text.is_null() {
            return format!("status {:#x}", status.0);
        }
        // SAFETY: on success HSA gives a static C string.
        let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
        text.trim_end_matches('.').to_owned()
    }

    /// Whether anyone in this process has started HSA, or is starting it.
    pub fn is_open(self) -> bool {
        let (attribute, mut major) = (hsa_system_info_t::HSA_SYSTEM_INFO_VERSION_MAJOR, 0u16);
        // SAFETY: the attribute is a `u16`.
        let status = unsafe { (self.0).hsa_system_get_info(attribute, (&raw mut major).cast()) };
        status != hsa_status_t::HSA_STATUS_ERROR_NOT_INITIALIZED
    }

    /// Starts HSA. Its threads take none of the program's signals.
    pub fn init(self) -> Result<()> {
        // SAFETY: has no preconditions.
        with_signals_blocked(|| unsafe { call!(self, hsa_init()) })
    }

    /// ROCr 6 would start this thread later, with the signal mask of whoever first needed it.
    /// [`Hsa::shut_down`] may not follow: ROCr aborts if the thread has yet to make the call.
    pub fn start_handler_thread(self) -> Result<()> {
        extern "C" fn nothing(_: *mut c_void) {}
        // SAFETY: `nothing` ignores its argument.
        with_signals_blocked(|| unsafe {
            call!(
                self,
                hsa_amd_async_function(Some(nothing), std::ptr::null_mut())
            )
        })
    }

    /// # Safety
    /// No handle obtained since [`Hsa::init`] may be used again.
    pub unsafe fn shut_down(self) -> Result<()> {
        // SAFETY: the caller gives up every handle.
        unsafe { call!(self, hsa_shut_down()) }
    }

    fn system_attribute<T: Attribute>(self, attribute: hsa_system_info_t) -> Result<T> {
        // SAFETY: `query` offers room for any attribute that this module asks for.
        query(|value| unsafe { call!(self, hsa_system_get_info(attribute, value)) })
    }

    /// The version of the HSA specification, not of ROCm.
    pub fn version(self) -> Result<(u16, u16)> {
        Ok((
            self.system_attribute(hsa_system_info_t::HSA_SYSTEM_INFO_VERSION_MAJOR)?,
            self.system_attribute(hsa_system_info_t::HSA_SYSTEM_INFO_VERSION_MINOR)?,
        ))
    }

    pub fn timestamp(self) -> Result<u64> {
        self.system_attribute(hsa_system_info_t::HSA_SYSTEM_INFO_TIMESTAMP)
    }

    pub fn ticks_per_second(self) -> Result<u64> {
        self.system_attribute(hsa_system_info_t::HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY)
    }

    /// Makes copies leave their start and end times in their completion signal.
    pub fn time_copies(self) -> Result<()> {
        // SAFETY: has no preconditions.
        unsafe { call!(self, hsa_amd_profiling_async_copy_enable(true)) }
    }
}

/// The type of an HSA attribute.
///
/// # Safety
/// Every bit pattern must be a value.
unsafe trait Attribute: Copy {}
// SAFETY: integers have no invalid bit patterns.
unsafe impl Attribute for u8 {}
// SAFETY: as above.
unsafe impl Attribute for u16 {}
// SAFETY: as above.
unsafe impl Attribute for u32 {}
// SAFETY: as above.
unsafe impl Attribute for u64 {}
// SAFETY: nor have arrays of them.
unsafe impl<T: Attribute, const N: usize> Attribute for [T; N] {}

/// Runs an HSA `get_info` call on a zeroed buffer that is larger than any attribute.
fn query<T: Attribute>(get: impl FnOnce(*mut c_void) -> Result<()>) -> Result<T> {
    let mut buffer = [0u64; 16];
    const { assert!(size_of::<T>() <= 128 && align_of::<T>() <= 8) };
    get(buffer.as_mut_ptr().cast())?;
    // SAFETY: the buffer is large and aligned enough, and any bits are a `T`.
    Ok(unsafe { buffer.as_ptr().cast::<T>().read() })
}

type Callback<T> = Option<unsafe extern "C" fn(T, *mut c_void) -> hsa_status_t>;

/// Gathers the items of an HSA `iterate` call.
fn collect<T>(iterate: impl FnOnce(Callback<T>, *mut c_void) -> Result<()>) -> Result<Vec<T>> {
    unsafe extern "C" fn push<T>(item: T, items: *mut c_void) -> hsa_status_t {
        // SAFETY: `items` is the vector below, which nothing else touches meanwhile.
        unsafe { (*items.cast::<Vec<T>>()).push(item) };
        hsa_status_t::HSA_STATUS_SUCCESS
    }
    let mut items = Vec::new();
    iterate(Some(push::<T>), (&raw mut items).cast())?;
    Ok(items)
}

/// The text before the first NUL, or all of it.
fn padded_text(bytes: &[u8]) -> String {
    let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).trim().to_owned()
}
