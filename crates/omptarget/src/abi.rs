//! The map lists that compilers hand to the runtime.

use std::ffi::{c_char, c_void};

use omprtl_amdgpu::events::ListItem;
use omprtl_amdgpu::source::Name;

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
        // SAFETY: the caller says that `base` is a pointer's address. A member of a packed structure may be unaligned.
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

    /// A type is aligned no more strictly than the address and the size of its objects are.
    pub fn alignment(&self) -> usize {
        1 << (self.begin | self.size | 256).trailing_zeros()
    }

    /// As events show it.
    pub fn describe(self) -> ListItem {
        let kind = self.kind;
        let treatment = match () {
            _ if kind.all(MapType::TO | MapType::FROM) => "tofrom",
            _ if kind.any(MapType::TO) => "to",
            _ if kind.any(MapType::FROM) => "from",
            _ if kind.any(MapType::PRIVATE) => "private",
            _ if kind.any(MapType::LITERAL) => "firstprivate",
            _ if kind.any(MapType::ATTACH) => "attach",
            _ if self.size != 0 => "alloc",
            _ => "use_address",
        };
        ListItem {
            name: self.name,
            size: self.size,
            treatment,
            is_implicit: kind.any(MapType::IMPLICIT),
        }
    }

    /// Whether it changes its mapping's count. A member's structure does that for it.
    #[inline]
    pub fn is_counted(&self) -> bool {
        !self.kind.any(MapType::MEMBER_OF) || self.kind.any(MapType::POINTER_AND_OBJECT)
    }

    #[inline]
    pub fn host_range(&self) -> std::ops::Range<usize> {
        self.begin..self.begin.saturating_add(self.size)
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

    #[inline]
    pub fn kinds(&self) -> impl Iterator<Item = MapType> {
        // SAFETY: each index is within the array.
        (0..self.count).map(|index| MapType(unsafe { *self.types.add(index) }))
    }

    /// Empty for a program that was built without `-g`.
    #[inline]
    pub fn names(&self) -> impl Iterator<Item = Name> {
        let count = if self.names.is_null() { 0 } else { self.count };
        // SAFETY: the array is not null, and each index is within it.
        (0..count).map(|index| unsafe { *self.names.add(index) })
    }

    /// An address in the constant data of the library that the construct belongs to.
    pub fn address_in_library(&self) -> usize {
        self.types.addr()
    }

    /// Compilers put the sizes in constant data if they are all constant, and else on the stack.
    pub fn address_of_sizes(&self) -> usize {
        self.sizes.addr()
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
