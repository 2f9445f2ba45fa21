//! The driver's calls. Each converts its arguments and delegates.

mod events;
mod memory;
mod queues;
mod svm;
mod system;

use std::ffi::{c_ulong, c_void};

use sim_gpu::FrontEnd;

use crate::driver::Driver;
use crate::stats::DriverCounter;
use crate::{BAD_ADDRESS, Errno, INVALID, Result, require};

/// A call's argument.
pub struct Argument {
    address: *mut c_void,
    size: usize,
}

/// A pointer, in an argument, to an array whose length is another field.
#[repr(transparent)]
struct List<T>(*mut T);

impl Argument {
    /// Newer versions of the interface add fields at the end, so the size may be larger than a `T`.
    fn pass_to<T>(
        self,
        driver: &'static Driver,
        handler: fn(&'static Driver, &mut T) -> Result,
    ) -> Result {
        require(self.size >= size_of::<T>(), INVALID)?;
        // SAFETY: the caller of `serve` gave this many bytes, and the structures here hold only
        // numbers and pointers.
        handler(
            driver,
            unsafe { self.address.cast::<T>().as_mut() }.ok_or(BAD_ADDRESS)?,
        )
    }
}

impl<T> List<T> {
    fn get(&mut self, length: u32) -> Result<&mut [T]> {
        if length == 0 {
            return Ok(&mut []);
        }
        require(!self.0.is_null(), BAD_ADDRESS)?;
        // SAFETY: only the program makes these, and the call's definition gives the length.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.0, length as usize) })
    }
}

pub struct Call {
    number: u8,
    /// `ioctl_` and its name.
    pub counter: &'static str,
    /// `None` if it is not simulated.
    serve: Option<fn(&'static Driver, Argument) -> Result>,
}

macro_rules! calls {
    ($($number:literal $name:ident $(=> $handler:path)?,)*) => {
        pub const CALLS: &[Call] = &[$(Call {
            number: $number,
            counter: concat!("ioctl_", stringify!($name)),
            serve: calls!(@serve $($handler)?),
        }),*];
    };
    (@serve) => { None };
    (@serve $handler:path) => { Some(|driver, argument| argument.pass_to(driver, $handler)) };
}

calls! {
    0x01 get_version => system::get_version,
    0x02 create_queue => queues::create,
    0x03 destroy_queue => queues::destroy,
    0x04 set_memory_policy => system::accept,
    0x05 get_clock_counters => system::get_clock_counters,
    0x07 update_queue => queues::update,
    0x08 create_event => events::create,
    0x09 destroy_event => events::destroy,
    0x0a set_event => events::set,
    0x0b reset_event => events::reset,
    0x0c wait_events => events::wait,
    0x11 set_scratch_backing_va => system::accept,
    0x12 get_tile_config => system::get_tile_config,
    0x13 set_trap_handler => system::accept,
    0x14 get_process_apertures_new => system::get_apertures,
    0x15 acquire_vm => system::accept,
    0x16 alloc_memory_of_gpu => memory::allocate,
    0x17 free_memory_of_gpu => memory::free,
    0x18 map_memory_to_gpu => memory::map,
    0x19 unmap_memory_from_gpu => memory::unmap,
    0x1a set_cu_mask => system::accept,
    0x1b get_queue_wave_state,
    0x1c get_dmabuf_info,
    0x1d import_dmabuf,
    0x1e alloc_queue_gws,
    0x1f smi_events,
    0x20 svm => svm::serve,
    0x21 set_xnack_mode => system::set_xnack_mode,
    0x23 available_memory => memory::available,
    0x24 export_dmabuf,
    0x25 runtime_enable => system::runtime_enable,
    0x26 dbg_trap,
    0x80 ipc_import_handle,
    0x81 ipc_export_handle,
    0x82 dbg_trap_old => system::old_debug_call,
}

pub fn is_for_driver(request: c_ulong) -> bool {
    (request >> 8) as u8 == b'K'
}

/// # Safety
///
/// `address` must hold the structure of this request, and its pointers must be valid.
pub unsafe fn serve(driver: &'static Driver, request: c_ulong, address: *mut c_void) -> Result {
    let (number, size) = (request as u8, request as usize >> 16 & 0x3fff);
    driver.counters.add(DriverCounter::Ioctls, 1);
    let position = CALLS.iter().position(|call| call.number == number);
    let call = position.map(|position| {
        driver.counters.count_call(position);
        &CALLS[position]
    });
    if let Some(serve) = call.and_then(|call| call.serve) {
        return serve(driver, Argument { address, size });
    }
    let name = call.map_or(String::new(), |call| {
        format!(
            " ({})",
            call.counter.replace("ioctl", "amdkfd_ioc").to_uppercase()
        )
    });
    driver.report(format_args!(
        "the driver's ioctl {number:#04x}{name} is not simulated"
    ));
    Err(Errno(libc::ENOTTY))
}
