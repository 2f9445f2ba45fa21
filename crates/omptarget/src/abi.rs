//! The structures that compilers hand to the runtime.

use std::ffi::{CStr, c_char, c_void};
use std::slice;

pub use crate::source::Ident;
use crate::source::Name;

/// The images and entries of one executable or shared library.
#[repr(C)]
pub struct BinaryDescriptor {
    pub image_count: i32,
    pub images: *const DeviceImage,
    pub entries_begin: *const u8,
    pub entries_end: *const u8,
}

#[repr(C)]
pub struct DeviceImage {
    pub start: *const u8,
    pub end: *const u8,
    pub entries_begin: *const u8,
    pub entries_end: *const u8,
}

/// The operands of a `target` construct. Version 1 ends after `trip_count`.
#[repr(C)]
pub struct KernelArguments {
    pub version: u32,
    pub count: u32,
    pub bases: *mut *mut c_void,
    pub begins: *const *mut c_void,
    pub sizes: *const i64,
    pub types: *const i64,
    pub names: *const *const c_char,
    pub mappers: *const *const c_void,
    pub trip_count: u64,
    pub flags: u64,
    pub teams: [u32; 3],
    pub threads: [u32; 3],
    pub dynamic_group_memory: u32,
}

pub const KERNEL_FLAG_NOWAIT: u64 = 1;
pub const NEWEST_KERNEL_ARGUMENTS: u32 = 3;

/// The clauses of a `requires` directive.
pub mod requires {
    pub const REVERSE_OFFLOAD: u64 = 0x2;
    pub const UNIFIED_ADDRESS: u64 = 0x4;
    pub const UNIFIED_SHARED_MEMORY: u64 = 0x8;
}

/// How one item of a map list is treated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MapType(pub u64);

impl MapType {
    pub const TO: u64 = 0x1;
    pub const FROM: u64 = 0x2;
    pub const ALWAYS: u64 = 0x4;
    pub const DELETE: u64 = 0x8;
    pub const POINTER_AND_OBJECT: u64 = 0x10;
    pub const TARGET_PARAMETER: u64 = 0x20;
    pub const RETURN_PARAMETER: u64 = 0x40;
    pub const PRIVATE: u64 = 0x80;
    pub const LITERAL: u64 = 0x100;
    pub const IMPLICIT: u64 = 0x200;
    pub const CLOSE: u64 = 0x400;
    pub const PRESENT: u64 = 0x1000;
    pub const HOLD: u64 = 0x2000;
    pub const ATTACH: u64 = 0x4000;
    pub const NULL_IF_ABSENT: u64 = 0x8000;
    pub const NON_CONTIGUOUS: u64 = 1 << 44;
    pub const MEMBER_OF: u64 = 0xffff << 48;
    pub const LAMBDA_CAPTURE: u64 = Self::POINTER_AND_OBJECT | Self::LITERAL | Self::IMPLICIT;

    pub fn any(self, bits: u64) -> bool {
        self.0 & bits != 0
    }

    pub fn all(self, bits: u64) -> bool {
        self.0 & bits == bits
    }

    /// The index of the item that this one is a member of.
    pub fn parent(self) -> Option<usize> {
        ((self.0 >> 48) as usize).checked_sub(1)
    }
}

/// One item of a map list.
#[derive(Clone, Copy, Debug)]
pub struct Item {
    pub base: usize,
    pub begin: usize,
    pub size: usize,
    pub kind: MapType,
    pub name: Name,
}

impl Item {
    /// The value of the host pointer at `base`.
    ///
    /// # Safety
    /// The item is one whose base is the address of a pointer.
    pub unsafe fn pointer_value(&self) -> usize {
        // SAFETY: the caller's promise. A member of a packed structure may be unaligned.
        unsafe { (self.base as *const usize).read_unaligned() }
    }

    /// What stands for the item's base on the device, given what stands for its `begin`.
    #[inline]
    pub fn device_base(&self, device_begin: u64) -> u64 {
        let is_indirect = self.kind.any(MapType::POINTER_AND_OBJECT);
        let base = if is_indirect {
            // SAFETY: the base of such an item is the pointer's address.
            unsafe { self.pointer_value() }
        } else {
            self.base
        };
        device_begin.wrapping_add(base.wrapping_sub(self.begin) as u64)
    }

    /// Whether it is a pointer and its object, with no structure that keeps the pointer mapped.
    #[inline]
    pub fn counts_its_pointer(&self) -> bool {
        self.kind.any(MapType::POINTER_AND_OBJECT) && !self.kind.any(MapType::MEMBER_OF)
    }
}

/// A user-defined mapper: `(handle, base, begin, size, type, name)`.
pub type Mapper = unsafe extern "C" fn(*mut c_void, usize, usize, i64, u64, Name);

