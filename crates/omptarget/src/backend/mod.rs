//! The two kinds of device: an AMD GPU, through the plugin's core, and the host itself.

mod gpu;
pub mod host;

use std::ffi::CStr;
use std::ptr;

use omprtl_amdgpu::{Clauses, MemoryKind, PooledStream, STASH_LIMIT};

pub use gpu::choose_image as choose_gpu_image;
pub use host::{DEVICE_COUNT as HOST_DEVICE_COUNT, choose_image as choose_host_image};

use crate::failure::{Result, fail};
use crate::info::Info;
use crate::library::Library;
use crate::source::Name;

#[derive(Clone, Copy)]
pub enum Backend {
    Gpu(&'static omprtl_amdgpu::Device),
    /// LLVM's generic-elf-64bit device: host code, with buffers of its own.
    Host,
}

/// Device memory that is freed on drop.
pub struct Block {
    backend: Backend,
    address: u64,
}

impl Block {
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the block owns the allocation. Freeing that fails only after a fork.
        let _ = unsafe { self.backend.free(self.address) };
    }
}

impl Backend {
    /// `None` is the initial device.
    #[inline]
    pub fn of(device: Option<&crate::device::Device>) -> Self {
        device.map_or(Self::Host, |device| device.backend)
    }

    #[inline]
    pub fn allocate(self, size: usize, kind: MemoryKind) -> Result<u64> {
        match self {
            Self::Gpu(device) => Ok(device.allocate(size, kind)?),
            Self::Host => host::allocate(size),
        }
    }

    /// # Safety
    /// The address came from [`Backend::allocate`], and nothing uses it any more.
    #[inline]
    pub unsafe fn free(self, address: u64) -> Result {
        match self {
            Self::Gpu(device) => device.free(address)?,
            // SAFETY: the caller's promise.
            Self::Host => unsafe { libc::free(address as *mut _) },
        }
        Ok(())
    }

    #[inline]
    pub fn allocate_block(self, size: usize) -> Result<Block> {
        Ok(Block {
            backend: self,
            address: self.allocate(size, MemoryKind::Device)?,
        })
    }

    #[inline]
    pub fn queue(self) -> Queue {
        Queue {
            backend: self,
            stream: None,
        }
    }

    /// Fails in the child of a process that had used the GPU.
    pub fn check_usable(self) -> Result {
        self.queue().stream().map(drop)
    }

    /// Whether kernels can use any host address.
    pub fn reaches_host_memory(self) -> bool {
        match self {
            Self::Gpu(device) => device.check_unified_memory().is_ok(),
            Self::Host => true,
        }
    }

    /// The text of `llvm-omp-device-info`.
    pub fn describe(self) -> String {
        match self {
            Self::Gpu(device) => device.info().to_string(),
            Self::Host => "    This is a generic-elf-64bit device\n".to_owned(),
        }
    }

    /// Loads the library's image for this device. An error means that none of it has run.
    pub fn load(self, number: u32, library: &Library, unified: bool) -> Result<Module> {
        Ok(match self {
            Self::Gpu(device) => Module::Gpu(gpu::Module::load(device, number, library, unified)?),
            Self::Host => Module::Host(host::Module::load(library)?),
        })
    }
}

/// A loaded image.
pub enum Module {
    Gpu(gpu::Module),
    Host(host::Module),
}

impl Module {
    /// Sets up the device runtime, and runs the constructors that the image itself lists.
    pub fn start(&self, library: &Library, device_count: u32) -> Result {
        match self {
            Self::Gpu(module) => module.start(library, device_count),
            Self::Host(_) => Ok(()),
        }
    }

    pub fn finish(&self) -> Result {
        match self {
            Self::Gpu(module) => module.finish(),
            Self::Host(_) => Ok(()),
        }
    }

    pub fn global(&self, name: &CStr, size: usize) -> Result<u64> {
        match self {
            Self::Gpu(module) => Ok(module.code.variable(&name.to_string_lossy(), size)?),
            Self::Host(module) => module.symbol(name),
        }
    }

    pub fn kernel(&self, name: &CStr) -> Result<Kernel> {
        Ok(match self {
            Self::Gpu(module) => {
                Kernel::Gpu(Box::new(module.code.kernel(&name.to_string_lossy())?))
            }
            Self::Host(module) => Kernel::Host(module.kernel(name)?),
        })
    }
}

pub enum Kernel {
    Gpu(Box<omprtl_amdgpu::TargetKernel>),
    Host(host::Kernel),
}

/// Runs copies and launches in order. On the host they are done when they return.
pub struct Queue {
    backend: Backend,
    /// Taken on first use, as many constructs only change counts.
    stream: Option<PooledStream>,
}

impl Queue {
    pub fn backend(&self) -> Backend {
        self.backend
    }

    #[inline(always)]
    fn stream(&mut self) -> Result<Option<&mut omprtl_amdgpu::Stream>> {
        if self.stream.is_none() {
            self.take_stream()?;
        }
        Ok(self.stream.as_deref_mut())
    }

    #[cold]
    fn take_stream(&mut self) -> Result {
        if let Backend::Gpu(device) = self.backend {
            self.stream = Some(device.stream()?);
        }
        Ok(())
    }

