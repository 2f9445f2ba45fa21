//! An AQL queue, as a GPU sees it: a record with two indices, and a ring of packets.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};

use super::Packet;

/// `amd_queue_t`, which starts with `hsa_queue_t`. Kernels read the apertures from it.
#[derive(Default)]
#[repr(C, align(64))]
pub struct QueueRecord {
    pub queue_type: u32,
    pub features: u32,
    pub ring: u64,
    pub doorbell: u64,
    pub size: u32,
    pub reserved0: u32,
    pub id: u64,
    pub reserved1: [u32; 4],
    pub write_index: AtomicU64,
    pub shared_aperture_high: u32,
    pub private_aperture_high: u32,
    pub reserved2: [AtomicU32; 14],
    pub read_index: AtomicU64,
    pub reserved3: u32,
    /// COMPUTE_TMPRING_SIZE: how many waves have scratch memory, and how much each.
    pub scratch_size: AtomicU32,
    pub scratch_location: [AtomicU32; 9],
    pub properties: AtomicU32,
    pub reserved4: AtomicU64,
    /// Through this signal the GPU asks the runtime for scratch memory, and tells it of errors.
    pub inactive_signal: AtomicU64,
}

const _: () = assert!(offset_of!(QueueRecord, read_index) == 128);
const _: () = assert!(offset_of!(QueueRecord, inactive_signal) == 192);

/// The place of one packet in a ring.
#[repr(C, align(64))]
pub struct Slot([AtomicU64; 8]);

impl Slot {
    pub fn empty() -> Self {
        Self(Packet::EMPTY.0.map(AtomicU64::new))
    }
}

#[derive(Clone, Copy)]
pub struct Ring<'a> {
    pub record: &'a QueueRecord,
    /// A power of two of them.
    pub slots: &'a [Slot],
}

impl Ring<'_> {
    #[inline]
    fn slot(&self, index: u64) -> &Slot {
        &self.slots[index as usize & (self.slots.len() - 1)]
    }

    /// The packet with this index, once its header has been written.
    #[inline]
    pub fn packet(&self, index: u64) -> Option<Packet> {
        let words = &self.slot(index).0;
        // SAFETY: the header is the slot's first two bytes. Until it is valid, a producer may be
        // writing all the others.
        let header = unsafe { AtomicU16::from_ptr(words[0].as_ptr().cast()) }.load(Acquire);
        Packet::is_written(header).then(|| Packet(words.each_ref().map(|word| word.load(Relaxed))))
    }

    /// Gives the slots up to and including `index` back to the program.
    #[inline]
    pub fn release_through(&self, index: u64) {
        for index in self.record.read_index.load(Relaxed)..=index {
            self.slot(index).0[0].store(Packet::EMPTY.0[0], Relaxed);
            self.record.read_index.store(index + 1, Release);
        }
    }
}
