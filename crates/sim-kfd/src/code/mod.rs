//! Finds code, kernel names and source lines, of which the driver is never told.
//!
//! Code that is in no code object is one of ROCr's blit kernels, which copy and fill memory.

mod files;
mod image;

use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use sim_gpu::kernel::{self, Code, Source};
use sim_gpu::{Agent, FrontEnd, lock};

use crate::driver::Driver;
use image::{Image, read};

/// HIP has blit kernels too, in a code object of their own.
const HIP_BLIT_PREFIX: &str = "__amd_rocclr_";
/// How much code may follow a descriptor that is in no code object.
const LONGEST_BARE_KERNEL: u64 = 1 << 20;

#[derive(Default)]
pub struct CodeObjects {
    fetched: Mutex<Vec<Fetched>>,
    /// The address of ROCr's `r_debug`, or 0.
    pub debug_list: AtomicU64,
}

#[derive(Clone)]
pub struct Program {
    pub code: Code,
    pub is_blit: bool,
}

/// Code that a GPU has in its instruction cache.
struct Fetched {
    agent: usize,
    /// Where its kernel objects can be.
    extent: Range<u64>,
    /// Of the code's address and bytes.
    hash: u64,
    /// Set by an invalidation. Its translation is kept if the bytes turn out to be the same.
    is_stale: bool,
    program: Program,
}

impl CodeObjects {
    /// The code that a kernel object belongs to.
    pub fn program(&self, driver: &Driver, agent: &Agent, object: u64) -> Result<Program, String> {
        let mut fetched = lock(&self.fetched);
        let is_here = |code: &Fetched| code.agent == agent.index && code.extent.contains(&object);
        if let Some(code) = fetched.iter().find(|code| is_here(code) && !code.is_stale) {
            return Ok(code.program.clone());
        }
        let buffer = driver
            .mapping_at(object)
            .filter(|buffer| buffer.admits(agent));
        let buffer = buffer
            .ok_or("its kernel object is in no memory of this GPU")?
            .lease();
        let image = Image::around(driver, object);
        let end = (buffer.0.start() + buffer.0.size()).min(object + LONGEST_BARE_KERNEL);
        let (extent, text) = match &image {
            Some(image) => (image.extent(), image.text().unwrap_or_default()),
            None => (object..object + 1, object..end),
        };
        let bytes = read(&buffer, text.clone()).ok_or("its kernel object has no code")?;
        let mut hasher = DefaultHasher::new();
        hasher.write_u64(text.start);
        hasher.write(&bytes);
        let hash = hasher.finish();

        let stale = fetched
            .iter()
            .position(is_here)
            .map(|position| fetched.swap_remove(position));
        let program = match stale.filter(|stale| stale.hash == hash) {
            Some(same) => same.program,
            None => Program {
                code: Code::new(agent, text.start, &bytes)?,
                is_blit: image.is_none_or(|image| {
                    image
                        .kernel_name(object)
                        .is_some_and(|name| name.starts_with(HIP_BLIT_PREFIX))
                }),
            },
        };
        fetched.push(Fetched {
            agent: agent.index,
            extent,
            hash,
            is_stale: false,
            program: program.clone(),
        });
        Ok(program)
    }

    /// A GPU's instruction cache has been invalidated.
    pub fn invalidate(&self, agent: &Agent) {
        for code in lock(&self.fetched).iter_mut() {
            code.is_stale |= code.agent == agent.index;
        }
    }

    /// A buffer has been freed.
    pub fn forget(&self, addresses: Range<u64>) {
        lock(&self.fetched).retain(|code| !addresses.contains(&code.extent.start));
    }

    pub fn kernel_name(&self, driver: &Driver, kernel_object: u64) -> Option<String> {
        match Image::around(driver, kernel_object) {
            Some(image) => image.kernel_name(kernel_object),
            None => Some("a blit kernel of ROCr's, which copies or fills memory".to_owned()),
        }
    }

    pub fn image(&self, driver: &Driver, kernel_object: u64) -> Option<kernel::Image> {
        let image = Image::around(driver, kernel_object)?;
        Some(kernel::Image {
            source: Arc::new(Source::keep(&self.file_of(&image).unwrap_or_default())),
            addresses: image.extent(),
        })
    }

    fn file_of(&self, image: &Image) -> Option<Vec<u8>> {
        files::find(
            self.debug_list.load(Relaxed),
            image.base,
            &image.first_bytes()?,
        )
    }

    pub fn source_line(&self, driver: &Driver, kernel_object: u64, pc: u64) -> String {
        let Some(image) = Image::around(driver, kernel_object) else {
            return "none".to_owned();
        };
        match self.file_of(&image) {
            Some(file) => Source::keep(&file).describe(image.extent(), pc),
            None => format!(
                "offset {:#x} of the image, which was loaded from memory that has since been released",
                pc.wrapping_sub(image.base)
            ),
        }
    }
}
