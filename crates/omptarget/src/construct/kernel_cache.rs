//! The kernels that a thread launched last, so that it finds them again without a lock.

use omprtl_amdgpu::Result;

use crate::backend::Kernel;
use crate::device::TargetDevice;
use crate::registry;

const SIZE: usize = 128;

/// The host address, the device number and the registry's epoch.
type Key = (usize, u32, u64);

pub struct KernelCache([Option<(Key, &'static Kernel)>; SIZE]);

impl Default for KernelCache {
    fn default() -> Self {
        Self([None; SIZE])
    }
}

impl KernelCache {
    #[inline]
    pub fn find(&mut self, device: &TargetDevice, id: usize) -> Result<Option<&'static Kernel>> {
        let key = (id, device.number, registry::epoch());
        // Compilers put the addresses one byte apart, with names between them.
        let place = &mut self.0[(id ^ (id >> 7) ^ (device.number as usize * 37)) % SIZE];
        if let Some((cached, kernel)) = *place
            && cached == key
        {
            return Ok(Some(kernel));
        }
        let kernel = device.kernel(id)?;
        *place = kernel.map(|kernel| (key, kernel));
        Ok(kernel)
    }
}
