//! A range of GPU addresses, and the host memory behind it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};

use super::{PAGE, racy};
use crate::Agent;
use crate::fences::Fences;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Unused,
    Allocation,
    Image,
    /// A view of the program's own memory.
    Lock,
    /// The mapping still describes what it held.
    Freed,
}

/// Mappings are reused but never freed, so that threads can look at them without a lock.
#[derive(Default)]
pub struct Mapping {
    state: AtomicU8,
    locked: AtomicBool,
    writable: AtomicBool,
    exact: AtomicBool,
    cached: AtomicBool,
    device_only: AtomicBool,
    owner: AtomicU8,
    /// Copies and kernels that are using it.
    users: AtomicU32,
    /// Copies and kernels that have ever used it.
    pub(super) uses: AtomicU64,
    start: AtomicU64,
    size: AtomicU64,
    host: AtomicUsize,
    shadow: AtomicUsize,
    /// How many of the first bytes are known to have been written.
    written_prefix: AtomicUsize,
    /// The set of agents with access.
    pub access: AtomicU64,
    pub(crate) fences: Fences,
}

/// What a mapping is to hold.
pub struct Description {
    pub state: State,
    pub start: u64,
    pub size: u64,
    /// The host address of the bytes at `start`.
    pub host: usize,
    /// The host address of the shadow memory, or 0. It has a byte for each byte, 0 until that is written.
    pub shadow: usize,
    /// The index of the agent whose memory it is.
    pub owner: usize,
    /// The set of agents with access.
    pub access: u64,
    pub writable: bool,
    /// Whether kernels are kept from the rest of the last page, which a card would let them use.
    pub exact: bool,
    /// Whether its owner caches it, so that copies and kernels need fences between them.
    pub cached: bool,
    /// Whether the CPU cannot touch it.
    pub device_only: bool,
}

impl Mapping {
    /// # Safety
    ///
    /// `host` and `shadow` must be valid for `size` bytes, rounded up to pages unless `exact`,
    /// until the mapping has been closed and is no longer [in use](Self::is_in_use).
    pub unsafe fn open(&self, description: Description) {
        self.start.store(description.start, Relaxed);
        self.size.store(description.size, Relaxed);
        self.host.store(description.host, Relaxed);
        self.shadow.store(description.shadow, Relaxed);
        self.written_prefix.store(0, Relaxed);
        self.owner.store(description.owner as u8, Relaxed);
        self.access.store(description.access, Relaxed);
        self.writable.store(description.writable, Relaxed);
        self.exact.store(description.exact, Relaxed);
        self.cached.store(description.cached, Relaxed);
        self.device_only.store(description.device_only, Relaxed);
        self.locked.store(description.state == State::Lock, Relaxed);
        self.fences.clear();
        self.state.store(description.state as u8, Release);
    }

    pub fn close(&self) {
        self.state.store(State::Freed as u8, SeqCst);
    }

    #[inline]
    pub fn state(&self) -> State {
        match self.state.load(Acquire) {
            0 => State::Unused,
            1 => State::Allocation,
            2 => State::Image,
            3 => State::Lock,
            _ => State::Freed,
        }
    }

    #[inline]
    pub fn is_live(&self) -> bool {
        (State::Allocation as u8..=State::Lock as u8).contains(&self.state.load(SeqCst))
    }

    #[inline]
    pub fn start(&self) -> u64 {
        self.start.load(Relaxed)
    }

    #[inline]
    pub fn size(&self) -> u64 {
        self.size.load(Relaxed)
    }

    /// How many bytes a kernel may access.
    pub(crate) fn reach(&self) -> u64 {
        match self.exact.load(Relaxed) {
            true => self.size(),
            false => self.size().next_multiple_of(PAGE),
        }
    }

    /// The host address of the bytes at [`start`](Self::start).
    #[inline]
    pub fn host(&self) -> usize {
        self.host.load(Relaxed)
    }

    /// The index of the agent whose memory it is.
    #[inline]
    pub fn owner(&self) -> usize {
        self.owner.load(Relaxed).into()
    }

    #[inline]
    pub fn is_on_host(&self) -> bool {
        self.owner() == 0
    }

    /// Whether it is, or was, a view of the program's own memory.
    pub fn is_locked(&self) -> bool {
        self.locked.load(Relaxed)
    }

    #[inline]
    pub fn is_writable(&self) -> bool {
        self.writable.load(Relaxed)
    }

    pub(crate) fn is_device_only(&self) -> bool {
        self.device_only.load(Relaxed)
    }

    pub(crate) fn is_cached(&self) -> bool {
        self.cached.load(Relaxed)
    }

    #[inline]
    pub fn admits(&self, agent: &Agent) -> bool {
        self.access.load(Relaxed) & agent.bit() != 0
    }

    pub fn lease(&'static self) -> Lease {
        self.users.fetch_add(1, SeqCst);
        if !self.shadow().is_null() {
            self.uses.fetch_add(1, Relaxed);
        }
        Lease(self)
    }

    pub fn is_in_use(&self) -> bool {
        self.users.load(SeqCst) != 0
    }

    /// The shadow memory, or null if none is kept.
    #[inline]
    pub(crate) fn shadow(&self) -> *mut u8 {
        self.shadow.load(Relaxed) as *mut u8
    }

    /// As [`shadow`](Self::shadow), but null too if every byte has been written, which spares a
    /// kernel all its checks.
    pub(crate) fn shadow_unless_all_written(&self) -> *mut u8 {
        let (shadow, size) = (self.shadow(), self.size() as usize);
        if shadow.is_null() {
            return shadow;
        }
        let start = self.written_prefix.load(Relaxed);
        // SAFETY: the shadow is as long as the allocation.
        let unwritten = unsafe { racy::find_even(shadow.add(start), size - start) };
        let known = unwritten.map_or(size, |offset| start + offset);
        _ = (self.written_prefix).compare_exchange(start, known, Relaxed, Relaxed);
        unwritten.map_or(std::ptr::null_mut(), |_| shadow)
    }

    /// Bytes that were never written may have been copied in.
    pub(crate) fn forget_written_prefix(&self) {
        self.written_prefix.store(0, Relaxed);
    }

    /// Where `address` lies in what the mapping holds or held.
    pub fn locate(&self, address: u64) -> String {
        let what = if self.is_locked() {
            "of locked host memory".to_owned()
        } else if self.state() == State::Image {
            "of a loaded image".to_owned()
        } else if self.is_on_host() {
            "from a host pool".to_owned()
        } else {
            format!("allocated on GPU {}", self.owner() - 1)
        };
        let offset = address.wrapping_sub(self.start()) as i64;
        format!("at offset {offset} of {} bytes {what}", self.size())
    }
}

/// Keeps a mapping's memory from being released until this is dropped.
pub struct Lease(pub &'static Mapping);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.users.fetch_sub(1, SeqCst);
    }
}
