//! An image on a device, from loading it to its destructors. Every front end starts images here.

use std::borrow::Cow;
use std::sync::Arc;

use super::services::Channel;
use super::settings::Settings;
use super::{Declarations, Declared, TargetKernel, heap};
use crate::image::abi::{self, Clauses};
use crate::{Device, Module, Result, Stream, error, events};

const DEVICE_ENVIRONMENT: &str = "__omp_rtl_device_environment";

/// A code object that an OpenMP compiler may have made, loaded on one device.
pub struct Program {
    /// Before `channel`: unloading waits for the kernels that may write to that.
    module: Module,
    /// As OpenMP numbers the device.
    pub(super) device_number: u32,
    pub(super) channel: Option<Arc<Channel>>,
}

impl Program {
    /// Loads the image, and runs none of it. A borrowed image is not copied.
    pub fn load(
        device: &'static Device,
        device_number: u32,
        image: impl Into<Cow<'static, [u8]>>,
    ) -> Result<Self> {
        let image = image.into();
        // Before HSA sees it, which would only say that some symbol is undefined.
        abi::check_host_services(&crate::image::CodeObject::parse(&*image)?)?;
        let module = device.load(image)?;
        Ok(Self {
            channel: Channel::open(&module)?,
            module,
            device_number,
        })
    }

    pub fn module(&self) -> &Module {
        &self.module
    }

    /// Sets up the device runtime and runs the image's own constructors. Each step is skipped for
    /// an image that has no use for it. It never calls the dynamic loader, so other threads can
    /// safely wait for it.
    pub fn start(&self, device_count: u32, declarations: &Declarations) -> Result {
        let stream = &mut *self.module.device().stream()?;
        stream.label_copies(|| Some(events::SET_UP.to_owned()));
        for variable in &declarations.variables {
            if let Some(value) = &variable.initial_value {
                // SAFETY: `address_of` has checked that the device's variable is as large.
                unsafe { stream.write(self.address_of(variable)?, value) }?;
            }
        }
        self.write_environment(stream, device_count, &declarations.indirect_functions)?;
        heap::provide(&self.module, stream)?;
        if let Some(channel) = &self.channel {
            channel.connect(&self.module, stream, declarations.fortran_statement)?;
        }
        self.run_if_defined(stream, "amdgcn.device.init")
    }

    /// Runs the image's own destructors.
    pub fn finish(&self) -> Result {
        self.run_if_defined(&mut *self.module.device().stream()?, "amdgcn.device.fini")
    }

    pub fn has_kernel(&self, name: &str) -> bool {
        self.module
            .code_object()
            .symbol([name, ".kd"].concat())
            .is_some()
    }

    /// Does its work anew on each call, so keep the kernel.
    pub fn kernel(&self, name: &str) -> Result<TargetKernel> {
        TargetKernel::new(self, name)
    }

    /// The device address of a `declare target` variable that has `size` bytes on the host.
    pub fn variable(&self, name: &str, size: usize) -> Result<u64> {
        let global = self.module.global(name)?;
        if global.size != size {
            return Err(error!(
                Incompatible,
                "the variable {name} has {size} bytes on the host and {} on the device. Give it the same type on both",
                global.size
            ));
        }
        Ok(global.address)
    }

    /// For an indirect function, this is the address of a pointer to it.
    pub fn address_of(&self, declared: &Declared) -> Result<u64> {
        self.variable(&declared.name.to_string_lossy(), declared.entry.size)
    }

    fn run_if_defined(&self, stream: &mut Stream, name: &str) -> Result {
        if !self.has_kernel(name) {
            return stream.synchronize();
        }
        let kernel = self.kernel(name)?;
        // SAFETY: the compiler made this kernel to be run by one thread, without arguments.
        unsafe { kernel.launch(stream, &[], &Clauses::ONE_THREAD) }?;
        let outcome = stream.synchronize();
        kernel.flush_requests();
        outcome
    }

    fn write_environment(
        &self,
        stream: &mut Stream,
        device_count: u32,
        indirect_functions: &[Declared],
    ) -> Result {
        let (device, settings) = (self.module.device(), Settings::get());
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let words = [
            pair(settings.device_debug_kind, device_count),
            pair(self.device_number, settings.dynamic_lds_bytes),
            device.clock_ticks_per_second(),
            self.upload_indirect_table(stream, indirect_functions)?,
            indirect_functions.len() as u64,
            device.max_waves()?,
        ];
        write_words(&self.module, stream, DEVICE_ENVIRONMENT, &words)
    }

    /// Pairs of host and device address, sorted for the device's binary search.
    fn upload_indirect_table(&self, stream: &mut Stream, functions: &[Declared]) -> Result<u64> {
        if functions.is_empty() {
            return Ok(0);
        }
        let mut functions: Vec<_> = functions.iter().collect();
        functions.sort_unstable_by_key(|function| function.entry.address);
        let table = self.module.allocate(functions.len() * 16)?;
        let hosts = functions
            .iter()
            .flat_map(|function| [function.entry.address as u64, 0]);
        // SAFETY: the table has 16 bytes for each function, whose symbol is a pointer to it.
        unsafe {
            stream.write(table, &bytes_of(hosts))?;
            for (place, function) in (table + 8..).step_by(16).zip(functions) {
                stream.copy_between(place, self.module.device(), self.address_of(function)?, 8)?;
            }
        }
        Ok(table)
    }
}

fn bytes_of(words: impl IntoIterator<Item = u64>) -> Vec<u8> {
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

/// Sets a variable of the device runtime, if the image has it. Older runtimes have shorter
/// structures, which get the fields that they have.
pub(super) fn write_words(
    module: &Module,
    stream: &mut Stream,
    name: &str,
    words: &[u64],
) -> Result {
    if module.code_object().symbol(name).is_none() {
        return Ok(());
    }
    let (variable, bytes) = (module.global(name)?, bytes_of(words.iter().copied()));
    // SAFETY: the write stays inside the variable, which lasts until the device is idle.
    unsafe { stream.write(variable.address, &bytes[..bytes.len().min(variable.size)]) }
}
