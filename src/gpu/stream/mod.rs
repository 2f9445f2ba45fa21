//! Streams: copies and launches that run in order, without the host waiting between them.
//!
//! Each operation has a completion signal, on which the next one depends. Signals and pinned
//! buffers belong to the stream and are reused once it has been waited for, so a warm stream
//! takes no lock and allocates nothing.

mod arena;
mod copy;
mod event;
mod launch;
mod pool;
mod timeline;
mod timing;

use std::any::Any;
use std::sync::atomic::Ordering;

pub use event::{Event, Timestamp};
pub use launch::STASH_LIMIT;
pub use pool::PooledStream;
pub(crate) use pool::StreamPool;

use crate::gpu::hsa::{Queue, Signal};
use crate::{Device, Error, Result};
use arena::Arena;
use copy::HostTransfer;
use timeline::{HeldSlot, Slot, Timeline};
use timing::Activity;
pub(super) use timing::start_clock;

/// Past this many operations in flight the stream waits, which bounds its signals and buffers.
const MAX_IN_FLIGHT: usize = 256;

/// Used by one thread at a time. Aligned so that threads share no cache line.
#[repr(align(128))]
pub struct Stream {
    device: &'static Device,
    timeline: &'static Timeline,
    /// Chosen at the first packet.
    queue: Option<&'static Queue>,
    timed: bool,
    in_flight: Vec<Operation>,
    /// Whether the latest operation is a packet on `queue`, so that a barrier bit can follow it.
    latest_is_on_queue: bool,
    spare_slots: Vec<&'static Slot>,
    /// Slots that an event still needs.
    parked_slots: Vec<&'static Slot>,
    /// Other streams' slots that packets in flight depend on.
    awaited_slots: Vec<HeldSlot>,
    transfers: Vec<HostTransfer>,
    staging: Arena,
    kernel_arguments: Arena,
    /// Whether `kernel_arguments` holds bytes for a launch that is yet to come.
    has_stash: bool,
    /// See [`Stream::local`].
    locals: Vec<Box<dyn Any + Send>>,
    /// See [`Stream::set_nonblocking`].
    nonblocking: bool,
    trace: Option<Box<timing::Unreported>>,
}

#[derive(Clone, Copy)]
struct Operation {
    slot: &'static Slot,
    kernel: Option<&'static str>,
}

impl Stream {
    fn new(device: &'static Device, timeline: &'static Timeline) -> Self {
        let platform = device.platform;
        Self {
            device,
            timeline,
            queue: None,
            timed: timing::is_wanted(),
            in_flight: Vec::new(),
            latest_is_on_queue: false,
            spare_slots: Vec::new(),
            parked_slots: Vec::new(),
            awaited_slots: Vec::new(),
            transfers: Vec::new(),
            staging: Arena::new(platform.staging_pool, device.agent),
            kernel_arguments: Arena::new(platform.kernarg_pool, device.agent),
            has_stash: false,
            locals: Vec::new(),
            nonblocking: false,
            trace: timing::is_wanted().then(Box::default),
        }
    }

