//! The part of a stream that other threads see, and how a thread waits for a signal.
//!
//! A stream reuses a signal once it has retired the operation. To use the signal meanwhile,
//! another thread first holds its slot and then checks that the operation is not retired, while
//! the stream first retires and then checks that the slot is not held. All four steps are
//! sequentially consistent, so at least one side sees the other.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use crate::hsa::{Fault, FaultSink, Signal, Waiting};
use crate::runtime::check_not_forked;
use crate::{Device, Error, ErrorKind, Result};

/// A faulted kernel never completes, so a waiter wakes this often to look for a fault. Ticks are
/// nanoseconds on current ROCm.
const FAULT_CHECK_TICKS: u64 = 20_000_000;

pub(super) struct Slot {
    pub signal: Signal,
    holders: AtomicU32,
}

impl Slot {
    pub fn leak(signal: Signal) -> &'static Self {
        Box::leak(Box::new(Self {
            signal,
            holders: AtomicU32::new(0),
        }))
    }

    #[inline]
    pub fn is_held(&self) -> bool {
        self.holders.load(SeqCst) > 0
    }

    pub fn hold(&'static self) -> HeldSlot {
        self.holders.fetch_add(1, SeqCst);
        HeldSlot(self)
    }
}

/// Keeps a slot's signal from being armed again.
pub(super) struct HeldSlot(&'static Slot);

impl HeldSlot {
    pub fn signal(&self) -> &Signal {
        &self.0.signal
    }

    pub fn wait(&self, device: &Device) -> Result<()> {
        if wait(device, self.signal()) {
            Ok(())
        } else {
            Err(failure(device, || None))
        }
    }
}

impl Drop for HeldSlot {
    fn drop(&mut self) {
        self.0.holders.fetch_sub(1, SeqCst);
    }
}

/// Written only by the stream's current user.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Timeline {
    sent: AtomicU64,
    retired: AtomicU64,
    latest: AtomicPtr<Slot>,
}

impl Timeline {
    #[inline]
    pub fn publish(&self, slot: &'static Slot) {
        self.latest.store(ptr::from_ref(slot).cast_mut(), Release);
        self.sent.store(self.sent.load(Relaxed) + 1, Release);
    }

    #[inline]
    pub fn retire_all(&self) {
        self.retired.store(self.sent.load(Relaxed), SeqCst);
    }

    /// The end of the work sent so far, unless all of it is retired.
    #[inline]
    pub fn end(&'static self) -> Option<Point> {
        let sequence = self.sent.load(Acquire);
        // SAFETY: the pointer is null or was published, and slots are never freed. It may be a
        // later operation's, which ends later still.
        let slot = unsafe { self.latest.load(Acquire).as_ref() }?;
        let point = Point {
            timeline: self,
            sequence,
            slot,
        };
        (!point.is_retired()).then_some(point)
    }
}

/// The end of one operation.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub timeline: &'static Timeline,
    sequence: u64,
    slot: &'static Slot,
}

impl Point {
    #[inline]
    pub fn is_retired(&self) -> bool {
        self.timeline.retired.load(SeqCst) >= self.sequence
    }

    /// `None` if the operation is retired, and its signal may stand for another.
    pub fn hold(&self) -> Option<HeldSlot> {
        let held = self.slot.hold();
        (!self.is_retired()).then_some(held)
    }
}

/// From a signal's value: whether the work succeeded, or `None` while that is open.
#[inline]
pub(super) fn status(device: &Device, value: i64) -> Option<bool> {
    if value < 0 {
        device.claim(
            0,
            Fault {
                cause: "HSA reported that a copy failed".to_owned(),
                address: None,
            },
        );
    }
    if device.broken.load(Acquire) {
        Some(false)
    } else {
        (value == 0).then_some(true)
    }
}

/// Tells whether the work succeeded. If not, [`failure`] says why.
#[inline]
pub(super) fn wait(device: &Device, signal: &Signal) -> bool {
    let (mut ticks, mut waiting) = (device.platform.settings.spin_ticks, Waiting::Spinning);
    while check_not_forked().is_ok() {
        if let Some(succeeded) = status(device, signal.wait(ticks, waiting)) {
            return succeeded;
        }
        (ticks, waiting) = (FAULT_CHECK_TICKS, Waiting::Sleeping);
    }
    false
}

/// `suspect` gives the first unfinished kernel that the caller knows of.
#[cold]
pub(super) fn failure(device: &Device, suspect: impl FnOnce() -> Option<&'static str>) -> Error {
    if let Err(forked) = check_not_forked() {
        return forked;
    }
    let Fault { cause, address } = device.fault.wait();
    let subject = match suspect() {
        Some(kernel) => format!("kernel {kernel} failed on GPU {}", device.index()),
        None => format!("work on GPU {} failed", device.index()),
    };
    Error::new(
        ErrorKind::Fault { address: *address },
        format_args!("{subject}: {cause}"),
    )
}
