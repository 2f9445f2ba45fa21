//! Host memory that GPUs can reach: our own allocations, and pins on the user's.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Heap;
use crate::gpu::hsa::{Agent, HostLock, Hsa, Pool};
use crate::gpu::settings::Settings;
use crate::sync::lock;
use crate::{Result, error};

const IDLE_LIMIT: usize = 256 << 20;

pub(crate) struct HostMemory {
    hsa: Hsa,
    gpus: Vec<Agent>,
    heap: Heap,
    /// By start address. They never overlap.
    ranges: Mutex<BTreeMap<u64, PinnedRange>>,
    /// Live allocations and pinned ranges, so that programs with neither take no lock.
    reachable_count: AtomicUsize,
}

struct PinnedRange {
    size: usize,
    agent_address: u64,
    /// `None` if someone else pinned it, whose pin is left alone.
    _lock: Option<HostLock>,
    user_pins: usize,
    copy_pins: usize,
}

/// Keeps a range reachable while a copy runs.
pub(crate) struct Pin {
    memory: &'static HostMemory,
    /// The key of the pinned range, or `None` in memory that we allocated.
    start: Option<u64>,
    pub agent_address: u64,
}

type Ranges = BTreeMap<u64, PinnedRange>;

fn containing(ranges: &mut Ranges, address: u64, size: usize) -> Option<(u64, &mut PinnedRange)> {
    let (&start, range) = ranges.range_mut(..=address).next_back()?;
    (((address - start) as usize).saturating_add(size) <= range.size).then_some((start, range))
}

impl HostMemory {
    pub fn new(hsa: Hsa, pool: Pool, gpus: &[Agent], settings: &Settings) -> Self {
        Self {
            hsa,
            gpus: gpus.to_vec(),
            heap: Heap::new(
                pool,
                gpus.to_vec(),
                settings.largest_cached_allocation,
                IDLE_LIMIT,
            ),
            ranges: Mutex::default(),
            reachable_count: AtomicUsize::new(0),
        }
    }

    pub fn allocate(&self, size: usize) -> Result<u64> {
        let address = self.heap.allocate(size).map_err(|cause| {
            cause.context(format_args!(
                "cannot allocate {size} bytes of pinned host memory"
            ))
        })?;
        self.reachable_count.fetch_add(1, Relaxed);
        Ok(address)
    }

    pub fn free(&self, address: u64) -> bool {
        let freed = self.heap.free(address);
        self.reachable_count.fetch_sub(freed.into(), Relaxed);
        freed
    }

    #[inline]
    pub fn any_reachable(&self) -> bool {
        self.reachable_count.load(Relaxed) > 0
    }

    /// A share in what already makes the range reachable. With `or_lock`, it is otherwise locked
    /// if that can be done: read-only memory, or a range that someone pinned in part, cannot.
    ///
    /// # Safety
    /// The range must stay mapped until the pin is dropped.
    pub unsafe fn pin_for_copy(
        &'static self,
        address: u64,
        size: usize,
        or_lock: bool,
    ) -> Option<Pin> {
        if self.heap.holds(address, size) {
            return Some(Pin {
                memory: self,
                start: None,
                agent_address: address,
            });
        }
        let mut ranges = lock(&self.ranges);
        if or_lock {
            // SAFETY: the caller keeps the range mapped.
            unsafe { self.cover(&mut ranges, address, size) }.ok()?;
        }
        let (start, range) = containing(&mut ranges, address, size)?;
        range.copy_pins += 1;
        Some(Pin {
            memory: self,
            start: Some(start),
            agent_address: range.agent_address + (address - start),
        })
    }

    /// # Safety
    /// The range must stay mapped until it is unpinned.
    pub unsafe fn pin_for_user(&self, address: u64, size: usize) -> Result<u64> {
        let mut ranges = lock(&self.ranges);
        // SAFETY: the caller keeps the range mapped.
        let (start, range) =
            unsafe { self.cover(&mut ranges, address, size) }.map_err(|cause| {
                cause.context(format_args!("cannot pin {size} bytes at {address:#x}"))
            })?;
        range.user_pins += 1;
        Ok(range.agent_address + (address - start))
    }

    pub fn unpin_for_user(&self, address: u64) -> Result<()> {
        let mut ranges = lock(&self.ranges);
        let (start, range) = containing(&mut ranges, address, 1)
            .filter(|(_, range)| range.user_pins > 0)
            .ok_or_else(|| {
                error!(
                    InvalidArgument,
                    "cannot unpin {address:#x}: it is not pinned"
                )
            })?;
        range.user_pins -= 1;
        self.remove_if_unused(&mut ranges, start);
        Ok(())
    }

    /// The pinned range that contains the given one, which is added if need be.
    ///
    /// # Safety
    /// The range must stay mapped while it is in `ranges`.
    unsafe fn cover<'a>(
        &self,
        ranges: &'a mut Ranges,
        address: u64,
        size: usize,
    ) -> Result<(u64, &'a mut PinnedRange)> {
        let in_part = || {
            error!(
                InvalidArgument,
                "a part of the range is pinned already. Unpin that first"
            )
        };
        let end = address
            .checked_add(size as u64)
            .filter(|_| address != 0 && size != 0)
            .ok_or_else(|| error!(InvalidArgument, "the range is null or empty"))?;
        let last_before_end = ranges.range(..end).next_back();
        if last_before_end.is_none_or(|(start, range)| start + range.size as u64 <= address) {
            // Unlocking goes by address, so a lock on top of another's might undo theirs.
            let (agent_address, _lock) = match self.hsa.registration(address)? {
                Some(theirs) => {
                    let open_to_all = self
                        .gpus
                        .iter()
                        .all(|gpu| theirs.agents.contains(&gpu.id()));
                    if theirs.following_bytes < size || !open_to_all {
                        return Err(in_part());
                    }
                    (theirs.agent_address, None)
                }
                None => {
                    // SAFETY: the caller keeps the range mapped.
                    let lock = unsafe { self.hsa.lock(address, size) }?;
                    (lock.agent_address, Some(lock))
                }
            };
            ranges.insert(
                address,
                PinnedRange {
                    size,
                    agent_address,
                    _lock,
                    user_pins: 0,
                    copy_pins: 0,
                },
            );
            self.reachable_count.fetch_add(1, Relaxed);
        }
        containing(ranges, address, size).ok_or_else(in_part)
    }

    fn remove_if_unused(&self, ranges: &mut Ranges, start: u64) {
        if ranges
            .get(&start)
            .is_some_and(|range| range.user_pins + range.copy_pins == 0)
        {
            ranges.remove(&start);
            self.reachable_count.fetch_sub(1, Relaxed);
        }
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        let Some(start) = self.start else { return };
        let mut ranges = lock(&self.memory.ranges);
        ranges.entry(start).and_modify(|range| range.copy_pins -= 1);
        self.memory.remove_if_unused(&mut ranges, start);
    }
}
