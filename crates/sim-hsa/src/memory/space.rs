//! The device address space: power-of-two slots, found from an address without a lock.
//!
//! Slots and the memory behind them are recycled but never unmapped, so a kernel that outlives an
//! allocation cannot harm the host.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};

use crate::work::Fences;

pub const PAGE: u64 = 4096;
const CHUNK_BITS: u32 = 21;
const CHUNK: usize = 1 << CHUNK_BITS;
/// Two levels of this many bits index the chunks of a 47-bit address space.
const LEVEL_BITS: u32 = 13;
/// How many bytes of large freed slots stay committed, to spare the next user the page faults.
const KEPT_BYTES_LIMIT: u64 = 512 << 20;

/// What lies behind a slot's addresses.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Backing {
    /// Memory at another host address. A CPU access to the slot's own addresses faults.
    Hidden,
    /// Memory at the same address for the CPU and the GPUs.
    Shared,
    /// The program's own memory, locked.
    Borrowed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Unused,
    Allocation,
    Image,
    Lock,
    /// The slot still describes what it held.
    Freed,
}

/// A range of device addresses, and the allocation in it.
pub struct Slot {
    base: u64,
    bits: u32,
    pub backing: Backing,
    /// The host address of the slot's own memory, if it has any.
    storage: usize,
    /// The host address of the map of written bytes, or 0.
    shadow: usize,
    /// How many of the first bytes are known to have been written.
    pub written_prefix: AtomicUsize,
    /// How much of `storage` has been marked for huge pages.
    huge_bytes: AtomicUsize,
    state: AtomicU8,
    pub start: AtomicU64,
    pub size: AtomicU64,
    /// The host address of `start`.
    pub host: AtomicUsize,
    /// The agents with access.
    pub access: AtomicU64,
    pub pool: AtomicU32,
    /// Copies and kernels that are using it.
    pub users: AtomicU32,
    pub user_data: AtomicUsize,
    pub fences: Fences,
}

struct Chunk {
    base: u64,
    /// Of each slot's size.
    bits: u32,
    slots: Box<[Slot]>,
}

type Level<T> = [AtomicPtr<T>; 1 << LEVEL_BITS];

static CHUNKS: Level<Level<Chunk>> = [const { AtomicPtr::new(std::ptr::null_mut()) }; _];

impl Slot {
    /// The slot that covers `address`. Safe in a signal handler.
    #[inline(always)]
    pub fn at(address: u64) -> Option<&'static Self> {
        let number = address as usize >> CHUNK_BITS;
        let level = CHUNKS.get(number >> LEVEL_BITS)?.load(Acquire);
        // SAFETY: both levels hold null, or a pointer to something that is never freed.
        let chunk = unsafe {
            level.as_ref()?[number % (1 << LEVEL_BITS)]
                .load(Acquire)
                .as_ref()?
        };
        chunk
            .slots
            .get(((address - chunk.base) >> chunk.bits) as usize)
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

    pub fn set_state(&self, state: State) {
        self.state.store(state as u8, Release);
    }

    #[inline]
    pub fn is_live(&self) -> bool {
        (State::Allocation as u8..=State::Lock as u8).contains(&self.state.load(Acquire))
    }

    #[inline]
    pub fn start(&self) -> u64 {
        self.start.load(Relaxed)
    }

    #[inline]
    pub fn size(&self) -> u64 {
        self.size.load(Relaxed)
    }

    /// The map of written bytes from `start` on, or null if none is kept. An image counts as written.
    #[inline]
    pub fn written(&self) -> *mut u8 {
        let kept = self.shadow != 0 && self.state() == State::Allocation;
        if kept {
            self.shadow as *mut u8
        } else {
            std::ptr::null_mut()
        }
    }

    /// As [`written`](Self::written), but null too if every byte has been, which spares a kernel
    /// all its checks.
    pub fn partly_written(&self) -> *mut u8 {
        const STRIDE: usize = 256;
        let (map, size) = (self.written(), self.size() as usize);
        let start = self.written_prefix.load(Relaxed);
        let mut known = start;
        while !map.is_null() && known < size {
            // SAFETY: the map is as long as the allocation.
            let marks =
                unsafe { std::slice::from_raw_parts(map.add(known), STRIDE.min(size - known)) };
            if marks.iter().fold(1, |all, mark| all & mark) == 0 {
                break;
            }
            known += marks.len();
        }
        _ = self
            .written_prefix
            .compare_exchange(start, known, Relaxed, Relaxed);
        if known < size {
            map
        } else {
            std::ptr::null_mut()
        }
    }

    /// Places an allocation of `size` bytes in the slot's own memory.
    pub fn place(&self, size: u64) {
        // Large arrays that all began at the same offset in a page would fight over cache sets.
        let staggered = self.backing == Backing::Hidden && size >= 64 << 10;
        let offset = if staggered {
            (self.base >> self.bits) % 13 * 256
        } else {
            0
        };
        self.describe(self.base, size, self.storage + offset as usize);
    }

    /// Spares a large array most page faults. A runtime's slab of 2 MiB may stay mostly unused.
    pub fn use_huge_pages(&self) {
        let whole_pages = self.size() as usize / CHUNK * CHUNK;
        if whole_pages > CHUNK && self.huge_bytes.fetch_max(whole_pages, Relaxed) < whole_pages {
            // SAFETY: advice about the slot's own memory.
            unsafe { libc::madvise(self.storage as *mut _, whole_pages, libc::MADV_HUGEPAGE) };
        }
    }

