//! Entering the items of a map list.

use std::ops::Range;
use std::sync::Arc;

use super::index::Place;
use super::table::{Attachment, Lookup, Mapping, POINTER_SIZE, Slot, Storage};
use super::{Held, Pending, Visit, clamp, cut_into_pieces, not_present};
use crate::abi::{Item, MapList, MapType};
use crate::backend::Block;
use crate::failure::{Error, Result};
use crate::info::{self, Change, Direction};
use crate::source::Name;

/// A mapper with this many components gets shared blocks for its small objects.
const MANY_COMPONENTS: usize = 256;
const LARGEST_SHARING_OBJECT: usize = 4096;
const LARGEST_SHARED_BLOCK: usize = 1 << 20;

/// Where the small objects of one mapper go.
#[derive(Default)]
struct Arena {
    block: Option<Arc<Block>>,
    free: Range<u64>,
    /// At most this many bytes are still to be placed.
    expected: usize,
}

fn shares_a_block(item: &Item) -> bool {
    item.kind.any(MapType::POINTER_AND_OBJECT) && item.size <= LARGEST_SHARING_OBJECT
}

/// An object's type is aligned no more strictly than its address and its size are.
fn alignment_of(item: &Item) -> usize {
    1 << (item.begin | item.size | 256).trailing_zeros()
}

/// flang names an array's descriptor, which comes first, but not its data.
fn descriptor_name(list: &MapList, index: usize) -> Option<Name> {
    let earlier = (list.item(index).kind.parent()?..index).rev();
    earlier
        .map(|index| list.item(index).name)
        .find(|name| !name.is_placeholder())
}

/// What surrounds an item in its list.
struct Setting<'a> {
    /// It spans the members that follow it, and may begin in the middle of their structure.
    has_members: bool,
    arena: Option<&'a mut Arena>,
}

