//! Leaving the items of a map list.

use super::table::{Lookup, POINTER_SIZE, Slot, Ticket};
use super::{Held, Visit, cut_into_pieces, not_present};
use crate::abi::{Item, MapList, MapType};
use crate::failure::Result;
use crate::info::{self, Change, Direction};
use crate::source::Name;

impl Held {
    #[inline]
    pub(super) fn new(item: Item, slot: Slot, created_by: Ticket, counted: bool) -> Self {
        let Item {
            begin, size, kind, ..
        } = item;
        Self {
            begin,
            size,
            kind,
            created_by,
            slot,
            counted,
            copied_back: false,
            is_pointer: false,
        }
    }

    /// The pointer of a pointer-and-object item, which is counted but never copied or deleted.
    pub(super) fn pointer_of(item: Item, slot: Slot, created_by: Ticket) -> Self {
        Self {
            begin: item.base,
            size: POINTER_SIZE,
            kind: MapType(item.kind.0 & MapType::HOLD),
            is_pointer: true,
            ..Self::new(item, slot, created_by, true)
        }
    }

    pub(super) fn is_copied_out(&self) -> bool {
        self.kind.any(MapType::FROM) && self.size != 0
    }

    fn item(&self) -> Item {
        Item {
            base: self.begin,
            begin: self.begin,
            size: self.size,
            kind: self.kind,
            name: Name::NONE,
        }
    }
}

impl Visit<'_> {
    /// Finds the mappings of a list that an earlier construct entered.
    #[inline]
    pub fn collect(&mut self, list: &MapList) -> Result {
        self.plan.held.clear();
        self.plan.entered_with = 0;
        for index in 0..list.len() {
            if list.mapper(index).is_none() {
                self.collect_item(list.item(index))?;
                continue;
            }
            for position in self.plan.components.of(index) {
                self.collect_item(self.plan.components.items()[position])?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn collect_item(&mut self, item: Item) -> Result {
        if item
            .kind
            .any(MapType::LITERAL | MapType::PRIVATE | MapType::ATTACH)
        {
            return Ok(());
        }
        if item.counts_its_pointer() {
            self.collect_pointer(item);
        }
        let slot = match self.state.table.lookup(item.begin, item.size) {
            Lookup::Inside(slot) => slot,
            Lookup::Overlaps(slot) if item.kind.any(MapType::IMPLICIT) => slot,
            _ if item.kind.any(MapType::PRESENT) && !self.unified => {
                return Err(not_present(item, "map type"));
            }
            _ => return Ok(()),
        };
        let mapping = &self.state.table[slot];
        // Without references, it is another thread's to remove.
        if !mapping.is_unreferenced() {
            let counted =
                !item.kind.any(MapType::MEMBER_OF) || item.kind.any(MapType::POINTER_AND_OBJECT);
            self.plan
                .held
                .push(Held::new(item, slot, mapping.created_by, counted));
        }
        Ok(())
    }

    /// The object may have been entered by another name, which took no reference to this pointer.
    #[inline(never)]
    fn collect_pointer(&mut self, item: Item) {
        let Some(slot) = self.state.table.find(item.base, POINTER_SIZE) else {
            return;
        };
        let mapping = &mut self.state.table[slot];
        if mapping.kept_pointers != 0 && !mapping.is_unreferenced() {
            mapping.kept_pointers -= 1;
            self.plan
                .held
                .push(Held::pointer_of(item, slot, mapping.created_by));
        }
    }

    /// Leaves what was entered or collected, and plans the copies back. If the visit then has a
    /// ticket in flight, a later one must [`remove_drained`](Self::remove_drained).
    #[inline(always)]
    pub fn release(&mut self) {
        let (table, held) = (&mut self.state.table, &mut self.plan.held);
        // The commonest case, for as long as it lasts: an outer construct keeps the mapping.
        let mut left = held.len();
        for item in held
            .iter()
            .rev()
            .take_while(|_| !self.info.wants(info::MAPPING_EXISTS))
        {
            let mapping = &mut table[item.slot];
            let is_plain = !item
                .kind
                .any(MapType::ALWAYS | MapType::DELETE | MapType::HOLD)
                && item.counted;
            if !is_plain || mapping.dynamic.0 < 2 || mapping.created_by != item.created_by {
                break;
            }
            mapping.dynamic.0 -= 1;
            left -= 1;
        }
        if left != 0 {
            self.release_first(left);
        }
        self.plan.held.clear();
    }

    fn release_first(&mut self, count: usize) {
        let mut undecided = count < self.plan.held.len();
        for index in (0..count).rev() {
            let held = self.plan.held[index];
            let mapping = &mut self.state.table[held.slot];
            let delete = held.kind.any(MapType::DELETE);
            if mapping.created_by != held.created_by {
                continue;
            }
            if held.counted || delete {
                mapping.count(held.kind.any(MapType::HOLD)).decrease(delete);
            }
            let is_last = mapping.is_unreferenced();
            if self.info.wants(info::MAPPING_EXISTS) {
                let change = match (held.counted, is_last) {
                    (false, _) => Change::Suppressed,
                    (true, false) => Change::Decremented,
                    (true, true) if delete => Change::Reset,
                    (true, true) => Change::DecrementedToZero,
                };
                self.info.exists(mapping, held.item(), change);
            }
            if is_last && mapping.claimed_by != self.ticket {
                self.claim(held.slot);
                self.plan.dying.push(held.slot);
            }
            if held.is_copied_out() {
                if is_last || held.kind.any(MapType::ALWAYS) {
                    self.copy_out(held);
                    self.plan.held[index].size = 0;
                } else {
                    undecided = true;
                }
            }
        }
        // A member is copied if its structure, which is left after it, turns out to go.
        if undecided && !self.plan.dying.is_empty() {
            for index in (0..self.plan.held.len()).rev() {
                let held = self.plan.held[index];
                let mapping = &self.state.table[held.slot];
                if held.is_copied_out()
                    && mapping.created_by == held.created_by
                    && mapping.is_unreferenced()
                {
                    self.copy_out(held);
                }
            }
        }
        if self.has_claims && self.plan.downloads.is_empty() && self.plan.waits.is_empty() {
            self.has_claims = false;
            self.remove_drained(self.ticket);
        }
    }

    fn copy_out(&mut self, held: Held) {
        self.meet(held.slot);
        let range = self.announce_copy(Direction::ToHost, held.slot, held.begin, held.size);
        let mapping = &self.state.table[held.slot];
        // Another construct that held the mapping may have written to it after the early copy.
        let was_alone = mapping.created_by == self.plan.entered_with
            && mapping.entered_by == self.plan.entered_with;
        if !held.copied_back || (!was_alone && mapping.is_unreferenced()) {
            cut_into_pieces(
                mapping,
                range,
                Direction::ToHost,
                false,
                &mut self.plan.downloads,
            );
        }
    }

    /// Removes the mappings that the visit `ticket` emptied, unless a thread has taken them again.
    #[inline]
    pub fn remove_drained(&mut self, ticket: Ticket) {
        for slot in self.plan.dying.drain(..) {
            let mapping = &self.state.table[slot];
            if mapping.claimed_by == ticket && mapping.is_unreferenced() {
                if self.info.wants(info::MAPPING_CHANGED) {
                    self.info.removed(mapping);
                }
                self.plan.garbage.push(self.state.table.remove(slot));
            }
        }
    }
}
