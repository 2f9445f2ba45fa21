//! The memory that the C API has handed out, so that a wrong address is an error and not a fault.

use std::collections::BTreeMap;
use std::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::memory::omprtl_memory_kind;
use crate::gpu::runtime::{Allocation, check_not_forked};
use crate::{Device, Result, Runtime, error, sync};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Allocation,
    /// The user's own memory.
    Pin,
    /// A variable of the module whose handle has this address.
    Module(usize),
    /// Allocated by OpenMP or HIP in this process.
    Foreign,
}

#[derive(Clone, Copy)]
pub(super) struct KnownRange {
    pub start: u64,
    pub size: usize,
    pub kind: omprtl_memory_kind,
    pub device: &'static Device,
    pub origin: Origin,
}

/// By start address.
pub(super) struct KnownRanges(BTreeMap<u64, KnownRange>);

static RANGES: RwLock<KnownRanges> = RwLock::new(KnownRanges(BTreeMap::new()));

/// Fails in a forked child, where the lock may belong to a thread that is gone.
#[inline]
pub(super) fn read() -> Result<RwLockReadGuard<'static, KnownRanges>> {
    check_not_forked()?;
    Ok(sync::read(&RANGES))
}

pub(super) fn write() -> Result<RwLockWriteGuard<'static, KnownRanges>> {
    check_not_forked()?;
    Ok(sync::write(&RANGES))
}

/// The allocation that contains `address`, whether the C API made it or not.
#[inline]
pub(super) fn find(address: u64) -> Result<Option<KnownRange>> {
    let ours = read()?.containing(address).copied();
    if ours.is_some() {
        Ok(ours)
    } else {
        find_foreign(address)
    }
}

#[cold]
pub(super) fn find_foreign(address: u64) -> Result<Option<KnownRange>> {
    if address == 0 || !Runtime::is_started() {
        return Ok(None);
    }
    let runtime = Runtime::get()?;
    let Some(Allocation { range, device }) = runtime.find_allocation(address)? else {
        return Ok(None);
    };
    let size = (range.end - range.start) as usize;
    // Then the address is in the padding after memory of our own.
    if read()?.overlaps(range.start, size) {
        return Ok(None);
    }
    Ok(Some(KnownRange {
        start: range.start,
        size,
        kind: match device {
            Some(_) => omprtl_memory_kind::OMPRTL_MEMORY_DEVICE,
            None => omprtl_memory_kind::OMPRTL_MEMORY_SHARED,
        },
        device: device.unwrap_or(&runtime.devices()[0]),
        origin: Origin::Foreign,
    }))
}

impl KnownRange {
    #[inline]
    pub fn is_on_device(&self) -> bool {
        self.kind == omprtl_memory_kind::OMPRTL_MEMORY_DEVICE
    }

    /// Whether the `size` bytes from an address in this range all lie in it.
    #[inline]
    fn holds(&self, address: u64, size: usize) -> bool {
        size <= self.size - (address - self.start) as usize
    }

    #[inline]
    pub fn check_holds(&self, address: u64, size: usize, role: &str) -> Result {
        if self.holds(address, size) {
            return Ok(());
        }
        let offset = address - self.start;
        Err(error!(
            InvalidArgument,
            "{size} bytes at offset {offset} overrun the {role}, which has {}", self.size
        ))
    }
}

impl KnownRanges {
    #[inline]
    pub fn containing(&self, address: u64) -> Option<&KnownRange> {
        let (_, range) = self.0.range(..=address).next_back()?;
        (address - range.start < range.size as u64).then_some(range)
    }

    pub fn overlaps(&self, start: u64, size: usize) -> bool {
        self.containing(start).is_some()
            || self
                .0
                .range(start..start.saturating_add(size as u64))
                .next()
                .is_some()
    }

    pub fn insert(&mut self, range: KnownRange) {
        if range.size > 0 {
            self.0.insert(range.start, range);
        }
    }

    pub fn remove(&mut self, start: u64, origin: Origin) -> Option<KnownRange> {
        self.0.get(&start).filter(|range| range.origin == origin)?;
        self.0.remove(&start)
    }

    pub fn remove_all(&mut self, origin: Origin) {
        self.0.retain(|_, range| range.origin != origin);
    }
}
