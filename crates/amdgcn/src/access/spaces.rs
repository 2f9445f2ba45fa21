//! Finds the host bytes behind a flat address.

use std::sync::Arc;

use super::buffer::OUT_OF_RANGE;
use super::sums::Sums;
use super::{Purpose, Shortcut, Shortcuts, Space, Window};
use crate::{
    Access, AccessKind, DeviceMemory, Dispatch, FaultKind, PRIVATE_APERTURE, SHARED_APERTURE,
};

const RECENT: usize = 32;
const APERTURE_SIZE: u64 = 1 << 32;

fn place(pc: u64) -> usize {
    (pc / 8) as usize % RECENT
}

/// One thread's view of memory: its work-group's LDS and stacks, and the regions it has met.
pub struct Spaces {
    /// The window that an instruction used last, by a hash of its address.
    recent: [Window; RECENT],
    peeked: Window,
    pub shortcuts: Shortcuts,
    known: Vec<Window>,
    owners: Vec<Arc<dyn Send + Sync>>,
    memory: Option<Arc<dyn DeviceMemory>>,
    lds: Window,
    pub stack: Window,
    /// Holds the LDS and the stacks, and gives them the alignment that atomics need.
    storage: Vec<u64>,
    out_of_range: Box<[u64; 4]>,
    /// While they have a target, `recent` and `shortcuts` allow no access that must come after them:
    /// no read of it, and no write to global memory, which could be a release.
    sums: Sums,
}

impl Default for Spaces {
    fn default() -> Self {
        Self {
            recent: [Window::EMPTY; RECENT],
            peeked: Window::EMPTY,
            known: Vec::new(),
            owners: Vec::new(),
            memory: None,
            lds: Window::EMPTY,
            stack: Window::EMPTY,
            storage: Vec::new(),
            out_of_range: Box::default(),
            sums: Sums::default(),

            shortcuts: Shortcuts::default(),
        }
    }
}

impl Spaces {
    /// Sets up for work-groups whose waves have `lanes` lanes in all.
    pub fn attach(&mut self, dispatch: &Dispatch, lanes: usize) {
        let (lds_size, stack_size) = (dispatch.group_segment_size, dispatch.private_segment_size);
        // An odd number of cache lines, so that the same slot of each stack is in a different set.
        let stride = stack_size.next_multiple_of(64) | 64;
        let lds_words = lds_size.div_ceil(8) as usize;
        let words = lds_words
            + if stack_size == 0 {
                0
            } else {
                lanes * stride as usize / 8
            };
        if self.storage.len() < words {
            self.storage = vec![0; words];
        }
        let storage = self.storage.as_mut_ptr();
        let stacks = storage.wrapping_add(lds_words).cast();
        self.lds = Window::local(Space::Lds, SHARED_APERTURE, storage.cast(), lds_size);
        self.stack = Window::local(Space::Private, PRIVATE_APERTURE, stacks, stack_size);
        self.stack.workitem_stride = stride;
        self.memory = Some(Arc::clone(&dispatch.memory));
    }

    /// Lets go of the dispatch's memory.
    pub fn detach(&mut self) {
        self.flush_sums();
        self.forget_recent();
        self.peeked = Window::EMPTY;
        self.known.clear();
        self.owners.clear();
        self.memory = None;
    }

    pub fn forget_recent(&mut self) {
        self.recent.iter_mut().for_each(|window| window.len = 0);
        self.shortcuts.clear();
    }

    /// Whether global memory has been used since [`forget_recent`](Self::forget_recent).
    pub fn used_global_memory(&self) -> bool {
        let is_global = |window: &Window| window.len != 0 && window.space == Space::Global;
        self.recent.iter().any(is_global) || self.sums.target().is_some()
    }

    pub fn lds(&self) -> &[u64] {
        &self.storage[..self.lds.len.div_ceil(8) as usize]
    }

    /// The window that allows the access, for the instruction at `pc`.
    #[inline(always)]
    pub fn window(&mut self, pc: u64, access: Access) -> Result<&Window, Box<FaultKind>> {
        let place = place(pc);
        if !self.recent[place].allows(access) {
            self.replace(place, access)?;
        }
        Ok(&self.recent[place])
    }