    /// Places a view of `size` bytes of the program's memory.
    pub fn borrow(&self, host: usize, size: u64) {
        self.describe(self.base + host as u64 % PAGE, size, host);
    }

    fn describe(&self, start: u64, size: u64, host: usize) {
        self.start.store(start, Relaxed);
        self.size.store(size, Relaxed);
        self.host.store(host, Relaxed);
        self.user_data.store(0, Relaxed);
        self.written_prefix.store(0, Relaxed);
        self.fences.clear();
    }

    /// Zeroes the slot's own memory, and gives it back to the system.
    pub fn clear(&self) {
        discard(self.storage, 1 << self.bits);
    }
}

/// The slots that hold nothing.
pub struct FreeSlots {
    /// Each with the bytes that it keeps committed.
    lists: BTreeMap<(Backing, u32), VecDeque<(&'static Slot, u64)>>,
    kept_bytes: u64,
    /// Keep maps of written bytes, and put off reuse so that a stale pointer is caught.
    checking: bool,
}

impl FreeSlots {
    pub fn new(checking: bool) -> Self {
        Self {
            lists: BTreeMap::new(),
            kept_bytes: 0,
            checking,
        }
    }

    /// A slot for `size` bytes, and a page after them that belongs to nothing.
    pub fn take(&mut self, backing: Backing, size: u64) -> Option<&'static Slot> {
        let bits = size
            .checked_add(2 * PAGE - 1)
            .map(|padded| padded & !(PAGE - 1))?
            .checked_next_power_of_two()?
            .ilog2();
        let quarantine = if self.checking {
            ((4usize << 30) >> bits).min(4096)
        } else {
            0
        };
        let list = self.lists.entry((backing, bits)).or_default();
        if list.len() <= quarantine {
            let shadowed = self.checking && backing == Backing::Hidden;
            for slot in new_chunk(backing, bits, shadowed)?.iter().rev() {
                list.push_front((slot, 0));
            }
        }
        let (slot, kept) = list.pop_front()?;
        self.kept_bytes -= kept;
        Some(slot)
    }

    pub fn give_back(&mut self, slot: &'static Slot) {
        slot.set_state(State::Freed);
        let mut kept = 0;
        if slot.backing != Backing::Borrowed && (self.checking || slot.bits >= CHUNK_BITS) {
            if self.checking || self.kept_bytes + slot.size() > KEPT_BYTES_LIMIT {
                slot.clear();
            } else {
                kept = slot.size();
            }
        }
        if slot.shadow != 0 {
            discard(slot.shadow, slot.size());
        }
        self.kept_bytes += kept;
        let list = self.lists.entry((slot.backing, slot.bits)).or_default();
        if self.checking {
            list.push_back((slot, kept))
        } else {
            list.push_front((slot, kept))
        }
    }
}

/// Called under the lock of [`FreeSlots`], so there is one writer of [`CHUNKS`].
fn new_chunk(backing: Backing, bits: u32, shadowed: bool) -> Option<&'static [Slot]> {
    let bytes = CHUNK.max(1 << bits);
    let aligned =
        |writable| Some(reserve(bytes.checked_add(CHUNK)?, writable)?.next_multiple_of(CHUNK));
    let base = aligned(backing == Backing::Shared)?;
    let storage = if backing == Backing::Hidden {
        aligned(true)?
    } else {
        base
    };
    let shadow = if shadowed {
        Some(reserve(bytes, true)?)
    } else {
        None
    };

    let slots = (0..bytes).step_by(1 << bits).map(|offset| Slot {
        base: (base + offset) as u64,
        bits,
        backing,
        storage: storage + offset,
        shadow: shadow.map_or(0, |shadow| shadow + offset),
        written_prefix: AtomicUsize::default(),
        huge_bytes: AtomicUsize::default(),
        state: AtomicU8::default(),
        start: AtomicU64::default(),
        size: AtomicU64::default(),
        host: AtomicUsize::default(),
        access: AtomicU64::default(),
        pool: AtomicU32::default(),
        users: AtomicU32::default(),
        user_data: AtomicUsize::default(),
        fences: Fences::default(),
    });
    let chunk: &Chunk = Box::leak(Box::new(Chunk {
        base: base as u64,
        bits,
        slots: slots.collect(),
    }));
    for number in base >> CHUNK_BITS..(base + bytes) >> CHUNK_BITS {
        let entry = CHUNKS.get(number >> LEVEL_BITS)?;
        if entry.load(Relaxed).is_null() {
            entry.store(reserve(size_of::<Level<Chunk>>(), true)? as *mut _, Release);
        }
        // SAFETY: zeroed memory is a level of null pointers, and is never unmapped.
        let level = unsafe { &*entry.load(Relaxed) };
        level[number % (1 << LEVEL_BITS)].store(std::ptr::from_ref(chunk).cast_mut(), Release);
    }
    Some(&chunk.slots)
}

/// Maps zeroed address space that is committed only as it is touched.
pub fn reserve(bytes: usize, writable: bool) -> Option<usize> {
    let protection = if writable {
        libc::PROT_READ | libc::PROT_WRITE
    } else {
        libc::PROT_NONE
    };
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new anonymous mapping disturbs nothing.
    let address = unsafe { libc::mmap(std::ptr::null_mut(), bytes, protection, flags, -1, 0) };
    (address != libc::MAP_FAILED).then_some(address as usize)
}

fn discard(address: usize, bytes: u64) {
    // SAFETY: callers pass part of a slot's own mappings, which no Rust reference covers.
    unsafe { libc::madvise(address as *mut _, bytes as usize, libc::MADV_DONTNEED) };
}