impl Visit<'_> {
    /// Enters every item, and gives `arguments` a word for each kernel parameter. The words of the
    /// plan's `pending` items are left to the caller. [`plan_uploads`](Self::plan_uploads) must follow.
    #[inline(always)]
    pub fn enter(&mut self, list: &MapList, arguments: &mut Vec<u64>) -> Result {
        self.plan.entered_with = self.ticket;
        self.enter_present(list, arguments);
        if !self.state.in_flight.is_empty() {
            (0..self.plan.held.len()).for_each(|index| self.meet(self.plan.held[index].slot));
        }
        if self.plan.pending.is_empty() {
            Ok(())
        } else {
            self.enter_pending(list)
        }
    }

    /// The commonest items: scalars, and variables or pointers that an outer construct has mapped.
    #[inline(always)]
    fn enter_present(&mut self, list: &MapList, arguments: &mut Vec<u64>) {
        const PLAIN: u64 = MapType::TO
            | MapType::FROM
            | MapType::TARGET_PARAMETER
            | MapType::IMPLICIT
            | MapType::PRESENT
            | MapType::CLOSE;
        const SCALAR: u64 = MapType::LITERAL | MapType::TARGET_PARAMETER;
        let (table, plan, ticket) = (&mut self.state.table, &mut *self.plan, self.ticket);
        let may_hurry = !list.has_mappers() && !self.info.wants(info::MAPPING_EXISTS);
        plan.held.clear();
        plan.pending.clear();
        for (index, item) in list.items().enumerate() {
            let mut word = item.base as u64;
            if item.kind.0 & !PLAIN == 0
                && may_hurry
                && let Some((slot, mapping)) = table.hinted(item.begin, item.size)
            {
                mapping.dynamic.increment();
                mapping.entered_by = ticket;
                word = mapping.translate(item.base);
                plan.held
                    .push(Held::new(item, slot, mapping.created_by, true));
            } else if !item.kind.all(SCALAR) {
                plan.pending.push(Pending {
                    index,
                    argument: arguments.len(),
                    translated: 0,
                });
            }
            if item.kind.any(MapType::TARGET_PARAMETER) {
                arguments.push(word);
            }
        }
    }

    fn enter_pending(&mut self, list: &MapList) -> Result {
        for position in 0..self.plan.pending.len() {
            let index = self.plan.pending[position].index;
            let mut item = list.item(index);
            if item.kind.any(MapType::LITERAL | MapType::PRIVATE) {
                continue;
            } else if list.mapper(index).is_some() {
                self.enter_components(index)?;
            } else {
                if item.kind.any(MapType::POINTER_AND_OBJECT) && item.name.is_placeholder() {
                    item.name = descriptor_name(list, index).unwrap_or(item.name);
                }
                let has_members =
                    index + 1 < list.len() && list.item(index + 1).kind.parent() == Some(index);
                self.plan.pending[position].translated = self.enter_item(
                    item,
                    Setting {
                        has_members,
                        arena: None,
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
            self.attach_if_new(item);
        }
        Ok(())
    }

    #[inline(never)]
    fn enter_components(&mut self, index: usize) -> Result {
        let range = self.plan.components.of(index);
        let mut arena = (range.len() >= MANY_COMPONENTS && crate::settings::may_share_blocks())
            .then(|| {
                let sharing = self.plan.components.items()[range.clone()]
                    .iter()
                    .filter(|item| shares_a_block(item));
                Arena {
                    expected: sharing.map(|item| item.size + alignment_of(item)).sum(),
                    ..Arena::default()
                }
            });
        for position in range.clone() {
            let item = self.plan.components.items()[position];
            if !item.kind.any(MapType::LITERAL | MapType::PRIVATE) {
                let has_members = position == range.start && range.len() > 1;
                let arena = arena.as_mut().filter(|_| shares_a_block(&item));
                self.enter_item(item, Setting { has_members, arena })?;
            }
        }
        Ok(())
    }

    /// Returns the device address of the item's `begin`, or 0 if later items may yet decide it.
    #[inline(always)]
    fn enter_item(&mut self, mut item: Item, setting: Setting<'_>) -> Result<u64> {
        if item.kind.any(MapType::ATTACH) {
            self.plan.attach_items.push(item);
            return Ok(0);
        }
        let is_member = item.kind.any(MapType::MEMBER_OF);
        let mut pointer = None;
        if item.kind.any(MapType::POINTER_AND_OBJECT) {
            pointer = self.acquire_pointer(item)?.map(|slot| (slot, item.base));
            // SAFETY: the base of such an item is the pointer's address.
            item.base = unsafe { item.pointer_value() };
        }
        let counted = !is_member || item.kind.any(MapType::POINTER_AND_OBJECT);
        let Some((slot, counted)) = self.acquire(item, counted, setting)? else {
            if let Some((slot, pointer)) = pointer {
                self.attach(
                    slot,
                    pointer,
                    if self.unified { item.base as u64 } else { 0 },
                );
            }
            let is_worth_a_line =
                item.kind.0 != 0 && !is_member && !item.kind.any(MapType::IMPLICIT);
            if self.info.wants(info::EMPTY_MAPPING) && is_worth_a_line && !self.unified {
                self.info.no_counterpart(item.name);
            }
            return Ok(0);
        };
        let mapping = &self.state.table[slot];
        let (created_by, device) = (mapping.created_by, mapping.translate(item.begin));
        let is_certain = item.size != 0 || mapping.contains(item.begin, 0);
        self.plan
            .held
            .push(Held::new(item, slot, created_by, counted));
        let is_due = created_by == self.ticket || item.kind.any(MapType::ALWAYS);
        if item.kind.any(MapType::TO) && item.size != 0 && is_due {
            let range = self.announce_copy(Direction::ToDevice, slot, item.begin, item.size);
            self.want(slot, range);
        }
        if let Some((pointer_slot, pointer)) = pointer {
            self.attach(
                pointer_slot,
                pointer,
                self.state.table[slot].translate(item.base),
            );
        }
        Ok(if is_certain { device } else { 0 })
    }

    /// Maps the pointer of a pointer-and-object item, for as long as the item is.
    #[inline(never)]
    fn acquire_pointer(&mut self, item: Item) -> Result<Option<Slot>> {
        // A parameter is the object's address, so its pointer matters only if another item maps it.
        let is_parameter = item.kind.any(MapType::RETURN_PARAMETER)
            || (item.kind.any(MapType::TARGET_PARAMETER) && !self.keeps_mappings);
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
        let plain = Setting {
            has_members: false,
            arena: None,
        };
        let acquired = self.acquire(own_bytes, item.counts_its_pointer(), plain)?;
        if let Some((slot, true)) = acquired {
            let created_by = self.state.table[slot].created_by;
            self.plan
                .held
                .push(Held::pointer_of(item, slot, created_by));
        }
        Ok(acquired.map(|(slot, _)| slot))
    }

    /// Enters every item and plans its uploads. A later construct releases the mappings.
    #[inline(always)]
    pub fn enter_and_keep(&mut self, list: &MapList, arguments: &mut Vec<u64>) -> Result {
        self.keeps_mappings = true;
        self.enter(list, arguments)?;
        self.plan_uploads();
        for held in self.plan.held.drain(..).filter(|held| held.is_pointer) {
            let kept = &mut self.state.table[held.slot].kept_pointers;
            *kept = kept.saturating_add(1);
        }
        Ok(())
    }

    /// Finds or creates the item's mapping, and says whether this added to its count.
    #[inline(always)]
    fn acquire(
        &mut self,
        item: Item,
        counted: bool,
        setting: Setting<'_>,
    ) -> Result<Option<(Slot, bool)>> {
        let slot = match self.state.table.lookup(item.begin, item.size) {
            Lookup::Inside(slot) => slot,
            Lookup::Overlaps(slot) if item.kind.any(MapType::IMPLICIT) => slot,
            Lookup::Overlaps(slot) => return Err(overlap(item, &self.state.table[slot])),
            Lookup::Absent(_) if self.unified && !item.kind.any(MapType::CLOSE) => {
                if self.info.wants(info::MAPPING_CHANGED) && item.size != 0 {
                    self.info.unified(item);
                }
                return Ok(None);
            }
            Lookup::Absent(_) if item.kind.any(MapType::PRESENT) => {
                return Err(not_present(item, "map type"));
            }
            Lookup::Absent(_) if item.size == 0 => return Ok(None),
            Lookup::Absent(place) => return Ok(Some((self.create(item, place, setting)?, true))),
        };
        let mapping = &mut self.state.table[slot];
        if counted {
            mapping.count(item.kind.any(MapType::HOLD)).increment();
        }
        mapping.entered_by = self.ticket;
        if self.info.wants(info::MAPPING_EXISTS) {
            self.info.exists_on_entry(
                mapping,
                item,
                if counted {
                    Change::Incremented
                } else {
                    Change::Suppressed
                },
            );
        }
        self.meet(slot);
        Ok(Some((slot, counted)))
    }

    #[inline(always)]
    fn create(&mut self, item: Item, place: Place, setting: Setting<'_>) -> Result<Slot> {
        let Some(end) = item
            .begin
            .checked_add(item.size)
            .filter(|_| item.size <= isize::MAX as usize)
        else {
            return Err(negative_size(item));
        };
        let placed = match setting.arena {
            Some(arena) => self.place_in(arena, &item),
            None => {
                // Members keep the alignment that they have in the whole structure.
                let is_partial = setting.has_members && !item.kind.any(MapType::MEMBER_OF);
                let padding = if is_partial {
                    item.begin % (1 << (item.base | 64).trailing_zeros())
                } else {
                    0
                };
                let block = self.backend.allocate_block(item.size + padding);
                block.map(|block| {
                    (
                        block.address() + padding as u64,
                        padding as u32,
                        Storage::Own(block),
                    )
                })
            }
        };
        let (device, padding, storage) = placed.map_err(|error| self.no_memory(item, &error))?;
        let (slot, mapping) = self.state.table.insert(place, item.begin..end);
        mapping.count(item.kind.any(MapType::HOLD)).increment();
        (mapping.base, mapping.device, mapping.padding) = (item.base, device, padding);
        (mapping.created_by, mapping.entered_by) = (self.ticket, self.ticket);
        (mapping.name, mapping.storage) = (item.name, storage);
        if self.info.wants(info::MAPPING_CHANGED) {
            self.info.created(mapping);
        }
        Ok(slot)
    }

    fn place_in(&self, arena: &mut Arena, item: &Item) -> Result<(u64, u32, Storage)> {
        let (size, alignment) = (item.size as u64, alignment_of(item) as u64);
        let block = match &arena.block {
            Some(block)
                if arena.free.start.next_multiple_of(alignment) + size <= arena.free.end =>
            {
                block
            }
            _ => {
                let capacity = arena.expected.min(LARGEST_SHARED_BLOCK);
                let block = self.backend.allocate_block(capacity)?;
                arena.free = block.address()..block.address() + capacity as u64;
                arena.block.insert(Arc::new(block))
            }
        };
        let device = arena.free.start.next_multiple_of(alignment);
        let padding = device - arena.free.start;
        arena.free.start = device + size;
        arena.expected -= (size + alignment) as usize;
        Ok((device, padding as u32, Storage::Shared(Arc::clone(block))))
    }

    #[cold]
    fn no_memory(&self, item: Item, error: &Error) -> Error {
        let sizes = self.state.table.mappings().map(Mapping::size);
        let (count, bytes) = sizes.fold((0, 0), |(count, bytes), size| (count + 1, bytes + size));
        Error::new(format_args!(
            "cannot map {} of {} bytes, with {bytes} bytes in {count} mappings on the device already: {error}",
            item.name.quoted(),
            item.size
        ))
    }

    #[inline]
    fn want(&mut self, slot: Slot, range: Range<usize>) {
        self.claim(slot);
        self.plan.wanted.push((slot, range));
    }

    /// Makes the device copy of a host pointer, which lies in the mapping `slot`, hold a value.
    pub fn attach(&mut self, slot: Slot, pointer: usize, device_value: u64) {
        let mapping = &mut self.state.table[slot];
        if mapping.contains(pointer, POINTER_SIZE)
            && mapping.attach(Attachment {
                pointer,
                device_value,
            })
        {
            let range = self.announce_copy(Direction::ToDevice, slot, pointer, POINTER_SIZE);
            self.want(slot, range);
        }
    }

    /// An ATTACH item: `size` bytes at `base` are a pointer, or a descriptor that starts with one.
    fn attach_if_new(&mut self, item: Item) {
        let table = &mut self.state.table;
        let (Some(holder), Some(target)) =
            (table.find(item.base, item.size), table.find(item.begin, 0))
        else {
            return;
        };
        let is_new = |slot: Slot| table[slot].created_by == self.ticket;
        if is_new(holder) || is_new(target) || item.kind.any(MapType::ALWAYS) {
            // SAFETY: the base of an ATTACH item is the pointer's address.
            let device_value = table[target].translate(unsafe { item.pointer_value() });
            self.attach(holder, item.base, device_value);
            if item.size > POINTER_SIZE {
                let bounds = self.announce_copy(Direction::ToDevice, holder, item.base, item.size);
                self.want(holder, bounds);
            }
        }
    }

    /// The device address of an item's `begin`, if any part of the item is mapped.
    pub fn device_address(&mut self, item: Item) -> Option<u64> {
        let slot = self.state.table.lookup(item.begin, item.size).touched()?;
        Some(self.state.table[slot].translate(item.begin))
    }

    /// As [`device_address`](Self::device_address), for a kernel's argument.
    pub fn look_up_argument(&mut self, item: Item) -> Option<u64> {
        let slot = self.state.table.lookup(item.begin, item.size).touched()?;
        let mapping = &self.state.table[slot];
        if self.info.wants(info::MAPPING_EXISTS) {
            self.info.exists(
                mapping,
                Item {
                    kind: MapType(0),
                    ..item
                },
                Change::Suppressed,
            );
        }
        let device = mapping.translate(item.begin);
        self.meet(slot);
        Some(device)
    }

    #[inline]
    pub fn plan_uploads(&mut self) {
        for (slot, range) in self.plan.wanted.drain(..) {
            let mapping = &self.state.table[slot];
            let fresh = mapping.created_by == self.ticket;
            cut_into_pieces(
                mapping,
                range,
                Direction::ToDevice,
                fresh,
                &mut self.plan.uploads,
            );
        }
    }

    /// Plans the copies that a region will need on leaving unless another thread maps the same
    /// data meanwhile. They can then follow the kernel with no wait in between.
    #[inline]
    pub fn plan_early_downloads(&mut self) {
        for held in self
            .plan
            .held
            .iter_mut()
            .filter(|held| held.is_copied_out())
        {
            if held.created_by == self.ticket || held.kind.any(MapType::ALWAYS) {
                let mapping = &self.state.table[held.slot];
                let range = clamp(mapping, held.begin, held.size);
                cut_into_pieces(
                    mapping,
                    range,
                    Direction::ToHost,
                    false,
                    &mut self.plan.downloads,
                );
                held.copied_back = true;
            }
        }
    }
}

#[cold]
fn overlap(item: Item, mapping: &Mapping) -> Error {
    Error::new(format_args!(
        "explicit extension not allowed: host address specified is {:#018x} ({} bytes), but device allocation \
         maps to host at {:#018x} ({} bytes): {} overlaps {} without lying inside it. Map the whole range first, \
         or unmap the old one",
        item.begin,
        item.size,
        mapping.begin,
        mapping.size(),
        item.name.quoted(),
        mapping.name.quoted()
    ))
}

#[cold]
fn negative_size(item: Item) -> Error {
    Error::new(format_args!(
        "cannot map {} with a size of {} bytes: check the length of the array section",
        item.name.quoted(),
        item.size as isize
    ))
}
