//! A library's image on either kind of device, in the steps by which it comes into use: chosen,
//! loaded, started and finished.

use std::borrow::Cow;
use std::ffi::{CStr, CString};
use std::ops::Range;

use omprtl_amdgpu::events::{self, DeviceChange};
use omprtl_amdgpu::image::container::FileKind;
use omprtl_amdgpu::openmp::Declared;
use omprtl_amdgpu::source::Name;
use omprtl_amdgpu::{
    Clauses, Declarations, Device, Error, ErrorKind, Program, Result, TargetKernel, error, image,
};

use super::host::{HostImage, HostKernel};
use super::{Backend, Stream};
use crate::library::{Contents, Library};

/// The image that suits the GPU best.
pub fn choose_gpu_image<'a>(
    library: &'a Contents<'_>,
    gpu: &Device,
    is_unified: bool,
) -> Result<&'a [u8]> {
    let bytes = image::choose(library.images().map(|image| image.bytes), gpu.isas())
        .map_err(|cause| Error::new(ErrorKind::Incompatible, cause))?;
    if is_unified {
        gpu.check_unified_memory()?;
    }
    Ok(bytes)
}

/// All that loading needs of a library, which may be closed meanwhile.
pub struct ChosenImage {
    backend: Backend,
    bytes: Cow<'static, [u8]>,
    /// Where the library has it.
    origin: Range<usize>,
    was_wrapped: bool,
    /// Of all its entries, for the host device.
    names: Vec<CString>,
    declarations: Declarations,
}

impl ChosenImage {
    /// `None` if the library is closed, or has no entries.
    pub fn of(library: &Library, backend: Backend, is_unified: bool) -> Result<Option<Self>> {
        let Some(contents) = library
            .contents()
            .filter(|all| !all.entry_table().is_empty())
        else {
            return Ok(None);
        };
        let (bytes, was_wrapped) = match (backend, contents.image_of(FileKind::X86_64Elf)) {
            (Backend::Gpu(gpu), _) => (choose_gpu_image(&contents, gpu, is_unified)?, false),
            (Backend::Host, Some(image)) => (image.bytes, image.was_wrapped),
            (Backend::Host, None) => {
                return Err(error!(
                    Incompatible,
                    "it has no image for the host device; rebuild with -fopenmp-targets=x86_64-pc-linux-gnu"
                ));
            }
        };
        Ok(Some(Self {
            backend,
            bytes: if library.is_permanent {
                // SAFETY: the bytes lie in the executable, which is mapped for ever.
                Cow::Borrowed(unsafe { &*std::ptr::from_ref(bytes) })
            } else {
                Cow::Owned(bytes.to_vec())
            },
            origin: bytes.as_ptr().addr()..bytes.as_ptr_range().end.addr(),
            was_wrapped,
            names: match backend {
                Backend::Gpu(_) => Vec::new(),
                Backend::Host => contents.entry_names(),
            },
            declarations: contents.declarations(is_unified),
        }))
    }

    /// Does all that may need the dynamic loader. On a GPU, none of the image runs.
    pub fn load(self, device_number: u32) -> Result<LoadedImage> {
        let code = match self.backend {
            Backend::Gpu(gpu) => Code::Gpu(Program::load(gpu, device_number, self.bytes)?),
            Backend::Host => Code::Host(HostImage::load(
                &self.bytes,
                self.names,
                device_number,
                self.was_wrapped,
            )?),
        };
        let all = &self.declarations;
        let addresses = |list: &[Declared]| {
            list.iter()
                .map(|one| code.address_of(one))
                .collect::<Result<_>>()
        };
        let kernels = |list: &[Declared]| {
            list.iter()
                .map(|one| code.kernel(&one.name))
                .collect::<Result<_>>()
        };
        Ok(LoadedImage {
            backend: self.backend,
            device_number,
            origin: self.origin,
            variables: addresses(&all.variables)?,
            function_pointers: addresses(&all.indirect_functions)?,
            constructors: kernels(&all.constructors)?,
            destructors: kernels(&all.destructors)?,
            declarations: self.declarations,
            code,
        })
    }
}

enum Code {
    Gpu(Program),
    Host(HostImage),
}

impl Code {
    fn address_of(&self, declared: &Declared) -> Result<u64> {
        match self {
            Self::Gpu(program) => program.address_of(declared),
            Self::Host(image) => image.symbol(&declared.name),
        }
    }

    fn kernel(&self, name: &CStr) -> Result<Kernel> {
        Ok(match self {
            Self::Gpu(program) => {
                let name =
                    (name.to_str().map(Cow::from)).unwrap_or_else(|_| name.to_string_lossy());
                Kernel::Gpu(Box::new(program.kernel(&name)?))
            }
            Self::Host(image) => Kernel::Host(image.kernel(name)?),
        })
    }
}

