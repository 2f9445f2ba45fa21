//! Finds the host bytes behind a flat address.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use super::combining::Combiner;
use super::{
    DeviceMemory, InlineCache, InlineCaches, Landings, LocalMemory, PRIVATE_APERTURE, Purpose,
    SHARED_APERTURE, Space, Window,
};
use crate::machine::{Access, AccessKind, FaultKind};

const RECENT: usize = 32;
const APERTURE_SIZE: u64 = 1 << 32;

fn place(pc: u64) -> usize {
    (pc / 8) as usize % RECENT
}

/// One host thread's view of memory: that of the work-group it runs, and the regions it has met.
pub struct AddressSpace {
    /// The window that an instruction used last, by a hash of its address.
    recent: [Window; RECENT],
    peeked: Window,
    /// For the last access that ran past the end of its window. No later access may reuse it.
    padded: Window,
    pub inline_caches: InlineCaches,
    known: Vec<Window>,
    owners: Vec<Arc<dyn Send + Sync>>,
    device: Option<Arc<dyn DeviceMemory>>,
    /// Change it with [`swap_local`](Self::swap_local), which forgets the windows into it.
    pub local: LocalMemory,
    /// While it has a target, `recent` and `inline_caches` allow no access that must come after the
    /// additions: no read of the target, and no write to global memory, which could be a release.
    combiner: Combiner,
}

impl Default for AddressSpace {
    fn default() -> Self {
        Self {
            recent: [Window::EMPTY; RECENT],
            peeked: Window::EMPTY,
            padded: Window::EMPTY,
            inline_caches: InlineCaches::default(),
            known: Vec::new(),
            owners: Vec::new(),
            device: None,
            local: LocalMemory::default(),
            combiner: Combiner::default(),
        }
    }
}

impl AddressSpace {
    /// All the threads that may use `device` at once must share `landings`.
    pub fn attach(&mut self, device: &Arc<dyn DeviceMemory>, landings: &Arc<Landings>) {
        self.device = Some(Arc::clone(device));
        self.combiner.landings = Arc::clone(landings);
    }

    /// Lets go of the device's memory.
    pub fn detach(&mut self) {
        self.land_additions();
        self.forget_windows();
        self.known.clear();
        self.owners.clear();
        self.device = None;
    }

    /// Changes to another work-group. The last one's additions land, as it may go on on another thread.
    pub fn swap_local(&mut self, local: &mut LocalMemory) {
        self.land_additions();
        self.forget_windows();
        std::mem::swap(&mut self.local, local);
    }

    fn forget_windows(&mut self) {
        self.recent.iter_mut().for_each(|window| window.len = 0);
        self.peeked.len = 0;
        self.inline_caches.clear();
    }

    /// Puts all that this thread has written, and all that it has seen, before its next access.
    pub fn fence(&mut self) {
        self.land_additions();
        fence(Ordering::SeqCst);
        self.combiner.wait_for_others();
    }

    pub fn land_additions(&mut self) {
        if self.combiner.land() {
            self.inline_caches.clear();
        }
    }

    pub fn interrupt_host(&mut self) {
        self.fence();
        self.device.iter().for_each(|device| device.interrupt());
    }

    /// The window that allows the access, for the instruction at `pc`.
    #[inline(always)]
    pub fn window(&mut self, pc: u64, access: Access) -> Result<&Window, Box<FaultKind>> {
        let place = place(pc);
        match self.recent[place].allows(access) {
            true => Ok(&self.recent[place]),
            false => self.replace(place, access),
        }
    }

    /// The window that holds the access exactly. Its contents may lack additions that are held back.
    #[inline(always)]
    pub fn peek(&mut self, access: Access) -> Option<&Window> {
        if !self.peeked.allows(access) {
            self.peeked = self.find_allowing(access)?;
        }
        Some(&self.peeked)
    }

    #[inline(never)]
    fn replace(&mut self, place: usize, access: Access) -> Result<&Window, Box<FaultKind>> {
        if let Some(found) = self.open(access) {
            self.recent[place] = found;
            return Ok(&self.recent[place]);
        }
        self.padded = self.widened(access).ok_or_else(|| self.explain(access))?;
        self.land_additions();
        Ok(&self.padded)
    }

