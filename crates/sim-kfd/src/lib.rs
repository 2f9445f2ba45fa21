//! A stand-in for amdkfd, Linux's compute driver for AMD GPUs, inside one process.
//!
//! Preloaded, it answers for `/dev/kfd`, the render nodes and the driver's topology files, so that
//! AMD's unmodified ROCr runs on the GPUs of `sim-gpu`. It does nothing until one of those is opened.
//!
//! The interface is that of ROCr's `libhsakmt/include/hsakmt/linux/kfd_ioctl.h`.

mod code;
mod driver;
mod events;
mod exports;
mod front_end;
mod interpose;
mod ioctl;
mod memory;
mod poller;
mod queue;
mod settings;
mod stats;
mod topology;

#[global_allocator]
static ALLOCATOR: sim_gpu::leaks::Allocator = sim_gpu::leaks::Allocator::new();

/// A value for `errno`.
#[derive(Clone, Copy)]
struct Errno(std::ffi::c_int);

type Result<T = ()> = std::result::Result<T, Errno>;

const INVALID: Errno = Errno(libc::EINVAL);
const NO_MEMORY: Errno = Errno(libc::ENOMEM);
const BAD_ADDRESS: Errno = Errno(libc::EFAULT);

fn require(condition: bool, otherwise: Errno) -> Result {
    if condition { Ok(()) } else { Err(otherwise) }
}
