//! `target update`.

use super::table::Slot;
use super::{Visit, cut_into_pieces, not_present, section};
use crate::abi::{Item, MapList, MapType};
use crate::failure::{Result, fail};
use crate::info::{self, Change, Direction};

fn directions(kind: MapType) -> impl Iterator<Item = Direction> {
    let both = [
        (MapType::TO, Direction::ToDevice),
        (MapType::FROM, Direction::ToHost),
    ];
    both.into_iter()
        .filter(move |(bit, _)| kind.any(*bit))
        .map(|(_, direction)| direction)
}

impl Visit<'_> {
    #[inline]
    pub fn update(&mut self, list: &MapList) -> Result {
        for (index, item) in list.items().enumerate() {
            if list.mapper(index).is_some() {
                for position in self.plan.components.of(index) {
                    self.update_contiguous(self.plan.components.items()[position])?;
                }
            } else if item.kind.any(MapType::NON_CONTIGUOUS) {
                self.update_strided(list, item)?;
            } else {
                self.update_contiguous(item)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn update_contiguous(&mut self, item: Item) -> Result {
        if item
            .kind
            .any(MapType::LITERAL | MapType::PRIVATE | MapType::ATTACH)
        {
            return Ok(());
        }
        let Some(slot) = self.state.table.find(item.begin, item.size) else {
            if item.kind.any(MapType::PRESENT) && !self.unified {
                return Err(not_present(item, "motion"));
            }
            return Ok(());
        };
        self.meet_for_update(slot, item);
        if item.kind.any(MapType::TO) && item.size != 0 {
            let range = self.announce_copy(Direction::ToDevice, slot, item.begin, item.size);
            cut_into_pieces(
                &self.state.table[slot],
                range,
                Direction::ToDevice,
                false,
                &mut self.plan.uploads,
            );
        }
        if item.kind.any(MapType::FROM) && item.size != 0 {
            let range = self.announce_copy(Direction::ToHost, slot, item.begin, item.size);
            cut_into_pieces(
                &self.state.table[slot],
                range,
                Direction::ToHost,
                false,
                &mut self.plan.downloads,
            );
        }
        Ok(())
    }

    #[inline]
    fn meet_for_update(&mut self, slot: Slot, item: Item) {
        self.meet(slot);
        if self.info.wants(info::MAPPING_EXISTS) {
            self.info
                .exists(&self.state.table[slot], item, Change::Suppressed);
        }
    }

    #[inline(never)]
    fn update_strided(&mut self, list: &MapList, item: Item) -> Result {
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
        let Some(mut runs) = section::runs_of(list, item)? else {
            return Ok(());
        };
        let whole = Item {
            begin: runs.host,
            size: runs.host_extent(),
            ..item
        };
        let table = &mut self.state.table;
        match table.find(whole.begin, whole.size) {
            Some(slot)
                if table[slot].attachments.is_empty() && !self.info.wants(info::TRANSFER) =>
            {
                self.meet_for_update(slot, whole);
                runs.device = self.state.table[slot].translate(runs.host);
                runs.name = self.state.table[slot].name;
                self.plan
                    .strided
                    .extend(directions(item.kind).map(|direction| (direction, runs.clone())));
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