    #[inline(always)]
    fn stream_for(&mut self, name: Name) -> Result<Option<&mut omprtl_amdgpu::Stream>> {
        #[cfg(all(test, feature = "loom"))]
        crate::interleavings::let_others_run();
        let mut stream = self.stream()?;
        if let Some(stream) = &mut stream {
            stream.label_copies(|| name.known());
        }
        Ok(stream)
    }

    /// # Safety
    /// Both ranges are valid until the queue has been waited for.
    #[inline]
    pub unsafe fn upload(&mut self, device: u64, host: usize, size: usize, name: Name) -> Result {
        // SAFETY: the caller's promise.
        unsafe {
            match self.stream_for(name)? {
                Some(stream) => stream.copy_to_device(device, host as *const u8, size)?,
                None => ptr::copy(host as *const u8, device as *mut u8, size),
            }
        }
        Ok(())
    }

    /// An upload that has read its bytes when it returns.
    ///
    /// # Safety
    /// The device range is valid until the queue has been waited for.
    #[inline]
    pub unsafe fn write(&mut self, device: u64, bytes: &[u8], name: Name) -> Result {
        // SAFETY: the caller's promise.
        unsafe {
            match self.stream_for(name)? {
                Some(stream) => stream.write(device, bytes)?,
                None => ptr::copy(bytes.as_ptr(), device as *mut u8, bytes.len()),
            }
        }
        Ok(())
    }

    /// Writes each `width` bytes of `rows` at `pitch` bytes after the last.
    ///
    /// # Safety
    /// As for [`Queue::write`].
    pub unsafe fn write_rows(
        &mut self,
        device: u64,
        pitch: usize,
        rows: &[u8],
        width: usize,
        name: Name,
    ) -> Result {
        // SAFETY: the caller's promise.
        unsafe {
            match self.stream_for(name)? {
                Some(stream) => Ok(stream.write_rows(device, pitch, rows, width)?),
                None => (device..)
                    .step_by(pitch)
                    .zip(rows.chunks(width))
                    .try_for_each(|(place, row)| self.write(place, row, name)),
            }
        }
    }

    /// # Safety
    /// Both ranges are valid until the queue has been waited for.
    #[inline]
    pub unsafe fn download(&mut self, host: usize, device: u64, size: usize, name: Name) -> Result {
        // SAFETY: the caller's promise.
        unsafe {
            match self.stream_for(name)? {
                Some(stream) => stream.copy_to_host(host as *mut u8, device, size)?,
                None => ptr::copy(device as *const u8, host as *mut u8, size),
            }
        }
        Ok(())
    }

    /// Copies from this queue's device to `target`.
    ///
    /// # Safety
    /// Both ranges are valid until the queue has been waited for.
    pub unsafe fn copy_to(
        &mut self,
        target: Backend,
        destination: u64,
        source: u64,
        size: usize,
    ) -> Result {
        // SAFETY: the caller's promise.
        unsafe {
            match (self.stream_for(Name::NONE)?, target) {
                (Some(stream), Backend::Gpu(device)) => {
                    Ok(stream.copy_between(destination, device, source, size)?)
                }
                (_, Backend::Host) => self.download(destination as usize, source, size, Name::NONE),
                (None, Backend::Gpu(_)) => {
                    let mut inbound = target.queue();
                    inbound.upload(destination, source as usize, size, Name::NONE)?;
                    inbound.synchronize()
                }
            }
        }
    }

    /// # Safety
    /// The range is valid until the queue has been waited for.
    pub unsafe fn fill(&mut self, device: u64, byte: u8, size: usize) -> Result {
        // SAFETY: the caller's promise.
        unsafe {
            match self.stream_for(Name::NONE)? {
                Some(stream) => stream.fill(device, &[byte], size)?,
                None => ptr::write_bytes(device as *mut u8, byte, size),
            }
        }
        Ok(())
    }

    /// Gives the next kernel a private copy of a few bytes, if that takes no allocation.
    #[inline]
    pub fn stash(&mut self, bytes: &[u8]) -> Result<Option<u64>> {
        match self.stream()? {
            Some(stream) if bytes.len() <= STASH_LIMIT => Ok(Some(stream.stash(bytes)?)),
            _ => Ok(None),
        }
    }

    /// # Safety
    /// The arguments are those that the compiler meant for the kernel, and what they point at is
    /// valid until the queue has been waited for.
    #[inline]
    pub unsafe fn launch(
        &mut self,
        kernel: &Kernel,
        arguments: &[u64],
        clauses: &Clauses,
        info: Info,
    ) -> Result {
        // SAFETY: the caller's promise.
        unsafe {
            match (kernel, self.stream()?) {
                (Kernel::Gpu(kernel), Some(stream)) => kernel.launch(stream, arguments, clauses)?,
                (Kernel::Host(kernel), None) => kernel.call(arguments, info),
                _ => fail!("the kernel belongs to another kind of device"),
            }
        }
        Ok(())
    }

    #[inline]
    pub fn synchronize(&mut self) -> Result {
        Ok(self
            .stream
            .as_mut()
            .map_or(Ok(()), |stream| stream.synchronize())?)
    }

    /// Whether all work is done.
    #[inline]
    pub fn poll(&mut self) -> Result<bool> {
        Ok(self
            .stream
            .as_mut()
            .map_or(Ok(true), |stream| stream.poll())?)
    }
}
