//! The memory that belongs to one work-group: its LDS and its work-items' stacks.

use std::io;

use memmap2::{Advice, MmapMut, MmapOptions};

use super::polls::Polls;
use super::{PRIVATE_APERTURE, SHARED_APERTURE, STACKS_IN_BLOCK, Space, Window};

/// Zeroed address space, which takes memory only where it is touched.
pub fn reserve(bytes: usize) -> io::Result<MmapMut> {
    let memory = MmapOptions::new().len(bytes).no_reserve_swap().map_anon()?;
    // Little of it is used, so huge pages would multiply its cost. A host without them refuses this.
    _ = memory.advise(Advice::NoHugePage);
    Ok(memory)
}

#[derive(Clone, Copy)]
pub struct LocalSizes {
    pub lds: u32,
    /// For each lane.
    pub stack: u32,
    /// In all the work-group's waves.
    pub lanes: usize,
}

pub struct LocalMemory {
    storage: Option<MmapMut>,
    pub lds: Window,
    pub stack: Window,
    /// What the work-group last read of other groups' memory.
    pub polls: Polls,
}

impl Default for LocalMemory {
    fn default() -> Self {
        Self {
            storage: None,
            lds: Window::EMPTY,
            stack: Window::EMPTY,
            polls: Polls::default(),
        }
    }
}

impl LocalMemory {
    /// As on a card, the memory then holds whatever was there.
    pub fn resize(&mut self, LocalSizes { lds, stack, lanes }: LocalSizes) -> io::Result<()> {
        const CACHE_LINE: u32 = 64;
        let first_stack = lds.next_multiple_of(CACHE_LINE) as usize;
        let bytes = first_stack + lanes.div_ceil(STACKS_IN_BLOCK) * Window::stack_block(stack);
        let storage = match &mut self.storage {
            Some(storage) if storage.len() >= bytes => storage,
            storage => storage.insert(reserve(bytes.max(1))?),
        };
        let start = storage.as_mut_ptr();
        self.lds = Window::local(Space::Lds, SHARED_APERTURE, start, lds);
        self.stack = Window::stack(PRIVATE_APERTURE, start.wrapping_add(first_stack), stack);
        Ok(())
    }
}
