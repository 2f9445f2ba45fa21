//! The host as a device, for programs built with `-fopenmp-targets=x86_64-pc-linux-gnu`.

use std::arch::asm;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_void};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};

use omprtl_amdgpu::events::{self, Event, Launch, Topics};
use omprtl_amdgpu::gpu::under_loader_lock;
use omprtl_amdgpu::{Error, ErrorKind, Result, error};

pub fn allocate(size: usize) -> Result<u64> {
    let mut address = std::ptr::null_mut();
    // SAFETY: the alignment, that of a GPU's allocations, is a power of two.
    if unsafe { libc::posix_memalign(&mut address, 256, size) } != 0 {
        return Err(error!(
            OutOfMemory,
            "cannot allocate {size} bytes of host memory"
        ));
    }
    Ok(address as u64)
}

/// The image as a shared library. Each device has its own copy, and so its own globals.
pub struct HostImage {
    /// `None` only while being dropped.
    library: Option<OpenLibrary>,
    /// All looked up at once, since `dlsym` takes the loader's lock.
    symbols: BTreeMap<CString, u64>,
    device_number: u32,
    takes_launch_environment: bool,
}

struct OpenLibrary {
    handle: usize,
    /// The loader knows the library by this descriptor's path, which must not be reused meanwhile.
    file: File,
    path: CString,
}

fn memory_file(bytes: &[u8]) -> io::Result<File> {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"omptarget-image".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and ours alone.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(bytes)?;
    Ok(file)
}

impl OpenLibrary {
    fn open(file: File) -> Result<Self> {
        let path = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()))
            .expect("no NUL in a number");
        // SAFETY: the image is the program's own code.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY) } as usize;
        if handle == 0 {
            // SAFETY: after a failure there is a message.
            let reason = unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy();
            // The loader gives only words. Any others are a lack of memory or of descriptors.
            let is_lasting = ["undefined symbol", "No such file"]
                .iter()
                .any(|words| reason.contains(words));
            let kind = if is_lasting {
                ErrorKind::Incompatible
            } else {
                ErrorKind::OutOfMemory
            };
            return Err(Error::new(
                kind,
                format_args!("cannot load the host device's image: {reason}"),
            ));
        }
        Ok(Self { handle, file, path })
    }

    fn close(self) {
        // SAFETY: no kernel of the image is left, and the path is a C string.
        let is_kept = unsafe {
            libc::dlclose(self.handle as *mut c_void);
            !libc::dlopen(self.path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).is_null()
        };
        // The loader keeps a library with unique symbols, whose path then stays taken.
        if is_kept {
            std::mem::forget(self.file);
        }
    }
}

impl HostImage {
    /// `names` are those of its entries. `was_wrapped` says whether the image came in a container.
    pub fn load(
        bytes: &[u8],
        names: Vec<CString>,
        device_number: u32,
        was_wrapped: bool,
    ) -> Result<Self> {
        let file = memory_file(bytes).map_err(|cause| {
            error!(
                OutOfMemory,
                "cannot write the host device's image to a memory file: {cause}"
            )
        })?;
        under_loader_lock("load the host device's image", move || {
            let library = OpenLibrary::open(file)?;
            let with_address = |name: CString| {
                // SAFETY: the handle is open.
                let address = unsafe { libc::dlsym(library.handle as *mut c_void, name.as_ptr()) };
                (name, address as u64)
            };
            Ok(Self {
                symbols: names.into_iter().map(with_address).collect(),
                library: Some(library),
                device_number,
                // clang 18 both stopped wrapping images and added the argument.
                takes_launch_environment: !was_wrapped,
            })
        })
    }

    pub fn symbol(&self, name: &CStr) -> Result<u64> {
        match self.symbols.get(name).copied().unwrap_or(0) {
            0 => Err(error!(
                NotFound,
                "the image has no symbol named {}",
                name.to_string_lossy()
            )),
            address => Ok(address),
        }
    }

    pub fn kernel(&self, name: &CStr) -> Result<HostKernel> {
        Ok(HostKernel {
            device_number: self.device_number,
            address: self.symbol(name)?,
            name: name.to_string_lossy().into(),
            takes_launch_environment: self.takes_launch_environment,
        })
    }
}

impl Drop for HostImage {
    fn drop(&mut self) {
        if let Some(library) = self.library.take() {
            let _ = under_loader_lock("unload the host device's image", || {
                library.close();
                Ok(())
            });
        }
    }
}

pub struct HostKernel {
    device_number: u32,
    address: u64,
    name: String,
    takes_launch_environment: bool,
}

/// A kernel's address, and its arguments padded for the call.
pub struct Call {
    address: u64,
    words: Vec<u64>,
}

impl HostKernel {
    #[cfg(test)]
    pub fn from_function(function: unsafe extern "C" fn(*mut u32, usize)) -> Self {
        Self {
            device_number: 0,
            address: function as usize as u64,
            name: String::new(),
            takes_launch_environment: false,
        }
    }

    /// `lists_environment` says that the arguments have their own slot for the launch environment.
    #[inline(never)]
    pub fn prepare_call(&self, arguments: &[u64], lists_environment: bool) -> Call {
        if events::wanted().has(Topics::LAUNCHES) {
            events::emit(&Event::Launch(&Launch {
                device: self.device_number,
                symbol: &self.name,
                mode: "Generic",
                teams: 1,
                threads: 1,
                gpu: None,
            }));
        }
        let mut words = Vec::with_capacity(arguments.len() + 8);
        words.extend((self.takes_launch_environment && !lists_environment).then_some(0));
        words.extend(arguments);
        // Six go in registers, and an even number on the stack keeps it aligned.
        words.resize(words.len().max(6).next_multiple_of(2), 0);
        Call {
            address: self.address,
            words,
        }
    }
}

impl Call {
    /// # Safety
    /// The kernel is still loaded, and the arguments are those that the compiler meant for it.
    #[inline(never)]
    pub unsafe fn run(self) {
        let words = &self.words;
        // SAFETY: this is the System V call of a function whose arguments are all integers or
        // pointers; spare ones are harmless. r12 survives the call, and restores the stack.
        unsafe {
            asm!(
                "mov r12, rsp",
                "2:",
                "cmp r10, 6",
                "jbe 3f",
                "dec r10",
                "push qword ptr [r11 + 8 * r10]",
                "jmp 2b",
                "3:",
                "call rax",
                "mov rsp, r12",
                in("rax") self.address,
                in("r10") words.len(),
                in("r11") words.as_ptr(),
                in("rdi") words[0],
                in("rsi") words[1],
                in("rdx") words[2],
                in("rcx") words[3],
                in("r8") words[4],
                in("r9") words[5],
                out("r12") _,
                clobber_abi("sysv64"),
            );
        }
    }
}
