//! A code object loaded on a device, with its kernels and variables.

mod kernel;

use std::borrow::Cow;
use std::sync::{Arc, Mutex};

pub use kernel::Kernel;

use crate::gpu::hsa::Executable;
use crate::gpu::launch::Layouts;
use crate::image::CodeObject;
use crate::sync::lock;
use crate::{Device, Error, ErrorKind, MemoryKind, Result, error};

type Image = CodeObject<Cow<'static, [u8]>>;

/// Unloaded once it, its clones and its kernels are all dropped, after the device has gone idle.
#[derive(Clone)]
pub struct Module(Arc<Loaded>);

struct Loaded {
    device: &'static Device,
    /// Before `image`, which it refers to. `None` only while being dropped.
    executable: Option<Executable>,
    image: Image,
    layouts: Mutex<Layouts>,
    /// Device memory that goes with the module.
    allocations: Mutex<Vec<u64>>,
}

/// A variable in device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Global {
    pub address: u64,
    pub size: usize,
}

impl Module {
    pub(crate) fn load(device: &'static Device, image: Cow<'static, [u8]>) -> Result<Self> {
        let image = CodeObject::parse(image)?;
        image
            .target_id()
            .fits(device.isas())
            .map_err(|mismatch| Error::new(ErrorKind::Incompatible, mismatch))?;
        // SAFETY: the bytes are borrowed for ever or on the heap, and outlive the executable.
        let load = || unsafe { Executable::load(device.agent, image.bytes()) };
        let executable = match load() {
            Err(cause) if cause.kind() == ErrorKind::OutOfMemory => {
                device.heap.release_idle();
                load()
            }
            result => result,
        }
        .map_err(|cause| explain_refusal(&image, cause))?;
        Ok(Self(Arc::new(Loaded {
            device,
            executable: Some(executable),
            image,
            layouts: Mutex::default(),
            allocations: Mutex::default(),
        })))
    }

    #[inline]
    pub fn device(&self) -> &'static Device {
        self.0.device
    }

    pub fn code_object(&self) -> &Image {
        &self.0.image
    }

    /// Does its work anew on each call, so keep the kernel.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        Kernel::new(self, name)
    }

    pub fn global(&self, name: &str) -> Result<Global> {
        let symbol = self.0.image.symbol(name);
        let symbol =
            symbol.ok_or_else(|| error!(NotFound, "the image has no variable named {name}"))?;
        let address = self
            .executable()?
            .variable_address(name)
            .map_err(|cause| cause.context(format_args!("cannot find the variable {name}")))?;
        Ok(Global {
            address,
            size: symbol.size as usize,
        })
    }

    /// Device memory that is freed when the module is unloaded.
    pub fn allocate(&self, size: usize) -> Result<u64> {
        let address = self.device().allocate(size, MemoryKind::Device)?;
        lock(&self.0.allocations).push(address);
        Ok(address)
    }

    fn executable(&self) -> Result<&Executable> {
        crate::gpu::runtime::check_not_forked()?;
        self.0
            .executable
            .as_ref()
            .ok_or_else(|| error!(InvalidArgument, "the module is unloaded"))
    }
}

/// HSA's loader gives a bare status, so this adds the likely cause. Only a refusal that will
/// never change is [`ErrorKind::Incompatible`].
fn explain_refusal(image: &Image, cause: Error) -> Error {
    if cause.kind() != ErrorKind::Incompatible {
        return cause.context("cannot load the image");
    }
    let undefined: Vec<_> = image.undefined_symbols().take(8).collect();
    if !undefined.is_empty() {
        let names = undefined.join(", ");
        return error!(
            Incompatible,
            "cannot load the image, which uses {names} but does not define it: {cause}"
        );
    }
    let version = image.version();
    let hint = match version {
        5 => ". If this ROCm is older than 5.3, upgrade it or rebuild with -mcode-object-version=4",
        6 => ". If this ROCm is older than 6.2, upgrade it or rebuild with -mcode-object-version=5",
        _ => "",
    };
    error!(
        Incompatible,
        "cannot load the image for {}, of code object version {version}: {cause}{hint}",
        image.target_id()
    )
}

impl Drop for Loaded {
    fn drop(&mut self) {
        if self.device.wait_idle().is_err() {
            // After a fault waves may still run this code, and after a fork it is the parent's.
            std::mem::forget(self.executable.take());
            return;
        }
        for address in lock(&self.allocations).drain(..) {
            self.device.heap.free(address);
        }
    }
}
