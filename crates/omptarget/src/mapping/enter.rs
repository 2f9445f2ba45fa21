//! Entering the items of a map list.

use std::ops::Range;
use std::sync::Arc;

use omprtl_amdgpu::events::{CountChange, DataEvent, Topics};
use omprtl_amdgpu::source::Name;
use omprtl_amdgpu::{Error, ErrorKind, Result, error};

use super::index::Place;
use super::plan::{Reference, Unresolved, cut_into_pieces};
use super::table::{Attachment, Lookup, Mapping, POINTER_SIZE, SMALL_BLOCK, Slot, Storage};
use super::transaction::{Sharing, Transaction, not_present};
use crate::abi::{Item, MapList, MapType};
use crate::backend::{self, Allocation, Backend};
use crate::copy::Way;

/// The bits of a variable or an array section with no modifier.
const PLAIN: u64 = MapType::TO | MapType::FROM | MapType::TARGET_PARAMETER | MapType::IMPLICIT;

/// A mapper with this many components gets shared allocations for its small objects.
const MANY_COMPONENTS: usize = 256;
const LARGEST_SHARING_OBJECT: usize = 4096;
const LARGEST_SHARED_ALLOCATION: usize = 1 << 20;

/// Where a new mapping's device storage is: its address, the unused bytes before it, and its owner.
type Placement = (u64, u32, Storage);

/// Puts the small objects of one mapper side by side, so that they are copied together.
#[derive(Default)]
struct Packer {
    allocation: Option<Arc<Allocation>>,
    free: Range<u64>,
    /// At most this many bytes are still to be placed.
    expected: usize,
}

impl Packer {
    fn takes(item: &Item) -> bool {
        item.kind.any(MapType::POINTER_AND_OBJECT) && item.size <= LARGEST_SHARING_OBJECT
    }

    fn place(&mut self, backend: Backend, item: &Item) -> Result<Placement> {
        let (size, alignment) = (item.size as u64, item.alignment() as u64);
        let allocation = match &self.allocation {
            Some(current)
                if self.free.start.next_multiple_of(alignment) + size <= self.free.end =>
            {
                current
            }
            _ => {
                let capacity = self.expected.min(LARGEST_SHARED_ALLOCATION);
                let allocation = backend.allocate_owned(capacity)?;
                self.free = allocation.address()..allocation.address() + capacity as u64;
                self.allocation.insert(Arc::new(allocation))
            }
        };
        let device = self.free.start.next_multiple_of(alignment);
        let padding = device - self.free.start;
        self.free.start = device + size;
        self.expected -= (size + alignment) as usize;
        Ok((
            device,
            padding as u32,
            Storage::Shared(Arc::clone(allocation)),
        ))
    }
}

/// flang names an array's descriptor, which comes first, but not its data.
fn descriptor_name(list: &MapList, index: usize) -> Option<Name> {
    let earlier = (list.item(index).kind.parent()?..index).rev();
    earlier
        .map(|index| list.item(index).name)
        .find(|name| !name.is_placeholder())
}

/// What is still to be entered after the items that are present.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Left {
    Nothing,
    /// Only [`PLAIN`] items.
    Plain,
    Any,
}

/// What surrounds an item in its list.
#[derive(Default)]
struct Context<'a> {
    /// It spans the members that follow it, and may begin in the middle of their structure.
    has_members: bool,
    packer: Option<&'a mut Packer>,
}

