//! Host memory that GPUs can reach: our own allocations, and pins on the user's.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{
    AtomicUsize,
    Ordering::{Acquire, Relaxed, Release},
};

use super::Heap;
use crate::gpu::hsa::{Agent, HostLock, Hsa, Pool, Signal};
use crate::gpu::platform::NumaNode;
use crate::gpu::settings::Settings;
use crate::sync::lock;
use crate::{Result, error};

const IDLE_LIMIT: usize = 256 << 20;

pub(crate) struct HostMemory {
    hsa: Hsa,
    gpus: Vec<Agent>,
    /// One for each NUMA node.
    heaps: Vec<Heap>,
    /// The pool whose coherence pinned memory gets.
    lock_pool: Pool,
    pins: Mutex<Pins>,
    /// The length of `Pins::copies`, so that a wait takes no lock if there are none.
    pinning_copies: AtomicUsize,
    /// Live allocations and pinned ranges, so that programs with neither take no lock.
    reachable_count: AtomicUsize,
}

#[derive(Default)]
struct Pins {
    ranges: Ranges,
    /// Each copy that keeps a range pinned: its signal, and the range's start. They stand here,
    /// and not in their streams, so that whichever thread learns of a copy's end can unpin.
    copies: Vec<(&'static Signal, u64)>,
}

struct PinnedRange {
    size: usize,
    agent_address: u64,
    /// `None` if someone else pinned it, whose pin is left alone.
    _lock: Option<HostLock>,
    user_pins: usize,
    copy_pins: usize,
}

/// Keeps a range reachable for a copy, until it is dropped.
pub(crate) struct CopyPin {
    memory: &'static HostMemory,
    /// The key of the pinned range, or `None` in memory that we allocated.
    start: Option<u64>,
    pub agent_address: u64,
}

/// By start address. They never overlap.
type Ranges = BTreeMap<u64, PinnedRange>;

fn containing(ranges: &mut Ranges, address: u64, size: usize) -> Option<(u64, &mut PinnedRange)> {
    let (&start, range) = ranges.range_mut(..=address).next_back()?;
    (((address - start) as usize).saturating_add(size) <= range.size).then_some((start, range))
}

impl HostMemory {
    pub fn new(hsa: Hsa, nodes: &[NumaNode], gpus: &[Agent], settings: &Settings) -> Self {
        let largest_cached = settings.largest_cached_allocation;
        let heap = |node: &NumaNode| {
            Heap::new(
                node.fine_grained_pool,
                gpus.to_vec(),
                largest_cached,
                IDLE_LIMIT,
            )
        };
        Self {
            hsa,
            gpus: gpus.to_vec(),
            heaps: nodes.iter().map(heap).collect(),
            lock_pool: nodes[0].fine_grained_pool,
            pins: Mutex::default(),
            pinning_copies: AtomicUsize::new(0),
            reachable_count: AtomicUsize::new(0),
        }
    }

    pub fn heaps(&self) -> impl Iterator<Item = &Heap> {
        self.heaps.iter()
    }

    pub fn allocate(&self, node: usize, size: usize) -> Result<u64> {
        let address = self.heaps[node].allocate(size).map_err(|cause| {
            cause.context(format_args!(
                "cannot allocate {size} bytes of pinned host memory"
            ))
        })?;
        self.reachable_count.fetch_add(1, Relaxed);
        Ok(address)
    }

    pub fn free(&self, address: u64) -> bool {
        let freed = self.heaps().any(|heap| heap.free(address));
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
    /// The range must stay mapped until the pin ends.
    pub unsafe fn pin_for_copy(
        &'static self,
        address: u64,
        size: usize,
        or_lock: bool,
    ) -> Option<CopyPin> {
        if self.heaps().any(|heap| heap.holds(address, size)) {
            return Some(CopyPin {
                memory: self,
                start: None,
                agent_address: address,
            });
        }
        let ranges = &mut lock(&self.pins).ranges;
        if or_lock {
            // SAFETY: the caller keeps the range mapped.
            unsafe { self.cover(ranges, address, size) }.ok()?;
        }
        let (start, range) = containing(ranges, address, size)?;
        range.copy_pins += 1;
        Some(CopyPin {
            memory: self,
            start: Some(start),
            agent_address: range.agent_address + (address - start),
        })
    }

    /// # Safety
    /// The range must stay mapped until it is unpinned.
    pub unsafe fn pin_for_user(&self, address: u64, size: usize) -> Result<u64> {
        self.unpin_finished_copies();
        let ranges = &mut lock(&self.pins).ranges;
        // SAFETY: the caller keeps the range mapped.
        let (start, range) = unsafe { self.cover(ranges, address, size) }.map_err(|cause| {
            cause.context(format_args!("cannot pin {size} bytes at {address:#x}"))
        })?;
        range.user_pins += 1;
        Ok(range.agent_address + (address - start))
    }

    pub fn unpin_for_user(&self, address: u64) -> Result<()> {
        let ranges = &mut lock(&self.pins).ranges;
        let (start, range) = containing(ranges, address, 1)
            .filter(|(_, range)| range.user_pins > 0)
            .ok_or_else(|| {
                error!(
                    InvalidArgument,
                    "cannot unpin {address:#x}: it is not pinned"
                )
            })?;
        range.user_pins -= 1;
        self.remove_if_unused(ranges, start);
        Ok(())
    }

    /// Ends the pins of the copies that have ended. A stream calls this before it uses their
    /// signals again, and so does every wait, after which the program may unmap its buffers.
    #[inline]
    pub fn unpin_finished_copies(&self) {
        if self.pinning_copies.load(Acquire) > 0 {
            self.unpin_finished_copies_now();
        }
    }

    #[cold]
    fn unpin_finished_copies_now(&self) {
        let Pins { ranges, copies } = &mut *lock(&self.pins);
        for (_, start) in copies.extract_if(.., |(signal, _)| signal.value() == 0) {
            self.end_copy_pin(ranges, start);
        }
        self.pinning_copies.store(copies.len(), Release);
    }

    fn end_copy_pin(&self, ranges: &mut Ranges, start: u64) {
        ranges.entry(start).and_modify(|range| range.copy_pins -= 1);
        self.remove_if_unused(ranges, start);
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
                    let lock = unsafe { self.lock_pool.lock(address, size) }?;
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

impl CopyPin {
    /// Makes the pin last until the copy with this signal has ended.
    pub fn keep_until(mut self, signal: &'static Signal) {
        if let Some(start) = self.start.take() {
            let copies = &mut lock(&self.memory.pins).copies;
            copies.push((signal, start));
            self.memory.pinning_copies.store(copies.len(), Release);
        }
    }
}

impl Drop for CopyPin {
    fn drop(&mut self) {
        if let Some(start) = self.start {
            self.memory
                .end_copy_pin(&mut lock(&self.memory.pins).ranges, start);
        }
    }
}
