//! The ring in host memory to which device threads append their requests.
//!
//! A thread reserves bytes by adding to the header's first word, waits while the ring is full, and
//! writes a record of 64-bit words. It stores the record's first word last: its size in bytes, and
//! above bit 32 its kind. The host zeroes what it has read, and then counts it as consumed.

use std::sync::atomic::{AtomicU64, Ordering};
use std::{ptr, slice};

use super::requests::standard_streams;
use crate::openmp::program::write_words;
use crate::{Device, MemoryKind, Module, Result, Stream};

/// The device variable that points at the ring. Only images that make requests define it.
const SYMBOL: &str = "__omprtl_printf_ring";

/// Positions in the header, in words.
const RESERVED: usize = 0;
const CONSUMED: usize = 8;
const CAPACITY: usize = 9;
/// The host's `stdout` and `stderr`, by which a kernel's `fprintf` tells the two apart.
const STREAMS: usize = 10;
const HEADER_WORDS: usize = 16;

const LARGEST_RECORD: u64 = 16 << 10;
/// The lanes of a wave wait for room together, so the ring must hold a record for each.
const RING_WORDS: usize = 64 * LARGEST_RECORD as usize / 8;
/// Kernels get room back after this many bytes, however slowly the output is taken.
const BATCH_BYTES: u64 = 64 << 10;

pub(super) struct Record {
    pub kind: u32,
    /// Those after the first.
    pub words: Vec<u64>,
}

pub(super) struct Ring {
    device: &'static Device,
    address: u64,
}

impl Ring {
    /// `None` if the module makes no requests.
    pub fn for_module(module: &Module) -> Result<Option<Self>> {
        if module.code_object().symbol(SYMBOL).is_none() {
            return Ok(None);
        }
        let (device, size) = (module.device(), (HEADER_WORDS + RING_WORDS) * 8);
        let ring = Self {
            device,
            address: device.allocate(size, MemoryKind::Shared)?,
        };
        // SAFETY: the allocation is new, has that size, and is in host memory.
        unsafe { ptr::write_bytes(ring.address as *mut u8, 0, size) };
        ring.words()[CAPACITY].store(RING_WORDS as u64 * 8, Ordering::Release);
        for (word, stream) in ring.words()[STREAMS..].iter().zip(standard_streams()) {
            word.store(stream, Ordering::Release);
        }
        Ok(Some(ring))
    }

    /// Points the module's variable at the ring.
    pub fn connect(&self, module: &Module, stream: &mut Stream) -> Result {
        write_words(module, stream, SYMBOL, &[self.address])
    }

    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the ring owns these words, which the device also accesses only atomically.
        unsafe {
            slice::from_raw_parts(self.address as *const AtomicU64, HEADER_WORDS + RING_WORDS)
        }
    }

    /// The bytes that device threads have reserved, ever.
    pub fn reserved(&self) -> u64 {
        self.words()[RESERVED].load(Ordering::Acquire)
    }

    /// The bytes whose records have been handled, ever.
    pub fn consumed(&self) -> u64 {
        self.words()[CONSUMED].load(Ordering::Acquire)
    }

    #[inline]
    pub fn has_unhandled(&self) -> bool {
        self.consumed() < self.reserved()
    }

    /// Gives `handle` the next complete records, and says whether there were any. They count as
    /// consumed once it returns. Only one thread may read at a time.
    pub fn read_batch(&self, handle: impl FnOnce(&[Record])) -> bool {
        let (header, ring) = self.words().split_at(HEADER_WORDS);
        let word = |position: u64| &ring[(position / 8) as usize % RING_WORDS];
        let first = self.consumed();
        let (mut position, mut records) = (first, Vec::new());
        while position - first < BATCH_BYTES {
            let head = word(position).load(Ordering::Acquire);
            let size = (head & 0xffff_ffff).min(LARGEST_RECORD).next_multiple_of(8);
            if size == 0 {
                break;
            }
            word(position).store(0, Ordering::Relaxed);
            let take = |at| {
                let value = word(at).load(Ordering::Relaxed);
                word(at).store(0, Ordering::Relaxed);
                value
            };
            records.push(Record {
                kind: (head >> 32) as u32,
                words: (position + 8..position + size)
                    .step_by(8)
                    .map(take)
                    .collect(),
            });
            position += size;
        }
        if records.is_empty() {
            return false;
        }
        handle(&records);
        header[CONSUMED].store(position, Ordering::Release);
        true
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // After a fault waves may still write here. Freeing fails only after a fork.
        if !self.device.has_failed() {
            let _ = self.device.free(self.address);
        }
    }
}
