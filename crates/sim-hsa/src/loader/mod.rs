//! Code objects and executables.

mod image;
mod symbols;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};

pub use image::Image;
use sim_gpu::Agent;
pub use symbols::Symbol;

use crate::runtime::Runtime;
use crate::status::{Result, Status, require};
use crate::{lock, memory};

/// Objects by handle.
pub struct Handles<T> {
    objects: Mutex<BTreeMap<u64, Arc<T>>>,
    /// What an unknown handle gives.
    invalid: Status,
}

impl<T> Handles<T> {
    fn new(invalid: Status) -> Self {
        Self {
            objects: Mutex::default(),
            invalid,
        }
    }

    /// The handle was never given out before, and its low 32 bits are 0.
    pub fn insert(&self, object: T) -> u64 {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        self.insert_as(u64::from(NEXT.fetch_add(1, Relaxed)) << 32, object)
    }

    pub fn insert_as(&self, handle: u64, object: T) -> u64 {
        lock(&self.objects).insert(handle, Arc::new(object));
        handle
    }

    pub fn get(&self, handle: u64) -> Result<Arc<T>> {
        lock(&self.objects)
            .get(&handle)
            .cloned()
            .ok_or(self.invalid)
    }

    pub fn remove(&self, handle: u64) -> Result {
        lock(&self.objects)
            .remove(&handle)
            .map(drop)
            .ok_or(self.invalid)
    }
}

/// The bytes behind a code object reader.
pub enum Reader {
    /// The program keeps them alive as long as the reader.
    Memory(&'static [u8]),
    File(Vec<u8>),
}

impl Reader {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Memory(bytes) => bytes,
            Self::File(bytes) => bytes,
        }
    }
}

pub struct Executable {
    pub profile: u32,
    pub rounding_mode: u32,
    pub frozen: AtomicBool,
    /// Handles of [`Loader::images`].
    images: Mutex<Vec<u64>>,
}

impl Executable {
    pub fn new(profile: u32, rounding_mode: u32, frozen: bool) -> Self {
        Self {
            profile,
            rounding_mode,
            frozen: frozen.into(),
            images: Mutex::default(),
        }
    }
}

pub struct Loader {
    pub code_objects: Handles<Vec<u8>>,
    pub readers: Handles<Reader>,
    pub executables: Handles<Executable>,
    /// A symbol's handle is its image's plus its index.
    images: Handles<Image>,
}

impl Default for Loader {
    fn default() -> Self {
        Self {
            code_objects: Handles::new(Status::INVALID_CODE_OBJECT),
            readers: Handles::new(Status::INVALID_CODE_OBJECT_READER),
            executables: Handles::new(Status::INVALID_EXECUTABLE),
            images: Handles::new(Status::INVALID_EXECUTABLE_SYMBOL),
        }
    }
}

impl Loader {
    /// Returns the handle of the loaded code object.
    pub fn load(
        &self,
        runtime: &'static Runtime,
        executable: u64,
        agent: &'static Agent,
        elf: &[u8],
    ) -> Result<u64> {
        let executable = self.executables.get(executable)?;
        require(!executable.frozen.load(Relaxed), Status::FROZEN_EXECUTABLE)?;
        let image = self.images.insert(Image::load(runtime, agent, elf)?);
        lock(&executable.images).push(image);
        Ok(image)
    }

    pub fn freeze(&self, executable: u64) -> Result {
        let was_frozen = self.executables.get(executable)?.frozen.swap(true, Relaxed);
        require(!was_frozen, Status::FROZEN_EXECUTABLE)?;
        for (_, image) in self.images_of(executable)? {
            image.frozen.store(true, Relaxed);
        }
        Ok(())
    }

    pub fn destroy(&self, executable: u64) -> Result {
        let images = self.images_of(executable)?;
        for (_, image) in &images {
            memory::refuse_if_in_use("hsa_executable_destroy", image.slot)?;
        }
        self.executables.remove(executable)?;
        images
            .iter()
            .try_for_each(|&(handle, _)| self.images.remove(handle))
    }

    /// Each with its handle.
    pub fn images_of(&self, executable: u64) -> Result<Vec<(u64, Arc<Image>)>> {
        let executable = self.executables.get(executable)?;
        let handles = lock(&executable.images);
        handles
            .iter()
            .map(|&handle| Ok((handle, self.images.get(handle)?)))
            .collect()
    }

    /// The handle of the first symbol of this name, among the images that `is_wanted` takes.
    pub fn find_symbol(
        &self,
        executable: u64,
        name: &[u8],
        is_wanted: impl Fn(&Image) -> bool,
    ) -> Result<u64> {
        let executable = self.executables.get(executable)?;
        let (handles, images) = (lock(&executable.images), lock(&self.images.objects));
        let find_in = |handle: &u64| {
            let image = images.get(handle).filter(|image| is_wanted(image))?;
            Some(handle + u64::from(image.symbols.find(name)?.index))
        };
        (handles.iter().find_map(find_in)).ok_or(Status::INVALID_SYMBOL_NAME)
    }

    pub fn with_symbol(
        &self,
        handle: u64,
        action: impl FnOnce(&Image, Symbol<'_>) -> Result,
    ) -> Result {
        let image = self.images.get(handle >> 32 << 32)?;
        let symbol = image
            .symbols
            .get(handle as u32)
            .ok_or(Status::INVALID_EXECUTABLE_SYMBOL)?;
        action(&image, symbol)
    }

    pub fn image_at(&self, address: u64) -> Option<Arc<Image>> {
        let slot = memory::Slot::at(address)?;
        lock(&self.images.objects)
            .values()
            .find(|image| std::ptr::eq(image.slot, slot))
            .cloned()
    }
}