    /// As [`window`](Self::window), without making way for the access.
    #[inline(always)]
    pub fn peek(&mut self, access: Access) -> Option<&Window> {
        if !self.peeked.allows(access) {
            self.peeked = self.find_allowing(access)?;
        }
        Some(&self.peeked)
    }

    #[inline(never)]
    fn replace(&mut self, place: usize, access: Access) -> Result<(), Box<FaultKind>> {
        let found = self.open(access);
        self.recent[place] = found.ok_or_else(|| self.explain(access))?;
        Ok(())
    }

    #[inline(always)]
    fn find_allowing(&mut self, access: Access) -> Option<Window> {
        self.find(access.address)
            .filter(|found| found.allows(access))
    }

    /// The window that allows the access, once any additions that must precede it have landed.
    fn open(&mut self, access: Access) -> Option<Window> {
        let mut found = self.find_allowing(access)?;
        if let Some(summed) = self.sums.target()
            && found.space == Space::Global
        {
            if access.kind == AccessKind::Read && found.start != summed.start {
                found.writable = false;
            } else {
                self.flush_sums();
            }
        }
        Some(found)
    }

    /// As [`window`](Self::window), for an addition that may be held back.
    #[inline(always)]
    pub fn window_for_sum(&mut self, pc: u64, access: Access) -> Result<&Window, Box<FaultKind>> {
        if self.sums.stand_in(pc, access).is_none() {
            let window = *self.window(pc, access)?;
            if window.space != Space::Global || !self.sums.count(pc, access.size, &window) {
                return Ok(&self.recent[place(pc)]);
            }
            // SAFETY: the window allows a write, and the sums are flushed before it is let go.
            unsafe { self.sums.gather_for(window) };
            self.forget_recent();
        }
        Ok(self
            .sums
            .stand_in(pc, access)
            .expect("they are being gathered"))
    }

    pub fn flush_sums(&mut self) {
        if self.sums.flush() {
            self.shortcuts.clear();
        }
    }

    /// Points a shortcut at the window around `address`. Returns whether that suits its purpose.
    pub fn fill_shortcut(&mut self, shortcut: Shortcut, address: u64) -> bool {
        let access = |size, kind| Access {
            address,
            size,
            kind,
        };
        let window = match shortcut.purpose {
            Purpose::Sum { marked, pc, size } => (self.sums)
                .stand_in(pc, access(size, AccessKind::Atomic))
                .copied()
                .filter(|window| window.written.is_null() != marked),
            purpose => {
                let writes = matches!(purpose, Purpose::Write { .. });
                let kind = if writes {
                    AccessKind::Write
                } else {
                    AccessKind::Read
                };
                let window = self.open(access(1, kind));
                window.filter(|window| Purpose::of(window, writes) == purpose)
            }
        };
        window
            .inspect(|window| self.shortcuts.fill(shortcut, window))
            .is_some()
    }

    /// The window in which `address` falls, or should.
    pub fn find(&mut self, address: u64) -> Option<Window> {
        match address & !(APERTURE_SIZE - 1) {
            SHARED_APERTURE => return Some(self.lds),
            PRIVATE_APERTURE => return Some(self.stack),
            OUT_OF_RANGE => {
                let host = self.out_of_range.as_mut_ptr().cast();
                return Some(Window::local(Space::Private, OUT_OF_RANGE, host, 32));
            }
            _ => {}
        }
        let after = self.known.partition_point(|known| known.start <= address);
        if let Some(known) = self.known[..after].last()
            && known.holds(address, 1)
        {
            return Some(*known);
        }
        let region = self.memory.as_ref()?.resolve(address)?;
        let window = Window::global(&region);
        self.owners.extend(region.owner);
        self.known.insert(after, window);
        Some(window)
    }

    fn explain(&self, access: Access) -> FaultKind {
        let address = access.address % APERTURE_SIZE;
        match access.address - address {
            SHARED_APERTURE => FaultKind::LdsOutOfBounds {
                access: Access { address, ..access },
                limit: self.lds.len as u32,
            },
            PRIVATE_APERTURE => FaultKind::StackOverflow {
                access: Access { address, ..access },
                limit: self.stack.len as u32,
            },
            _ => FaultKind::Memory(access),
        }
    }
}
