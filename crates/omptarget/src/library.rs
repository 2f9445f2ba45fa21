//! An executable or shared library that has registered its images.

use std::ffi::CString;
use std::fmt::Display;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{OnceLock, RwLock, RwLockReadGuard};

use omprtl_amdgpu::image::abi::{self, BinaryDescriptor, Entry, EntryKind, SectionFormat};
use omprtl_amdgpu::image::container::{self, FileKind};
use omprtl_amdgpu::openmp::services::FortranStatement;
use omprtl_amdgpu::settings::{Policy, policy};
use omprtl_amdgpu::{Declarations, LoadedObject, sync};

use crate::diagnostics::{report, warn};

/// A library unregisters both on `dlclose` and when the process exits. In the second case other
/// threads and later exit handlers may still run its regions. The two cannot be told apart at the
/// time, so a *closed* library stays loaded on its devices until it is seen to be *gone* from memory.
pub struct Library {
    descriptor: usize,
    /// Its addresses in this process.
    pub extent: Range<usize>,
    /// Empty for the executable.
    path: String,
    /// Whether it is the executable's own data, and so is never unmapped.
    pub is_permanent: bool,
    pub has_gpu_code: bool,
    fortran_statement: Option<FortranStatement>,
    /// Shared by those who read its memory. Closing waits for them.
    readers: RwLock<()>,
    /// Sorted by host address.
    kernels: OnceLock<Vec<Entry>>,
    section_format: OnceLock<Option<SectionFormat>>,
    is_announced: AtomicBool,
    is_closed: AtomicBool,
    /// Whether another has registered at its addresses since it closed.
    is_replaced: AtomicBool,
}

/// Keeps a library in memory while its images and entries are read. Whoever closes the library
/// holds the loader's lock and waits for this, so its holder must not call the loader.
pub struct Contents<'a> {
    library: &'a Library,
    _reading: RwLockReadGuard<'a, ()>,
}

/// A library's kernels, each at a position that never changes. It holds the [`Contents`].
pub struct Kernels<'a> {
    entries: &'a [Entry],
    _contents: Contents<'a>,
}

impl Kernels<'_> {
    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn position(&self, id: usize) -> Option<usize> {
        (self
            .entries
            .binary_search_by_key(&id, |entry| entry.address))
        .ok()
    }

    /// Lets go of the library, as looking up the name may call the loader.
    pub fn into_name(self, position: usize) -> CString {
        // SAFETY: the entry is from the library's table, and we keep the library in memory.
        unsafe { self.entries[position].name() }.to_owned()
    }
}

#[derive(Clone, Copy)]
pub struct Image<'a> {
    pub bytes: &'a [u8],
    pub kind: FileKind,
    /// Whether it came in a container, as up to clang 17.
    pub was_wrapped: bool,
}

impl Library {
    /// It calls the dynamic loader, whose lock a registering thread normally holds already.
    ///
    /// # Safety
    /// The descriptor is a compiler's, and stays valid until [`close`](Self::close) has returned.
    pub unsafe fn new(descriptor: *const BinaryDescriptor) -> Self {
        let (extent, path) = LoadedObject::at(descriptor as usize)
            .map(|object| (object.extent, object.path))
            .unwrap_or((0..0, "a library".to_owned()));
        let mut library = Self {
            descriptor: descriptor as usize,
            extent,
            // SAFETY: only this library's own kernels use it, and they run while it is loaded.
            fortran_statement: unsafe { FortranStatement::find(&path) },
            path,
            is_permanent: false,
            has_gpu_code: false,
            readers: RwLock::new(()),
            kernels: OnceLock::new(),
            section_format: OnceLock::new(),
            is_announced: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            is_replaced: AtomicBool::new(false),
        };
        let contents = library.read();
        let is_inside = |image: Image<'_>| library.extent.contains(&image.bytes.as_ptr().addr());
        let is_permanent = library.path.is_empty() && contents.images().all(is_inside);
        let has_gpu_code = contents.image_of(FileKind::CodeObject).is_some();
        drop(contents);
        (library.is_permanent, library.has_gpu_code) = (is_permanent, has_gpu_code);
        library
    }

