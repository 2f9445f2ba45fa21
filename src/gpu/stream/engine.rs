//! Sending one copy to the GPU's copy engines, now or once the kernels before it have ended.

use super::backlog::{HostCopy, Step};
use super::timing::Activity;
use super::{Latest, Stream};
use crate::events::Direction;
use crate::gpu::hsa::{Agent, Signal};
use crate::{Error, Result};

/// An address, and an agent that reaches it.
pub(super) type Side = (u64, Agent);

#[derive(Clone, Copy)]
pub(super) struct EngineCopy {
    destination: Side,
    source: Side,
    size: usize,
    /// `None` once it has ended, as a dependency costs the engine two packets.
    after: Option<&'static Signal>,
    completion: &'static Signal,
}

impl EngineCopy {
    /// As [`EngineCopy::start`], for a copy that has waited in the backlog.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn start_late(mut self) -> Result<()> {
        self.after = self.after.filter(|signal| signal.value() != 0);
        // SAFETY: this function asks the same of its caller.
        unsafe { self.start() }
    }

    /// # Safety
    /// `size` is not 0, and both ranges and signals stay valid until the copy ends.
    #[inline(always)]
    unsafe fn start(self) -> Result<()> {
        #[cold]
        fn explain(cause: Error, destination: u64, source: u64, size: usize) -> Error {
            cause.context(format_args!(
                "cannot copy {size} bytes from {source:#x} to {destination:#x}"
            ))
        }
        // SAFETY: this function asks the same of its caller.
        unsafe {
            self.completion
                .start_copy(self.destination, self.source, self.size, self.after)
        }
        .map_err(|cause| explain(cause, self.destination.0, self.source.0, self.size))
    }
}

impl Stream {
    /// Whether a copy that was sent behind unfinished work might wait in the engine for a kernel.
    #[inline]
    pub(super) fn must_hold_back(&self) -> bool {
        self.has_backlog || matches!(self.latest, Latest::Packet(_))
    }

    /// Copies after the work sent so far, and gives the copy's signal. `staging` fills its source
    /// just before.
    ///
    /// # Safety
    /// `size` is not 0. All ranges stay valid until the stream has been waited for.
    #[inline(always)]
    pub(super) unsafe fn send_copy(
        &mut self,
        destination: Side,
        source: Side,
        size: usize,
        direction: Direction,
        staging: Option<HostCopy>,
    ) -> Result<&'static Signal> {
        let slot = self.begin()?;
        let copy = EngineCopy {
            destination,
            source,
            size,
            after: self.unfinished_signal(),
            completion: &slot.signal,
        };
        // SAFETY: the caller keeps the ranges, and the stream keeps the signals until it retires.
        unsafe {
            if copy.after.is_some() && self.must_hold_back() {
                self.hold_back(copy, staging);
            } else {
                if let Some(staging) = staging {
                    staging.run();
                }
                copy.start().inspect_err(|_| self.cancel(slot))?;
            }
        }
        self.sent(slot, Latest::Copy, None, || {
            let (start, _) = if direction == Direction::ToDevice {
                destination
            } else {
                source
            };
            Activity::Copy(direction, size, (start, start + size as u64))
        });
        Ok(&slot.signal)
    }

    /// # Safety
    /// As for [`Stream::send_copy`].
    #[inline(always)]
    unsafe fn hold_back(&mut self, copy: EngineCopy, staging: Option<HostCopy>) {
        std::hint::cold_path();
        let is_packet = matches!(self.latest, Latest::Packet(_));
        let steps = (staging.map(Step::HostCopy).into_iter()).chain([Step::Start(copy)]);
        // SAFETY: this function asks the same of its caller.
        unsafe { self.add_to_backlog(is_packet, steps) };
    }

    /// With `after_latest`, the steps wait until all work sent so far has ended.
    ///
    /// # Safety
    /// The memory and signals of the steps stay valid until the stream has been waited for.
    #[inline(never)]
    pub(super) unsafe fn add_to_backlog(
        &mut self,
        after_latest: bool,
        steps: impl Iterator<Item = Step>,
    ) {
        let latest = self.in_flight.last().filter(|_| after_latest);
        let first = latest.map(|operation| Step::Await(operation.slot));
        // SAFETY: this function asks the same of its caller.
        unsafe { self.progress.backlog.add(first.into_iter().chain(steps)) };
        self.has_backlog = true;
        if self.is_unattended {
            self.progress.backlog.hand_to_hsa();
        }
    }
}
