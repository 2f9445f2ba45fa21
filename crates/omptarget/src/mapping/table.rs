//! One device's table of mapped host ranges.

use std::ops::Range;
use std::sync::Arc;

use omprtl_amdgpu::events::MappingState;
use omprtl_amdgpu::source::Name;

use super::index::{Index, Key, Place};
use crate::abi::MapType;
use crate::backend::Allocation;

/// Numbers the transactions on a table, from 1.
pub type TransactionId = u64;

/// A reference count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count(pub u64);

impl Count {
    /// So large that no program counts it down, which spares the common path a test.
    pub const INFINITE: Self = Self(1 << 62);

    fn is_infinite(self) -> bool {
        self.0 > Self::INFINITE.0 / 2
    }

    pub fn increment(&mut self) {
        self.0 += 1;
    }

    pub fn decrease(&mut self, to_zero: bool) {
        self.0 = if to_zero && !self.is_infinite() {
            0
        } else {
            self.0.saturating_sub(1)
        };
    }
}

/// Scalars and reductions come and go with each region, so their blocks bypass the allocator.
pub const SMALL_BLOCK: usize = 256;

/// Who owns the device memory of a mapping.
#[derive(Default)]
pub enum Storage {
    Own(Allocation),
    /// [`SMALL_BLOCK`] bytes, which the next small mapping can have.
    Small(Allocation),
    /// Small objects of one mapper share an allocation, so that they are copied together.
    Shared(Arc<Allocation>),
    /// A `declare target` variable, in its image.
    Image,
    /// The original itself: host memory under unified shared memory, or a device address.
    InPlace,
    /// The program's, from `omp_target_associate_ptr`.
    #[default]
    Associated,
}

/// A host pointer whose device copy points at device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attachment {
    pub pointer: usize,
    pub device_value: u64,
}

/// What a warm region needs is in the first cache line.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Mapping {
    pub begin: usize,
    pub end: usize,
    /// The device address of `begin`.
    pub device: u64,
    pub dynamic: Count,
    pub hold: Count,
    pub created_by: TransactionId,
    /// The last transaction that set out to copy to it, copy from it or remove it.
    pub last_copier: TransactionId,
    /// The last transaction that brought its counts to zero.
    pub emptied_by: TransactionId,
    /// The base address of the array section or structure, which may lie outside the range.
    pub base: usize,
    /// The unused device bytes just before `device`.
    pub padding: u32,
    /// How many references data constructs hold for pointers in it, on behalf of their objects.
    pub kept_pointers: u32,
    pub name: Name,
    pub storage: Storage,
    /// Sorted by pointer.
    pub attachments: Vec<Attachment>,
}

impl Mapping {
    pub fn size(&self) -> usize {
        self.end - self.begin
    }

    /// The device address of a host address, which may lie outside the range.
    pub fn translate(&self, host: usize) -> u64 {
        self.device
            .wrapping_add(host.wrapping_sub(self.begin) as u64)
    }

    pub fn contains(&self, begin: usize, size: usize) -> bool {
        self.begin <= begin && begin < self.end && size <= self.end - begin
    }

    /// Whether the device uses the original storage, so that nothing is ever copied.
    #[inline]
    pub fn is_in_place(&self) -> bool {
        self.device == self.begin as u64
    }

    /// Whether an item of this kind may lie partly in the mapping, and partly outside.
    pub fn tolerates_overlap(&self, kind: MapType) -> bool {
        kind.any(MapType::IMPLICIT) || self.is_in_place()
    }

    /// As events show it.
    #[cold]
    pub fn state(&self) -> MappingState {
        MappingState {
            name: self.name,
            base: self.base,
            host: self.begin..self.end,
            device: self.device,
            padding: self.padding,
            dynamic_count: (!self.dynamic.is_infinite()).then_some(self.dynamic.0),
            hold_count: self.hold.0,
        }
    }

