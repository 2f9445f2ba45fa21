//! AQL queues: the ring, its indices and its doorbell.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use sim_gpu::aql::{self, Packet, QueueRecord, Ring, Slot};
use sim_gpu::kernel::{PRIVATE_APERTURE, SHARED_APERTURE};
use sim_gpu::scheduler::StopFlag;
use sim_gpu::{Agent, timestamp};

use crate::report;
use crate::runtime::{self, Runtime};
use crate::signal::Signal;
use crate::status::{Result, Status};

pub const MIN_SIZE: u32 = 64;
pub const MAX_SIZE: u32 = 128 << 10;
pub const MAX_PER_AGENT: u32 = 128;

pub type ErrorCallback = extern "C" fn(Status, &Queue, usize);

/// The program's `hsa_queue_t *` points at this.
#[repr(C, align(128))]
pub struct Queue {
    pub record: QueueRecord,
    pub agent: &'static Agent,
    pub doorbell: &'static Signal,
    pub profiling: AtomicBool,
    pub stop: StopFlag,
    pub error_callback: Option<(ErrorCallback, usize)>,
    slots: Box<[Slot]>,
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
        let slots: Box<[Slot]> = (0..size).map(|_| Slot::empty()).collect();
        let queue = Arc::new(Self {
            record: QueueRecord {
                queue_type,
                features: KERNEL_DISPATCH,
                ring: slots.as_ptr() as u64,
                doorbell: doorbell.handle(),
                size,
                id: NEXT_ID.fetch_add(1, Relaxed),
                shared_aperture_high: (SHARED_APERTURE >> 32) as u32,
                private_aperture_high: (PRIVATE_APERTURE >> 32) as u32,
                ..QueueRecord::default()
            },
            agent,
            doorbell,
            profiling: AtomicBool::new(false),
            stop: StopFlag::default(),
            error_callback,
            slots,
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
    pub fn ring(&self) -> Ring<'_> {
        Ring {
            record: &self.record,
            slots: &self.slots,
        }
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
        if index >= self.record.write_index.load(Relaxed) {
            self.misuse(index, "which the write index has not passed");
        }
        let reader = self.reader();
        if index >= self.record.read_index.load(Relaxed) + self.slots.len() as u64 {
            self.misuse(
                index,
                "whose slot held an unread packet: the queue was full",
            );
        }
        self.rung
            .store(self.rung.load(Relaxed).max(index + 1), Relaxed);
        if runtime.is_instant() {
            if self.retire_at_once(runtime, reader) {
                return;
            }
        } else {
            drop(reader);
        }
        self.hand_to_scheduler(runtime);
    }

    #[inline(never)]
    fn hand_to_scheduler(&self, runtime: &'static Runtime) {
        if runtime::refuse_if_forked("ringing a doorbell").is_err() {
            std::process::abort();
        }
        let prepare = || self.reader().set_scheduled(true);
        runtime
            .scheduler
            .read_queue(runtime, self.address(), prepare);
    }

    /// Returns false on reaching a packet that needs the scheduler.
    #[inline]
    fn retire_at_once<'a>(&'a self, runtime: &Runtime, mut reader: Reader<'a>) -> bool {
        while let Some((index, packet)) = reader.peek() {
            if reader.is_scheduled() {
                return false;
            }
            let Some(completion) = self.retire(runtime, &packet) else {
                return false;
            };
            self.fetched.store(index + 1, Relaxed);
            self.ring().release_through(index);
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

    /// Instant mode: returns the signal to complete, or `None` if the packet must wait or be refused.
    #[inline]
    fn retire(&self, runtime: &Runtime, packet: &Packet) -> Option<Option<&'static Signal>> {
        let is_zero = |handle| Signal::find(handle).is_ok_and(|signal| signal.load() == 0);
        if packet.kind().is_none() || !packet.is_released_by(packet.dependencies().map(is_zero)) {
            return None;
        }
        let completion = packet.completion().map(Signal::find).transpose().ok()?;
        aql::record(runtime, self.agent, packet);
        if let Some(signal) = completion.filter(|_| self.profiling.load(Relaxed)) {
            signal.set_times(timestamp(), timestamp());
        }
        Some(completion)
    }

    #[cold]
    fn misuse(&self, index: u64, problem: &str) -> ! {
        report::fatal(format_args!(
            "a doorbell of {} was rung for packet {index}, {problem}",
            self.agent
        ))
    }

    /// Tells the program that the queue has stopped. As in ROCr, the default is to abort.
    pub fn raise(self: Arc<Self>, runtime: &'static Runtime, status: Status) {
        runtime.events.post(move || match self.error_callback {
            Some((callback, data)) => callback(status, &self, data),
            None => report::abort(),
        });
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
        Some((index, self.0.ring().packet(index)?))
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
