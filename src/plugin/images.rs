//! Entry points that load and unload images, and look up what is in them.

use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Once, OnceLock};

use super::devices::{self, FIRST_NUMBER, REQUIREMENTS};
use super::host_version::host_version;
use super::{SUCCESS, guard, required, selection, status};
use crate::image::abi::{self, BinaryDescriptor, Bounds, DeviceImage, EntryKind, requires};
use crate::sync::lock;
use crate::{Declarations, ErrorKind, Program, Result, TargetKernel, error};

static LOADED: Mutex<Vec<Arc<Binary>>> = Mutex::new(Vec::new());
/// Images whose destructors have run, but which libomptarget may still point into.
static KEPT: Mutex<Vec<Arc<Binary>>> = Mutex::new(Vec::new());

/// An image on one device.
pub struct Binary {
    program: Arc<Program>,
    /// The address of the host's entries, which tells the program or library.
    owner: usize,
    has_variables: bool,
    #[expect(clippy::vec_box, reason = "libomptarget holds their addresses")]
    kernels: Mutex<Vec<Box<KernelHandle>>>,
    table: OnceLock<DeviceTable>,
}

/// What libomptarget 16 and 17 get: the host's entries with the device's addresses.
struct DeviceTable {
    bounds: Bounds,
    _entries: Vec<[u64; 4]>,
}

// SAFETY: we never read through the pointers in it; they are there for libomptarget.
unsafe impl Send for DeviceTable {}
// SAFETY: as above.
unsafe impl Sync for DeviceTable {}

/// A kernel that is set up at its first launch.
pub struct KernelHandle {
    program: Arc<Program>,
    name: Box<str>,
    kernel: OnceLock<Box<TargetKernel>>,
}

impl KernelHandle {
    #[inline]
    pub fn kernel(&self) -> Result<&TargetKernel> {
        if let Some(kernel) = self.kernel.get() {
            return Ok(kernel);
        }
        let kernel = Box::new(self.program.kernel(&self.name)?);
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
    unsafe fn load(number: i32, image: &DeviceImage, host_version: u32) -> Result<Arc<Self>> {
        let device = devices::device(number)?;
        // SAFETY: the caller vouches for the image.
        let (bytes, table) =
            unsafe { (selection::image_for(image, device)?, image.entries.bytes()) };
        // clang 19 states its requirements in an entry, which these hosts do not understand.
        let is_unified = abi::requirements(table)
            .chain([REQUIREMENTS.load(Relaxed) as u64])
            .any(|clauses| clauses & requires::UNIFIED_SHARED_MEMORY != 0);
        if is_unified {
            device.check_unified_memory()?;
        }

        let owner = image.entries.begin.addr();
        // libomptarget 18 says nothing when a library is closed, but a new one in its place tells.
        unload(|old| {
            owner != 0 && old.owner == owner && std::ptr::eq(old.program.module().device(), device)
        })?;
        // libomptarget 18 points the device's variables at the host's by itself.
        // SAFETY: the table is that of the live image.
        let declarations = unsafe { Declarations::read(table, is_unified && host_version < 18) };
        let first_number = FIRST_NUMBER.load(Relaxed);
        // The image is copied because it vanishes with its library.
        let program = Program::load(device, first_number + number as u32, bytes.to_vec())?;
        program.start(first_number + devices::count()? as u32, &declarations)?;

        let binary = Arc::new(Self {
            program: Arc::new(program),
            owner,
            has_variables: !declarations.variables.is_empty(),
            kernels: Mutex::default(),
            table: OnceLock::new(),
        });
        if host_version < 18 {
            // SAFETY: the table is that of the live image.
            let table = unsafe { binary.translate(table) }?;
            binary.table.get_or_init(|| table);
        } else {
            finish_at_exit();
        }
        lock(&LOADED).push(binary.clone());
        Ok(binary)
    }

    /// # Safety
    /// `table` is the entry table of a library that stays loaded during the call.
    unsafe fn translate(&self, table: &[u8]) -> Result<DeviceTable> {
        let entries = abi::with_addresses(table, |entry| {
            // SAFETY: the caller keeps the library that holds the name.
            let name = unsafe { text(entry.name_address as *const c_char) }?;
            match entry.kind {
                EntryKind::Requires(_) => Ok(0),
                _ if entry.size == 0 => Ok(self.find_kernel(name)?.addr() as u64),
                _ => self.program.variable(name, entry.size),
            }
        })?;
        let std::ops::Range { start, end } = entries.as_ptr_range();
        Ok(DeviceTable {
            bounds: Bounds {
                begin: start.cast(),
                end: end.cast(),
            },
            _entries: entries,
        })
    }

    fn find_kernel(&self, name: &str) -> Result<*const KernelHandle> {
        // To libomptarget 18, the entry of a `requires` directive looks like a kernel without a name.
        if name.is_empty() {
            return Ok(std::ptr::null());
        }
        if !self.program.has_kernel(name) {
            return Err(error!(NotFound, "the image has no kernel named {name}"));
        }
        let handle = Box::new(KernelHandle {
            program: Arc::clone(&self.program),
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
        match binary.program.finish() {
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
    image: Option<&DeviceImage>,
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
            .program
            .variable(name, size as usize)?;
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
