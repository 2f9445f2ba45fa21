//! The memory that the C API has handed out, so that a wrong address is an error and not a fault.

use std::collections::BTreeMap;
use std::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::boundary::{Result, failure};
use super::memory::omprtl_memory_kind;
use crate::gpu::runtime::check_not_forked;
use crate::{Device, sync};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Allocation,
    /// The user's own memory.
    Pin,
    /// A variable of the module whose handle has this address.
    Module(usize),
}

#[derive(Clone, Copy)]
pub(super) struct Region {
    pub start: u64,
    pub size: usize,
    pub kind: omprtl_memory_kind,
    pub device: &'static Device,
    pub origin: Origin,
}

/// By start address.
pub(super) struct Regions(BTreeMap<u64, Region>);

static REGIONS: RwLock<Regions> = RwLock::new(Regions(BTreeMap::new()));

/// Fails in a forked child, where the lock may belong to a thread that is gone.
#[inline]
pub(super) fn read() -> Result<RwLockReadGuard<'static, Regions>> {
    check_not_forked()?;
    Ok(sync::read(&REGIONS))
}

pub(super) fn write() -> Result<RwLockWriteGuard<'static, Regions>> {
    check_not_forked()?;
    Ok(sync::write(&REGIONS))
}

impl Region {
    #[inline]
    pub fn is_on_device(&self) -> bool {
        self.kind == omprtl_memory_kind::OMPRTL_MEMORY_DEVICE
    }

    /// Whether the `size` bytes from an address in this region all lie in it.
    #[inline]
    pub fn holds(&self, address: u64, size: usize) -> bool {
        size <= self.size - (address - self.start) as usize
    }

    #[inline]
    pub fn check_holds(&self, address: u64, size: usize, role: &str) -> Result {
        if self.holds(address, size) {
            return Ok(());
        }
        let offset = address - self.start;
        Err(failure!(
            OMPRTL_ERROR_INVALID_ARGUMENT,
            "{size} bytes at offset {offset} overrun the {role}, which has {}",
            self.size
        ))
    }
}

impl Regions {
    #[inline]
    pub fn containing(&self, address: u64) -> Option<&Region> {
        let (_, region) = self.0.range(..=address).next_back()?;
        (address - region.start < region.size as u64).then_some(region)
    }

    pub fn overlaps(&self, start: u64, size: usize) -> bool {
        self.containing(start).is_some()
            || self
                .0
                .range(start..start.saturating_add(size as u64))
                .next()
                .is_some()
    }

    pub fn insert(&mut self, region: Region) {
        if region.size > 0 {
            self.0.insert(region.start, region);
        }
    }

    pub fn remove(&mut self, start: u64, origin: Origin) -> Option<Region> {
        self.0
            .get(&start)
            .filter(|region| region.origin == origin)?;
        self.0.remove(&start)
    }

    pub fn remove_all(&mut self, origin: Origin) {
        self.0.retain(|_, region| region.origin != origin);
    }
}
