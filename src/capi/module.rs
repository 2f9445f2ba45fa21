//! Loaded code objects.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::Mutex;

use super::boundary::{Output, guard, omprtl_status, required, text};
use super::code_object::omprtl_code_object;
use super::device;
use super::kernel::omprtl_kernel;
use super::memory::omprtl_memory_kind;
use super::ranges::{self, KnownRange, Origin};
use crate::sync::lock;
use crate::{Declarations, Program, Result, Runtime, error};

/// A code object that is loaded on one device.
pub struct omprtl_module {
    program: Program,
    /// Boxed, as C keeps their addresses.
    kernels: Mutex<BTreeMap<String, Box<omprtl_kernel>>>,
}

impl omprtl_module {
    fn load(device: u32, code_object: &omprtl_code_object) -> Result<Box<Self>> {
        let program = Program::load(
            device::find(device)?,
            device,
            code_object.image.bytes().to_vec(),
        )?;
        program.start(
            Runtime::get()?.devices().len() as u32,
            &Declarations::default(),
        )?;
        Ok(Box::new(Self {
            program,
            kernels: Mutex::default(),
        }))
    }

    fn origin(&self) -> Origin {
        Origin::Module(std::ptr::from_ref(self).addr())
    }
}

/// Loads the code object and runs its constructors. Fails with OMPRTL_ERROR_INCOMPATIBLE if the
/// device cannot run it.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_module_load(
    device: u32,
    code_object: Option<&omprtl_code_object>,
    module: Option<&mut MaybeUninit<Box<omprtl_module>>>,
) -> omprtl_status {
    guard(|| {
        Output::new(module, "module")?.set(omprtl_module::load(
            device,
            required(code_object, "code_object")?,
        )?)
    })
}

/// omprtl_code_object_open_file() and omprtl_module_load() in one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_module_load_file(
    device: u32,
    path: *const c_char,
    module: Option<&mut MaybeUninit<Box<omprtl_module>>>,
) -> omprtl_status {
    guard(|| {
        // SAFETY: the header requires a C string or NULL here.
        let code_object = unsafe { omprtl_code_object::read(path) }?;
        Output::new(module, "module")?.set(omprtl_module::load(device, &code_object)?)
    })
}

/// Waits for the device's work and runs the module's destructors. The module, its kernels and its
/// variables are gone even if that fails.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_module_unload(module: Option<Box<omprtl_module>>) -> omprtl_status {
    guard(|| {
        let Some(module) = module else { return Ok(()) };
        super::host_functions::wait_for_all()?;
        ranges::write()?.remove_all(module.origin());
        module.program.module().device().wait_idle()?;
        module.program.finish()
    })
}

/// The kernel whose symbol is `name`. Fails with OMPRTL_ERROR_NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_module_find_kernel(
    module: Option<&omprtl_module>,
    name: *const c_char,
    kernel: Option<&mut MaybeUninit<*const omprtl_kernel>>,
) -> omprtl_status {
    guard(|| {
        let (omprtl_module { program, kernels }, output) =
            (required(module, "module")?, Output::new(kernel, "kernel")?);
        // SAFETY: the header requires a C string or NULL here.
        let name = unsafe { text(name, "name") }?.to_string_lossy();
        let mut kernels = lock(kernels);
        if !kernels.contains_key(&*name) {
            let loaded = program.kernel(&name)?;
            let kernel = omprtl_kernel::new(
                loaded.info().clone(),
                program.module().device().target_id().clone(),
                Some(loaded),
            );
            kernels.insert(name.to_string(), Box::new(kernel));
        }
        output.set(&*kernels[&*name])
    })
}

/// The device address of a variable, for copies and launches. `size` may be NULL. Fails with
/// OMPRTL_ERROR_NOT_FOUND, also for a variable whose visibility is hidden.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn omprtl_module_find_global(
    module: Option<&omprtl_module>,
    name: *const c_char,
    address: Option<&mut MaybeUninit<*mut c_void>>,
    size: Option<&mut MaybeUninit<usize>>,
) -> omprtl_status {
    guard(|| {
        let (module, address) = (
            required(module, "module")?,
            Output::new(address, "address")?,
        );
        // SAFETY: the header requires a C string or NULL here.
        let name = unsafe { text(name, "name") }?.to_string_lossy();
        if module
            .program
            .module()
            .code_object()
            .symbol(&*name)
            .is_none()
        {
            return Err(error!(
                NotFound,
                "the image exports no variable named {name}; clang hides one that lacks \
                 __attribute__((visibility(\"protected\")))"
            ));
        }
        let global = module.program.module().global(&name)?;
        ranges::write()?.insert(KnownRange {
            start: global.address,
            size: global.size,
            kind: omprtl_memory_kind::OMPRTL_MEMORY_DEVICE,
            device: module.program.module().device(),
            origin: module.origin(),
        });
        size.map(|size| size.write(global.size));
        address.set(global.address as *mut c_void)
    })
}
