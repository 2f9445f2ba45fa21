//! `target update`.

use super::table::Slot;
use super::{Visit, cut_into_pieces, not_present};
use crate::abi::{Item, MapList, MapType};
use crate::failure::{Result, fail};
use crate::info::{self, Change, Direction};
use crate::transfer::{Dimension, Strided};

/// One dimension of a non-contiguous section, as compilers describe it. The last is the element.
#[derive(Clone, Copy)]
#[repr(C)]
struct Section {
    offset: usize,
    count: usize,
    /// The step times the size of what the dimension indexes, in bytes.
    stride: usize,
}

const MAX_DIMENSIONS: usize = 64;

/// Turns a compiler's description into runs of bytes, with no device side yet.
///
/// The description gives a start in elements but only the product of step and element size. The
/// element size is known for the innermost dimension alone, so the others are taken to step by 1.
fn runs_of(sections: &[Section], base: usize) -> Option<Strided> {
    let (element, sections) = sections.split_last()?;
    let (innermost, outer) = sections.split_last()?;
    let skipped: usize = outer
        .iter()
        .map(|section| section.offset.wrapping_mul(section.stride))
        .sum();
    let host = base
        .wrapping_add(skipped)
        .wrapping_add(innermost.offset.wrapping_mul(element.stride));
    let dimensions = sections
        .iter()
        .map(|&Section { count, stride, .. }| Dimension {
            count,
            host_stride: stride,
            device_stride: stride,
        });
    Strided::new(host, 0, element.stride, dimensions)
}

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
        if !(2..=MAX_DIMENSIONS).contains(&item.size) {
            fail!(
                "the compiler describes the strided section {} as having {} dimensions. \
                 Give the section a 'target update' of its own",
                item.name.quoted(),
                item.size
            );
        }
        // SAFETY: `begin` of such an item points at `size` sections.
        let sections =
            unsafe { std::slice::from_raw_parts(item.begin as *const Section, item.size) };
        let Some(mut runs) = runs_of(sections, item.base) else {
            return Ok(());
        };
        // For a member, the base is the structure's. Its own start is known if it is the only one.
        if let Some(parent) = item
            .kind
            .parent()
            .filter(|_| !item.kind.any(MapType::POINTER_AND_OBJECT))
            && list
                .items()
                .filter(|other| other.kind.parent() == Some(parent))
                .count()
                == 1
        {
            runs.host = list.item(parent).begin;
        }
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
