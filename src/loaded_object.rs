//! What the dynamic loader knows of the executable or shared library at an address.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

pub struct LoadedObject {
    /// Empty for the executable.
    pub path: String,
    /// From its first segment to its last, with the gaps between them.
    pub extent: Range<usize>,
    /// What the loader has added to the addresses in its file.
    pub bias: usize,
    segments: Vec<Range<usize>>,
    /// Of each segment, the part that comes from the file, and its offset there.
    file_parts: Vec<(Range<usize>, u64)>,
}

impl LoadedObject {
    pub fn at(address: usize) -> Option<Self> {
        let mut search: Search = (address, None);
        // SAFETY: `look` gets the type that it expects, and does not unwind.
        unsafe { libc::dl_iterate_phdr(Some(look), (&raw mut search).cast()) };
        search.1
    }

    /// The path of the first loaded library whose file name starts so. Unlike `dlopen`, this does
    /// not wait for a constructor.
    pub fn path_of(name_start: &str) -> Option<String> {
        type Search<'a> = (&'a str, Option<String>);
        unsafe extern "C" fn look(
            object: *mut libc::dl_phdr_info,
            _: usize,
            search: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader's name is a C string, and `search` is the one passed below.
            let (path, (start, found)) = unsafe {
                (
                    CStr::from_ptr((*object).dlpi_name).to_string_lossy(),
                    &mut *search.cast::<Search<'_>>(),
                )
            };
            let is_it = path
                .rsplit('/')
                .next()
                .is_some_and(|name| name.starts_with(*start));
            *found = is_it.then(|| path.into_owned());
            is_it.into()
        }
        let mut search: Search<'_> = (name_start, None);
        // SAFETY: `look` gets the type that it expects, and does not unwind.
        unsafe { libc::dl_iterate_phdr(Some(look), (&raw mut search).cast()) };
        search.1
    }

    /// `None` in a gap, which may not be readable.
    pub fn segment_at(&self, address: usize) -> Option<&Range<usize>> {
        self.segments
            .iter()
            .find(|segment| segment.contains(&address))
    }

    /// Where the byte at an address lies in the object's file.
    pub fn file_offset(&self, address: usize) -> Option<u64> {
        let (part, offset) = (self.file_parts.iter()).find(|(part, _)| part.contains(&address))?;
        Some(offset + (address - part.start) as u64)
    }
}

type Search = (usize, Option<LoadedObject>);

unsafe extern "C" fn look(object: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
    // SAFETY: the loader describes a loaded object, and `search` is the one passed above.
    let (object, (address, found)) = unsafe { (&*object, &mut *search.cast::<Search>()) };
    // SAFETY: the loader gives the headers with their count.
    let headers = unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
    let loaded = headers
        .iter()
        .filter(|header| header.p_type == libc::PT_LOAD);
    let range = |header: &libc::Elf64_Phdr, size: u64| {
        let start = object.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
        start..start.saturating_add(size as usize)
    };
    let segments = loaded.clone().map(|header| range(header, header.p_memsz));
    let file_parts = loaded.map(|header| (range(header, header.p_filesz), header.p_offset));
    let extent = segments
        .clone()
        .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
    *found = extent
        .filter(|extent| extent.contains(address))
        .map(|extent| {
            // SAFETY: the loader's name is a C string.
            let name = unsafe { CStr::from_ptr(object.dlpi_name) };
            LoadedObject {
                path: name.to_string_lossy().into_owned(),
                extent,
                bias: object.dlpi_addr as usize,
                segments: segments.collect(),
                file_parts: file_parts.collect(),
            }
        });
    found.is_some().into()
}
