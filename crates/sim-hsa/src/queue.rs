//! AQL queues: the ring, its indices and its doorbell.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64};

use crate::report;
use crate::runtime::Runtime;
use crate::signal::Signal;
use crate::status::{Result, Status};
use crate::topology::Agent;
use crate::work::Packet;

pub const MIN_SIZE: u32 = 64;
pub const MAX_SIZE: u32 = 128 << 10;
pub const MAX_PER_AGENT: u32 = 128;

pub type ErrorCallback = extern "C" fn(Status, &Queue, usize);

/// `amd_queue_t`, which starts with `hsa_queue_t`. Kernels read the apertures from it.
#[repr(C, align(128))]
pub struct Descriptor {
    queue_type: u32,
    features: u32,
    ring: u64,
    doorbell: u64,
    size: u32,
    _reserved0: u32,
    id: u64,
    _reserved1: [u32; 4],
    pub write_index: AtomicU64,
    shared_aperture_high: u32,
    private_aperture_high: u32,
    _reserved2: [u32; 14],
    pub read_index: AtomicU64,
}

const _: () = assert!(std::mem::offset_of!(Descriptor, read_index) == 128);

#[repr(C, align(64))]
struct Slot([AtomicU64; 8]);

/// The program's `hsa_queue_t *` points at this.
#[repr(C)]
pub struct Queue {
    pub descriptor: Descriptor,
    pub agent: &'static Agent,
    pub doorbell: &'static Signal,
    pub profiling: AtomicBool,
    /// Set once the queue processes nothing more. It also stops a running kernel.
    pub stopped: Arc<AtomicBool>,
    pub error_callback: Option<(ErrorCallback, usize)>,
    ring: Box<[Slot]>,
    /// Guards the three below. A spin lock, since instant mode cannot afford a mutex.
    reading: AtomicBool,
    /// One past the highest index that was rung.
    rung: AtomicU64,
    /// One past the last index that was read.
    fetched: AtomicU64,
    /// Whether the scheduler reads the packets, not the thread that rings.
    scheduled: AtomicBool,
}

