//! `target update`.

use omprtl_amdgpu::Result;
use omprtl_amdgpu::events::{CountChange, Topics};

use super::section::{self, Compiler};
use super::table::Slot;
use super::transaction::{Transaction, not_present};
use crate::abi::{Item, MapList, MapType};
use crate::copy::Way;
use crate::diagnostics::fail;

impl Transaction<'_> {
    /// `compiler` is given if [`section::needs_compiler`] says so.
    #[inline]
    pub fn update(&mut self, list: &MapList, compiler: Option<Compiler>) -> Result {
        for (index, item) in list.items().enumerate() {
            if let Some(compiler) = compiler {
                if item.kind.any(MapType::NON_CONTIGUOUS) && list.mapper(index).is_none() {
                    self.update_strided(list, item, compiler)?;
                    continue;
                }
                if self.has_own_copy(item.begin) {
                    section::check_has_no_dropped_step(item, compiler)?;
                }
            }
            if list.mapper(index).is_none() {
                self.update_contiguous(item)?;
                continue;
            }
            for position in self.plan.components.of(index) {
                self.update_contiguous(self.plan.components.items()[position])?;
            }
        }
        Ok(())
    }

    fn has_own_copy(&mut self, address: usize) -> bool {
        let table = &mut self.state.table;
        table
            .find(address, 0)
            .is_some_and(|slot| !table[slot].is_in_place())
    }

    /// An item that is not mapped is ignored.
    #[inline(always)]
    fn update_contiguous(&mut self, item: Item) -> Result {
        if item
            .kind
            .any(MapType::LITERAL | MapType::PRIVATE | MapType::ATTACH)
        {
            return Ok(());
        }
        let Some(slot) = self.state.table.find(item.begin, item.size) else {
            if item.kind.any(MapType::PRESENT) && !self.state.is_unified() {
                return Err(not_present(item, "motion"));
            }
            return Ok(());
        };
        self.use_for_update(slot, item);
        if item.kind.any(MapType::TO) && item.size != 0 {
            self.plan_copy(Way::Upload, slot, item.host_range());
        }
        if item.kind.any(MapType::FROM) && item.size != 0 {
            self.plan_copy(Way::Download, slot, item.host_range());
        }
        Ok(())
    }

    #[inline(always)]
    fn use_for_update(&mut self, slot: Slot, item: Item) {
        self.depend_on(slot);
        self.report_use(slot, item.host_range(), item.kind, CountChange::Unchanged);
    }

    #[inline(never)]
    fn update_strided(&mut self, list: &MapList, item: Item, compiler: Compiler) -> Result {
        // Whatever the section is, nothing moves.
        let is_through_pointer = item.kind.any(MapType::POINTER_AND_OBJECT);
        if self.state.is_unified() && !is_through_pointer && !self.has_own_copy(item.base) {
            return Ok(());
        }
        // For a member, clang 16 to 19 put the description where the structure's start belongs.
        if let Some(parent) = item.kind.parent()
            && self.state.table.find(list.item(parent).begin, 0).is_none()
            && self.state.table.find(item.base, 0).is_some()
        {
            fail!(
                "this compiler garbles a non-contiguous section of a member, such as {}. Update it through a \
                 pointer to the member, or build with clang 22",
                item.name.quoted()
            );
        }
        let Some((mut runs, is_start_certain)) = section::runs_of(list, item, compiler)? else {
            return Ok(());
        };
        let whole = Item {
            begin: runs.host,
            size: runs.host_extent(),
            ..item
        };
        let table = &mut self.state.table;
        let holder = table.find(whole.begin, whole.size);
        // A start that was multiplied by a step is the likely reason for leaving the array's mapping.
        let array = table
            .find(item.base, 0)
            .or_else(|| table.lookup(whole.begin, whole.size).touched());
        if !is_start_certain && holder != array {
            return Err(section::in_doubt(
                item,
                "where it starts, and it would reach past its mapping",
            ));
        }
        match holder {
            Some(slot) if table[slot].is_in_place() => {}
            Some(slot)
                if table[slot].attachments.is_empty() && !self.topics.has(Topics::COPIES) =>
            {
                (runs.device, runs.name) = (table[slot].translate(runs.host), table[slot].name);
                self.use_for_update(slot, whole);
                for (bit, way) in [(MapType::TO, Way::Upload), (MapType::FROM, Way::Download)] {
                    if item.kind.any(bit) {
                        self.plan.strided.push((way, runs.clone()));
                    }
                }
            }
            _ => {
                for (begin, _) in runs.starts() {
                    self.update_contiguous(Item {
                        begin,
                        size: runs.width,
                        ..item
                    })?;
                }
            }
        }
        Ok(())
    }
}
