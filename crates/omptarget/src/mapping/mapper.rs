//! User-defined mappers. They are the program's own code, so they run before the table is locked.

use std::ops::Range;

use crate::abi::{Item, MapList, MapType};

/// The items that a construct's mappers stand for. Its address is the mappers' handle.
#[derive(Default)]
pub struct Components {
    items: Vec<Item>,
    /// For each item of the list, its components.
    ranges: Vec<Range<usize>>,
    /// Where the running mapper's components start.
    first: usize,
    inherited: u64,
    /// The latest member of the running mapper's array that is copied.
    last_copied: Option<usize>,
}

impl Components {
    /// Runs the list's mappers.
    #[inline]
    pub fn expand(&mut self, list: &MapList) {
        self.items.clear();
        self.ranges.clear();
        if list.has_mappers() {
            self.run_mappers(list);
        }
    }

    #[cold]
    fn run_mappers(&mut self, list: &MapList) {
        for (index, item) in list.items().enumerate() {
            (self.first, self.last_copied) = (self.items.len(), None);
            // Compilers pass the modifiers on to an array as a whole, but not to what is in it.
            self.inherited =
                item.kind.0 & (MapType::ALWAYS | MapType::DELETE | MapType::HOLD | MapType::CLOSE);
            if let Some(mapper) = list.mapper(index) {
                let handle = std::ptr::from_mut(self).cast();
                // SAFETY: a compiler's mapper, called on the item that it was given for.
                unsafe {
                    mapper(
                        handle,
                        item.base,
                        item.begin,
                        item.size as i64,
                        item.kind.0,
                        item.name,
                    )
                };
            }
            if let Some(head) = self.items.get_mut(self.first) {
                head.kind.0 |= item.kind.0 & MapType::PRESENT;
                if head.kind.parent().is_none() && !item.kind.any(MapType::POINTER_AND_OBJECT) {
                    head.kind.0 |= item.kind.0 & MapType::MEMBER_OF;
                }
            }
            self.ranges.push(self.first..self.items.len());
        }
    }

    /// Takes a component. The members of a long array's elements change no count, so those that
    /// are not copied are dropped, and those that touch become one.
    #[inline]
    pub fn push(&mut self, mut item: Item) {
        const ENOUGH_TO_SHOW: usize = 8;
        item.kind.0 |= self.inherited;
        let lies_in = |array: &Item| {
            array.begin <= item.begin
                && item.begin.saturating_add(item.size) <= array.begin.wrapping_add(array.size)
        };
        let is_plain_member = item.kind.any(MapType::MEMBER_OF)
            && !item
                .kind
                .any(MapType::POINTER_AND_OBJECT | MapType::ATTACH | MapType::DELETE);
        if is_plain_member && self.count() >= ENOUGH_TO_SHOW && lies_in(&self.items[self.first]) {
            if !item.kind.any(MapType::TO | MapType::FROM) {
                return;
            }
            if let Some(last) = self.last_copied.map(|position| &mut self.items[position])
                && last.begin + last.size == item.begin
                && (last.kind.0 ^ item.kind.0) & !(MapType::MEMBER_OF | MapType::IMPLICIT) == 0
            {
                last.size += item.size;
                return;
            }
            self.last_copied = Some(self.items.len());
        }
        self.items.push(item);
    }

    /// What the running mapper adds to its MEMBER_OF fields. Those have 16 bits, and must not
    /// wrap round to "no member" in a long array.
    pub fn count(&self) -> usize {
        (self.items.len() - self.first).min(0x4000)
    }

    pub fn capacity(&self) -> usize {
        self.items.capacity()
    }

    /// The positions of the components of the list's item `index`.
    pub(super) fn of(&self, index: usize) -> Range<usize> {
        self.ranges[index].clone()
    }

    pub(super) fn items(&self) -> &[Item] {
        &self.items
    }
}
