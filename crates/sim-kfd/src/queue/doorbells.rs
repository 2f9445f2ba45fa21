//! Doorbells: a word for each queue, to which the program stores when it has added work.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use sim_gpu::{Agent, lock};

use crate::memory::{DeviceFile, View};
use crate::{INVALID, NO_MEMORY, Result, require};

/// The doorbells of one GPU fill this many bytes.
const PAGE_BYTES: usize = 8192;
const SLOTS: usize = PAGE_BYTES / size_of::<u64>();
/// What a doorbell holds until it is rung. 0 is a real value: the first packet's index.
const SILENT: u64 = u64::MAX;

/// By the GPU's position.
pub struct Doorbells(Vec<Page>);

struct Page {
    view: View,
    taken: Mutex<[bool; SLOTS]>,
}

pub struct Doorbell {
    page: &'static Page,
    slot: usize,
}

impl Doorbells {
    pub fn new(file: &DeviceFile, gpus: usize) -> io::Result<Self> {
        // ROCm 5.2 takes the low 32 bits of an offset for the doorbell's place in its page.
        let pages = (1..=gpus as u64).map(|number| {
            let view = file.map(number << 32, PAGE_BYTES)?;
            let taken = Mutex::new([false; _]);
            Ok(Page { view, taken })
        });
        pages.collect::<io::Result<_>>().map(Self)
    }

    /// The host address of a GPU's doorbells, for a buffer of `size` bytes.
    pub fn page(&self, gpu: &Agent, size: u64) -> Result<usize> {
        require(size <= PAGE_BYTES as u64, INVALID)?;
        Ok(self.0[gpu.index - 1].view.address)
    }

    pub fn take(&'static self, gpu: &Agent) -> Result<Doorbell> {
        let page = &self.0[gpu.index - 1];
        let mut taken = lock(&page.taken);
        let slot = taken.iter().position(|taken| !taken).ok_or(NO_MEMORY)?;
        taken[slot] = true;
        let doorbell = Doorbell { page, slot };
        doorbell.word().store(SILENT, Relaxed);
        Ok(doorbell)
    }
}

impl Doorbell {
    /// Its place in `/dev/kfd`.
    pub fn offset(&self) -> u64 {
        self.page.view.offset + 8 * self.slot as u64
    }

    /// A number that no other live doorbell has.
    pub fn id(&self) -> u32 {
        (self.page.view.offset >> 32) as u32 * SLOTS as u32 + self.slot as u32
    }

    fn word(&self) -> &AtomicU64 {
        // SAFETY: the slot is in the page, which is never unmapped.
        unsafe { &*(self.page.view.address as *const AtomicU64).add(self.slot) }
    }

    /// The last value stored, if any has been since the last call.
    pub fn take_ring(&self) -> Option<u64> {
        (self.word().load(Relaxed) != SILENT).then(|| self.word().swap(SILENT, AcqRel))
    }
}

impl Drop for Doorbell {
    fn drop(&mut self) {
        lock(&self.page.taken)[self.slot] = false;
    }
}
