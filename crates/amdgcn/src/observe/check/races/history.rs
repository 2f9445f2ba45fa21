//! The last write to each cell of memory, and one of the reads.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::MmapMut;

use super::stamp::Stamp;
use crate::machine::memory::{host, reserve};

/// The memory that a [`Chunk`] covers.
pub const CHUNK_BYTES: u64 = 64 << 10;

/// The stamps of writes in 4-byte cells come first, then those in 8-byte cells, then the same of reads.
const FINE_CELLS: usize = CHUNK_BYTES as usize / 4;
const CELLS: usize = FINE_CELLS + FINE_CELLS / 2;

/// The history of some memory. Threads update it without a lock, which at worst loses a stamp.
pub struct Chunk {
    stamps: *mut u64,
    _memory: MmapMut,
    /// Cells have 8 bytes until an access needs smaller ones. The earlier history is then let be.
    is_fine: AtomicBool,
    /// If not, the stamps of reads stay zero, and take no memory.
    pub keeps_reads: bool,
}

// SAFETY: the pointer is into the chunk's own mapping, and is used only through `host`.
unsafe impl Send for Chunk {}
// SAFETY: as above.
unsafe impl Sync for Chunk {}

/// A cell, and those that follow it in its chunk.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    chunk: &'a Chunk,
    index: usize,
}

impl Chunk {
    pub fn new(keeps_reads: bool) -> io::Result<Self> {
        let mut memory = reserve(2 * CELLS * size_of::<Stamp>())?;
        Ok(Self {
            stamps: memory.as_mut_ptr().cast(),
            _memory: memory,
            is_fine: AtomicBool::new(false),
            keeps_reads,
        })
    }

    /// Readies it for other memory. Its stamps must all be outdated.
    pub fn recycle(&self) {
        self.is_fine.store(false, Relaxed);
    }

    /// The logarithm of the cell size for accesses of this size at this address.
    #[inline(always)]
    pub fn shift_for(&self, address: u64, size: u32) -> u32 {
        match self.is_fine.load(Relaxed) {
            true => 2,
            false if (address | u64::from(size)).is_multiple_of(8) => 3,
            false => {
                self.is_fine.store(true, Relaxed);
                2
            }
        }
    }

    #[inline(always)]
    pub fn cell(&self, address: u64, shift: u32) -> Cell<'_> {
        let first = if shift == 2 { 0 } else { FINE_CELLS };
        Cell {
            chunk: self,
            index: first + ((address % CHUNK_BYTES) >> shift.clamp(2, 3)) as usize,
        }
    }
}

impl Cell<'_> {
    /// Where the stamps of the write and the read are, with room for `count` cells after each.
    #[inline(always)]
    pub fn stamps(self, count: usize) -> [*mut u64; 2] {
        assert!(self.index + count <= CELLS);
        [0, CELLS].map(|half| self.chunk.stamps.wrapping_add(half + self.index))
    }

    /// The write and the read.
    #[inline(always)]
    pub fn get(self) -> [Stamp; 2] {
        // SAFETY: both stamps lie in the chunk's mapping.
        self.stamps(1)
            .map(|stamp| Stamp(unsafe { host::load(stamp.cast(), 8) }))
    }

    #[inline(always)]
    pub fn keeps_reads(self) -> bool {
        self.chunk.keeps_reads
    }

    #[inline(always)]
    pub fn set(self, is_read: bool, stamp: Stamp) {
        if !is_read || self.keeps_reads() {
            // SAFETY: both stamps lie in the chunk's mapping.
            unsafe { host::store(self.stamps(1)[usize::from(is_read)].cast(), 8, stamp.0) };
        }
    }
}
