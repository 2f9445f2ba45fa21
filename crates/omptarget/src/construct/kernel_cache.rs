//! The kernels that a thread launched last, so that it finds them again without a lock.

use omprtl_amdgpu::Result;

use crate::backend::Kernel;
use crate::device::TargetDevice;
use crate::registry;

const SIZE: usize = 256;

#[derive(Clone, Copy)]
struct Entry {
    /// The host address.
    id: usize,
    /// The registry's epoch, which is never 0, and the device number.
    stamp: u64,
    kernel: Option<&'static Kernel>,
}

pub struct KernelCache([Entry; SIZE]);

impl Default for KernelCache {
    fn default() -> Self {
        let unused = Entry {
            id: 0,
            stamp: 0,
            kernel: None,
        };
        Self([unused; SIZE])
    }
}

impl KernelCache {
    #[inline]
    pub fn find(&mut self, device: &TargetDevice, id: usize) -> Result<Option<&'static Kernel>> {
        let number = device.number as usize;
        let stamp = registry::epoch() * registry::MAX_DEVICES as u64 + number as u64;
        // Compilers put the addresses one byte apart, with names between them.
        let place = &mut self.0[(id ^ (id >> 7) ^ number) % SIZE];
        if place.id == id && place.stamp == stamp {
            return Ok(place.kernel);
        }
        let kernel = device.kernel(id)?;
        *place = Entry { id, stamp, kernel };
        Ok(kernel)
    }
}