impl Queue {
    pub fn new(
        agent: &'static Agent,
        size: u32,
        queue_type: u32,
        error_callback: Option<(ErrorCallback, usize)>,
    ) -> Result<Arc<Self>> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        const KERNEL_DISPATCH: u32 = 1;
        let doorbell = Signal::create(0, true)?;
        let ring: Box<[Slot]> = (0..size)
            .map(|_| Slot(Packet::EMPTY.0.map(AtomicU64::new)))
            .collect();
        let queue = Arc::new(Self {
            descriptor: Descriptor {
                queue_type,
                features: KERNEL_DISPATCH,
                ring: ring.as_ptr() as u64,
                doorbell: doorbell.handle(),
                size,
                _reserved0: 0,
                id: NEXT_ID.fetch_add(1, Relaxed),
                _reserved1: [0; 4],
                write_index: AtomicU64::new(0),
                shared_aperture_high: (amdgcn::SHARED_APERTURE >> 32) as u32,
                private_aperture_high: (amdgcn::PRIVATE_APERTURE >> 32) as u32,
                _reserved2: [0; 14],
                read_index: AtomicU64::new(0),
            },
            agent,
            doorbell,
            profiling: AtomicBool::new(false),
            stopped: Arc::default(),
            error_callback,
            ring,
            reading: AtomicBool::new(false),
            rung: AtomicU64::new(0),
            fetched: AtomicU64::new(0),
            scheduled: AtomicBool::new(false),
        });
        doorbell.make_doorbell(queue.address());
        Ok(queue)
    }

    pub fn address(&self) -> u64 {
        std::ptr::from_ref(self) as u64
    }

    #[inline]
    fn slot(&self, index: u64) -> &Slot {
        &self.ring[index as usize & (self.ring.len() - 1)]
    }

    #[inline]
    pub fn reader(&self) -> Reader<'_> {
        while self.reading.swap(true, Acquire) {
            std::thread::yield_now();
        }
        Reader(self)
    }

    #[inline]
    pub fn ring_doorbell(&self, runtime: &'static Runtime, index: u64) {
        if index >= self.descriptor.write_index.load(Relaxed) {
            self.misuse(index, "which the write index has not passed");
        }
        let reader = self.reader();
        if index >= self.descriptor.read_index.load(Relaxed) + self.ring.len() as u64 {
            self.misuse(
                index,
                "whose slot held an unread packet: the queue was full",
            );
        }
        self.rung
            .store(self.rung.load(Relaxed).max(index + 1), Relaxed);
        if runtime.config.instant {
            if self.retire_at_once(runtime, reader) {
                return;
            }
        } else {
            drop(reader);
        }
        runtime.scheduler.take_over(runtime, self);
    }

    /// Returns false on reaching a packet that needs the scheduler.
    #[inline]
    fn retire_at_once<'a>(&'a self, runtime: &Runtime, mut reader: Reader<'a>) -> bool {
        while let Some((index, packet)) = reader.peek() {
            if reader.is_scheduled() {
                return false;
            }
            let Some(completion) = packet.retire_at_once(runtime, self) else {
                return false;
            };
            self.fetched.store(index + 1, Relaxed);
            self.release_through(index);
            let last = index + 1 == self.rung.load(Relaxed);
            // Completion may wake the scheduler, which reads this queue.
            drop(reader);
            if let Some(signal) = completion {
                signal.complete();
            }
            if last {
                break;
            }
            reader = self.reader();
        }
        true
    }

    #[cold]
    fn misuse(&self, index: u64, problem: &str) -> ! {
        report::fatal(format_args!(
            "a doorbell of {} was rung for packet {index}, {problem}",
            self.agent
        ))
    }

    /// Gives the slots up to and including `index` back to the program.
    #[inline]
    pub fn release_through(&self, index: u64) {
        for index in self.descriptor.read_index.load(Relaxed)..=index {
            self.slot(index).0[0].store(Packet::EMPTY.0[0], Relaxed);
            self.descriptor.read_index.store(index + 1, Release);
        }
    }

    /// Tells the program that the queue has stopped. As in ROCr, the default is to abort.
    pub fn raise(self: Arc<Self>, runtime: &'static Runtime, status: Status) {
        runtime.events.post(move || match self.error_callback {
            Some((callback, data)) => callback(status, &self, data),
            None => report::abort(),
        });
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(SeqCst)
    }

    pub fn stop(&self) {
        self.stopped.store(true, SeqCst);
    }
}

/// The sole right to read a queue's packets.
pub struct Reader<'a>(&'a Queue);

impl Reader<'_> {
    /// The next packet that has been both written and rung, and its index.
    #[inline]
    fn peek(&self) -> Option<(u64, Packet)> {
        let index = self.0.fetched.load(Relaxed);
        if index >= self.0.rung.load(Relaxed) {
            return None;
        }
        let words = &self.0.slot(index).0;
        // SAFETY: the header is the slot's first two bytes. Until it is valid, a producer may be
        // writing all the others.
        let header = unsafe { AtomicU16::from_ptr(words[0].as_ptr().cast()) }.load(Acquire);
        Packet::is_written(header).then(|| {
            (
                index,
                Packet(words.each_ref().map(|word| word.load(Relaxed))),
            )
        })
    }

    /// For the scheduler: takes the next packet, whose slot stays occupied.
    pub fn fetch(&self) -> Option<(u64, Packet)> {
        let (index, packet) = self.peek().filter(|_| self.is_scheduled())?;
        self.0.fetched.store(index + 1, Relaxed);
        Some((index, packet))
    }

    #[inline]
    fn is_scheduled(&self) -> bool {
        self.0.scheduled.load(Relaxed)
    }

    pub fn set_scheduled(&self, scheduled: bool) {
        self.0.scheduled.store(scheduled, Relaxed);
    }
}

impl Drop for Reader<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.reading.store(false, Release);
    }
}
