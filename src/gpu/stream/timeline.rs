//! The part of a stream that other threads see, and how a thread waits for a signal.
//!
//! A stream reuses a signal once it has retired the operation. To use the signal meanwhile,
//! another thread first holds its slot and then checks that the operation is not retired, while
//! the stream first retires and then checks that the slot is not held. All four steps are
//! sequentially consistent, so at least one side sees the other.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use crate::gpu::hsa::{Fault, FaultSink, Signal, Waiting};
use crate::gpu::runtime::check_not_forked;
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
            Err(failure(device, None))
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
    /// Null unless a kernel is among the operations not retired.
    latest_kernel: AtomicPtr<String>,
}

impl Timeline {
    #[inline]
    pub fn publish(&self, slot: &'static Slot) {
        self.latest.store(ptr::from_ref(slot).cast_mut(), Release);
        self.sent.store(self.sent.load(Relaxed) + 1, Release);
    }

    #[inline]
    pub fn note_kernel(&self, name: &'static String) {
        self.latest_kernel
            .store(ptr::from_ref(name).cast_mut(), Release);
    }

    /// The latest kernel, if the work sent so far has not ended.
    pub fn unfinished_kernel(&'static self) -> Option<&'static str> {
        self.end()?
            .hold()
            .filter(|slot| slot.signal().value() != 0)?;
        // SAFETY: the pointer is null, or is to a name that is never freed.
        unsafe { self.latest_kernel.load(Acquire).as_ref() }.map(String::as_str)
    }

    #[inline]
    pub fn retire_all(&self) {
        self.latest_kernel.store(ptr::null_mut(), Relaxed);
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

/// HSA does not say which kernel faulted, so this names each that may have. `own` is the caller's
/// stream, with the first of its kernels that is unfinished.
#[cold]
pub(super) fn failure(device: &Device, own: Option<(&Timeline, Option<&'static str>)>) -> Error {
    if let Err(forked) = check_not_forked() {
        return forked;
    }
    let others = device
        .streams
        .timelines()
        .into_iter()
        .filter(|&other| own.is_none_or(|(own, _)| !ptr::eq(own, other)));
    let mut suspects: Vec<_> = others
        .filter_map(Timeline::unfinished_kernel)
        .chain(own.and_then(|(_, kernel)| kernel))
        .collect();
    suspects.sort_unstable();
    suspects.dedup();
    let subject = if suspects.is_empty() {
        "work".to_owned()
    } else {
        format!("kernel {}", suspects.join(" or "))
    };
    let Fault { cause, address } = device.fault.wait();
    Error::new(
        ErrorKind::Fault { address: *address },
        format_args!("{subject} failed on GPU {}: {cause}", device.index()),
    )
}
