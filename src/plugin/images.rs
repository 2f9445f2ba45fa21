//! Entry points that load and unload images, and look up what is in them.

use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Once, OnceLock};

use super::abi::{
    BinaryDescriptor, ENTRY_INDIRECT, ENTRY_REQUIRES, Entry, Image, REQUIRES_UNIFIED_SHARED_MEMORY,
    Table,
};
use super::devices::{self, FIRST_NUMBER, REQUIREMENTS};
use super::host_version::host_version;
use super::{SUCCESS, guard, required, selection, status};
use crate::sync::lock;
use crate::{ErrorKind, OpenMpEnvironment, Program, Result, TargetKernel, error};

static LOADED: Mutex<Vec<Arc<Binary>>> = Mutex::new(Vec::new());
/// Images whose destructors have run, but which libomptarget may still point into.
static KEPT: Mutex<Vec<Arc<Binary>>> = Mutex::new(Vec::new());

/// An image on one device.
pub struct Binary {
    module: Program,
    /// The address of the host's entries, which tells the program or library.
    owner: usize,
    has_variables: bool,
    #[expect(clippy::vec_box, reason = "libomptarget holds their addresses")]
    kernels: Mutex<Vec<Box<KernelHandle>>>,
    table: OnceLock<DeviceTable>,
}

/// What libomptarget 16 and 17 get: the host's entries with the device's addresses.
struct DeviceTable {
    bounds: Table,
    _entries: Vec<Entry>,
}

// SAFETY: we never read through the pointers in it; they are there for libomptarget.
unsafe impl Send for DeviceTable {}
// SAFETY: as above.
unsafe impl Sync for DeviceTable {}

/// A kernel that is set up at its first launch.
pub struct KernelHandle {
    module: Program,
    name: Box<str>,
    kernel: OnceLock<Box<TargetKernel>>,
}

impl KernelHandle {
    #[inline]
    pub fn kernel(&self) -> Result<&TargetKernel> {
        if let Some(kernel) = self.kernel.get() {
            return Ok(kernel);
        }
        let kernel = Box::new(self.module.target_kernel(&self.name)?);
        Ok(self.kernel.get_or_init(|| kernel))
    }
}

/// # Safety
/// `name` is null or a C string that lives for `'a`.
unsafe fn text<'a>(name: *const c_char) -> Result<&'a str> {
    // SAFETY: the caller vouches for the string.
    let name = required(
        (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }),
        "a name",
    )?;
    name.to_str()
        .map_err(|_| error!(NotFound, "the name {name:?} is not UTF-8"))
}

impl Binary {
    /// # Safety
    /// `image` is live.
    unsafe fn load(number: i32, image: &Image, host_version: u32) -> Result<Arc<Self>> {
        let device = devices::device(number)?;
        // SAFETY: the caller vouches for the image.
        let (bytes, entries) =
            unsafe { (selection::image_for(image, device)?, image.entries.to_vec()) };
        // clang 19 states its requirements in an entry, which these hosts do not understand.
        let stated = entries
            .iter()
            .filter(|entry| entry.flags & ENTRY_REQUIRES != 0);
        let requirements = stated.fold(REQUIREMENTS.load(Relaxed), |bits, entry| {
            bits | i64::from(entry.data)
        });
        let unified = requirements & REQUIRES_UNIFIED_SHARED_MEMORY != 0;
        if unified {
            device.check_unified_memory()?;
        }

        let owner = image.entries.begin.addr();
        // libomptarget 18 says nothing when a library is closed, but a new one in its place tells.
        unload(|old| {
            owner != 0 && old.owner == owner && std::ptr::eq(old.module.device(), device)
        })?;
        // The image is copied because it vanishes with its library.
        let module = Program::from(device.load(bytes.to_vec())?);
        let variables = || {
            entries
                .iter()
                .filter(|entry| entry.size > 0 && entry.flags & ENTRY_INDIRECT == 0)
        };
        if unified && host_version < 18 {
            let mut stream = device.stream()?;
            for entry in variables() {
                // SAFETY: each entry names a variable of this size on both sides.
                unsafe {
                    stream.copy_to_device(
                        module.openmp_variable(text(entry.name)?, entry.size)?,
                        entry.address as *const u8,
                        entry.size,
                    )
                }?;
            }
            stream.synchronize()?;
        }
        let indirect = entries
            .iter()
            .filter(|entry| entry.size > 0 && entry.flags & ENTRY_INDIRECT != 0);
        // SAFETY: the entries' names are live.
        let indirect: Vec<_> = indirect
            .map(|entry| Ok((entry.address, unsafe { text(entry.name) }?)))
            .collect::<Result<_>>()?;
        let first_number = FIRST_NUMBER.load(Relaxed);
        module.start_openmp(&OpenMpEnvironment {
            device_number: first_number + number as u32,
            device_count: first_number + devices::count()? as u32,
            indirect_functions: &indirect,
        })?;

        let has_variables = variables().next().is_some();
        let binary = Arc::new(Self {
            module,
            owner,
            has_variables,
            kernels: Mutex::default(),
            table: OnceLock::new(),
        });
        if host_version < 18 {
            // SAFETY: the entries' names are live.
            let table = unsafe { binary.translate(entries) }?;
            binary.table.get_or_init(|| table);
        } else {
            finish_at_exit();
        }
        lock(&LOADED).push(binary.clone());
        Ok(binary)
    }