/// The parallel arrays that describe a construct's map clauses. Holding one is the promise that
/// the arrays, and the host memory that they describe, are valid.
#[derive(Clone, Copy)]
pub struct MapList {
    count: usize,
    bases: *mut usize,
    begins: *const usize,
    sizes: *const usize,
    types: *const u64,
    names: *const Name,
    mappers: *const Option<Mapper>,
}

impl MapList {
    /// # Safety
    /// Each array has `count` elements, as a compiler emits them; `names` and `mappers` may be
    /// null. They outlive the list.
    pub unsafe fn new(
        count: i32,
        bases: *mut *mut c_void,
        begins: *const *mut c_void,
        sizes: *const i64,
        types: *const i64,
        names: *const *const c_char,
        mappers: *const *const c_void,
    ) -> Self {
        Self {
            count: count.max(0) as usize,
            bases: bases.cast(),
            begins: begins.cast(),
            sizes: sizes.cast(),
            types: types.cast(),
            names: names.cast(),
            mappers: mappers.cast(),
        }
    }

    pub fn len(&self) -> usize {
        self.count
    }

    #[inline]
    pub fn item(&self, index: usize) -> Item {
        assert!(index < self.count);
        // SAFETY: the index is within the arrays.
        unsafe {
            Item {
                base: *self.bases.add(index),
                begin: *self.begins.add(index),
                size: *self.sizes.add(index),
                kind: MapType(*self.types.add(index)),
                name: if self.names.is_null() {
                    Name::NONE
                } else {
                    *self.names.add(index)
                },
            }
        }
    }

    pub fn items(&self) -> impl Iterator<Item = Item> {
        (0..self.count).map(|index| self.item(index))
    }

    pub fn has_mappers(&self) -> bool {
        !self.mappers.is_null()
    }

    #[inline]
    pub fn mapper(&self, index: usize) -> Option<Mapper> {
        if !self.has_mappers() || index >= self.count {
            return None;
        }
        // SAFETY: the index is within the array.
        unsafe { *self.mappers.add(index) }
    }

    /// Answers `use_device_ptr` and `use_device_addr`.
    pub fn set_base(&self, index: usize, address: u64) {
        assert!(index < self.count);
        // SAFETY: the index is within the array, which the compiler leaves writable.
        unsafe { *self.bases.add(index) = address as usize }
    }
}

/// What an offload entry stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Kernel,
    Constructor,
    Destructor,
    Global,
    IndirectFunction,
    VirtualTable,
    Requires(u64),
}

/// A kernel, variable or directive that a library declares.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub kind: EntryKind,
    pub address: usize,
    pub size: usize,
    name: &'a c_char,
}

impl<'a> Entry<'a> {
    pub fn name(&self) -> &'a CStr {
        // SAFETY: `entries` took the reference from the start of a C string.
        unsafe { CStr::from_ptr(self.name) }
    }
}

/// Decodes a table in either layout: 32 bytes an entry up to LLVM 19, and 56 after.
///
/// # Safety
/// `table` is a compiler's entry table, and the names that it points at live as long.
pub unsafe fn entries(table: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    const OPENMP: u64 = 1;
    let word = |entry: &[u8], offset: usize| {
        u64::from_ne_bytes(entry[offset..offset + 8].try_into().expect("8 bytes"))
    };
    // An old `requires` entry also starts with a zero word, but a name follows it.
    let is_new = !table.is_empty()
        && table.len().is_multiple_of(56)
        && word(table, 0) == 0
        && word(table, 8) & 0xfff0_ffff == 1;
    table
        .chunks_exact(if is_new { 56 } else { 32 })
        .filter_map(move |entry| {
            let (fields, flags, data) = if is_new {
                let head = word(entry, 8);
                if (head >> 16) & 0xffff != OPENMP {
                    return None;
                }
                (&entry[16..], head >> 32, word(entry, 40))
            } else {
                (entry, word(entry, 24) & 0xffff_ffff, word(entry, 24) >> 32)
            };
            let size = word(fields, 16) as usize;
            let kind = match flags {
                _ if flags & 0x10 != 0 => EntryKind::Requires(data),
                _ if flags & 0x20 != 0 => EntryKind::VirtualTable,
                _ if flags & 0x8 != 0 => EntryKind::IndirectFunction,
                _ if size != 0 => EntryKind::Global,
                _ if flags & 0x2 != 0 => EntryKind::Constructor,
                _ if flags & 0x4 != 0 => EntryKind::Destructor,
                _ => EntryKind::Kernel,
            };
            // SAFETY: the caller's promise.
            let name = unsafe { (word(fields, 8) as *const c_char).as_ref() }.unwrap_or(&0);
            Some(Entry {
                kind,
                address: word(fields, 0) as usize,
                size,
                name,
            })
        })
}

/// The bytes from `begin` to `end`.
///
/// # Safety
/// They are readable for `'a`, or the range is empty.
pub unsafe fn bytes_between<'a>(begin: *const u8, end: *const u8) -> &'a [u8] {
    if begin.is_null() || end <= begin {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(begin, end as usize - begin as usize) }
}
