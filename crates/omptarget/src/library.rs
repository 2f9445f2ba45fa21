//! An executable or shared library that has registered its images.

use std::ffi::CStr;
use std::fmt::Display;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use omprtl_amdgpu::LoadedObject;
use omprtl_amdgpu::image::container::{self, FileKind};
use omprtl_amdgpu::openmp::services::FortranStatement;
use rustc_hash::FxHashMap;

use crate::abi::{self, BinaryDescriptor, Entry, EntryKind};
use crate::failure::{report, warn};
use crate::settings::{Policy, policy};

/// A library unregisters both on `dlclose` and when the process exits. In the second case other
/// threads and later exit handlers may still run its regions. The two cannot be told apart at the
/// time, so a *closed* library stays loaded until it is seen to be gone from memory.
pub struct Library {
    descriptor: usize,
    /// Its addresses in this process.
    pub extent: Range<usize>,
    /// Empty for the executable.
    path: String,
    pub fortran_statement: Option<FortranStatement>,
    /// Whether it is the executable's own data, and so is never unmapped.
    pub is_permanent: bool,
    kernels: OnceLock<FxHashMap<usize, Entry<'static>>>,
    is_announced: AtomicBool,
    is_closed: AtomicBool,
    /// Whether another has registered at its addresses since it closed.
    is_replaced: AtomicBool,
}

#[derive(Clone, Copy)]
pub struct Image<'a> {
    pub bytes: &'a [u8],
    pub kind: FileKind,
    /// Whether it came in a container, as up to clang 17.
    pub was_wrapped: bool,
}

impl Library {
    /// # Safety
    /// The descriptor is a compiler's. Once the library is closed, its images and entries are
    /// read only for a region that is running from it.
    pub unsafe fn new(descriptor: *const BinaryDescriptor) -> Self {
        let (extent, path) = LoadedObject::at(descriptor as usize)
            .map(|object| (object.extent, object.path))
            .unwrap_or((0..0, "a library".to_owned()));
        let mut library = Self {
            descriptor: descriptor as usize,
            extent,
            // SAFETY: kernels run only while their library is loaded.
            fortran_statement: unsafe { FortranStatement::find(&path) },
            path,
            is_permanent: false,
            kernels: OnceLock::new(),
            is_announced: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            is_replaced: AtomicBool::new(false),
        };
        let is_inside = |image: Image<'_>| library.extent.contains(&image.bytes.as_ptr().addr());
        library.is_permanent = library.path.is_empty() && library.images().all(is_inside);
        library
    }

    pub fn is(&self, descriptor: *const BinaryDescriptor) -> bool {
        self.descriptor == descriptor as usize
    }

    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Release);
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Acquire)
    }

    /// Notes a new library, which may be this one opened again.
    pub fn make_way_for(&self, new: &Self) {
        if self.is_closed() && self.extent.contains(&new.descriptor) {
            self.is_replaced.store(true, Ordering::Release);
        }
    }

    pub fn is_gone(&self) -> bool {
        let is_mapped = || {
            LoadedObject::at(self.descriptor)
                .is_some_and(|object| object.extent == self.extent && object.path == self.path)
        };
        self.is_closed()
            && (self.is_replaced.load(Ordering::Acquire) || self.path.is_empty() || !is_mapped())
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        if self.path.is_empty() {
            "the program"
        } else {
            &self.path
        }
    }

    fn descriptor(&self) -> &BinaryDescriptor {
        // SAFETY: promised to `new`.
        unsafe { &*(self.descriptor as *const BinaryDescriptor) }
    }

    pub fn images(&self) -> impl Iterator<Item = Image<'_>> {
        let descriptor = self.descriptor();
        (0..descriptor.image_count.max(0) as usize).map(|index| {
            // SAFETY: the descriptor lists that many images, each a range of the library's data.
            let whole = unsafe {
                let image = &*descriptor.images.add(index);
                abi::bytes_between(image.start, image.end)
            };
            let bytes = container::unwrap(whole).unwrap_or(whole);
            Image {
                bytes,
                kind: container::identify(bytes),
                was_wrapped: bytes.len() != whole.len(),
            }
        })
    }

    pub fn has_gpu_code(&self) -> bool {
        self.images()
            .any(|image| image.kind == FileKind::CodeObject)
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        // SAFETY: this is the compiler's table.
        unsafe { abi::entries(self.entry_table()) }
    }

    /// The table lives only as long as the library is registered.
    pub fn entry_table(&self) -> &'static [u8] {
        let descriptor = self.descriptor();
        // SAFETY: the descriptor gives a range of the library's data.
        unsafe { abi::bytes_between(descriptor.entries_begin, descriptor.entries_end) }
    }

    /// The name of the kernel that the program refers to by the host address `id`.
    pub fn kernel_name(&self, id: usize) -> Option<&CStr> {
        if self.is_closed() && !self.extent.contains(&id) {
            return None;
        }
        let kernels = self.kernels.get_or_init(|| {
            // SAFETY: this is the compiler's table.
            let entries = unsafe { abi::entries(self.entry_table()) };
            let mut kernels = FxHashMap::default();
            kernels.reserve(entries.size_hint().1.unwrap_or(0));
            kernels.extend(
                entries
                    .filter(|entry| entry.kind == EntryKind::Kernel)
                    .map(|entry| (entry.address, entry)),
            );
            kernels
        });
        kernels.get(&id).map(Entry::name)
    }

    /// Says, once, why its regions will not reach a device.
    pub fn announce_fallback(&self, reason: &dyn Display) {
        if self.is_announced.swap(true, Ordering::Relaxed) {
            return;
        }
        match policy() {
            Policy::Mandatory => report(format_args!("{} cannot offload: {reason}", self.name())),
            _ => warn(format_args!(
                "{} runs its target regions on the host: {reason}",
                self.name()
            )),
        }
    }

    /// Why the images that are neither AMD's nor the host's cannot run.
    pub fn describe_foreign_image(&self) -> Option<String> {
        let is_ours =
            |image: &Image<'_>| matches!(image.kind, FileKind::CodeObject | FileKind::X86_64Elf);
        let kind = self.images().find(|image| !is_ours(image))?.kind;
        let remedy = match kind {
            FileKind::Bitcode => "which needs a JIT compiler; rebuild without -fopenmp-target-jit",
            _ => {
                "but this runtime drives only AMD GPUs; rebuild with --offload-arch=gfx..., naming your GPU"
            }
        };
        Some(format!(
            "its image is {kind}, {remedy}, or run it on LLVM's own libomptarget"
        ))
    }
}