/// The lists are in the order of their declarations.
pub struct LoadedImage {
    backend: Backend,
    device_number: u32,
    origin: Range<usize>,
    declarations: Declarations,
    variables: Vec<u64>,
    function_pointers: Vec<u64>,
    constructors: Vec<Kernel>,
    destructors: Vec<Kernel>,
    code: Code,
}

/// Host memory that has a counterpart in the image for as long as that is loaded.
pub struct Counterpart {
    pub host: Range<usize>,
    pub device: u64,
    /// In the library's memory.
    pub name_address: usize,
}

impl LoadedImage {
    /// Sets up the device runtime and runs the constructors, without calling the dynamic loader.
    pub fn start(&self, device_count: u32) -> Result<Vec<Counterpart>> {
        let mut stream = Stream::new(self.backend);
        let variables = || {
            self.declarations
                .variables
                .iter()
                .zip(self.variables.iter().copied())
        };
        match &self.code {
            Code::Gpu(program) => program.start(device_count, &self.declarations)?,
            Code::Host(_) => {
                for (variable, address) in variables() {
                    let value = variable.initial_value.as_deref().unwrap_or_default();
                    // SAFETY: the image's variable is the host's declaration, compiled again.
                    unsafe { stream.write(address, value, Name::NONE) }?;
                }
            }
        }
        self.constructors
            .iter()
            .try_for_each(|kernel| self.run_once(kernel))?;

        let counterpart = |declared: &Declared, size, device| Counterpart {
            host: declared.entry.address..declared.entry.address + size,
            device,
            name_address: declared.entry.name_address,
        };
        let mut addresses = vec![0u64; self.function_pointers.len()];
        let sent = (addresses.iter_mut().zip(&self.function_pointers)).try_for_each(
            |(address, &pointer)| {
                // SAFETY: the symbol holds the function's device address, and the wait follows.
                unsafe {
                    stream.download(std::ptr::from_mut(address) as usize, pointer, 8, Name::NONE)
                }
            },
        );
        sent.and(stream.synchronize())?;
        // Mapping a function's first byte translates the pointers to it that regions capture.
        let functions = (self.declarations.indirect_functions.iter().zip(addresses))
            .map(|(function, address)| counterpart(function, 1, address));
        let variables = variables().map(|(one, address)| counterpart(one, one.entry.size, address));
        events::device_change(
            self.device_number,
            DeviceChange::ImageLoaded(self.origin.clone()),
        );
        Ok(variables.chain(functions).collect())
    }

    /// Runs the destructors.
    pub fn finish(&self) -> Result {
        let outcome = self.run_destructors();
        events::device_change(
            self.device_number,
            DeviceChange::ImageFinished(self.origin.clone()),
        );
        outcome
    }

    fn run_destructors(&self) -> Result {
        self.destructors
            .iter()
            .rev()
            .try_for_each(|kernel| self.run_once(kernel))?;
        match &self.code {
            Code::Gpu(program) => program.finish(),
            Code::Host(_) => Ok(()),
        }
    }

    pub fn kernel(&self, name: &CStr) -> Result<Kernel> {
        self.code.kernel(name)
    }

    fn run_once(&self, kernel: &Kernel) -> Result {
        let mut stream = Stream::new(self.backend);
        // SAFETY: a constructor or destructor takes no arguments, and the wait follows.
        unsafe { stream.launch(kernel, &[], &Clauses::ONE_THREAD, false) }?;
        let outcome = stream.synchronize();
        kernel.flush_requests();
        outcome
    }
}

pub enum Kernel {
    Gpu(Box<TargetKernel>),
    Host(HostKernel),
}

impl Kernel {
    /// Returns once what the kernel has printed has been written.
    #[inline]
    pub fn flush_requests(&self) {
        if let Self::Gpu(kernel) = self {
            kernel.flush_requests();
        }
    }

    /// Whether these clauses give one team, with a short loop or none. So few waves can read a few
    /// bytes from host memory in less time than a copy takes.
    #[inline]
    pub fn has_tiny_grid(&self, clauses: &Clauses) -> bool {
        const SHORT_LOOP: u64 = 256;
        match (self, clauses.teams) {
            _ if clauses.trip_count > SHORT_LOOP => false,
            (_, [1 | u32::MAX, 0 | 1, 0 | 1]) => true,
            (Self::Gpu(kernel), _) => kernel.grid(clauses).groups == [1; 3],
            (Self::Host(_), _) => false,
        }
    }
}
