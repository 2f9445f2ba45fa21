//! Streams: copies and launches that run in order, without the host waiting between them.
//!
//! Each operation has a completion signal, on which the next one depends. When the stream has
//! seen the last one end it *retires* them all, and uses their signals and pinned buffers again.
//! So a warm stream allocates nothing.

mod backlog;
mod buffer;
mod copy;
mod engine;
mod event;
mod foreign;
mod launch;
mod pool;
mod progress;
mod signals;
mod timeline;
mod timing;
mod wait;

use std::any::Any;
use std::sync::atomic;

pub use copy::KeptPins;
pub use event::{Event, Timestamp};
pub use foreign::{Barrier, ForeignQueue};
pub use launch::STASH_LIMIT;
pub use pool::PooledStream;
pub(crate) use pool::StreamPool;

use crate::gpu::device::{QueueKind, SharedQueue};
use crate::gpu::hsa::Signal;
use crate::gpu::runtime::check_not_forked;
use crate::{Device, Result};
use buffer::PinnedBuffer;
use copy::HostTransfer;
use progress::Progress;
use signals::SignalStock;
use timing::Activity;
pub(super) use timing::start_clock;

type Slot = timeline::Slot<Signal>;
type HeldSlot = timeline::HeldSlot<Signal>;
type Point = timeline::Point<Signal>;

/// Past this many operations in flight the stream waits, which bounds its signals and buffers.
const MAX_IN_FLIGHT: usize = 256;

/// Used by one thread at a time. Aligned so that threads share no cache line.
#[repr(align(128))]
pub struct Stream {
    device: &'static Device,
    progress: &'static Progress,
    /// Each is chosen at the first packet of its kind.
    queues: [Option<&'static SharedQueue>; QueueKind::COUNT],
    /// Whether packets go to queues that record their times.
    timed: bool,
    /// The operations that are not retired.
    in_flight: Vec<Operation>,
    /// What the last of them is.
    latest: Latest,
    /// Whether any of them went through the backlog.
    has_backlog: bool,
    /// See [`Stream::set_unattended`].
    is_unattended: bool,
    signals: SignalStock,
    /// Other streams' slots that packets in flight depend on.
    awaited_slots: Vec<HeldSlot>,
    /// Those whose time has not been read.
    timestamps: Vec<Timestamp>,
    transfers: Vec<HostTransfer>,
    staging: PinnedBuffer,
    kernel_arguments: PinnedBuffer,
    /// Whether `kernel_arguments` holds bytes for a launch that is yet to come.
    has_stash: bool,
    /// See [`Stream::local`].
    locals: Vec<Box<dyn Any + Send>>,
    trace: Option<Box<timing::Unreported>>,
}

#[derive(Clone, Copy)]
struct Operation {
    slot: &'static Slot,
    kernel: Option<&'static String>,
    is_copy: bool,
}

#[derive(Clone, Copy)]
enum Latest {
    /// A kernel or a barrier on this queue. It may take any time.
    Packet(&'static SharedQueue),
    /// By a copy engine or by the host.
    Copy,
}

impl Stream {
    fn new(progress: &'static Progress) -> Self {
        let device = progress.device;
        Self {
            device,
            progress,
            queues: [None; _],
            timed: timing::is_on(),
            in_flight: Vec::new(),
            latest: Latest::Copy,
            has_backlog: false,
            is_unattended: false,
            signals: SignalStock::default(),
            awaited_slots: Vec::new(),
            timestamps: Vec::new(),
            transfers: Vec::new(),
            staging: PinnedBuffer::new(device.node.fine_grained_pool, device.agent),
            kernel_arguments: PinnedBuffer::new(device.node.kernarg_pool, device.agent),
            has_stash: false,
            locals: Vec::new(),
            trace: timing::is_on().then(Box::default),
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

    /// Says that the user may neither wait for nor poll this stream for a long time. Its copies
    /// then follow its kernels without that, for the price of a system call. Lasts until the
    /// stream is given back.
    #[inline]
    pub fn set_unattended(&mut self) {
        self.is_unattended = true;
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

    /// Comes first in every operation: it may wait, and so empty the pinned buffers.
    #[inline(always)]
    fn make_room(&mut self) -> Result<()> {
        check_not_forked()?;
        if self.device.has_failed() {
            return Err(self.fail());
        }
        if self.in_flight.len() < signals::ALLOWANCE {
            return Ok(());
        }
        self.limit_work_in_flight()
    }

    #[cold]
    fn limit_work_in_flight(&mut self) -> Result<()> {
        let is_full = self.in_flight.len() >= MAX_IN_FLIGHT;
        if is_full || (!self.signals.has_spare() && self.lacks_signals()) {
            self.synchronize_early()?;
        }
        Ok(())
    }

    #[cold]
    fn lacks_signals(&self) -> bool {
        if signals::are_scarce() {
            self.device.streams.trim_idle();
        }
        signals::are_scarce()
    }

    /// Begins an operation, and gives its armed slot. [`Stream::sent`] or [`Stream::cancel`] follows.
    #[inline(always)]
    fn begin(&mut self) -> Result<&'static Slot> {
        let slot = self.signals.take(self.device)?;
        slot.signal.arm();
        self.progress.set_sending(true);
        Ok(slot)
    }

    #[cold]
    fn cancel(&mut self, slot: &'static Slot) {
        self.signals.put(slot);
        self.progress.set_sending(false);
    }

    /// `activity` is called only if the operation is timed.
    #[inline(always)]
    fn sent(
        &mut self,
        slot: &'static Slot,
        latest: Latest,
        kernel: Option<&'static String>,
        activity: impl FnOnce() -> Activity,
    ) {
        self.latest = latest;
        if let Some(trace) = &mut self.trace {
            std::hint::cold_path();
            trace.add(&slot.signal, activity());
        }
        let is_copy = matches!(latest, Latest::Copy);
        self.in_flight.push(Operation {
            slot,
            kernel,
            is_copy,
        });
        self.progress.timeline.publish(slot);
        self.progress.set_sending(false);
    }

    #[inline]
    fn latest_signal(&self) -> Option<&'static Signal> {
        self.in_flight
            .last()
            .map(|operation| &operation.slot.signal)
    }

    /// That of the latest operation, unless it has ended.
    #[inline]
    fn unfinished_signal(&self) -> Option<&'static Signal> {
        self.latest_signal().filter(|latest| latest.value() != 0)
    }

    /// The signal that the next packet has to wait for, if it is not 0 already.
    #[inline(always)]
    fn dependency_of_packet(&self) -> Option<&'static Signal> {
        let latest = self.unfinished_signal()?;
        // The packet will hold up a queue that other streams use, and that may fill.
        if self.has_backlog {
            self.progress.backlog.hand_to_hsa();
        }
        Some(latest)
    }

    #[inline(always)]
    fn queue(&mut self, large_scratch: bool) -> Result<&'static SharedQueue> {
        let kind = QueueKind {
            timed: self.timed,
            large_scratch,
        };
        match &mut self.queues[kind.index()] {
            Some(queue) => Ok(queue),
            place => Ok(place.insert(self.device.queues.assign(self.device, kind)?)),
        }
    }
}
