//! Chooses device addresses, in slots whose sizes are powers of two.
//!
//! Slots and the memory behind them are recycled but never unmapped, so a kernel that outlives an
//! allocation cannot harm the host.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use sim_gpu::memory::{
    AddressSpace, Description, HUGE_PAGE, Mapping, PAGE, State, discard, prefer_huge_pages,
    reserve, stagger,
};

use crate::topology::{Pool, PoolKind, Topology};

/// Addresses are reserved in chunks of at least this size.
const CHUNK: usize = HUGE_PAGE as usize;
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

/// A range of device addresses, and the allocation in it.
pub struct Slot {
    pub mapping: Mapping,
    base: u64,
    bits: u32,
    pub backing: Backing,
    /// The host address of the slot's own memory, if it has any.
    storage: usize,
    /// The host address of the shadow memory, or 0.
    shadow: usize,
    /// How much of `storage` has been marked for huge pages.
    huge_bytes: AtomicUsize,
    pool: AtomicU32,
    pub user_data: AtomicUsize,
}

/// A static, since a signal handler looks addresses up too.
static SLOTS: AddressSpace<Slot> = AddressSpace::new();

impl Deref for Slot {
    type Target = Mapping;

    #[inline(always)]
    fn deref(&self) -> &Mapping {
        &self.mapping
    }
}

impl Slot {
    /// The slot that covers `address`. Safe in a signal handler.
    #[inline(always)]
    pub fn at(address: u64) -> Option<&'static Self> {
        SLOTS.at(address)
    }

    pub fn pool<'a>(&self, topology: &'a Topology) -> &'a Pool {
        &topology.pools[self.pool.load(Relaxed) as usize]
    }

    /// Places an allocation or an image of `size` bytes in the slot's own memory.
    pub fn place(&self, pool: &Pool, size: u64, state: State, checking: bool) {
        let hidden = self.backing == Backing::Hidden;
        let offset = if hidden {
            stagger(self.base >> self.bits, size)
        } else {
            0
        };
        let is_allocation = state == State::Allocation;
        if hidden && is_allocation {
            self.use_huge_pages(size);
        }
        let description = Description {
            state,
            start: self.base,
            size,
            host: self.storage + offset,
            shadow: self.shadow,
            owner: pool.owner,
            access: 1 << pool.owner,
            writable: true,
            exact: checking && is_allocation && pool.kind != PoolKind::Kernarg,
            cached: hidden && is_allocation,
            device_only: hidden,
        };
        // SAFETY: the slot's own memory is never unmapped, and has a spare page after `size` bytes.
        unsafe { self.open(pool, description) };
        if !is_allocation && self.shadow != 0 {
            // SAFETY: the shadow is as long as the slot, which nothing uses yet. An image counts as written.
            unsafe { (self.shadow as *mut u8).write_bytes(1, size as usize) };
        }
    }

    /// A runtime's slab of 2 MiB may stay mostly unused, so it gets none.
    fn use_huge_pages(&self, size: u64) {
        let whole_pages = size as usize / CHUNK * CHUNK;
        if whole_pages > CHUNK && self.huge_bytes.fetch_max(whole_pages, Relaxed) < whole_pages {
            prefer_huge_pages(self.storage, whole_pages);
        }
    }

    /// Places a view of `size` bytes of the program's memory, for the set `agents`.
    pub fn borrow(&self, pool: &Pool, host: usize, size: u64, agents: u64) {
        let description = Description {
            state: State::Lock,
            start: self.base + host as u64 % PAGE,
            size,
            host,
            shadow: 0,
            owner: pool.owner,
            access: agents,
            writable: true,
            // The rest of a locked page is the program's.
            exact: true,
            cached: false,
            device_only: false,
        };
        // SAFETY: HSA has the program keep locked memory, and unlocking fails while it is in use.
        unsafe { self.open(pool, description) };
    }

    /// # Safety
    ///
    /// As for [`Mapping::open`].
    unsafe fn open(&self, pool: &Pool, description: Description) {
        self.pool.store(pool.index as u32, Relaxed);
        self.user_data.store(0, Relaxed);
        // SAFETY: the caller vouches for the memory that is described.
        unsafe { self.mapping.open(description) };
    }

    /// Zeroes the slot's own memory, and gives it back to the system.
    pub fn clear(&self) {
        // SAFETY: it was reserved for this slot, and is used only through raw pointers.
        unsafe { discard(self.storage, 1 << self.bits) };
    }
}

/// The slots that hold nothing.
pub struct FreeSlots {
    /// Each with the bytes that it keeps committed.
    lists: BTreeMap<(Backing, u32), VecDeque<(&'static Slot, u64)>>,
    kept_bytes: u64,
    /// Keep shadow memory, and put off reuse so that a stale pointer is caught.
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
        slot.close();
        let mut kept = 0;
        if slot.backing != Backing::Borrowed && (self.checking || slot.bits >= CHUNK.ilog2()) {
            if self.checking || self.kept_bytes + slot.size() > KEPT_BYTES_LIMIT {
                slot.clear();
            } else {
                kept = slot.size();
            }
        }
        if slot.shadow != 0 {
            // SAFETY: as for the slot's own memory.
            unsafe { discard(slot.shadow, slot.size()) };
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
        mapping: Mapping::default(),
        huge_bytes: AtomicUsize::default(),
        pool: AtomicU32::default(),
        user_data: AtomicUsize::default(),
    });
    let slots: &[Slot] = slots.collect::<Vec<_>>().leak();
    for slot in slots {
        SLOTS.map(slot.base..slot.base + (1 << bits), slot);
    }
    Some(slots)
}