    /// # Safety
    /// The entries' names are live.
    unsafe fn translate(&self, mut entries: Vec<Entry>) -> Result<DeviceTable> {
        for entry in &mut entries {
            // SAFETY: the caller vouches for the name.
            let name = unsafe { text(entry.name) }?;
            entry.address = match entry.size {
                0 => self.find_kernel(name)?.addr() as u64,
                size => self.module.openmp_variable(name, size)?,
            };
        }
        let std::ops::Range { start: begin, end } = entries.as_ptr_range();
        Ok(DeviceTable {
            bounds: Table { begin, end },
            _entries: entries,
        })
    }

    fn find_kernel(&self, name: &str) -> Result<*const KernelHandle> {
        // The entry of a `requires` directive looks like a kernel without a name.
        if name.is_empty() {
            return Ok(std::ptr::null());
        }
        if self
            .module
            .code_object()
            .symbol([name, ".kd"].concat())
            .is_none()
        {
            return Err(error!(NotFound, "the image has no kernel named {name}"));
        }
        let handle = Box::new(KernelHandle {
            module: self.module.clone(),
            name: name.into(),
            kernel: OnceLock::new(),
        });
        Ok(&raw const **lock(&self.kernels).push_mut(handle))
    }
}

/// Runs the destructors of the images that are `gone`, last loaded first, and unloads them.
fn unload(gone: impl Fn(&Binary) -> bool) -> Result<()> {
    let binaries: Vec<_> = lock(&LOADED)
        .extract_if(.., |binary| gone(binary))
        .collect();
    let mut outcome = Ok(());
    for binary in binaries.into_iter().rev() {
        match binary.module.finish_openmp() {
            // The destructors are the parent's to run.
            Err(cause) if cause.kind() == ErrorKind::Forked => {}
            result => outcome = outcome.and(result),
        }
        // libomptarget never forgets a variable's device address, so that has to stay valid.
        if binary.has_variables {
            lock(&KEPT).push(binary);
        }
    }
    outcome
}

/// libomptarget 18 gives no notice of the end. Handlers registered earlier than this one may
/// still launch, so the images stay loaded.
fn finish_at_exit() {
    extern "C" fn finish() {
        status(|| {
            lock(&KEPT).extend_from_slice(&lock(&LOADED));
            unload(|_| true)
        });
    }
    static REGISTERED: Once = Once::new();
    // SAFETY: the handler does not unwind, and this library is never unloaded.
    REGISTERED.call_once(|| unsafe {
        libc::atexit(finish);
    });
}

/// Under libomptarget 16 and 17 this gives the table, or null, and has no third argument. Under
/// 18 it gives a status and stores the binary's handle.
#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_load_binary(
    number: i32,
    image: Option<&Image>,
    handle: *mut *const Binary,
) -> usize {
    // SAFETY: libomptarget passes a live image.
    let load = |version| unsafe { Binary::load(number, required(image, "the image")?, version) };
    match guard(None, || host_version().map(Some)) {
        Some(18) => status(|| {
            // SAFETY: libomptarget 18 passes a place for the handle.
            let handle = required(unsafe { handle.as_mut() }, "the place for the binary")?;
            *handle = Arc::as_ptr(&load(18)?);
            Ok(())
        }) as usize,
        Some(version) => guard(0, || {
            Ok(load(version)?
                .table
                .get()
                .map_or(0, |table| (&raw const table.bounds).addr()))
        }),
        None => 0,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_get_global(
    binary: Option<&Binary>,
    size: u64,
    name: *const c_char,
    address: Option<&mut u64>,
) -> i32 {
    status(|| {
        // SAFETY: libomptarget passes a C string.
        let name = unsafe { text(name) }?;
        *required(address, "the place for the address")? = required(binary, "the binary")?
            .module
            .openmp_variable(name, size as usize)?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_get_function(
    binary: Option<&Binary>,
    name: *const c_char,
    kernel: Option<&mut *const KernelHandle>,
) -> i32 {
    status(|| {
        // SAFETY: libomptarget passes a C string.
        let name = unsafe { text(name) }?;
        *required(kernel, "the place for the kernel")? =
            required(binary, "the binary")?.find_kernel(name)?;
        Ok(())
    })
}

/// Images are looked at when libomptarget asks whether they are valid.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_register_lib(_: Option<&BinaryDescriptor>) -> i32 {
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_unregister_lib(library: Option<&BinaryDescriptor>) -> i32 {
    status(|| {
        let owner = required(library, "the library")?.entries.begin.addr();
        unload(|binary| binary.owner == owner)
    })
}
