//! A caching allocator over one HSA pool.
//!
//! Sizes are rounded up to a class. Small blocks are cut from slabs, and a large block is a slab
//! by itself. Idle slabs are kept up to a limit, and given back when memory runs out.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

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
    /// A slab keeps its position for as long as it lives.
    slabs: Vec<Option<Slab>>,
    vacant: Vec<u32>,
    /// Their positions, by address.
    positions: BTreeMap<u64, u32>,
    /// Where the last block came from, which is tried first.
    recent: u32,
    /// By class.
    free_blocks: Vec<Vec<Block>>,
    /// Of all slabs.
    reserved_bytes: usize,
    /// Of the slabs with no block in use.
    idle_bytes: usize,
}

#[derive(Clone, Copy)]
struct Block {
    slab: u32,
    index: u32,
}

struct Slab {
    memory: PoolMemory,
    /// `None` for one block of an exact size, which is never cached.
    class: Option<Class>,
    block_size: usize,
    in_use: Box<[bool]>,
    blocks_in_use: usize,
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
    #[inline]
    fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.memory.address) < self.memory.size as u64
    }

    #[inline]
    fn address_of(&self, index: usize) -> u64 {
        self.memory.address + (index * self.block_size) as u64
    }

    /// The block in use that contains one of the slab's addresses.
    #[inline]
    fn live_index(&self, address: u64) -> Option<usize> {
        let index = (address - self.memory.address) as usize / self.block_size;
        self.in_use.get(index)?.then_some(index)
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

    /// Gives the cache back to HSA, and tells how many bytes that was.
    pub fn release_idle(&self) -> usize {
        let idle = lock(&self.state).remove_idle_slabs();
        idle.iter().map(|slab| slab.memory.size).sum()
    }

    /// Tells whether `address` was a live allocation of this heap.
    #[inline]
    pub fn free(&self, address: u64) -> bool {
        let mut guard = lock(&self.state);
        let state = &mut *guard;
        let Some(position) = state.position_of(address) else {
            return false;
        };
        let slab = state.slab_mut(position);
        let Some(index) = (slab.live_index(address)).filter(|&one| slab.address_of(one) == address)
        else {
            return false;
        };
        slab.in_use[index] = false;
        slab.blocks_in_use -= 1;
        let now_idle = if slab.blocks_in_use == 0 {
            slab.memory.size
        } else {
            0
        };
        let released = if let Some(class) = slab.class {
            state.free_blocks[class.index].push(Block {
                slab: position,
                index: index as u32,
            });
            state.idle_bytes += now_idle;
            if state.idle_bytes <= self.idle_limit {
                return true;
            }
            state.remove_idle_slabs()
        } else {
            Vec::from_iter(state.remove_slab(position))
        };
        // HSA may enter the kernel to free, so other threads go first.
        drop(guard);
        drop(released);
        true
    }

    /// Whether the range lies in one slab.
    #[inline]
    pub fn holds(&self, address: u64, size: usize) -> bool {
        (self.lowest.load(Relaxed)..self.highest.load(Relaxed)).contains(&address)
            && self.look_up(address, size)
    }

    #[inline(never)]
    fn look_up(&self, address: u64, size: usize) -> bool {
        lock(&self.state).slab_at(address).is_some_and(|slab| {
            ((address - slab.memory.address) as usize).saturating_add(size) <= slab.memory.size
        })
    }

    /// The block in use that contains `address`.
    pub fn live_block(&self, address: u64) -> Option<Range<u64>> {
        let state = lock(&self.state);
        let slab = state.slab_at(address)?;
        let index = slab.live_index(address)?;
        Some(slab.address_of(index)..slab.address_of(index + 1))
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
    fn slab(&self, position: u32) -> Option<&Slab> {
        self.slabs.get(position as usize)?.as_ref()
    }

    #[inline]
    fn slab_mut(&mut self, position: u32) -> &mut Slab {
        self.slabs[position as usize].as_mut().expect("it is live")
    }

    #[inline]
    fn position_of(&self, address: u64) -> Option<u32> {
        let has_it = |&position: &u32| {
            self.slab(position)
                .is_some_and(|slab| slab.contains(address))
        };
        let search = || Some(*self.positions.range(..=address).next_back()?.1);
        (Some(self.recent).filter(has_it)).or_else(|| search().filter(has_it))
    }

    fn slab_at(&self, address: u64) -> Option<&Slab> {
        self.slab(self.position_of(address)?)
    }

    #[inline]
    fn take(&mut self, class: Class) -> Option<u64> {
        let lists = self.free_blocks.get_mut(class.index..)?;
        let block = lists.iter_mut().take(class.reach()).find_map(Vec::pop)?;
        self.recent = block.slab;
        let slab = self.slabs[block.slab as usize].as_mut()?;
        slab.in_use[block.index as usize] = true;
        if slab.blocks_in_use == 0 {
            self.idle_bytes -= slab.memory.size;
        }
        slab.blocks_in_use += 1;
        Some(slab.address_of(block.index as usize))
    }

    /// Gives the slab's first block, already in use.
    fn add_slab(&mut self, memory: PoolMemory, class: Option<Class>) -> u64 {
        let (first, block_size) = (memory.address, class.map_or(memory.size, |one| one.size));
        let count = memory.size / block_size;
        let position = self.vacant.pop().unwrap_or_else(|| {
            self.slabs.push(None);
            self.slabs.len() as u32 - 1
        });
        self.reserved_bytes += memory.size;
        self.positions.insert(first, position);
        self.slabs[position as usize] = Some(Slab {
            memory,
            class,
            block_size,
            in_use: (0..count).map(|index| index == 0).collect(),
            blocks_in_use: 1,
        });
        if let Some(class) = class {
            if self.free_blocks.len() <= class.index {
                self.free_blocks.resize_with(class.index + 1, Vec::new);
            }
            let free = &mut self.free_blocks[class.index];
            let slab = position;
            free.extend((1..count as u32).rev().map(|index| Block { slab, index }));
            free.reserve(1);
        }
        first
    }

    fn remove_slab(&mut self, position: u32) -> Option<Slab> {
        let slab = self.slabs[position as usize].take()?;
        self.positions.remove(&slab.memory.address);
        self.vacant.push(position);
        self.reserved_bytes -= slab.memory.size;
        Some(slab)
    }

    #[cold]
    fn remove_idle_slabs(&mut self) -> Vec<Slab> {
        let idle = (0..self.slabs.len() as u32)
            .filter_map(|position| match self.slab(position)?.blocks_in_use {
                0 => self.remove_slab(position),
                _ => None,
            })
            .collect();
        for free in &mut self.free_blocks {
            free.retain(|block| self.slabs[block.slab as usize].is_some());
        }
        self.idle_bytes = 0;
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
