//! Choosing and loading a library's image for an AMD GPU.

use std::borrow::Cow;

use omprtl_amdgpu::{Declarations, Device, Program, image};

use crate::failure::Result;
use crate::library::Library;

/// The image that suits the device best.
pub fn choose_image<'a>(library: &'a Library, device: &Device, unified: bool) -> Result<&'a [u8]> {
    let bytes = image::choose(library.images().map(|image| image.bytes), device.isas())?;
    if unified {
        device.check_unified_memory()?;
    }
    Ok(bytes)
}

pub struct Module {
    pub code: Program,
}

impl Module {
    pub fn load(
        device: &'static Device,
        number: u32,
        library: &Library,
        unified: bool,
    ) -> Result<Self> {
        let bytes = choose_image(library, device, unified)?;
        // A module outlives `dlclose`, so it can borrow only from the executable.
        let image = if library.is_permanent {
            // SAFETY: the executable is mapped for ever.
            Cow::Borrowed(unsafe { &*std::ptr::from_ref(bytes) })
        } else {
            Cow::Owned(bytes.to_vec())
        };
        Ok(Self {
            code: Program::load(device, number, image)?,
        })
    }

    pub fn start(&self, library: &Library, device_count: u32) -> Result {
        // SAFETY: the library is registered, and stays loaded while its kernels run.
        let declarations = unsafe {
            Declarations {
                fortran_statement: library.fortran_statement,
                ..Declarations::read(library.entry_table(), false)
            }
        };
        Ok(self.code.start(device_count, &declarations)?)
    }

    pub fn finish(&self) -> Result {
        Ok(self.code.finish()?)
    }
}
