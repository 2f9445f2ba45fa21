//! Finds the host bytes behind a flat address.

use std::ptr::null_mut;
use std::sync::Arc;

use super::buffer::OUT_OF_RANGE;
use super::sums::Sums;
use crate::{
    Access, AccessKind, DeviceMemory, Dispatch, FaultKind, PRIVATE_APERTURE, SHARED_APERTURE, check,
};

const RECENT: usize = 32;
const APERTURE_SIZE: u64 = 1 << 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Global,
    Lds,
    Private,
}

/// A range of flat addresses that is contiguous on the host.
#[derive(Clone, Copy)]
pub struct Window {
    pub start: u64,
    pub len: u64,
    host: *mut u8,
    /// As [`Region::written`](crate::Region::written).
    pub written: *mut u8,
    /// The distance between work-items' stacks; zero elsewhere.
    pub workitem_stride: u32,
    pub space: Space,
    writable: bool,
}

// SAFETY: the pointers are to device memory, which any thread may use, or to buffers of the
// `Spaces` that holds the window and moves with it.
unsafe impl Send for Window {}

impl Window {
    const EMPTY: Self = Self::local(Space::Private, 0, null_mut(), 0);

    const fn local(space: Space, start: u64, host: *mut u8, len: u32) -> Self {
        Self {
            start,
            len: len as u64,
            host,
            written: null_mut(),
            workitem_stride: 0,
            space,
            writable: true,
        }
    }

    #[inline(always)]
    pub fn holds(&self, address: u64, size: u32) -> bool {
        let offset = address.wrapping_sub(self.start);
        offset < self.len && self.len - offset >= size.into()
    }

    #[inline(always)]
    pub fn allows(&self, access: Access) -> bool {
        self.holds(access.address, access.size)
            && (self.writable || access.kind == AccessKind::Read)
    }

    /// Valid for as many bytes as the window holds from `address`.
    #[inline(always)]
    pub fn host(&self, address: u64, workitem: usize) -> *mut u8 {
        let offset = address.wrapping_sub(self.start) as usize;
        self.host
            .wrapping_add(offset + workitem * self.workitem_stride as usize)
    }
}

/// One thread's view of memory: its work-group's LDS and stacks, and the regions it has met.
pub struct Spaces {
    /// The window that an instruction used last, by a hash of its address.
    recent: [Window; RECENT],
    known: Vec<Window>,
    owners: Vec<Arc<dyn Send + Sync>>,
    memory: Option<Arc<dyn DeviceMemory>>,
    lds: Window,
    stack: Window,
    /// Holds the LDS and the stacks, and gives them the alignment that atomics need.
    storage: Vec<u64>,
    out_of_range: Box<[u64; 4]>,
    sums: Sums,
    /// The longest region for which scanning all the marks is cheap beside the dispatch.
    scan_limit: u64,
    /// The window that `sums` are bound for. While there is one, `recent` allows no access that must
    /// come after them: no read of it, and no write to global memory, which could be a release.
    summed: Option<Window>,
}

impl Default for Spaces {
    fn default() -> Self {
        Self {
            recent: [Window::EMPTY; RECENT],
            known: Vec::new(),
            owners: Vec::new(),
            memory: None,
            lds: Window::EMPTY,
            stack: Window::EMPTY,
            storage: Vec::new(),
            out_of_range: Box::default(),
            sums: Sums::default(),
            scan_limit: 0,
            summed: None,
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
        let workitems = dispatch
            .grid_size
            .map(u64::from)
            .into_iter()
            .fold(1, u64::saturating_mul);
        self.scan_limit = if dispatch.options.check {
            workitems.saturating_mul(64)
        } else {
            0
        };
        self.memory = Some(Arc::clone(&dispatch.memory));
    }

    /// Lets go of the dispatch's memory.
    pub fn detach(&mut self) {
        self.flush_sums();
        self.forget_recent();
        self.known.clear();
        self.owners.clear();
        self.memory = None;
    }

    pub fn forget_recent(&mut self) {
        self.recent.iter_mut().for_each(|window| window.len = 0);
    }

    /// Whether global memory has been used since [`forget_recent`](Self::forget_recent).
    pub fn used_global_memory(&self) -> bool {
        let is_global = |window: &Window| window.len != 0 && window.space == Space::Global;
        self.recent.iter().any(is_global)
    }

    pub fn lds(&self) -> &[u64] {
        &self.storage[..self.lds.len.div_ceil(8) as usize]
    }

    /// The window that allows the access, for the instruction at `pc`.
    #[inline(always)]
    pub fn window(&mut self, pc: u64, access: Access) -> Result<&Window, Box<FaultKind>> {
        let place = (pc / 8) as usize % RECENT;
        if !self.recent[place].allows(access) {
            self.replace(place, access)?;
        }
        Ok(&self.recent[place])
    }

    #[inline(never)]
    fn replace(&mut self, place: usize, access: Access) -> Result<(), Box<FaultKind>> {
        let mut found = self.find(access.address).unwrap_or(Window::EMPTY);
        if !found.allows(access) {
            return Err(Box::new(self.explain(access)));
        }
        if let Some(summed) = self.summed
            && found.space == Space::Global
        {
            if access.kind == AccessKind::Read && found.start != summed.start {
                found.writable = false;
            } else {
                self.flush_sums();
            }
        }
        self.recent[place] = found;
        Ok(())
    }

    /// Where the instruction at `pc` may gather additions to global memory, if `access` is one.
    #[inline(always)]
    pub fn sums(&mut self, pc: u64, access: Access) -> Option<(Window, &mut Sums)> {
        if self.sums.source != (pc, access.size)
            || !self.summed.is_some_and(|window| window.allows(access))
        {
            let is_fit = |window: &Window| window.space == Space::Global && window.allows(access);
            let window = self.find(access.address).filter(is_fit)?;
            self.flush_sums();
            self.forget_recent();
            (self.sums.source, self.summed) = ((pc, access.size), Some(window));
        }
        Some((self.summed?, &mut self.sums))
    }

    pub fn flush_sums(&mut self) {
        if self.summed.take().is_some() {
            self.sums.flush();
        }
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
        let mut window = Window {
            start: region.start,
            len: region.len,
            host: region.host,
            written: region.written,
            workitem_stride: 0,
            space: Space::Global,
            writable: region.writable,
        };
        // Nothing becomes unwritten under a kernel, so one scan can spare every later check.
        if window.len <= self.scan_limit && check::is_wholly_written(&window) {
            window.written = null_mut();
        }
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