    /// Compilers update a byte or a word atomically by loading and swapping the aligned dword around
    /// it, which may run past the end of its object. The excess keeps its value.
    fn widened(&mut self, access: Access) -> Option<Window> {
        let may_be_widened = access.size == 4
            && access.address.is_multiple_of(4)
            && access.kind != AccessKind::Write;
        let window = self.find(access.address)?.padded();
        (may_be_widened && window.allows(access)).then_some(window)
    }

    #[inline(always)]
    fn find_allowing(&mut self, access: Access) -> Option<Window> {
        self.find(access.address)
            .filter(|found| found.allows(access))
    }

    /// The window that allows the access, once any additions that must precede it have landed.
    fn open(&mut self, access: Access) -> Option<Window> {
        let mut found = self.find_allowing(access)?;
        if let Some(target) = self.combiner.target()
            && found.space == Space::Global
        {
            if access.kind == AccessKind::Read && found.start != target.start {
                found.writable = false;
            } else {
                self.land_additions();
            }
        }
        Some(found)
    }

    /// As [`window`](Self::window), for an addition that may be held back.
    #[inline(always)]
    pub fn window_for_addition(
        &mut self,
        pc: u64,
        access: Access,
    ) -> Result<Window, Box<FaultKind>> {
        if let Some(buffer) = self.combiner.buffer(pc, access) {
            return Ok(*buffer);
        }
        let window = *self.window(pc, access)?;
        let is_padded = !self.recent[place(pc)].allows(access);
        if window.space != Space::Global || is_padded {
            return Ok(window);
        }
        // SAFETY: a global window that allows a write comes only once the additions have landed, and
        // they land again before it is let go.
        if unsafe { self.combiner.count(pc, access.size, &window) } {
            self.forget_windows();
        }
        Ok(window)
    }

    /// The window for an addition, if that goes to memory that no other thread sees: LDS, or the buffer of
    /// those held back.
    #[inline(always)]
    pub fn unshared_for_addition(&self, pc: u64, access: Access) -> Option<&Window> {
        let lds = Some(&self.local.lds).filter(|lds| lds.allows(access));
        lds.or_else(|| self.combiner.buffer(pc, access))
    }

    /// Points an inline cache at the window around `address`. Returns whether that suits its purpose.
    pub fn fill_inline_cache(&mut self, cache: InlineCache, address: u64) -> bool {
        let access = |size, kind| Access {
            address,
            size,
            kind,
        };
        let window = match cache.purpose {
            Purpose::Combine { pc, size } => self
                .combiner
                .buffer(pc, access(size, AccessKind::Atomic))
                .copied(),
            purpose => {
                let writes = purpose == Purpose::Write;
                let kind = if writes {
                    AccessKind::Write
                } else {
                    AccessKind::Read
                };
                let window = self.open(access(1, kind));
                window.filter(|window| Purpose::of(window, writes) == Some(purpose))
            }
        };
        window
            .inspect(|window| self.inline_caches.fill(cache, window))
            .is_some()
    }

    /// The window in which `address` falls, or should.
    pub fn find(&mut self, address: u64) -> Option<Window> {
        match address & !(APERTURE_SIZE - 1) {
            SHARED_APERTURE => return Some(self.local.lds),
            PRIVATE_APERTURE => return Some(self.local.stack),
            _ => {}
        }
        let after = self.known.partition_point(|known| known.start <= address);
        if let Some(known) = self.known[..after].last()
            && known.holds(address, 1)
        {
            return Some(*known);
        }
        let region = self.device.as_ref()?.resolve(address)?;
        let window = Window::global(&region);
        self.owners.extend(region.owner);
        let place = self
            .known
            .partition_point(|known| known.start <= window.start);
        self.known.insert(place, window);
        Some(window)
    }

    fn explain(&self, access: Access) -> FaultKind {
        let address = access.address % APERTURE_SIZE;
        match access.address - address {
            SHARED_APERTURE => FaultKind::LdsOutOfBounds {
                access: Access { address, ..access },
                limit: self.local.lds.len as u32,
            },
            PRIVATE_APERTURE => FaultKind::StackOverflow {
                access: Access { address, ..access },
                limit: self.local.stack.len as u32,
            },
            _ => FaultKind::Memory(access),
        }
    }
}
