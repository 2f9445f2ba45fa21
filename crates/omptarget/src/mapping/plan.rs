//! What a construct decides under the table's lock, and carries out after it.

use std::ops::Range;

use super::mapper::Components;
use super::table::{Attachment, Mapping, POINTER_SIZE, Slot, Storage, TransactionId};
use crate::abi::{Item, MapType};
use crate::copy::{Piece, Source, Strided, Way};

/// It is reused, so that a warm construct allocates nothing.
#[derive(Default)]
pub struct Plan {
    pub(super) components: Components,
    /// The items that the construct has entered, or is about to exit.
    pub(super) references: Vec<Reference>,
    pub(super) unresolved: Vec<Unresolved>,
    pub(super) attach_items: Vec<Item>,
    /// Host ranges to upload. They become pieces once all attached pointers are known.
    pub(super) wanted: Vec<(Slot, Range<usize>)>,
    pub(super) uploads: Vec<Piece>,
    pub(super) downloads: Vec<Piece>,
    pub(super) strided: Vec<(Way, Strided)>,
    /// The other transactions whose copies must finish before ours start.
    pub(super) dependencies: Vec<TransactionId>,
    /// The mappings whose counts the construct has brought to zero.
    pub(super) emptied: Vec<Slot>,
    /// Memory to free once the lock is released.
    pub(super) garbage: Vec<Storage>,
}

impl Plan {
    /// Whether some construct has made it too large to keep.
    pub fn is_bloated(&self) -> bool {
        const KEPT_ITEMS: usize = 1 << 20;
        self.components.capacity() + self.uploads.capacity() + self.downloads.capacity()
            > KEPT_ITEMS
    }

    /// An empty list for [`Copier::start_strided`](crate::copy::Copier::start_strided) to work in.
    pub fn spare_pieces(&mut self) -> &mut Vec<Piece> {
        &mut self.uploads
    }
}

/// A list item's hold on its mapping.
#[derive(Clone, Copy)]
pub(super) struct Reference {
    pub begin: usize,
    pub size: usize,
    pub kind: MapType,
    /// With `slot`, identifies the mapping even if another thread deletes it.
    pub created_by: TransactionId,
    pub slot: Slot,
    /// False for a member, which its structure's count covers.
    pub is_counted: bool,
    /// Whether it is the pointer of a pointer-and-object item.
    pub is_pointer: bool,
}

impl Reference {
    #[inline]
    pub fn new(item: Item, slot: Slot, created_by: TransactionId, is_counted: bool) -> Self {
        Self {
            begin: item.begin,
            size: item.size,
            kind: item.kind,
            created_by,
            slot,
            is_counted,
            is_pointer: false,
        }
    }

    /// The pointer of a pointer-and-object item, which is counted but never copied or deleted.
    pub fn to_pointer_of(item: Item, slot: Slot, created_by: TransactionId) -> Self {
        Self {
            begin: item.base,
            size: POINTER_SIZE,
            kind: MapType(item.kind.0 & MapType::HOLD),
            is_pointer: true,
            ..Self::new(item, slot, created_by, true)
        }
    }

    pub fn is_copied_back(&self) -> bool {
        self.kind.any(MapType::FROM) && self.size != 0
    }

    pub fn host_range(&self) -> Range<usize> {
        self.begin..self.begin.saturating_add(self.size)
    }
}

/// An item that takes more than a count and a translation, so that its kernel argument is not yet known.
#[derive(Clone, Copy)]
pub struct Unresolved {
    /// Its position in the list.
    pub index: usize,
    /// Its position among the kernel's arguments, if it is one.
    pub argument: usize,
    /// The device address of its `begin`, or 0 if that has to be looked up.
    pub translated: u64,
}

/// Cuts a copy around attached pointers: the device gets their device values, and the host's
/// are left alone. With `is_new`, the mapping's other bytes hold nothing yet.
#[inline(always)]
pub(super) fn cut_into_pieces(
    mapping: &Mapping,
    range: Range<usize>,
    way: Way,
    is_new: bool,
    pieces: &mut Vec<Piece>,
) {
    let mut push = |host: Range<usize>, source| {
        let offset = host.start - mapping.begin;
        let is_unused = is_new || offset == 0;
        pieces.push(Piece {
            device: mapping.translate(host.start),
            size: host.len(),
            source,
            allocation: mapping.allocation(),
            unused_before: if is_unused {
                offset + mapping.padding as usize
            } else {
                0
            },
            name: mapping.name,
        });
    };
    let mut next = range.start;
    if !mapping.attachments.is_empty() {
        std::hint::cold_path();
        for &Attachment {
            pointer,
            device_value,
        } in mapping.attachments_in(&range)
        {
            if next < pointer {
                push(next..pointer, Source::Host(next));
            }
            next = pointer + POINTER_SIZE;
            if way == Way::Upload {
                push(pointer..next, Source::Pointer(device_value));
            }
        }
    }
    if next < range.end {
        push(next..range.end, Source::Host(next));
    }
}
