//! Copies and launches that run in order, on either kind of device.

use std::ptr;

use omprtl_amdgpu::source::Name;
use omprtl_amdgpu::{Clauses, Event, PooledStream, Result, STASH_LIMIT, error};

use super::host_stream::{HostCompletion, HostStream};
use super::{Backend, Kernel};

pub struct Stream {
    backend: Backend,
    /// Taken on first use, as many constructs only change counts.
    gpu: Option<PooledStream>,
    host: HostStream,
}

/// The end of the work that a stream had been sent at some moment. Any thread may wait for it.
#[derive(Clone)]
pub enum Completion {
    Gpu(Event),
    Host(HostCompletion),
}

impl Completion {
    pub fn wait(&self) -> Result {
        match self {
            Self::Gpu(event) => event.synchronize()?,
            Self::Host(completion) => completion.wait(),
        }
        Ok(())
    }
}

impl Stream {
    #[inline]
    pub fn new(backend: Backend) -> Self {
        Self {
            backend,
            gpu: None,
            host: HostStream::default(),
        }
    }

    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// `None` on the host.
    #[inline(always)]
    fn gpu(&mut self) -> Result<Option<&mut omprtl_amdgpu::Stream>> {
        if self.gpu.is_none() {
            self.take_gpu_stream()?;
        }
        Ok(self.gpu.as_deref_mut())
    }

    #[cold]
    fn take_gpu_stream(&mut self) -> Result {
        if let Backend::Gpu(gpu) = self.backend {
            self.gpu = Some(gpu.stream()?);
        }
        self.time_if_wanted()
    }

    /// A tool may start a trace at any time.
    pub fn time_if_wanted(&mut self) -> Result {
        self.gpu
            .as_mut()
            .map_or(Ok(()), |stream| stream.time_if_wanted())
    }

    #[inline(always)]
    fn gpu_for(&mut self, name: Name) -> Result<Option<&mut omprtl_amdgpu::Stream>> {
        let mut stream = self.gpu()?;
        if let Some(stream) = &mut stream {
            stream.label_copies(|| name.known());
        }
        Ok(stream)
    }

    /// # Safety
    /// Both ranges are host memory, and valid until the stream has been waited for.
    unsafe fn copy_on_host(&mut self, to: usize, from: usize, size: usize) -> Result {
        // SAFETY: the caller keeps both ranges for as long as the work can run.
        self.host
            .run(move || unsafe { ptr::copy(from as *const u8, to as *mut u8, size) });
        Ok(())
    }

    /// # Safety
    /// Both ranges are valid until the stream has been waited for.
    #[inline]
    pub unsafe fn upload(&mut self, device: u64, host: usize, size: usize, name: Name) -> Result {
        // SAFETY: the caller keeps both ranges.
        unsafe {
            match self.gpu_for(name)? {
                Some(stream) => stream.copy_to_device(device, host as *const u8, size),
                None => self.copy_on_host(device as usize, host, size),
            }
        }
    }

    /// An upload that has read its bytes when it returns.
    ///
    /// # Safety
    /// The device range is valid until the stream has been waited for.
    #[inline]
    pub unsafe fn write(&mut self, device: u64, bytes: &[u8], name: Name) -> Result {
        // SAFETY: the caller keeps the device range, and the bytes are read before we return.
        unsafe {
            match self.gpu_for(name)? {
                Some(stream) => stream.write(device, bytes),
                None => {
                    self.copy_on_host(device as usize, bytes.as_ptr().addr(), bytes.len())?;
                    self.synchronize()
                }
            }
        }
    }

    /// Writes each `width` bytes of `rows` at `pitch` bytes after the last.
    ///
    /// # Safety
    /// Each row's device range is valid until the stream has been waited for.
    pub unsafe fn write_rows(
        &mut self,
        device: u64,
        pitch: usize,
        rows: &[u8],
        width: usize,
        name: Name,
    ) -> Result {
        // SAFETY: the caller keeps each row's device range.
        unsafe {
            match self.gpu_for(name)? {
                Some(stream) => stream.write_rows(device, pitch, rows, width),
                None => (device..)
                    .step_by(pitch)
                    .zip(rows.chunks(width))
                    .try_for_each(|(place, row)| self.write(place, row, name)),
            }
        }
    }

