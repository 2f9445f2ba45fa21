//! The layer of images: code objects, their containers, what compilers emit beside them, and which
//! image fits a GPU. Nothing here needs a GPU or HSA.

/// cbindgen:ignore
pub mod abi;
mod argument_lists;
mod choice;
pub mod container;
mod elf;
mod error;
mod kernel;
mod metadata;
mod msgpack;
mod occupancy;
mod processor;
mod target_id;

use std::collections::HashMap;
use std::sync::Mutex;

use crate::sync::lock;
pub use choice::{best_target, choose};
pub use elf::Symbol;
pub use error::Error;
pub use kernel::{Argument, KernelInfo, KernelMetadata, ValueKind};
pub use occupancy::{Limiter, Occupancy};
pub use target_id::{Feature, InvalidTargetId, Mismatch, TargetId};

/// The largest code object that is read, in bytes (4 GiB).
pub const MAX_IMAGE_SIZE: u64 = 4 << 30;
/// The most kernels that one code object may hold.
pub const MAX_KERNELS: usize = 1_000_000;
/// The deepest nesting of maps and arrays in the metadata. Compilers write five levels.
pub const MAX_METADATA_DEPTH: usize = 32;

const DESCRIPTOR_SUFFIX: &str = ".kd";

/// A code object of version 4, 5 or 6, over owned or borrowed bytes of any alignment.
#[derive(Debug)]
pub struct CodeObject<B> {
    bytes: B,
    layout: elf::Layout,
    index: Mutex<Option<metadata::Index>>,
}

impl<B: AsRef<[u8]>> CodeObject<B> {
    /// Checks the headers of a loadable code object. The metadata is read on first need.
    pub fn parse(bytes: B) -> Result<Self, Error> {
        let object = Self::parse_linked_or_not(bytes)?;
        if object.is_linked() {
            Ok(object)
        } else {
            Err(Error::NotLinked)
        }
    }

    /// As [`parse`](Self::parse), but also takes a relocatable object, which cannot be loaded.
    pub fn parse_linked_or_not(bytes: B) -> Result<Self, Error> {
        let layout = elf::Layout::read(bytes.as_ref())?;
        Ok(Self {
            bytes,
            layout,
            index: Mutex::default(),
        })
    }

    /// The whole image.
    pub fn bytes(&self) -> &[u8] {
        self.bytes.as_ref()
    }

    /// Whether the image is linked, and so can be loaded.
    pub fn is_linked(&self) -> bool {
        self.layout.linked
    }

    /// The code object version: 4, 5 or 6.
    pub fn version(&self) -> u32 {
        self.layout.version
    }

    /// What the image was built for.
    pub fn target_id(&self) -> TargetId {
        TargetId::from_elf_flags(self.layout.flags)
            // A processor newer than our table still has its name in the metadata.
            .or_else(|| self.scan().ok()?.target(self.bytes())?.parse().ok())
            .unwrap_or_else(|| TargetId::unknown(self.layout.flags))
    }

    /// The exported symbol `name`, if the image defines it.
    pub fn symbol(&self, name: impl AsRef<[u8]>) -> Option<Symbol<'_>> {
        self.symbols_after(name.as_ref())("")
    }

    /// Finds the symbols whose names are `stem` and some suffix, as compilers put beside a kernel.
    pub fn symbols_after<'a>(&'a self, stem: &[u8]) -> impl Fn(&str) -> Option<Symbol<'a>> {
        let stem = elf::Stem::new(stem);
        move |suffix| (self.layout).find_symbol(self.bytes(), stem, suffix.as_bytes())
    }

    /// The names that the image needs from outside.
    pub fn undefined_symbols(&self) -> impl Iterator<Item = &str> {
        self.layout.undefined_symbols(self.bytes())
    }

    /// The address and the bytes of each segment of code.
    pub fn code(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.layout.code(self.bytes())
    }

    /// Decodes the kernel `name`, given without `.kd`.
    pub fn kernel(&self, name: &str) -> Result<KernelInfo, Error> {
        let descriptor = self.symbols_after(name.as_bytes())(DESCRIPTOR_SUFFIX)
            .ok_or_else(|| Error::NoSuchKernel(name.to_owned()))?;
        let metadata = lock(&self.index)
            .get_or_insert_with(|| metadata::Index::new(self.scan()))
            .decode(self.bytes(), name.as_bytes())?;
        KernelInfo::new(name, &descriptor, metadata)
    }

    /// Decodes every kernel: those with metadata in its order, then the others by address.
    pub fn kernels(&self) -> Result<Vec<KernelInfo>, Error> {
        let mut descriptors = HashMap::new();
        for (name, symbol) in self.layout.defined_symbols(self.bytes()) {
            if let Some(name) = name.strip_suffix(DESCRIPTOR_SUFFIX) {
                if descriptors.len() == MAX_KERNELS {
                    return Err(Error::TooManyKernels);
                }
                descriptors.insert(name.as_bytes(), (name, symbol));
            }
        }
        let mut kernels = Vec::with_capacity(descriptors.len());
        let mut scan = self.scan()?;
        while let Some(record) = scan.next(self.bytes())? {
            // The linker keeps the metadata of kernels that it merged or dropped.
            if let Some((name, descriptor)) = descriptors.remove(record.name) {
                kernels.push(KernelInfo::new(
                    name,
                    &descriptor,
                    Some(scan.decode(self.bytes(), &record)?),
                )?);
            }
        }
        let mut rest: Vec<_> = descriptors.into_values().collect();
        rest.sort_unstable_by_key(|(name, symbol)| (symbol.address, *name));
        for (name, descriptor) in rest {
            kernels.push(KernelInfo::new(name, &descriptor, None)?);
        }
        Ok(kernels)
    }

    fn scan(&self) -> Result<metadata::Scan, Error> {
        self.layout
            .metadata_notes(self.bytes())
            .map(metadata::Scan::new)
    }
}
