//! A page table, read without a lock.

use std::alloc::{Layout, alloc_zeroed, handle_alloc_error};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use super::{HUGE_PAGE, PAGE};

/// Two levels of this size index the huge pages of a 47-bit address space.
const LEVEL: usize = 1 << 13;
const PAGES_IN_HUGE_PAGE: usize = (HUGE_PAGE / PAGE) as usize;

/// Finds the `T` that was mapped at an address. Its tables are never freed.
pub struct AddressSpace<T: 'static>([Link<[HugePage<T>; LEVEL]>; LEVEL]);

struct HugePage<T: 'static> {
    /// Set if one mapping covers all of it.
    whole: Link<T>,
    pages: Link<[Link<T>; PAGES_IN_HUGE_PAGE]>,
}

/// Null, or something that is never freed.
struct Link<T: 'static>(AtomicPtr<T>);

impl<T> Link<T> {
    #[inline(always)]
    fn get(&self) -> Option<&'static T> {
        // SAFETY: only `set` and `table` store here, and what they store lives for ever.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    fn set(&self, target: Option<&'static T>) {
        let target = target.map_or(null_mut(), |target| std::ptr::from_ref(target).cast_mut());
        self.0.store(target, Release);
    }

    /// The table that this leads to, which is made if need be.
    ///
    /// # Safety
    ///
    /// A `T` must consist of links alone, so that zeroed memory is an empty one.
    unsafe fn table(&self) -> &'static T {
        loop {
            if let Some(table) = self.get() {
                return table;
            }
            // SAFETY: no table has a size of 0.
            let table = unsafe { alloc_zeroed(Layout::new::<T>()) }.cast::<T>();
            if table.is_null() {
                handle_alloc_error(Layout::new::<T>());
            }
            if (self.0.compare_exchange(null_mut(), table, AcqRel, Acquire)).is_err() {
                // SAFETY: it was allocated as a box is, and no other thread has seen it.
                drop(unsafe { Box::from_raw(table) });
            }
        }
    }
}

impl<T: Sync> AddressSpace<T> {
    /// The first address that cannot be mapped.
    pub const END: u64 = (LEVEL * LEVEL) as u64 * HUGE_PAGE;

    pub const fn new() -> Self {
        Self([const { Link(AtomicPtr::new(null_mut())) }; _])
    }

    /// Safe in a signal handler.
    #[inline(always)]
    pub fn at(&self, address: u64) -> Option<&'static T> {
        let number = (address / HUGE_PAGE) as usize;
        let huge_page = &self.0.get(number / LEVEL)?.get()?[number % LEVEL];
        let page = (address / PAGE) as usize % PAGES_IN_HUGE_PAGE;
        (huge_page.whole.get()).or_else(|| huge_page.pages.get()?[page].get())
    }

    /// `range` must be whole pages below [`END`](Self::END), none of which is mapped.
    pub fn map(&self, range: Range<u64>, target: &'static T) {
        self.set(range, Some(target));
    }

    /// `range` must be one that was mapped.
    pub fn unmap(&self, range: Range<u64>) {
        self.set(range, None);
    }

    fn set(&self, range: Range<u64>, target: Option<&'static T>) {
        let mut address = range.start;
        while address < range.end {
            let number = (address / HUGE_PAGE) as usize;
            // SAFETY: a level consists of links.
            let huge_page = &unsafe { self.0[number / LEVEL].table() }[number % LEVEL];
            if address.is_multiple_of(HUGE_PAGE) && range.end - address >= HUGE_PAGE {
                huge_page.whole.set(target);
                address += HUGE_PAGE;
            } else {
                // SAFETY: so does a table of pages.
                let pages = unsafe { huge_page.pages.table() };
                pages[(address / PAGE) as usize % PAGES_IN_HUGE_PAGE].set(target);
                address += PAGE;
            }
        }
    }
}

impl<T: Sync> Default for AddressSpace<T> {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_found_to_its_edges_and_no_further() {
        static SPACE: AddressSpace<u8> = AddressSpace::new();
        // Small pages, then huge ones on both sides of a level's end, then small ones again.
        let border = LEVEL as u64 * HUGE_PAGE;
        let range = border - HUGE_PAGE - PAGE..border + HUGE_PAGE + 2 * PAGE;
        SPACE.map(range.clone(), &1);
        SPACE.map(range.end..range.end + PAGE, &2);
        let probes = [
            range.start - 1,
            range.start,
            border - 1,
            border,
            range.end - 1,
            range.end,
        ];
        let found = || probes.map(|address| SPACE.at(address).map_or(0, |&number| number));
        assert_eq!(found(), [0, 1, 1, 1, 1, 2]);
        SPACE.unmap(range);
        assert_eq!(found(), [0, 0, 0, 0, 0, 2]);
        assert_eq!(SPACE.at(AddressSpace::<u8>::END + border), None);
    }
}
