//! A caching allocator over one HSA pool.
//!
//! Sizes are rounded up to a class. Small blocks are cut from slabs, and a large block is a slab
//! by itself. Idle slabs are kept up to a limit, and given back when memory runs out.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use crate::gpu::hsa::{Agent, Pool, PoolMemory};
use crate::grid_values::AMDGPU_WAVE64;
use crate::sync::lock;
use crate::{ErrorKind, Result, error};

const ALIGNMENT: usize = AMDGPU_WAVE64.mem_align as usize;
const LARGEST_SHARING_A_SLAB: usize = 64 << 10;
const SMALLEST_SLAB: usize = 64 << 10;

pub(crate) struct Heap {
    pool: Pool,
    users: Vec<Agent>,
    largest_cached: usize,
    idle_limit: usize,
    /// Bounds of all slabs that there have been, which rule out most addresses without the lock.
    lowest: AtomicU64,
    highest: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    blocks: FxHashMap<u64, Block>,
    /// Addresses, by class.
    free_blocks: Vec<Vec<u64>>,
    slabs: BTreeMap<u64, Arc<Slab>>,
    /// Of all slabs.
    reserved_bytes: usize,
    /// Of the slabs with no block in use.
    idle_bytes: usize,
}

struct Block {
    slab: Arc<Slab>,
    in_use: bool,
}

struct Slab {
    memory: PoolMemory,
    /// `None` for one block of an exact size, which is never cached.
    class: Option<Class>,
    /// Changed only under the heap's lock.
    blocks_in_use: AtomicUsize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Class {
    index: usize,
    size: usize,
}

impl Class {
    /// Four classes to each doubling, and 32 for the large blocks that fill a GPU. A multiple of a
    /// power of two stays one, so blocks keep the alignment of any type that fills them.
    #[inline]
    fn of(size: usize) -> Self {
        let last_unit = (size - 1) / ALIGNMENT;
        let bits = if size <= LARGEST_SHARING_A_SLAB { 2 } else { 5 };
        let shift = (last_unit | 4).ilog2() as usize - bits;
        let step = last_unit >> shift;
        Self {
            index: (shift << bits) + step,
            size: ((step + 1) << shift) * ALIGNMENT,
        }
    }

    /// How many classes, from this one up, may lend it a free block. That wastes at most a quarter.
    #[inline]
    fn reach(self) -> usize {
        if self.size <= LARGEST_SHARING_A_SLAB {
            1
        } else {
            8
        }
    }

    fn slab_size(self) -> usize {
        if self.size <= LARGEST_SHARING_A_SLAB {
            (self.size * 32).max(SMALLEST_SLAB)
        } else {
            self.size
        }
    }
}

impl Slab {
    fn block_size(&self) -> usize {
        self.class.map_or(self.memory.size, |class| class.size)
    }

    fn addresses(&self) -> impl DoubleEndedIterator<Item = u64> + use<> {
        let (start, size) = (self.memory.address, self.memory.size);
        let block_size = self.block_size();
        (0..size / block_size).map(move |index| start + (index * block_size) as u64)
    }
}

impl Heap {
    /// `users`, unless empty, are the agents that are given access to each slab.
    pub fn new(pool: Pool, users: Vec<Agent>, largest_cached: usize, idle_limit: usize) -> Self {
        let largest_cached = largest_cached.min(idle_limit);
        Self {
            pool,
            users,
            largest_cached,
            idle_limit,
            lowest: AtomicU64::new(u64::MAX),
            highest: AtomicU64::new(0),
            state: Mutex::default(),
        }
    }

    #[inline]
    pub fn allocate(&self, size: usize) -> Result<u64> {
        let class = (1..=self.largest_cached)
            .contains(&size)
            .then(|| Class::of(size));
        match class.and_then(|class| lock(&self.state).take(class)) {
            Some(address) => Ok(address),
            None => self.allocate_slab(size, class),
        }
    }

    #[cold]
    fn allocate_slab(&self, size: usize, mut class: Option<Class>) -> Result<u64> {
        if size == 0 {
            return Err(error!(InvalidArgument, "the size must not be 0"));
        }
        if size > isize::MAX as usize {
            return Err(error!(OutOfMemory, "no memory is that large"));
        }
        let memory = match self
            .pool
            .allocate(class.map_or(size, Class::slab_size), &self.users)
        {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.release_idle();
                class = None;
                self.pool.allocate(size, &self.users)
            }
            result => result,
        }?;
        self.lowest.fetch_min(memory.address, Relaxed);
        self.highest
            .fetch_max(memory.address + memory.size as u64, Relaxed);
        Ok(lock(&self.state).add_slab(memory, class))
    }

    /// Gives the cache back to HSA, for when memory has run out.
    pub fn release_idle(&self) {
        let idle = lock(&self.state).remove_idle_slabs();
        drop(idle);
    }

