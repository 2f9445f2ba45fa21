//! Code objects, which can be read without a GPU.

use std::ffi::{CString, OsStr, c_char, c_void};
use std::fs::File;
use std::io::Read;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use super::boundary::{Output, array, c_string, fill_struct, guard, omprtl_status, required, text};
use super::device;
use super::kernel::omprtl_kernel;
use crate::image::container::{self, FileKind};
use crate::image::{CodeObject, Error, MAX_IMAGE_SIZE, TargetId};
use crate::{Result, error};

/// An image that has been read but not loaded. It needs neither a GPU nor HSA.
pub struct omprtl_code_object {
    pub(super) image: CodeObject<Vec<u8>>,
    target_id: CString,
    kernels: OnceLock<Result<Vec<omprtl_kernel>>>,
}

#[repr(C)]
pub struct omprtl_code_object_info {
    /// Such as "gfx90a" or "gfx90a:xnack+".
    pub target_id: *const c_char,
    /// 4, 5 or 6.
    pub version: u32,
    pub kernel_count: u32,
}

/// Refuses bytes that start as neither a code object nor its container.
fn check_kind(bytes: &[u8]) -> Result {
    match container::identify(bytes) {
        FileKind::CodeObject | FileKind::Container | FileKind::TruncatedElf => Ok(()),
        kind @ (FileKind::Bundle
        | FileKind::CompressedBundle
        | FileKind::Archive
        | FileKind::X86_64Elf
        | FileKind::Aarch64Elf) => Err(error!(
            InvalidImage,
            "{}; `omprtl inspect --extract DIR` takes out any code objects in it",
            Error::WrongKind(kind)
        )),
        kind => Err(Error::WrongKind(kind).into()),
    }
}

impl omprtl_code_object {
    fn new(bytes: &[u8]) -> Result<Self> {
        check_kind(bytes)?;
        let bytes = container::unwrap(bytes)?;
        let target_id = c_string(
            &CodeObject::parse_linked_or_not(bytes)?
                .target_id()
                .to_string(),
        );
        Ok(Self {
            image: CodeObject::parse_linked_or_not(bytes.to_vec())?,
            target_id,
            kernels: OnceLock::new(),
        })
    }

    /// # Safety
    /// `path` is null or a C string.
    pub(super) unsafe fn read(path: *const c_char) -> Result<Self> {
        // SAFETY: this function's caller says that `path` is null or a C string.
        let path = Path::new(OsStr::from_bytes(unsafe { text(path, "path") }?.to_bytes()));
        let read = || {
            let unreadable = |error| crate::Error::new(crate::ErrorKind::File, error);
            let (file, mut bytes) = (File::open(path).map_err(unreadable)?, Vec::new());
            let size = file.metadata().map_err(unreadable)?.len();
            if size > MAX_IMAGE_SIZE {
                return Err(Error::TooLarge(size).into());
            }
            // The start tells an endless device, such as /dev/zero, from an image.
            (&file)
                .take(256)
                .read_to_end(&mut bytes)
                .map_err(unreadable)?;
            check_kind(&bytes)?;
            file.take(MAX_IMAGE_SIZE)
                .read_to_end(&mut bytes)
                .map_err(unreadable)?;
            Self::new(&bytes)
        };
        read().map_err(|cause| cause.context(path.display()))
    }

    fn kernels(&self) -> Result<&[omprtl_kernel]> {
        let decode = || {
            let target = self.image.target_id();
            Ok(self
                .image
                .kernels()?
                .into_iter()
                .map(|info| omprtl_kernel::new(info, target.clone(), None))
                .collect())
        };
        self.kernels
            .get_or_init(decode)
            .as_deref()
            .map_err(Clone::clone)
    }

    fn fits(&self, isas: &[TargetId]) -> Result {
        self.image
            .target_id()
            .fits(isas)
            .map_err(|mismatch| error!(Incompatible, "{mismatch}"))
    }
}