    #[inline]
    pub fn device(&self) -> &'static Device {
        self.device
    }

    /// State that a higher layer keeps with this stream for good, one value of each type. As a
    /// stream runs one kernel at a time, device memory kept here can serve all its kernels.
    #[inline]
    pub fn local<T: Any + Default + Send>(&mut self) -> &mut T {
        let found = self.locals.iter().position(|local| local.is::<T>());
        let index = found.unwrap_or_else(|| {
            self.locals.push(Box::new(T::default()));
            self.locals.len() - 1
        });
        self.locals[index].downcast_mut().expect("it has this type")
    }

    /// Until the stream is given back, a copy returns without waiting for the kernels before it.
    #[inline]
    pub fn set_nonblocking(&mut self) {
        self.nonblocking = true;
    }

    /// Whether nothing has been sent since the stream was last waited for.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// Names the variable that later copies move, for traces and summaries. `name` is called
    /// only when one is being recorded.
    #[inline]
    pub fn label_copies(&mut self, name: impl FnOnce() -> Option<String>) {
        if let Some(trace) = &mut self.trace {
            trace.label = name();
        }
    }

    /// Waits for all work, and finishes the copies to the host. After a fault it leaves the
    /// host's buffers as they were.
    #[inline]
    pub fn synchronize(&mut self) -> Result<()> {
        let Some(latest) = self.in_flight.last() else {
            return Ok(());
        };
        if !timeline::wait(self.device, &latest.slot.signal) {
            return Err(self.fail());
        }
        self.retire();
        Ok(())
    }

    /// Finishes the copies to the host that have arrived, and tells whether all work is done.
    pub fn poll(&mut self) -> Result<bool> {
        let Some(latest) = self.in_flight.last() else {
            return Ok(true);
        };
        crate::gpu::runtime::check_not_forked()?;
        match timeline::status(self.device, latest.slot.signal.value()) {
            None => {
                self.finish_arrived_transfers();
                Ok(false)
            }
            Some(true) => {
                self.retire();
                Ok(true)
            }
            Some(false) => Err(self.fail()),
        }
    }

    /// Takes back what the finished operations used.
    #[inline]
    fn retire(&mut self) {
        if !self.transfers.is_empty() {
            self.finish_all_transfers();
        }
        if let Some(trace) = &mut self.trace {
            trace.report(self.device);
        }
        self.timeline.retire_all();
        while let Some(operation) = self.in_flight.pop() {
            self.spare_slots.push(operation.slot);
        }
        self.awaited_slots.clear();
        self.staging.reset();
        if !self.has_stash {
            self.kernel_arguments.reset();
        }
    }

    /// Keeps all that is in flight, since the hardware may still be using it.
    #[cold]
    fn fail(&self) -> Error {
        if let Err(forked) = crate::gpu::runtime::check_not_forked() {
            return forked;
        }
        let mut unfinished = self
            .in_flight
            .iter()
            .filter(|operation| operation.slot.signal.value() != 0);
        timeline::failure(
            self.device,
            Some((
                self.timeline,
                unfinished.find_map(|operation| operation.kernel),
            )),
        )
    }

    /// Comes first in every operation: it may wait, and so empty the arenas.
    #[inline]
    fn make_room(&mut self) -> Result<()> {
        crate::gpu::runtime::check_not_forked()?;
        if self.device.broken.load(Ordering::Acquire) {
            return Err(self.fail());
        }
        if self.in_flight.len() >= MAX_IN_FLIGHT {
            self.synchronize_early()
        } else {
            Ok(())
        }
    }

    #[cold]
    fn synchronize_early(&mut self) -> Result<()> {
        self.synchronize()
    }

    /// A slot whose signal is armed. Pass it to [`Stream::sent`], or put it back among the spares.
    #[inline]
    fn armed_slot(&mut self) -> Result<&'static Slot> {
        let slot = match self.spare_slots.last() {
            Some(&slot) if !slot.is_held() => {
                self.spare_slots.pop();
                slot
            }
            _ => self.find_slot()?,
        };
        slot.signal.arm();
        Ok(slot)
    }

    #[cold]
    fn find_slot(&mut self) -> Result<&'static Slot> {
        self.parked_slots
            .extend(self.spare_slots.extract_if(.., |slot| slot.is_held()));
        if self.spare_slots.is_empty() {
            self.spare_slots
                .extend(self.parked_slots.extract_if(.., |slot| !slot.is_held()));
        }
        match self.spare_slots.pop() {
            Some(slot) => Ok(slot),
            None => Ok(Slot::leak(Signal::new(self.device.platform.hsa)?)),
        }
    }

    #[inline]
    fn sent(&mut self, slot: &'static Slot, activity: Activity) {
        let kernel = match activity {
            Activity::Kernel { symbol, .. } => Some(symbol),
            _ => None,
        };
        self.latest_is_on_queue = !matches!(activity, Activity::Copy(..));
        if let Some(trace) = &mut self.trace {
            trace.add(&slot.signal, activity);
        }
        self.in_flight.push(Operation { slot, kernel });
        self.timeline.publish(slot);
    }

    #[inline]
    fn latest_signal(&self) -> Option<&'static Signal> {
        self.in_flight
            .last()
            .map(|operation| &operation.slot.signal)
    }

    #[inline]
    fn queue(&mut self) -> Result<&'static Queue> {
        match self.queue {
            Some(queue) => Ok(queue),
            None => Ok(*self
                .queue
                .insert(self.device.queues.assign(self.device, self.timed)?)),
        }
    }

    /// Makes `queue` wait for the latest operation. Tells whether the next packet has to do
    /// that itself, with its barrier bit.
    #[inline]
    fn order_after_latest(&self, queue: &Queue) -> bool {
        let Some(latest) = self.latest_signal() else {
            return false;
        };
        if !self.latest_is_on_queue && latest.value() != 0 {
            // SAFETY: the caller's packet follows, and the signal is kept until that has run.
            unsafe { queue.barrier(Some(latest), None, &self.device.broken) };
        }
        self.latest_is_on_queue
    }
}