    /// Tells whether `address` was a live allocation of this heap.
    #[inline]
    pub fn free(&self, address: u64) -> bool {
        let mut guard = lock(&self.state);
        let state = &mut *guard;
        let Some(block) = state.blocks.get_mut(&address).filter(|block| block.in_use) else {
            return false;
        };
        block.in_use = false;
        let slab = &block.slab;
        let released = if let Some(class) = slab.class {
            let still_in_use = slab.blocks_in_use.load(Relaxed) - 1;
            slab.blocks_in_use.store(still_in_use, Relaxed);
            state.free_blocks[class.index].push(address);
            if still_in_use == 0 {
                state.idle_bytes += slab.memory.size;
            }
            if state.idle_bytes <= self.idle_limit {
                return true;
            }
            state.remove_idle_slabs()
        } else {
            state.reserved_bytes -= slab.memory.size;
            state.blocks.remove(&address);
            Vec::from_iter(state.slabs.remove(&address))
        };
        // HSA may enter the kernel to free, so other threads go first.
        drop(guard);
        drop(released);
        true
    }

    /// Whether the range lies in one slab.
    #[inline]
    pub fn holds(&self, address: u64, size: usize) -> bool {
        if !(self.lowest.load(Relaxed)..self.highest.load(Relaxed)).contains(&address) {
            return false;
        }
        let state = lock(&self.state);
        let slab = state.slabs.range(..=address).next_back();
        slab.is_some_and(|(start, slab)| {
            ((address - start) as usize).saturating_add(size) <= slab.memory.size
        })
    }

    /// The block in use that contains `address`.
    pub fn live_block(&self, address: u64) -> Option<Range<u64>> {
        let state = lock(&self.state);
        let (start, slab) = state.slabs.range(..=address).next_back()?;
        let size = slab.block_size() as u64;
        let block = address - (address - start) % size;
        let in_use = state.blocks.get(&block)?.in_use;
        in_use.then_some(block..block + size)
    }

    pub fn has_idle_slabs(&self) -> bool {
        lock(&self.state).idle_bytes > 0
    }

    /// Whether `agent` was given access to this heap.
    pub fn is_shared_with(&self, agent: Agent) -> bool {
        self.users.iter().any(|user| user.id() == agent.id())
    }

    pub fn reserved_bytes(&self) -> usize {
        lock(&self.state).reserved_bytes
    }
}

impl State {
    #[inline]
    fn take(&mut self, class: Class) -> Option<u64> {
        let lists = self.free_blocks.get_mut(class.index..)?;
        let address = lists.iter_mut().take(class.reach()).find_map(Vec::pop)?;
        let block = self.blocks.get_mut(&address)?;
        block.in_use = true;
        let in_use = block.slab.blocks_in_use.load(Relaxed);
        block.slab.blocks_in_use.store(in_use + 1, Relaxed);
        if in_use == 0 {
            self.idle_bytes -= block.slab.memory.size;
        }
        Some(address)
    }

    /// Gives the slab's first block, already in use.
    fn add_slab(&mut self, memory: PoolMemory, class: Option<Class>) -> u64 {
        let first = memory.address;
        self.reserved_bytes += memory.size;
        let slab = Arc::new(Slab {
            memory,
            class,
            blocks_in_use: AtomicUsize::new(1),
        });
        let block = |address| {
            (
                address,
                Block {
                    slab: slab.clone(),
                    in_use: address == first,
                },
            )
        };
        self.blocks.extend(slab.addresses().map(block));
        if let Some(class) = class {
            if self.free_blocks.len() <= class.index {
                self.free_blocks.resize_with(class.index + 1, Vec::new);
            }
            let free = &mut self.free_blocks[class.index];
            free.extend(slab.addresses().rev().filter(|&address| address != first));
            free.reserve(1);
        }
        self.slabs.insert(first, slab);
        first
    }

    #[cold]
    fn remove_idle_slabs(&mut self) -> Vec<Arc<Slab>> {
        let idle: Vec<_> = self
            .slabs
            .extract_if(.., |_, slab| slab.blocks_in_use.load(Relaxed) == 0)
            .map(|(_, slab)| slab)
            .collect();
        for address in idle.iter().flat_map(|slab| slab.addresses()) {
            self.blocks.remove(&address);
        }
        for free in &mut self.free_blocks {
            free.retain(|address| self.blocks.contains_key(address));
        }
        self.reserved_bytes -= std::mem::take(&mut self.idle_bytes);
        idle
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_fit_waste_little_and_keep_alignment() {
        let mut previous = Class::of(1);
        assert_eq!(
            previous,
            Class {
                index: 0,
                size: ALIGNMENT
            }
        );
        for size in (1..4 << 20).step_by(16) {
            let class = Class::of(size + 15);
            assert!(
                class.size >= size + 15
                    && class.size <= (size + size / 4 + 15).next_multiple_of(ALIGNMENT)
            );
            assert!(size <= LARGEST_SHARING_A_SLAB || class.size <= size + size / 32 + 15);
            assert!(class.size.trailing_zeros() >= (size + 15).trailing_zeros());
            assert!(
                class == previous || (class.index > previous.index && class.size > previous.size)
            );
            previous = class;
        }
    }
}
