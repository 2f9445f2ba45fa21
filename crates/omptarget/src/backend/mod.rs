//! The two kinds of device: an AMD GPU, through the core, and the host itself.

mod host;
#[cfg_attr(test, path = "host_stream_model.rs")]
mod host_stream;
mod image;
mod stream;

use std::sync::{LazyLock, OnceLock};

#[cfg(test)]
pub use host::HostKernel;
pub use image::{ChosenImage, Counterpart, Kernel, LoadedImage, choose_gpu_image};
use omprtl_amdgpu::{Device, Error, MemoryKind, Result, Runtime, error, settings};
pub use stream::{Completion, Stream};

/// As in LLVM.
pub const HOST_DEVICE_COUNT: usize = 4;

#[derive(Clone, Copy)]
pub enum Backend {
    Gpu(&'static Device),
    /// LLVM's generic-elf-64bit device: host code, with buffers of its own.
    Host,
}

/// Device memory that is freed on drop.
pub struct Allocation {
    backend: Backend,
    address: u64,
}

impl Allocation {
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for Allocation {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the address came from `allocate`, and this is its only owner. Freeing it fails
        // only after a fork.
        let _ = unsafe { self.backend.free(self.address) };
    }
}

/// Whether several objects may lie in one allocation. Turning off the allocation cache, as
/// `omprtl run --check` does, gives each its own.
#[inline]
pub fn may_share_allocations() -> bool {
    static MAY: LazyLock<bool> = LazyLock::new(|| {
        settings::text("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD").is_none_or(|size| size != "0")
    });
    *MAY
}

impl Backend {
    #[inline]
    pub fn allocate(self, size: usize, kind: MemoryKind) -> Result<u64> {
        match self {
            Self::Gpu(gpu) => gpu.allocate(size, kind),
            Self::Host => host::allocate(size),
        }
    }

    /// # Safety
    /// The address came from [`Backend::allocate`], and nothing uses it any more.
    #[inline]
    pub unsafe fn free(self, address: u64) -> Result {
        match self {
            Self::Gpu(gpu) => gpu.free(address)?,
            // SAFETY: the caller gives up an address that `posix_memalign` returned.
            Self::Host => unsafe { libc::free(address as *mut _) },
        }
        Ok(())
    }

    #[inline]
    pub fn allocate_owned(self, size: usize) -> Result<Allocation> {
        Ok(Allocation {
            backend: self,
            address: self.allocate(size, MemoryKind::Device)?,
        })
    }

    /// Whether what the program takes for a host address is memory that it got from this GPU.
    /// Another GPU's is an error, as neither the host nor this GPU can be trusted to reach it.
    #[inline(always)]
    pub fn is_device_address(self, address: usize) -> Result<bool> {
        static GPUS: OnceLock<&[Device]> = OnceLock::new();
        let Self::Gpu(own) = self else {
            return Ok(false);
        };
        // The runtime has started, since it gave us `own`.
        let gpus = GPUS.get_or_init(|| Runtime::get().map_or(&[], Runtime::devices));
        match gpus.iter().find(|gpu| gpu.owns(address as u64)) {
            Some(owner) if !std::ptr::eq(owner, own) => Err(on_another_gpu(address, owner)),
            owner => Ok(owner.is_some()),
        }
    }

    /// Fails in the child of a process that had used the GPU.
    pub fn check_usable(self) -> Result {
        match self {
            Self::Gpu(gpu) => gpu.stream().map(drop),
            Self::Host => Ok(()),
        }
    }

    /// Whether kernels can use any host address.
    pub fn reaches_host_memory(self) -> bool {
        match self {
            Self::Gpu(gpu) => gpu.check_unified_memory().is_ok(),
            Self::Host => true,
        }
    }

    /// Whether all mapped data is used in place, whatever the program requires.
    pub fn is_zero_copy(self) -> bool {
        matches!(self, Self::Gpu(gpu) if omprtl_amdgpu::openmp::is_zero_copy(gpu))
    }

    pub fn release_cached_memory(self) -> Result {
        match self {
            Self::Gpu(gpu) => gpu.release_cached_memory().map(drop),
            Self::Host => Ok(()),
        }
    }

    /// The text of `llvm-omp-device-info`.
    pub fn describe(self) -> String {
        match self {
            Self::Gpu(gpu) => gpu.info().to_string(),
            Self::Host => "    This is a generic-elf-64bit device\n".to_owned(),
        }
    }
}

#[cold]
fn on_another_gpu(address: usize, owner: &Device) -> Error {
    error!(
        InvalidArgument,
        "{address:#x} is in the memory of GPU {}, not the host's. Copy it with omp_target_memcpy",
        owner.index()
    )
}
