//! An OpenMP device that is in use: its data environment, and the images that are loaded on it.

mod images;
mod publication;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use images::Images;
use omprtl_amdgpu::Result;
use omprtl_amdgpu::events::{self, DeviceChange};

use crate::backend::{Backend, Kernel};
use crate::library::Library;
use crate::mapping::{DataEnvironment, Sharing};

pub struct TargetDevice {
    pub number: u32,
    pub backend: Backend,
    /// The registry's epoch when its libraries were last all loaded, or 0.
    ready_epoch: AtomicU64,
    is_zero_copy: bool,
    images: Images,
    pub data: DataEnvironment,
}

/// What the registry held at one moment.
pub struct Registered {
    pub epoch: u64,
    pub libraries: Vec<Arc<Library>>,
    pub device_count: u32,
    /// Whether the program requires unified shared memory.
    pub is_unified: bool,
}

impl TargetDevice {
    pub fn new(number: u32, backend: Backend) -> Self {
        Self {
            number,
            backend,
            ready_epoch: AtomicU64::new(0),
            is_zero_copy: backend.is_zero_copy(),
            images: Images::default(),
            data: DataEnvironment::new(number, backend),
        }
    }

    #[inline]
    pub fn is_ready_for(&self, epoch: u64) -> bool {
        self.ready_epoch.load(Ordering::Acquire) == epoch
    }

    /// Whether it has been found to run some of the program's code. That never changes back.
    #[inline]
    pub fn is_usable(&self) -> bool {
        self.ready_epoch.load(Ordering::Acquire) != 0
    }

    /// Unloads the libraries that have gone, and loads the new ones. If no library runs here, the
    /// answer is false and the host takes the device's place, so that data and kernels stay
    /// together. After an error, the next call tries again.
    pub fn update_libraries(&self, registered: &Registered) -> Result<bool> {
        self.data.set_sharing(match registered.is_unified {
            true if self.backend.reaches_host_memory() => Sharing::UnlessClose,
            _ if self.is_zero_copy => Sharing::Always,
            _ => Sharing::Never,
        });
        self.images.unload_gone(&self.data);
        for library in &registered.libraries {
            self.images.load(self, library, registered)?;
        }
        events::device_change(self.number, DeviceChange::Ready);
        let census = self.images.census();
        let is_usable = self.is_usable() || census.any_started || !census.any_refused;
        if is_usable {
            // A closed library may go at any time, so each construct has to come back and look.
            // No epoch is 1, which only says that the device is usable.
            let epoch = if census.any_closed {
                1
            } else {
                registered.epoch
            };
            self.ready_epoch.fetch_max(epoch, Ordering::Release);
        }
        Ok(is_usable)
    }

    /// Runs a library's device destructors, if it has been started here.
    pub fn run_destructors(&self, library: &Arc<Library>) {
        self.images.finish(self.number, library);
    }

    /// The kernel for the host address `id`, or `None` if its library cannot run here.
    /// It lives until the program has closed that library.
    #[cold]
    pub fn kernel(&self, id: usize) -> Result<Option<&'static Kernel>> {
        self.images.kernel(id)
    }
}
