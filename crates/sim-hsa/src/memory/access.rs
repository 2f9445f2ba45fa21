//! Whether an agent may use a range of addresses, and if not, why.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::{Slot, State, mapping_at};
use crate::runtime::Runtime;
use crate::topology::{Agent, Pool, Topology};

/// The host bytes behind a range of device addresses.
#[derive(Clone, Copy)]
pub struct Span {
    pub host: *mut u8,
    /// The matching part of the map of written bytes, or null.
    pub written: *mut u8,
    /// `None` for the process's ordinary memory.
    pub slot: Option<&'static Slot>,
}

// SAFETY: the addresses mean the same in every thread.
unsafe impl Send for Span {}

impl Span {
    /// What `agent` sees at `address`, or `None` if it may not access all `size` bytes.
    #[inline(always)]
    pub fn new(agent: &Agent, address: u64, size: u64) -> Option<Self> {
        match Slot::at(address) {
            Some(slot) => Self::within(slot, address, size).filter(|_| slot.admits(agent)),
            None => agent
                .reaches_pageable_memory()
                .then(|| Self::pageable(address)),
        }
    }

    /// A part of `slot`, whoever may access it.
    #[inline(always)]
    pub fn within(slot: &'static Slot, address: u64, size: u64) -> Option<Self> {
        let offset = address
            .checked_sub(slot.start())
            .filter(|_| slot.is_live())?;
        let whole = Self {
            host: slot.host.load(Relaxed) as *mut u8,
            written: slot.written(),
            slot: Some(slot),
        };
        (size <= slot.size().checked_sub(offset)?).then(|| whole.advance(offset))
    }

    #[inline(always)]
    pub fn advance(mut self, offset: u64) -> Self {
        self.host = self.host.wrapping_add(offset as usize);
        if !self.written.is_null() {
            self.written = self.written.wrapping_add(offset as usize);
        }
        self
    }

    pub fn pageable(address: u64) -> Self {
        Self {
            host: address as *mut u8,
            written: std::ptr::null_mut(),
            slot: None,
        }
    }

    /// # Safety
    ///
    /// Both spans must have been made for at least `size` bytes, which must still exist.
    #[inline]
    pub unsafe fn copy_from(self, source: Self, size: usize) {
        // SAFETY: the caller's promise, which covers the maps of written bytes too.
        unsafe {
            self.host.copy_from(source.host, size);
            if source.written.is_null() {
                self.mark_written(size);
            } else if !self.written.is_null() {
                self.written.copy_from(source.written, size);
                // Never-written bytes may have come in.
                self.slot
                    .inspect(|slot| slot.written_prefix.store(0, Relaxed));
            }
        }
    }

    /// # Safety
    ///
    /// The span must have been made for at least `size` bytes.
    #[inline]
    pub unsafe fn mark_written(self, size: usize) {
        if !self.written.is_null() {
            // SAFETY: the map is as long as the allocation.
            unsafe { self.written.write_bytes(1, size) };
        }
    }
}

/// Keeps an allocation from being freed until this is dropped.
pub struct Lease(pub &'static Slot);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.users.fetch_sub(1, SeqCst);
    }
}

impl Slot {
    #[inline]
    pub fn admits(&self, agent: &Agent) -> bool {
        self.access.load(Relaxed) & agent.bit() != 0
    }

    pub fn pool<'a>(&self, topology: &'a Topology) -> &'a Pool {
        &topology.pools[self.pool.load(Relaxed) as usize]
    }

    pub fn lease(&'static self) -> Lease {
        self.users.fetch_add(1, SeqCst);
        Lease(self)
    }

    /// Where `address` lies in what the slot holds or held.
    pub fn locate(&self, topology: &Topology, address: u64) -> String {
        let pool = self.pool(topology);
        let what = if self.backing == super::Backing::Borrowed {
            "of locked host memory".to_owned()
        } else if self.state() == State::Image {
            "of a loaded image".to_owned()
        } else if pool.is_on_host() {
            "from a host pool".to_owned()
        } else {
            format!("allocated on GPU {}", pool.owner - 1)
        };
        let offset = address.wrapping_sub(self.start()) as i64;
        format!("at offset {offset} of {} bytes {what}", self.size())
    }
}

/// Why an agent cannot access a range.
pub enum Denial {
    Null,
    Unmapped,
    /// The process's ordinary memory.
    Pageable,
    /// The host address of locked memory.
    LockedElsewhere,
    ReadOnly,
    Freed(&'static Slot),
    NoAccess(&'static Slot),
    OutOfBounds(&'static Slot),
}

impl Denial {
    pub fn find(runtime: &Runtime, agent: &Agent, address: u64) -> Self {
        // A little below an allocation is the unused end of the slot before it.
        let above = Slot::at(address.saturating_add(super::PAGE / 2));
        if let Some(slot) = above.filter(|slot| slot.is_live() && slot.start() > address) {
            return Self::OutOfBounds(slot);
        }
        match Slot::at(address) {
            Some(slot) if slot.state() == State::Unused => Self::Unmapped,
            Some(slot) if slot.state() == State::Freed => Self::Freed(slot),
            Some(slot) if !slot.admits(agent) => Self::NoAccess(slot),
            Some(slot) => Self::OutOfBounds(slot),
            None if address < 1 << 16 => Self::Null,
            None if mapping_at(address).is_none() => Self::Unmapped,
            None if agent.reaches_pageable_memory() => Self::ReadOnly,
            None if runtime.memory.lock_covering(address as usize).is_some() => {
                Self::LockedElsewhere
            }
            None => Self::Pageable,
        }
    }

    pub fn title(&self) -> &'static str {
        match self {
            Self::Null => "null pointer",
            Self::Unmapped => "wild pointer",
            Self::Pageable | Self::LockedElsewhere => "access to host memory",
            Self::ReadOnly => "write to read-only memory",
            Self::Freed(_) => "use after free",
            Self::NoAccess(_) => "access without permission",
            Self::OutOfBounds(_) => "out of bounds",
        }
    }

    /// Completes "the address is ...".
    pub fn explain(&self, runtime: &Runtime, agent: &Agent, address: u64) -> String {
        let place = |slot: &Slot| slot.locate(&runtime.topology, address);
        match self {
            Self::Null => format!("{address} bytes from null; OpenMP passes null for a pointer whose data is not mapped"),
            Self::Unmapped => "in no allocation of the host or of a GPU".to_owned(),
            Self::Pageable => format!("in host memory that was neither mapped to {agent} nor pinned, and xnack is off"),
            Self::LockedElsewhere => "in locked host memory, which a GPU sees only at the address that hsa_amd_memory_lock returned".to_owned(),
            Self::ReadOnly => "in read-only host memory, or at the very end of a host mapping".to_owned(),
            Self::Freed(slot) => format!("{} and since freed", place(slot)),
            Self::NoAccess(slot) => format!("{}, to which {agent} was not given access", place(slot)),
            Self::OutOfBounds(slot) => place(slot),
        }
    }
}
