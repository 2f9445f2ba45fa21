//! Pinned host memory that a stream hands out piece by piece, and takes back all at once.

use crate::Result;
use crate::gpu::hsa::{Agent, Pool, PoolMemory};

const FIRST_SIZE: usize = 32 << 10;
/// Pieces share no cache line, and the GPU's scalar loads may read to the end of one.
const LINE: usize = 64;
/// The alignment of every block.
const PAGE: usize = 4096;

pub(super) struct PinnedBuffer {
    pool: Pool,
    gpu: Agent,
    start: u64,
    next: u64,
    end: u64,
    /// Pieces come from the last. The others are outgrown, but may still be in use.
    blocks: Vec<PoolMemory>,
}

impl PinnedBuffer {
    pub fn new(pool: Pool, gpu: Agent) -> Self {
        Self {
            pool,
            gpu,
            start: 0,
            next: 0,
            end: 0,
            blocks: Vec::new(),
        }
    }

    pub fn capacity(&self) -> usize {
        (self.end - self.start) as usize
    }

    #[inline]
    pub fn has_room(&self, size: usize) -> bool {
        size as u64 <= self.end - self.next
    }

    /// `alignment` is a power of two. The piece lasts until [`PinnedBuffer::reset`].
    #[inline(always)]
    pub fn take(&mut self, size: usize, alignment: usize) -> Result<u64> {
        let size = size.max(1).next_multiple_of(LINE);
        let mask = alignment as u64 - 1;
        if ((self.next + mask) & !mask) + size as u64 > self.end {
            self.grow(size + alignment.saturating_sub(PAGE))?;
        }
        let piece = (self.next + mask) & !mask;
        self.next = piece + size as u64;
        Ok(piece)
    }

    #[cold]
    fn grow(&mut self, room: usize) -> Result<()> {
        let size = (2 * self.capacity())
            .max(room.next_power_of_two())
            .max(FIRST_SIZE);
        let block = self.pool.allocate(size, &[self.gpu]).map_err(|cause| {
            cause.context(format_args!(
                "cannot allocate {size} bytes of pinned host memory"
            ))
        })?;
        (self.start, self.next, self.end) =
            (block.address, block.address, block.address + size as u64);
        self.blocks.push(block);
        Ok(())
    }

    #[inline]
    pub fn reset(&mut self) {
        self.next = self.start;
        if self.blocks.len() > 1 {
            self.free_outgrown();
        }
    }

    #[cold]
    fn free_outgrown(&mut self) {
        self.blocks.drain(..self.blocks.len() - 1);
    }
}
