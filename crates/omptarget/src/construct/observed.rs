//! The events of a construct that only tools want.

use omprtl_amdgpu::events::{self, Direction, Event, MappedItem, Operation, Stage, Topics};
use omprtl_amdgpu::{Clauses, Result};

use super::Construct;
use crate::abi::{Item, MapList, MapType};
use crate::copy::Strided;

impl Construct {
    /// Call it while the construct's items are mapped.
    #[inline(always)]
    pub(super) fn announce_map_list(&self, list: &MapList) {
        #[cold]
        fn emit(construct: &Construct, list: &MapList) {
            let is_listed = |&(index, item): &(usize, Item)| {
                let moves_data = item.kind.any(MapType::TO | MapType::FROM);
                // Compilers add an item that spans a structure's members, and one for `use_device_ptr`.
                let spans_members =
                    index + 1 < list.len() && list.item(index + 1).kind.parent() == Some(index);
                let is_question = item.kind.any(MapType::RETURN_PARAMETER) && item.size == 0;
                !item
                    .kind
                    .any(MapType::LITERAL | MapType::PRIVATE | MapType::ATTACH)
                    && !is_question
                    && (moves_data || !spans_members)
            };
            let describe = |(_, item): (usize, Item)| MappedItem {
                host: item.host_range(),
                device: construct.device.data.translate(item.begin).unwrap_or(0),
                is_to: item.kind.any(MapType::TO),
                is_from: item.kind.any(MapType::FROM),
                is_deleted: item.kind.any(MapType::DELETE),
                is_implicit: item.kind.any(MapType::IMPLICIT),
            };
            let items: Vec<_> = list
                .items()
                .enumerate()
                .filter(is_listed)
                .map(describe)
                .collect();
            if !items.is_empty() {
                events::emit(&Event::MapList(&items));
            }
        }
        if events::wanted().has(Topics::MAP_LISTS) {
            emit(self, list);
        }
    }

    /// Tells of what is private to the kernel, once the copies have been made.
    #[cold]
    pub(super) fn announce_private_copies(&self, privates: &[(usize, Item)]) {
        for (position, item) in privates {
            let offset = item.begin.wrapping_sub(item.base) as u64;
            events::operation(self.device.number, || Operation::PrivateCopy {
                host: item.host_range(),
                address: self.arguments.words[*position].wrapping_add(offset),
                is_initialized: item.kind.any(MapType::TO) && item.size != 0,
            });
        }
    }

    /// Tells of a launch, before and after it.
    #[cold]
    pub(super) fn observe_launch(
        &mut self,
        list: &MapList,
        clauses: &Clauses,
        launch: impl FnOnce(&mut Self) -> Result,
    ) -> Result {
        self.reach(Stage::Launching);
        self.announce_map_list(list);
        let teams = match clauses.teams {
            // There is no `teams` construct.
            [u32::MAX, ..] => 1,
            [x, y, z] => x.saturating_mul(y.max(1)).saturating_mul(z.max(1)),
        };
        events::operation(self.device.number, || Operation::Submitting { teams });
        launch(self)?;
        events::operation(self.device.number, || Operation::Submitted);
        Ok(())
    }
}

/// Tells of a routine's copies, which are one transfer until the routine has finished.
#[cold]
pub(super) fn announce_peer_copies(from_device: u32, to_device: u32, runs: &Strided) {
    for (from, to) in runs.starts() {
        let (from, size) = (from as u64, runs.width);
        events::operation(from_device, || Operation::PeerCopy {
            from,
            to,
            to_device,
            size,
        });
    }
    events::emit(&Event::Transfer {
        direction: Direction::BetweenDevices,
        addresses: 0..u64::MAX,
        is_done: false,
    });
}
