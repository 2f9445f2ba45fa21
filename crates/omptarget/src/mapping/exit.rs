//! Exiting the items of a map list.

use omprtl_amdgpu::Result;
use omprtl_amdgpu::events::{CountChange, DataEvent, Topics};

use super::plan::Reference;
use super::table::{Lookup, POINTER_SIZE, Storage, TransactionId};
use super::transaction::{InFlight, Transaction, not_present};
use crate::abi::{Item, MapList, MapType};
use crate::copy::Way;

const MAX_SPARE_BLOCKS: usize = 16;

impl Transaction<'_> {
    /// Finds the mappings of a list that an earlier construct entered.
    #[inline]
    pub fn find_references(&mut self, list: &MapList) -> Result {
        self.plan.references.clear();
        for index in 0..list.len() {
            if list.mapper(index).is_none() {
                self.find_reference(list.item(index))?;
                continue;
            }
            for position in self.plan.components.of(index) {
                self.find_reference(self.plan.components.items()[position])?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn find_reference(&mut self, item: Item) -> Result {
        if item
            .kind
            .any(MapType::LITERAL | MapType::PRIVATE | MapType::ATTACH)
        {
            return Ok(());
        }
        if item.counts_its_pointer() {
            self.find_reference_to_pointer(item);
        }
        let slot = match self.state.table.lookup(item.begin, item.size) {
            Lookup::Inside(slot) => slot,
            Lookup::Overlaps(slot) if self.state.table[slot].tolerates_overlap(item.kind) => slot,
            _ if item.kind.any(MapType::PRESENT) && !self.state.is_unified() => {
                return Err(not_present(item, "map type"));
            }
            _ => return Ok(()),
        };
        let mapping = &self.state.table[slot];
        // Without references, it is another thread's to remove.
        if !mapping.is_unreferenced() {
            let reference = Reference::new(item, slot, mapping.created_by, item.is_counted());
            self.plan.references.push(reference);
        }
        Ok(())
    }

    /// The object may have been entered by another name, which took no reference to this pointer.
    #[inline(never)]
    fn find_reference_to_pointer(&mut self, item: Item) {
        let Some(slot) = self.state.table.find(item.base, POINTER_SIZE) else {
            return;
        };
        let mapping = &mut self.state.table[slot];
        if mapping.kept_pointers != 0 && !mapping.is_unreferenced() {
            mapping.kept_pointers -= 1;
            self.plan
                .references
                .push(Reference::to_pointer_of(item, slot, mapping.created_by));
        }
    }

    /// Gives up the plan's references, plans the copies back, and commits. If that leaves a transfer
    /// in flight, the emptied mappings are to be removed once it has ended.
    #[inline(always)]
    pub fn release(mut self) -> Result<Option<InFlight>> {
        let (table, references) = (&mut self.state.table, &mut self.plan.references);
        // The commonest case, for as long as it lasts: an outer construct keeps the mapping.
        let mut left = references.len();
        let is_quiet = !self.topics.has(Topics::MAPPINGS_USED);
        for item in references.iter().rev().take_while(|_| is_quiet) {
            let mapping = &mut table[item.slot];
            let is_plain = item.is_counted
                && !item
                    .kind
                    .any(MapType::ALWAYS | MapType::DELETE | MapType::HOLD);
            if !is_plain || mapping.dynamic.0 < 2 || mapping.created_by != item.created_by {
                break;
            }
            mapping.dynamic.0 -= 1;
            left -= 1;
        }
        if left != 0 {
            self.release_first(left);
        }
        self.plan.references.clear();
        self.commit().map(|(in_flight, _)| in_flight)
    }

    fn release_first(&mut self, count: usize) {
        let mut any_undecided = count < self.plan.references.len();
        for index in (0..count).rev() {
            let item = self.plan.references[index];
            let mapping = &mut self.state.table[item.slot];
            let delete = item.kind.any(MapType::DELETE);
            if mapping.created_by != item.created_by {
                continue;
            }
            if item.is_counted || delete {
                mapping.count(item.kind.any(MapType::HOLD)).decrease(delete);
            }
            let is_last = mapping.is_unreferenced();
            if is_last && mapping.emptied_by != self.id {
                mapping.emptied_by = self.id;
                self.become_last_copier(item.slot);
                self.plan.emptied.push(item.slot);
            }
            let change = match (item.is_counted, is_last) {
                (false, _) => CountChange::Unchanged,
                (true, false) => CountChange::Decremented,
                (true, true) if delete => CountChange::Reset,
                (true, true) => CountChange::DecrementedToZero,
            };
            self.report_use(item.slot, item.host_range(), item.kind, change);
            if item.is_copied_back() {
                if is_last || item.kind.any(MapType::ALWAYS) {
                    self.plan_download(item);
                    self.plan.references[index].size = 0;
                } else {
                    any_undecided = true;
                }
            }
        }
        // A member is copied if its structure, which is exited after it, turns out to go.
        if any_undecided && !self.plan.emptied.is_empty() {
            for index in (0..self.plan.references.len()).rev() {
                let item = self.plan.references[index];
                let mapping = &self.state.table[item.slot];
                if item.is_copied_back()
                    && mapping.created_by == item.created_by
                    && mapping.is_unreferenced()
                {
                    self.plan_download(item);
                }
            }
        }
        if self.has_transfer && self.plan.downloads.is_empty() && self.plan.dependencies.is_empty()
        {
            self.has_transfer = false;
            self.remove_emptied(self.id);
        }
    }

    /// With `always` the mapping may have other holders. The last of them then waits for this copy
    /// before it frees the memory.
    #[inline(always)]
    fn plan_download(&mut self, item: Reference) {
        self.become_last_copier(item.slot);
        self.plan_copy(Way::Download, item.slot, item.host_range());
    }

    /// Removes the mappings that the transaction `emptier` emptied, unless a thread has entered them since.
    #[inline(always)]
    pub fn remove_emptied(&mut self, emptier: TransactionId) {
        for position in 0..self.plan.emptied.len() {
            let slot = self.plan.emptied[position];
            let mapping = &self.state.table[slot];
            if mapping.emptied_by == emptier && mapping.is_unreferenced() {
                let is_reported =
                    self.topics.has(Topics::MAPPINGS_CHANGED) && !mapping.is_in_place();
                if is_reported {
                    self.report(DataEvent::Removed(mapping.state()));
                }
                // Another thread must not get the block before observers have heard that it is free.
                let may_reuse = !is_reported && self.state.spare_blocks.len() < MAX_SPARE_BLOCKS;
                match self.state.table.remove(slot) {
                    Storage::Small(block) if may_reuse => self.state.spare_blocks.push(block),
                    storage => self.plan.garbage.push(storage),
                }
            }
        }
        self.plan.emptied.clear();
    }
}
