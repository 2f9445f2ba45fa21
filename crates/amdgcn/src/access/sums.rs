//! Gathers the atomic additions of one instruction whose results nobody reads.
//!
//! A histogram's threads would otherwise fight over the same cache lines for every sample. Holding
//! the additions back is what a GPU's own write path may do, provided that they land before anything
//! that could reveal or publish them: see [`Spaces`](super::Spaces).

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

const ENTRIES: usize = 4096;

#[derive(Clone, Copy, Default)]
struct Entry {
    /// A host address, or zero.
    address: usize,
    sum: u64,
}

pub struct Sums {
    entries: Box<[Entry; ENTRIES]>,
    used: Vec<u16>,
    /// The instruction, and the bytes of each of its values.
    pub source: (u64, u32),
}

impl Default for Sums {
    fn default() -> Self {
        Self {
            entries: Box::new([Entry::default(); ENTRIES]),
            used: Vec::new(),
            source: (0, 0),
        }
    }
}

impl Sums {
    /// # Safety
    ///
    /// `host` is aligned and writable for `size` bytes, the source's size, until the next flush.
    #[inline(always)]
    pub unsafe fn add(&mut self, host: *mut u8, size: u32, addend: u64) {
        let address = host.expose_provenance();
        let index = address / size as usize % ENTRIES;
        let entry = &mut self.entries[index];
        if entry.address == address {
            entry.sum = entry.sum.wrapping_add(addend);
        } else {
            self.replace(
                index,
                Entry {
                    address,
                    sum: addend,
                },
            );
        }
    }

    #[inline(never)]
    fn replace(&mut self, index: usize, entry: Entry) {
        match std::mem::replace(&mut self.entries[index], entry) {
            Entry { address: 0, .. } => self.used.push(index as u16),
            evicted => self.land(evicted),
        }
    }

    pub fn flush(&mut self) {
        while let Some(index) = self.used.pop() {
            let entry = std::mem::take(&mut self.entries[usize::from(index)]);
            self.land(entry);
        }
    }

    fn land(&self, Entry { address, sum }: Entry) {
        let host = std::ptr::with_exposed_provenance_mut::<u64>(address);
        // SAFETY: the promise made to `add`.
        unsafe {
            match self.source.1 {
                4 => _ = AtomicU32::from_ptr(host.cast()).fetch_add(sum as u32, SeqCst),
                _ => _ = AtomicU64::from_ptr(host).fetch_add(sum, SeqCst),
            }
        }
    }
}
