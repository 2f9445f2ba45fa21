//! The part of a stream that other threads see, and how any thread waits for its work.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use super::backlog::Backlog;
use super::timeline::Timeline;
use super::{HeldSlot, Point};
use crate::gpu::hsa::{Fault, Signal, Waiting};
use crate::gpu::runtime::check_not_forked;
use crate::{Device, Error, ErrorKind, Result, kernel_name};

/// Aligned so that streams share no cache line.
#[repr(align(128))]
pub(super) struct Progress {
    pub device: &'static Device,
    pub timeline: Timeline<Signal>,
    pub backlog: Backlog,
    /// An operation reaches the GPU just before it reaches the timeline, and may fault between.
    is_sending: AtomicBool,
    /// Null unless a kernel is among the operations not retired.
    latest_kernel: AtomicPtr<String>,
}

impl Progress {
    pub fn new(device: &'static Device) -> Self {
        Self {
            device,
            timeline: Timeline::new(),
            backlog: Backlog::new(device),
            is_sending: AtomicBool::new(false),
            latest_kernel: AtomicPtr::default(),
        }
    }

    #[inline]
    pub fn set_sending(&self, is_sending: bool) {
        self.is_sending.store(is_sending, Release);
    }

    #[inline]
    pub fn note_kernel(&self, name: &'static String) {
        self.latest_kernel
            .store(ptr::from_ref(name).cast_mut(), Release);
    }

    #[inline]
    pub fn retire_all(&self) {
        self.latest_kernel.store(ptr::null_mut(), Relaxed);
        self.timeline.retire_all();
    }

    pub fn is_busy(&self) -> bool {
        let end = || self.timeline.hold(self.timeline.end()?);
        self.is_sending.load(Acquire) || end().is_some_and(|slot| slot.signal().value() != 0)
    }

    /// The latest kernel, if the work sent so far has not ended.
    fn unfinished_kernel(&self) -> Option<&'static str> {
        // SAFETY: the pointer is null, or is to a name that is never freed.
        let name = unsafe { self.latest_kernel.load(Acquire).as_ref() };
        name.filter(|_| self.is_busy()).map(String::as_str)
    }

    /// The slot of `point`, for someone other than the stream's user to wait on. The work up to
    /// there then goes on whether or not that user waits. `None` if it is retired.
    pub fn depend_on(&'static self, point: Point) -> Option<HeldSlot> {
        let slot = self.timeline.hold(point)?;
        if slot.signal().value() > 0 {
            self.backlog.hand_to_hsa();
        }
        Some(slot)
    }
}

/// From a signal's value: whether the work succeeded, or `None` while that is open.
#[inline(always)]
pub(super) fn status(device: &Device, value: i64) -> Option<bool> {
    #[cold]
    fn record_failed_copy(device: &Device) {
        device
            .health
            .record(Fault::without_address("HSA reported that a copy failed"));
    }
    if value < 0 {
        record_failed_copy(device);
    }
    if device.has_failed() {
        Some(false)
    } else {
        (value == 0).then_some(true)
    }
}

/// Waits for a short while without sleeping. The result is as from [`status`].
#[inline(always)]
pub(super) fn spin(device: &Device, signal: &Signal) -> Option<bool> {
    if check_not_forked().is_err() {
        return Some(false);
    }
    status(
        device,
        signal.wait(device.platform.settings.spin_ticks, Waiting::Spinning),
    )
}

/// Tells whether the work succeeded. If not, [`failure`] says why.
#[cold]
pub(super) fn sleep(device: &Device, signal: &'static Signal) -> bool {
    loop {
        if let Some(succeeded) = status(device, device.health.sleep_on(signal)) {
            return succeeded;
        }
    }
}

/// Waits for another stream's operation.
pub(super) fn wait(device: &Device, slot: &HeldSlot) -> Result<()> {
    if spin(device, slot.signal()).unwrap_or_else(|| sleep(device, slot.signal())) {
        Ok(())
    } else {
        Err(failure(device, None))
    }
}

/// HSA does not say which kernel faulted, so this names each that may have. `own` is the caller's
/// stream, with the first of its kernels that is unfinished.
#[cold]
pub(super) fn failure(device: &Device, own: Option<(&Progress, Option<&'static str>)>) -> Error {
    if let Err(forked) = check_not_forked() {
        return forked;
    }
    let mut suspects: Vec<_> = device
        .streams
        .all()
        .into_iter()
        .filter(|&other| own.is_none_or(|(own, _)| !ptr::eq(own, other)))
        .filter_map(Progress::unfinished_kernel)
        .chain(own.and_then(|(_, kernel)| kernel))
        .map(kernel_name::readable)
        .collect();
    suspects.sort_unstable();
    suspects.dedup();
    let subject = if suspects.is_empty() {
        "work".to_owned()
    } else {
        format!("kernel {}", suspects.join(" or "))
    };
    let Fault { cause, address } = device.health.fault();
    Error::new(
        ErrorKind::Fault { address: *address },
        format_args!("{subject} failed on GPU {}: {cause}", device.index()),
    )
}