impl Transaction<'_> {
    /// Enters every item, and gives `arguments` a word for each kernel parameter. `is_region` says
    /// that the construct exits them itself.
    #[inline(always)]
    pub fn enter(&mut self, list: &MapList, is_region: bool, arguments: &mut Vec<u64>) -> Result {
        let left = self.enter_present(list, arguments);
        if self.state.any_transfer_in_flight() {
            (0..self.plan.references.len())
                .for_each(|index| self.depend_on(self.plan.references[index].slot));
        }
        match left {
            Left::Nothing => Ok(()),
            Left::Plain => self.enter_plain(list, is_region, arguments),
            Left::Any => self.enter_unresolved(list, is_region),
        }
    }

    /// The commonest items: scalars, and variables or pointers that an outer construct has mapped.
    #[inline(always)]
    fn enter_present(&mut self, list: &MapList, arguments: &mut Vec<u64>) -> Left {
        const SCALAR: u64 = MapType::LITERAL | MapType::TARGET_PARAMETER;
        let (table, plan) = (&mut self.state.table, &mut *self.plan);
        let may_hurry = !list.has_mappers() && !self.topics.has(Topics::MAPPINGS_USED);
        plan.references.clear();
        plan.unresolved.clear();
        let mut left = Left::Nothing;
        for (index, item) in list.items().enumerate() {
            let mut word = item.base as u64;
            if item.kind.0 & !(PLAIN | MapType::PRESENT | MapType::CLOSE) == 0
                && may_hurry
                && let Some((slot, mapping)) = table.hinted(item.begin, item.size)
            {
                mapping.dynamic.increment();
                word = mapping.translate(item.base);
                plan.references
                    .push(Reference::new(item, slot, mapping.created_by, true));
            } else if !item.kind.all(SCALAR) {
                left = left.max(match item.kind {
                    kind if kind.any(MapType::LITERAL | MapType::PRIVATE) => Left::Nothing,
                    kind if kind.0 & !PLAIN == 0 && may_hurry => Left::Plain,
                    _ => Left::Any,
                });
                plan.unresolved.push(Unresolved {
                    index,
                    argument: arguments.len(),
                    translated: 0,
                });
            }
            if item.kind.any(MapType::TARGET_PARAMETER) {
                arguments.push(word);
            }
        }
        left
    }

    /// What [`enter_unresolved`](Self::enter_unresolved) comes to if no item refers to another.
    /// Only private items, and pointers to data that is not yet mapped, stay unresolved.
    #[inline(never)]
    fn enter_plain(&mut self, list: &MapList, is_region: bool, arguments: &mut [u64]) -> Result {
        let mut left = 0;
        for position in 0..self.plan.unresolved.len() {
            let unresolved = self.plan.unresolved[position];
            let mut item = list.item(unresolved.index);
            let is_mapped = !item.kind.any(MapType::LITERAL | MapType::PRIVATE);
            // A mapped item has no other bits, but the compiler can now drop their cases.
            item.kind.0 &= PLAIN;
            let begin = match is_mapped {
                true => self.enter_item(item, is_region, Context::default())?,
                false => 0,
            };
            match begin {
                0 => {
                    self.plan.unresolved[left] = unresolved;
                    left += 1;
                }
                begin if item.kind.any(MapType::TARGET_PARAMETER) => {
                    arguments[unresolved.argument] = item.device_base(begin);
                }
                _ => {}
            }
        }
        self.plan.unresolved.truncate(left);
        Ok(())
    }

    fn enter_unresolved(&mut self, list: &MapList, is_region: bool) -> Result {
        self.must_copy = self.state.sharing == Sharing::Always && self.points_to_a_copy(list);
        for position in 0..self.plan.unresolved.len() {
            let index = self.plan.unresolved[position].index;
            let mut item = list.item(index);
            if item.kind.any(MapType::LITERAL | MapType::PRIVATE) {
                continue;
            } else if list.mapper(index).is_some() {
                self.enter_components(index, is_region)?;
            } else {
                if item.kind.any(MapType::POINTER_AND_OBJECT) && item.name.is_placeholder() {
                    item.name = descriptor_name(list, index).unwrap_or(item.name);
                }
                if item.kind.any(MapType::CLOSE) && self.is_reached_in_place(list, item) {
                    item.kind.0 &= !MapType::CLOSE;
                }
                let has_members =
                    index + 1 < list.len() && list.item(index + 1).kind.parent() == Some(index);
                self.plan.unresolved[position].translated = self.enter_item(
                    item,
                    is_region,
                    Context {
                        has_members,
                        packer: None,
                    },
                )?;
            }
            if item.kind.any(MapType::RETURN_PARAMETER) {
                let base = match self.device_address(item) {
                    None if item.kind.any(MapType::NULL_IF_ABSENT) => 0,
                    begin => item.device_base(begin.unwrap_or(item.begin as u64)),
                };
                list.set_base(index, base);
            }
        }
        while let Some(item) = self.plan.attach_items.pop() {
            self.attach_if_new(item)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn enter_components(&mut self, index: usize, is_region: bool) -> Result {
        let range = self.plan.components.of(index);
        let mut packer =
            (range.len() >= MANY_COMPONENTS && backend::may_share_allocations()).then(|| {
                let sharing = self.plan.components.items()[range.clone()]
                    .iter()
                    .filter(|item| Packer::takes(item));
                Packer {
                    expected: sharing.map(|item| item.size + item.alignment()).sum(),
                    ..Packer::default()
                }
            });
        for position in range.clone() {
            let item = self.plan.components.items()[position];
            if !item.kind.any(MapType::LITERAL | MapType::PRIVATE) {
                let has_members = position == range.start && range.len() > 1;
                let packer = packer.as_mut().filter(|_| Packer::takes(&item));
                self.enter_item(
                    item,
                    is_region,
                    Context {
                        has_members,
                        packer,
                    },
                )?;
            }
        }
        Ok(())
    }

    /// Whether a pointer has to be attached to storage that the device has of its own, such as a
    /// `declare target` variable. What holds that pointer can then not be the host's own.
    #[cold]
    fn points_to_a_copy(&mut self, list: &MapList) -> bool {
        let table = &mut self.state.table;
        let components = self.plan.components.items().iter().copied();
        list.items().chain(components).any(|item| {
            item.kind.any(MapType::POINTER_AND_OBJECT | MapType::ATTACH)
                && (table.lookup(item.begin, 0).touched())
                    .is_some_and(|slot| !table[slot].is_in_place())
        })
    }

    /// Whether the device is to reach the item through a pointer that it shares with the host. That
    /// pointer cannot be attached, so a copy made for `close` would never be used, and would then
    /// overwrite what the kernel wrote.
    #[cold]
    fn is_reached_in_place(&mut self, list: &MapList, item: Item) -> bool {
        let attaches = |other: &Item| other.kind.any(MapType::ATTACH) && other.begin == item.begin;
        let table = &mut self.state.table;
        (list.items().filter(attaches)).any(|pointer| {
            table
                .find(pointer.base, POINTER_SIZE)
                .is_some_and(|slot| table[slot].is_in_place())
        })
    }

    /// Returns the device address of the item's `begin`, or 0 if later items may yet decide it.
    #[inline(always)]
    fn enter_item(&mut self, mut item: Item, is_region: bool, context: Context<'_>) -> Result<u64> {
        if item.kind.any(MapType::ATTACH) {
            self.plan.attach_items.push(item);
            return Ok(0);
        }
        let mut pointer = None;
        if item.kind.any(MapType::POINTER_AND_OBJECT) {
            pointer = self
                .acquire_pointer(item, is_region)?
                .map(|slot| (slot, item.base));
            // SAFETY: the base of a pointer-and-object item is the pointer's address.
            item.base = unsafe { item.pointer_value() };
            // As in `is_reached_in_place`.
            if pointer.is_some_and(|(slot, _)| self.state.table[slot].is_in_place()) {
                item.kind.0 &= !MapType::CLOSE;
            }
        }
        let Some((slot, is_counted)) = self.acquire(item, item.is_counted(), context)? else {
            let is_unified = self.state.is_unified();
            if let Some((slot, pointer)) = pointer {
                self.attach(slot, pointer, if is_unified { item.base as u64 } else { 0 })?;
            }
            let is_explicit =
                item.kind.0 != 0 && !item.kind.any(MapType::MEMBER_OF | MapType::IMPLICIT);
            if self.topics.has(Topics::UNMAPPED_POINTERS) && is_explicit && !is_unified {
                self.report(DataEvent::Unmapped(item.name));
            }
            return Ok(0);
        };
        let mapping = &self.state.table[slot];
        let (created_by, device) = (mapping.created_by, mapping.translate(item.begin));
        let is_certain = item.size != 0 || mapping.contains(item.begin, 0);
        self.plan
            .references
            .push(Reference::new(item, slot, created_by, is_counted));
        let is_due = created_by == self.id || item.kind.any(MapType::ALWAYS);
        if item.kind.any(MapType::TO) && item.size != 0 && is_due {
            self.want_upload(slot, item.host_range());
        }
        if let Some((pointer_slot, pointer)) = pointer {
            self.attach(
                pointer_slot,
                pointer,
                self.state.table[slot].translate(item.base),
            )?;
        }
        Ok(if is_certain { device } else { 0 })
    }

    /// Maps the pointer of a pointer-and-object item, for as long as the item is.
    #[inline(never)]
    fn acquire_pointer(&mut self, item: Item, is_region: bool) -> Result<Option<Slot>> {
        // A parameter is the object's address, so its pointer matters only if another item maps it.
        let is_parameter = item.kind.any(MapType::RETURN_PARAMETER)
            || (item.kind.any(MapType::TARGET_PARAMETER) && is_region);
        if is_parameter
            && item.counts_its_pointer()
            && self.state.table.find(item.base, POINTER_SIZE).is_none()
        {
            self.plan.attach_items.push(Item {
                size: POINTER_SIZE,
                ..item
            });
            return Ok(None);
        }
        let own_bytes = Item {
            begin: item.base,
            size: POINTER_SIZE,
            name: Name::NONE,
            ..item
        };
        let acquired = self.acquire(own_bytes, item.counts_its_pointer(), Context::default())?;
        if let Some((slot, true)) = acquired {
            let created_by = self.state.table[slot].created_by;
            self.plan
                .references
                .push(Reference::to_pointer_of(item, slot, created_by));
        }
        Ok(acquired.map(|(slot, _)| slot))
    }

    /// Finds or creates the item's mapping, and says whether this added to its count.
    #[inline(always)]
    fn acquire(
        &mut self,
        item: Item,
        is_counted: bool,
        context: Context<'_>,
    ) -> Result<Option<(Slot, bool)>> {
        let slot = match self.state.table.lookup(item.begin, item.size) {
            Lookup::Inside(slot) => slot,
            Lookup::Overlaps(slot) if self.state.table[slot].tolerates_overlap(item.kind) => slot,
            Lookup::Overlaps(slot) => return Err(overlap(item, &self.state.table[slot])),
            Lookup::Absent(_) if item.kind.any(MapType::PRESENT) && !self.state.is_unified() => {
                return Err(not_present(item, "map type"));
            }
            Lookup::Absent(_) if item.size == 0 => return Ok(None),
            Lookup::Absent(place) => return Ok(Some((self.create(item, place, context)?, true))),
        };
        let (mapping, is_hold) = (&mut self.state.table[slot], item.kind.any(MapType::HOLD));
        if is_counted {
            mapping.count(is_hold).increment();
        }
        if self.topics.has(Topics::MAPPINGS_USED) {
            let event = DataEvent::Used {
                mapping: mapping.state(),
                host: item.host_range(),
                change: if is_counted {
                    CountChange::Incremented
                } else {
                    CountChange::Unchanged
                },
                is_hold,
                entering: Some((item.name, item.kind.any(MapType::IMPLICIT))),
            };
            self.report(event);
        }
        self.depend_on(slot);
        Ok(Some((slot, is_counted)))
    }

    #[inline(always)]
    fn create(&mut self, item: Item, place: Place, context: Context<'_>) -> Result<Slot> {
        let Some(end) = item
            .begin
            .checked_add(item.size)
            .filter(|_| item.size <= isize::MAX as usize)
        else {
            return Err(negative_size(item));
        };
        let (device, padding, storage) = if self.stays_in_place(item)? {
            (item.begin as u64, 0, Storage::InPlace)
        } else {
            self.allocate(item, context)
                .map_err(|error| self.no_memory(item, error))?
        };
        let (slot, mapping) = self.state.table.insert(place, item.begin..end);
        mapping.count(item.kind.any(MapType::HOLD)).increment();
        (mapping.base, mapping.device, mapping.padding) = (item.base, device, padding);
        (mapping.created_by, mapping.name, mapping.storage) = (self.id, item.name, storage);
        if self.topics.has(Topics::MAPPINGS_CHANGED) {
            let event = match mapping.is_in_place() {
                true => DataEvent::InPlace {
                    host: item.host_range(),
                },
                false => DataEvent::Created(mapping.state()),
            };
            self.report(event);
        }
        Ok(slot)
    }

    /// Whether the device uses the original storage: under unified shared memory, or because the
    /// program maps an address that is the device's already, as after `use_device_ptr`.
    #[inline(always)]
    fn stays_in_place(&self, item: Item) -> Result<bool> {
        let is_in = |extent: &Range<u64>| extent.contains(&(item.begin as u64));
        let is_shared = match self.state.sharing {
            Sharing::Never => false,
            Sharing::UnlessClose => !item.kind.any(MapType::CLOSE),
            Sharing::Always => !self.must_copy,
        };
        if is_shared || self.state.image_extents.iter().any(is_in) {
            return Ok(true);
        }
        (self.backend().is_device_address(item.begin))
            .map_err(|error| error.context(format_args!("cannot map {}", item.name.quoted())))
    }

    #[inline(always)]
    fn allocate(&mut self, item: Item, context: Context<'_>) -> Result<Placement> {
        if let Some(packer) = context.packer {
            return packer.place(self.backend(), &item);
        }
        // Members keep the alignment that they have in the whole structure.
        let is_partial = context.has_members && !item.kind.any(MapType::MEMBER_OF);
        let padding = if is_partial {
            item.begin % (1 << (item.base | 64).trailing_zeros())
        } else {
            0
        };
        let size = item.size + padding;
        let (address, storage) = if size <= SMALL_BLOCK && backend::may_share_allocations() {
            let spare = self.state.spare_blocks.pop();
            let block = spare.map_or_else(|| self.backend().allocate_owned(SMALL_BLOCK), Ok)?;
            (block.address(), Storage::Small(block))
        } else {
            let allocation = (self.backend().allocate_owned(size))
                .or_else(|error| self.retry_without_spares(size, error))?;
            (allocation.address(), Storage::Own(allocation))
        };
        Ok((address + padding as u64, padding as u32, storage))
    }

    /// Spare blocks keep their slabs from going back to the driver.
    #[cold]
    fn retry_without_spares(&mut self, size: usize, error: Error) -> Result<Allocation> {
        if error.kind() != ErrorKind::OutOfMemory || self.state.spare_blocks.is_empty() {
            return Err(error);
        }
        self.state.spare_blocks.clear();
        self.backend().allocate_owned(size)
    }

    #[cold]
    fn no_memory(&self, item: Item, error: Error) -> Error {
        let sizes = self.state.table.mappings().map(Mapping::size);
        let (count, bytes) = sizes.fold((0, 0), |(count, bytes), size| (count + 1, bytes + size));
        error.context(format_args!(
            "cannot map {} of {} bytes, with {bytes} bytes in {count} mappings on the device already",
            item.name.quoted(),
            item.size
        ))
    }

    #[inline(always)]
    fn want_upload(&mut self, slot: Slot, host: Range<usize>) {
        if let Some(range) = self.range_to_copy(Way::Upload, slot, host) {
            self.become_last_copier(slot);
            self.plan.wanted.push((slot, range));
        }
    }

    /// Makes the device copy of a host pointer, which lies in the mapping `slot`, hold a value.
    pub fn attach(&mut self, slot: Slot, pointer: usize, device_value: u64) -> Result {
        let mapping = &mut self.state.table[slot];
        if !mapping.contains(pointer, POINTER_SIZE) {
            return Ok(());
        }
        if mapping.is_in_place() {
            return self.check_shared_pointer(slot, pointer, device_value);
        }
        if mapping.attach(Attachment {
            pointer,
            device_value,
        }) {
            self.want_upload(slot, pointer..pointer + POINTER_SIZE);
        }
        Ok(())
    }

    /// A pointer that is used in place is the host's own, which must keep its value. A program that
    /// did not ask for shared memory cannot know that, and would compute on the wrong copy.
    #[cold]
    fn check_shared_pointer(&mut self, holder: Slot, pointer: usize, device_value: u64) -> Result {
        if self.state.sharing != Sharing::Always {
            return Ok(());
        }
        // SAFETY: the pointer lies in a mapping, which the program keeps valid.
        let host_value = unsafe { (pointer as *const usize).read_unaligned() };
        if host_value as u64 == device_value {
            return Ok(());
        }
        let table = &mut self.state.table;
        let target = table.find(host_value, 0);
        Err(error!(
            InvalidArgument,
            "{} is used in place on this device, so it cannot point to the device's own copy of {}. \
             Map both in one construct, or run with HSA_XNACK=0, which copies all mapped data",
            table[holder].name.quoted(),
            target.map_or(Name::NONE, |slot| table[slot].name).quoted()
        ))
    }

    /// An ATTACH item: `size` bytes at `base` are a pointer, or a descriptor that starts with one.
    fn attach_if_new(&mut self, item: Item) -> Result {
        let table = &mut self.state.table;
        let (Some(holder), Some(target)) =
            (table.find(item.base, item.size), table.find(item.begin, 0))
        else {
            return Ok(());
        };
        let is_new = |slot: Slot| table[slot].created_by == self.id;
        if is_new(holder) || is_new(target) || item.kind.any(MapType::ALWAYS) {
            // SAFETY: the base of an ATTACH item is the pointer's address.
            let device_value = table[target].translate(unsafe { item.pointer_value() });
            self.attach(holder, item.base, device_value)?;
            if item.size > POINTER_SIZE {
                self.want_upload(holder, item.base..item.base + item.size);
            }
        }
        Ok(())
    }

    /// The device address of an item's `begin`, if any part of the item is mapped.
    pub fn device_address(&mut self, item: Item) -> Option<u64> {
        let slot = self.state.table.lookup(item.begin, item.size).touched()?;
        Some(self.state.table[slot].translate(item.begin))
    }

    /// Plans the uploads, now that all attached pointers are known. A data construct leaves its
    /// references for a later one to release.
    #[inline(always)]
    pub fn finish_entering(&mut self, is_region: bool) {
        if !self.plan.wanted.is_empty() {
            for (slot, range) in self.plan.wanted.iter().cloned() {
                let mapping = &self.state.table[slot];
                cut_into_pieces(
                    mapping,
                    range,
                    Way::Upload,
                    mapping.created_by == self.id,
                    &mut self.plan.uploads,
                );
            }
            self.plan.wanted.clear();
        }
        if !is_region {
            for reference in self.plan.references.drain(..).filter(|one| one.is_pointer) {
                let kept = &mut self.state.table[reference.slot].kept_pointers;
                *kept = kept.saturating_add(1);
            }
        }
    }
}

#[cold]
fn overlap(item: Item, mapping: &Mapping) -> Error {
    error!(
        InvalidArgument,
        "explicit extension not allowed: host address specified is {:#018x} ({} bytes), but device allocation \
         maps to host at {:#018x} ({} bytes): {} overlaps {} without lying inside it. Map the whole range first, \
         or unmap the old one",
        item.begin,
        item.size,
        mapping.begin,
        mapping.size(),
        item.name.quoted(),
        mapping.name.quoted()
    )
}

#[cold]
fn negative_size(item: Item) -> Error {
    error!(
        InvalidArgument,
        "cannot map {} with a size of {} bytes: check the length of the array section",
        item.name.quoted(),
        item.size as isize
    )
}