    fn read(&self) -> Contents<'_> {
        Contents {
            library: self,
            _reading: sync::read(&self.readers),
        }
    }

    /// `None` once it is closed.
    pub fn contents(&self) -> Option<Contents<'_>> {
        Some(self.read()).filter(|_| !self.is_closed())
    }

    /// As [`contents`](Self::contents), but also for a closed library if `in_use` lies in it. That
    /// is an address that a running construct gave, so the library is still in memory.
    fn contents_for(&self, in_use: usize) -> Option<Contents<'_>> {
        Some(self.read()).filter(|_| self.may_serve(in_use))
    }

    /// Whether it is open, or holds an address that a running construct gave.
    fn may_serve(&self, in_use: usize) -> bool {
        !self.is_closed() || self.extent.contains(&in_use)
    }

    pub fn is(&self, descriptor: *const BinaryDescriptor) -> bool {
        self.descriptor == descriptor as usize
    }

    pub fn close(&self) {
        let _no_readers = sync::write(&self.readers);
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

    /// Its kernels. `id` is the host address by which a running construct refers to one of them.
    pub fn kernels(&self, id: usize) -> Option<Kernels<'_>> {
        let contents = self.contents_for(id)?;
        let entries = self.kernels.get_or_init(|| {
            let mut kernels: Vec<_> = abi::entries(contents.entry_table())
                .filter(|entry| entry.kind == EntryKind::Kernel)
                .collect();
            kernels.sort_unstable_by_key(|entry| entry.address);
            kernels
        });
        Some(Kernels {
            entries,
            _contents: contents,
        })
    }

    /// How its compiler describes array sections. `in_use` is an address that a construct gave.
    pub fn section_format(&self, in_use: usize) -> Option<SectionFormat> {
        *self.section_format.get_or_init(|| {
            let contents = self.contents_for(in_use)?;
            contents
                .images()
                .find_map(|image| SectionFormat::of(image.bytes))
        })
    }

    /// Says, once, why its regions will not reach a device.
    pub fn announce_fallback(&self, reason: &dyn Display) {
        if self.is_announced.swap(true, Ordering::Relaxed) {
            return;
        }
        let name = self.name();
        match policy() {
            Policy::Mandatory => report(format_args!("{name} cannot offload: {reason}")),
            _ => warn(format_args!(
                "{name} runs its target regions on the host: {reason}"
            )),
        }
    }
}

impl Contents<'_> {
    fn descriptor(&self) -> &BinaryDescriptor {
        // SAFETY: `Library::new` was promised a valid descriptor, and we keep its library in memory.
        unsafe { &*(self.library.descriptor as *const BinaryDescriptor) }
    }

    pub fn images(&self) -> impl Iterator<Item = Image<'_>> {
        let descriptor = self.descriptor();
        (0..descriptor.image_count.max(0) as usize).map(|index| {
            // SAFETY: the descriptor lists that many images, each a range of the library's data.
            let whole = unsafe { (*descriptor.images.add(index)).contents.bytes() };
            let bytes = container::unwrap(whole).unwrap_or(whole);
            Image {
                bytes,
                kind: container::identify(bytes),
                was_wrapped: bytes.len() != whole.len(),
            }
        })
    }

    pub fn image_of(&self, kind: FileKind) -> Option<Image<'_>> {
        self.images().find(|image| image.kind == kind)
    }

    pub fn entry_table(&self) -> &[u8] {
        // SAFETY: the descriptor gives a range of the library's data.
        unsafe { self.descriptor().entries.bytes() }
    }

    /// The names of its kernels and variables.
    pub fn entry_names(&self) -> Vec<CString> {
        let named = abi::entries(self.entry_table())
            .filter(|entry| !matches!(entry.kind, EntryKind::Requires(_)));
        // SAFETY: the entries are from this library's table, and we keep the library in memory.
        named
            .map(|entry| unsafe { entry.name() }.to_owned())
            .collect()
    }

    pub fn declarations(&self, is_unified: bool) -> Declarations {
        Declarations {
            fortran_statement: self.library.fortran_statement,
            // SAFETY: this is the library's table, and we keep the library in memory.
            ..unsafe { Declarations::read(self.entry_table(), is_unified) }
        }
    }
}