/// Reads a code object of version 4, 5 or 6, bare or in an OpenMP offload container. The bytes
/// are copied. Fails with OMPRTL_ERROR_INVALID_IMAGE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_code_object_open_memory(
    bytes: *const c_void,
    size: usize,
    code_object: Option<&mut MaybeUninit<Box<omprtl_code_object>>>,
) -> omprtl_status {
    guard(|| {
        // SAFETY: the bytes are `size` long, as the header requires.
        let bytes = unsafe { array(bytes.cast(), size, "bytes") }?;
        Output::new(code_object, "code_object")?.set(Box::new(omprtl_code_object::new(bytes)?))
    })
}

/// The same from a file. Also fails with OMPRTL_ERROR_FILE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_code_object_open_file(
    path: *const c_char,
    code_object: Option<&mut MaybeUninit<Box<omprtl_code_object>>>,
) -> omprtl_status {
    guard(|| {
        // SAFETY: the header requires a C string or NULL here.
        let opened = unsafe { omprtl_code_object::read(path) }?;
        Output::new(code_object, "code_object")?.set(Box::new(opened))
    })
}

/// Releases the code object and its kernels. Modules that were loaded from it live on.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_code_object_close(code_object: Option<Box<omprtl_code_object>>) {
    drop(code_object);
}

/// Fills `info`, whose sizeof is `size`. This and the next two functions read the metadata, and
/// fail with OMPRTL_ERROR_INVALID_IMAGE if it is malformed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_code_object_get_info(
    code_object: Option<&omprtl_code_object>,
    info: *mut omprtl_code_object_info,
    size: usize,
) -> omprtl_status {
    guard(|| {
        let object = required(code_object, "code_object")?;
        let value = omprtl_code_object_info {
            target_id: object.target_id.as_ptr(),
            version: object.image.version(),
            kernel_count: object.kernels()?.len() as u32,
        };
        // SAFETY: the struct has room for `size` bytes, as the header requires.
        unsafe { fill_struct(info, size, value) }
    })
}

/// The kernel at `index`, counted from 0. It can be examined, but only a module's can be launched.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_code_object_get_kernel(
    code_object: Option<&omprtl_code_object>,
    index: u32,
    kernel: Option<&mut MaybeUninit<*const omprtl_kernel>>,
) -> omprtl_status {
    guard(|| {
        let kernels = required(code_object, "code_object")?.kernels()?;
        let missing = || {
            error!(
                NotFound,
                "there is no kernel {index}; the code object has {}",
                kernels.len()
            )
        };
        Output::new(kernel, "kernel")?.set(kernels.get(index as usize).ok_or_else(missing)?)
    })
}

/// The kernel whose symbol is `name`. Fails with OMPRTL_ERROR_NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_code_object_find_kernel(
    code_object: Option<&omprtl_code_object>,
    name: *const c_char,
    kernel: Option<&mut MaybeUninit<*const omprtl_kernel>>,
) -> omprtl_status {
    guard(|| {
        // SAFETY: the header requires a C string or NULL here.
        let name = unsafe { text(name, "name") }?.to_string_lossy();
        let found = required(code_object, "code_object")?
            .kernels()?
            .iter()
            .find(|kernel| kernel.info.name == name);
        Output::new(kernel, "kernel")?.set(found.ok_or_else(|| Error::NoSuchKernel(name.into()))?)
    })
}

/// Succeeds if the image was built for the device. Otherwise it fails with
/// OMPRTL_ERROR_INCOMPATIBLE, and the message says why and how to rebuild.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_code_object_fits_device(
    code_object: Option<&omprtl_code_object>,
    device: u32,
) -> omprtl_status {
    guard(|| required(code_object, "code_object")?.fits(device::find(device)?.isas()))
}

/// The same without a GPU, for a device that lists the comma-separated target IDs, its own first:
/// "gfx90a:sramecc+:xnack-" or "gfx1100,gfx11-generic".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_code_object_fits_target(
    code_object: Option<&omprtl_code_object>,
    target_ids: *const c_char,
) -> omprtl_status {
    guard(|| {
        // SAFETY: the header requires a C string or NULL here.
        let list = unsafe { text(target_ids, "target_ids") }?.to_string_lossy();
        let parse = |id: &str| {
            id.parse()
                .map_err(|error| error!(InvalidArgument, "{error}"))
        };
        required(code_object, "code_object")?
            .fits(&list.split(',').map(parse).collect::<Result<Vec<_>>>()?)
    })
}