    pub fn is_unreferenced(&self) -> bool {
        self.dynamic.0 | self.hold.0 == 0
    }

    pub fn count(&mut self, hold: bool) -> &mut Count {
        if hold {
            &mut self.hold
        } else {
            &mut self.dynamic
        }
    }

    /// Tells device allocations apart, as one copy must not span two.
    pub fn allocation(&self) -> u64 {
        match &self.storage {
            Storage::Own(allocation) | Storage::Small(allocation) => allocation.address(),
            Storage::Shared(allocation) => allocation.address(),
            _ => self.device,
        }
    }

    /// Records an attachment, and says whether the device's pointer has to change.
    pub fn attach(&mut self, new: Attachment) -> bool {
        if self
            .attachments
            .last()
            .is_none_or(|last| last.pointer < new.pointer)
        {
            self.attachments.push(new);
            return true;
        }
        match self
            .attachments
            .binary_search_by_key(&new.pointer, |old| old.pointer)
        {
            Ok(index) => std::mem::replace(&mut self.attachments[index], new) != new,
            Err(index) => {
                self.attachments.insert(index, new);
                true
            }
        }
    }

    /// The attached pointers that overlap a host range.
    pub fn attachments_in(&self, range: &Range<usize>) -> &[Attachment] {
        let first = self
            .attachments
            .partition_point(|a| a.pointer + POINTER_SIZE <= range.start);
        let rest = &self.attachments[first..];
        &rest[..rest.iter().take_while(|a| a.pointer < range.end).count()]
    }
}

pub const POINTER_SIZE: usize = size_of::<usize>();

/// A mapping's position in the table. It is reused once the mapping is removed.
pub type Slot = u32;

/// How a host range relates to the table.
#[derive(Clone, Copy)]
pub enum Lookup {
    /// It lies inside a mapping. An empty range may also lie between a mapping and its base.
    Inside(Slot),
    Overlaps(Slot),
    Absent(Place),
}

impl Lookup {
    /// The mapping that the range lies in, in whole or in part.
    pub fn touched(self) -> Option<Slot> {
        match self {
            Self::Inside(slot) | Self::Overlaps(slot) => Some(slot),
            Self::Absent(_) => None,
        }
    }
}

/// What is remembered of a removed mapping, to explain a use after free.
#[derive(Clone, Copy, Default)]
pub struct Removed {
    pub device: u64,
    pub size: usize,
    pub name: Name,
}

const REMEMBERED: usize = 16;
const HINT_BITS: u32 = 12;

pub struct Table {
    /// A free slot holds an empty range.
    slots: Vec<Mapping>,
    free: Vec<Slot>,
    index: Index,
    /// The slot that each address hash last led to. A hint is checked, so it may be stale.
    hints: Box<[Slot; 1 << HINT_BITS]>,
    removed: [Removed; REMEMBERED],
    removals: usize,
}

impl Default for Table {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            free: Vec::new(),
            index: Index::default(),
            hints: Box::new([0; _]),
            removed: Default::default(),
            removals: 0,
        }
    }
}

fn hint_of(address: usize) -> usize {
    address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - HINT_BITS)
}

impl Table {
    /// The mapping that holds the whole range, if a recent lookup makes that quick to find.
    #[inline(always)]
    pub fn hinted(&mut self, begin: usize, size: usize) -> Option<(Slot, &mut Mapping)> {
        let hint = self.hints[hint_of(begin)];
        let mapping = self.slots.get_mut(hint as usize)?;
        mapping.contains(begin, size).then_some((hint, mapping))
    }

    #[inline(always)]
    pub fn lookup(&mut self, begin: usize, size: usize) -> Lookup {
        match self.hinted(begin, size) {
            Some((slot, _)) => Lookup::Inside(slot),
            None => self.search(begin, size),
        }
    }

    /// The mapping that holds the whole range.
    #[inline]
    pub fn find(&mut self, begin: usize, size: usize) -> Option<Slot> {
        match self.lookup(begin, size) {
            Lookup::Inside(slot) => Some(slot),
            _ => None,
        }
    }