    /// # Safety
    /// Both ranges are valid until the stream has been waited for.
    #[inline]
    pub unsafe fn download(&mut self, host: usize, device: u64, size: usize, name: Name) -> Result {
        // SAFETY: the caller keeps both ranges.
        unsafe {
            match self.gpu_for(name)? {
                Some(stream) => stream.copy_to_host(host as *mut u8, device, size),
                None => self.copy_on_host(host, device as usize, size),
            }
        }
    }

    /// Copies from this stream's device to `target`.
    ///
    /// # Safety
    /// Both ranges are valid until the stream has been waited for.
    pub unsafe fn copy_to(&mut self, target: Backend, to: u64, from: u64, size: usize) -> Result {
        // SAFETY: the caller keeps both ranges, and a second stream is waited for here.
        unsafe {
            match (self.gpu_for(Name::NONE)?, target) {
                (Some(stream), Backend::Gpu(gpu)) => stream.copy_between(to, gpu, from, size),
                (_, Backend::Host) => self.download(to as usize, from, size, Name::NONE),
                (None, Backend::Gpu(_)) => {
                    let mut inbound = Self::new(target);
                    inbound.upload(to, from as usize, size, Name::NONE)?;
                    inbound.synchronize()
                }
            }
        }
    }

    /// # Safety
    /// The range is valid until the stream has been waited for.
    pub unsafe fn fill(&mut self, device: u64, byte: u8, size: usize) -> Result {
        // SAFETY: the caller keeps the range.
        unsafe {
            match self.gpu_for(Name::NONE)? {
                Some(stream) => stream.fill(device, &[byte], size)?,
                None => self
                    .host
                    .run(move || ptr::write_bytes(device as *mut u8, byte, size)),
            }
        }
        Ok(())
    }

    /// Puts a few bytes beside the next kernel's arguments, in host memory. `None` if they do not fit.
    #[inline]
    pub fn stash(&mut self, bytes: &[u8]) -> Result<Option<u64>> {
        match self.gpu()? {
            Some(stream) if bytes.len() <= STASH_LIMIT => stream.stash(bytes).map(Some),
            _ => Ok(None),
        }
    }

    /// `lists_environment` says that the last argument is the compiler's slot for the launch environment.
    ///
    /// # Safety
    /// The arguments are those that the compiler meant for the kernel. What they point at, and the
    /// kernel, are valid until the stream has been waited for.
    #[inline(never)]
    pub unsafe fn launch(
        &mut self,
        kernel: &Kernel,
        arguments: &[u64],
        clauses: &Clauses,
        lists_environment: bool,
    ) -> Result {
        match (kernel, self.gpu()?) {
            // SAFETY: the caller vouches for the arguments, and keeps what they point at.
            (Kernel::Gpu(kernel), Some(stream)) => unsafe {
                kernel.launch(stream, arguments, clauses)
            },
            (Kernel::Host(kernel), None) => {
                std::hint::cold_path();
                let call = kernel.prepare_call(arguments, lists_environment);
                // SAFETY: the caller vouches for the arguments, and keeps them and the kernel.
                self.host.run(move || unsafe { call.run() });
                Ok(())
            }
            _ => Err(error!(
                Internal,
                "the kernel belongs to another kind of device"
            )),
        }
    }

    /// The end of all work sent so far.
    #[inline]
    pub fn completion(&self) -> Completion {
        match &self.gpu {
            Some(stream) => Completion::Gpu(stream.event()),
            None => Completion::Host(self.host.completion()),
        }
    }

    #[inline(always)]
    pub fn synchronize(&mut self) -> Result {
        #[inline(never)]
        fn wait(stream: &mut omprtl_amdgpu::Stream) -> Result {
            stream.synchronize()
        }
        self.host.synchronize();
        match &mut self.gpu {
            Some(stream) if !stream.is_idle() => wait(stream),
            _ => Ok(()),
        }
    }

    /// # Safety
    /// The buffers of the uploads in flight stay mapped until the result is dropped.
    #[inline(always)]
    pub unsafe fn keep_pins(&self) -> Option<omprtl_amdgpu::gpu::KeptPins> {
        // SAFETY: this function asks the same of its caller.
        unsafe { self.gpu.as_ref()?.keep_pins() }
    }

    /// Whether all work is done.
    #[inline]
    pub fn poll(&mut self) -> Result<bool> {
        self.gpu.as_mut().map_or(Ok(true), |stream| stream.poll())
    }
}
