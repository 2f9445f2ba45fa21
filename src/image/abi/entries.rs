//! How a program lists its images, kernels and variables.

use std::ffi::{CStr, c_char};
use std::slice;

use crate::Result;

/// The sections that hold a file's entries, in the old and the new layout.
pub const ENTRY_SECTIONS: [&str; 2] = ["omp_offloading_entries", "llvm_offload_entries"];

const OLD_ENTRY_SIZE: usize = 32;
const NEW_ENTRY_SIZE: usize = 56;

/// The clauses of a `requires` directive.
pub mod requires {
    pub const REVERSE_OFFLOAD: u64 = 0x2;
    pub const UNIFIED_ADDRESS: u64 = 0x4;
    pub const UNIFIED_SHARED_MEMORY: u64 = 0x8;
}

/// A range of the program's memory, as C gives it.
#[repr(C)]
pub struct Bounds {
    pub begin: *const u8,
    pub end: *const u8,
}

impl Bounds {
    /// # Safety
    /// The range is readable for `'a`, or empty.
    pub unsafe fn bytes<'a>(&self) -> &'a [u8] {
        if self.begin.is_null() || self.end <= self.begin {
            return &[];
        }
        // SAFETY: the range is not empty, so the caller has promised that it is readable.
        unsafe { slice::from_raw_parts(self.begin, self.end.addr() - self.begin.addr()) }
    }
}

/// The images and entries of one executable or shared library.
#[repr(C)]
pub struct BinaryDescriptor {
    pub image_count: i32,
    pub images: *const DeviceImage,
    pub entries: Bounds,
}

#[repr(C)]
pub struct DeviceImage {
    pub contents: Bounds,
    /// The same as its descriptor's.
    pub entries: Bounds,
}

/// What an offload entry stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Kernel,
    Constructor,
    Destructor,
    Variable,
    IndirectFunction,
    VirtualTable,
    Requires(u64),
}

/// A kernel, variable or directive that a program declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub kind: EntryKind,
    /// On the host.
    pub address: usize,
    pub size: usize,
    pub name_address: usize,
}

impl Entry {
    /// # Safety
    /// The entry is from a table in this process, whose library stays loaded for `'a`.
    pub unsafe fn name<'a>(&self) -> &'a CStr {
        match self.name_address {
            0 => c"",
            // SAFETY: the compiler wrote a C string there, and the caller keeps its library loaded.
            address => unsafe { CStr::from_ptr(address as *const c_char) },
        }
    }
}

fn word(entry: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(entry[offset..offset + 8].try_into().expect("8 bytes"))
}

/// Decodes a table of either layout, in memory or in a file. Entries that are not OpenMP's are
/// left out.
pub fn entries(table: &[u8]) -> impl Iterator<Item = Entry> {
    // An old `requires` entry also starts with a zero word, but a name follows it.
    let is_new = !table.is_empty()
        && table.len().is_multiple_of(NEW_ENTRY_SIZE)
        && word(table, 0) == 0
        && word(table, 8) & 0xfff0_ffff == 1;
    let size = if is_new {
        NEW_ENTRY_SIZE
    } else {
        OLD_ENTRY_SIZE
    };
    table.chunks_exact(size).filter_map(move |entry| {
        if is_new {
            decode_new(entry)
        } else {
            Some(decode_old(entry))
        }
    })
}

/// The clauses that a table's `requires` entries state. Before clang 19 they come in a call.
pub fn requirements(table: &[u8]) -> impl Iterator<Item = u64> {
    entries(table).filter_map(|entry| match entry.kind {
        EntryKind::Requires(clauses) => Some(clauses),
        _ => None,
    })
}

/// A copy of a table in the old layout with other addresses, as libomptarget 16 and 17 want it
/// from a plugin.
pub fn with_addresses(
    table: &[u8],
    mut address_of: impl FnMut(Entry) -> Result<u64>,
) -> Result<Vec<[u64; 4]>> {
    table
        .chunks_exact(OLD_ENTRY_SIZE)
        .map(|entry| {
            let address = address_of(decode_old(entry))?;
            Ok([address, word(entry, 8), word(entry, 16), word(entry, 24)])
        })
        .collect()
}

/// The address, name and size, then 32 bits each of flags and data.
fn decode_old(entry: &[u8]) -> Entry {
    decode(entry, word(entry, 24) as u32, word(entry, 24) >> 32)
}

/// A zero word; the version, language and flags in one word; then the address, name, size and data.
fn decode_new(entry: &[u8]) -> Option<Entry> {
    const OPENMP: u16 = 1;
    let (language, flags) = ((word(entry, 8) >> 16) as u16, (word(entry, 8) >> 32) as u32);
    (language == OPENMP).then(|| decode(&entry[16..], flags, word(entry, 40)))
}

fn decode(fields: &[u8], flags: u32, data: u64) -> Entry {
    let size = word(fields, 16) as usize;
    let kind = match flags {
        _ if flags & 0x10 != 0 => EntryKind::Requires(data),
        _ if flags & 0x20 != 0 => EntryKind::VirtualTable,
        _ if flags & 0x8 != 0 => EntryKind::IndirectFunction,
        _ if size != 0 => EntryKind::Variable,
        _ if flags & 0x2 != 0 => EntryKind::Constructor,
        _ if flags & 0x4 != 0 => EntryKind::Destructor,
        _ => EntryKind::Kernel,
    };
    Entry {
        kind,
        address: word(fields, 0) as usize,
        size,
        name_address: word(fields, 8) as usize,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds(words: &[u64]) -> Vec<(EntryKind, usize)> {
        let table: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        entries(&table)
            .map(|entry| (entry.kind, entry.address))
            .collect()
    }

    /// Seven old entries are as long as four new ones.
    #[test]
    fn tells_the_layouts_apart_when_their_lengths_agree() {
        let old = [
            [0, 0x4000, 0, 8 << 32 | 0x10].to_vec(),
            [0x70, 0x4010, 4, 0].repeat(6),
        ]
        .concat();
        assert_eq!(
            kinds(&old)[..2],
            [(EntryKind::Requires(8), 0), (EntryKind::Variable, 0x70)]
        );

        let (openmp, hip) = (1 << 16 | 1, 4 << 16 | 1);
        let new = [openmp, hip, openmp | 8 << 32, hip].map(|head| [0, head, 0x70, 0x4000, 0, 0, 0]);
        assert_eq!(
            kinds(new.as_flattened()),
            [
                (EntryKind::Kernel, 0x70),
                (EntryKind::IndirectFunction, 0x70)
            ]
        );
    }
}