    fn search(&mut self, begin: usize, size: usize) -> Lookup {
        let place = self.index.locate(begin);
        if let Some(&Key { end, slot, .. }) = self.index.before(place) {
            if begin < end && size <= end - begin {
                self.hints[hint_of(begin)] = slot;
                return Lookup::Inside(slot);
            } else if begin < end {
                return Lookup::Overlaps(slot);
            } else if size == 0 && begin < self[slot].base {
                return Lookup::Inside(slot);
            }
        }
        match self.index.after(place) {
            Some(next) if size == 0 && begin >= self[next.slot].base => Lookup::Inside(next.slot),
            Some(next) if size > next.begin - begin => Lookup::Overlaps(next.slot),
            _ => Lookup::Absent(place),
        }
    }

    /// Adds a range at the place where `lookup` has just found it absent. The caller fills in the
    /// rest of the mapping, which has no counts, transactions, storage or attachments.
    #[inline(always)]
    pub fn insert(&mut self, place: Place, range: Range<usize>) -> (Slot, &mut Mapping) {
        let Range { start: begin, end } = range;
        let slot = self.free.pop().unwrap_or_else(|| self.add_slot());
        self.index.insert(place, Key { begin, end, slot });
        self.hints[hint_of(begin)] = slot;
        let mapping = &mut self[slot];
        (mapping.begin, mapping.end) = (begin, end);
        (slot, mapping)
    }

    #[cold]
    fn add_slot(&mut self) -> Slot {
        self.slots.push(Mapping::default());
        (self.slots.len() - 1) as Slot
    }

    /// Removes a mapping. Its memory is freed when the caller drops the result.
    #[inline(always)]
    pub fn remove(&mut self, slot: Slot) -> Storage {
        self.index.remove(self[slot].begin);
        self.free.push(slot);
        let mapping = &mut self.slots[slot as usize];
        self.removed[self.removals % REMEMBERED] = Removed {
            device: mapping.device,
            size: mapping.size(),
            name: mapping.name,
        };
        self.removals += 1;
        (mapping.begin, mapping.end) = (0, 0);
        (mapping.dynamic, mapping.hold) = (Count(0), Count(0));
        mapping.kept_pointers = 0;
        (mapping.created_by, mapping.last_copier, mapping.emptied_by) = (0, 0, 0);
        if !mapping.attachments.is_empty() {
            // The slot keeps a short list, so that attaching allocates nothing when warm.
            mapping.attachments.clear();
            mapping.attachments.shrink_to(16);
        }
        std::mem::take(&mut mapping.storage)
    }

    /// The mappings in order of host address.
    pub fn mappings(&self) -> impl Iterator<Item = &Mapping> {
        self.index.slots().map(|slot| &self[slot])
    }

    /// The mappings that were removed last, the latest first.
    pub fn lately_removed(&self) -> impl Iterator<Item = &Removed> {
        (0..self.removals)
            .rev()
            .take(REMEMBERED)
            .map(|count| &self.removed[count % REMEMBERED])
    }

    /// Drops the names that lie in memory which is about to be unmapped.
    pub fn forget_names(&mut self, memory: &Range<usize>) {
        let names = self.slots.iter_mut().map(|mapping| &mut mapping.name);
        for name in names.chain(self.removed.iter_mut().map(|removed| &mut removed.name)) {
            if memory.contains(&name.address()) {
                *name = Name::NONE;
            }
        }
    }
}

impl std::ops::Index<Slot> for Table {
    type Output = Mapping;

    fn index(&self, slot: Slot) -> &Mapping {
        &self.slots[slot as usize]
    }
}

impl std::ops::IndexMut<Slot> for Table {
    fn index_mut(&mut self, slot: Slot) -> &mut Mapping {
        &mut self.slots[slot as usize]
    }
}
