//! Events, which order streams among themselves, and timestamps, which time them.

use std::ptr;
use std::sync::Mutex;

use super::Stream;
use super::timeline::{self, HeldSlot, Point};
use super::timing::Activity;
use crate::gpu::hsa::Signal;
use crate::sync::lock;
use crate::{Device, Result};

/// A point in a stream's work. It owns nothing in HSA, so there can be one for every mapping.
///
/// A staged copy to the host is not in the user's buffer at its event until its stream has been
/// polled or waited for.
#[derive(Default)]
pub struct Event(Mutex<Option<(&'static Device, Point)>>);

impl Event {
    #[inline]
    fn pending(&self) -> Option<(&'static Device, Point)> {
        lock(&self.0).filter(|(_, point)| !point.is_retired())
    }

    fn hold(&self) -> Option<(&'static Device, HeldSlot)> {
        let (device, point) = self.pending()?;
        Some((device, point.hold()?))
    }

    /// Makes it as if it had never been recorded.
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// An event that was never recorded is complete.
    pub fn is_complete(&self) -> Result<bool> {
        crate::gpu::runtime::check_not_forked()?;
        let Some((device, slot)) = self.hold() else {
            return Ok(true);
        };
        match timeline::status(device, slot.signal().value()) {
            Some(false) => Err(timeline::failure(device, None)),
            status => Ok(status.is_some()),
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        self.hold()
            .map_or(Ok(()), |(device, slot)| slot.wait(device))
    }
}

/// The moment at which a stream's work reached a point. It keeps one HSA signal.
pub struct Timestamp {
    device: &'static Device,
    slot: HeldSlot,
}

impl Timestamp {
    /// Waits for the moment, and gives it on a clock that all devices share.
    pub fn nanoseconds(&self) -> Result<u64> {
        self.slot.wait(self.device)?;
        let ticks = self.slot.signal().packet_ticks(self.device.agent)?.end;
        let per_second = self.device.platform.hsa.ticks_per_second()?.max(1);
        Ok((u128::from(ticks) * 1_000_000_000 / u128::from(per_second)) as u64)
    }
}

impl Stream {
    /// Makes `event` stand for all work sent so far.
    #[inline]
    pub fn record(&self, event: &Event) {
        *lock(&event.0) = self.timeline.end().map(|point| (self.device, point));
    }

    /// Makes later work wait for `event`. The host waits too only if it is another device's.
    #[inline]
    pub fn wait(&mut self, event: &Event) -> Result<()> {
        match event.pending() {
            Some((device, point)) if !ptr::eq(point.timeline, self.timeline) => {
                self.wait_for_other(device, point)
            }
            _ => Ok(()),
        }
    }

    #[inline(never)]
    fn wait_for_other(&mut self, device: &'static Device, point: Point) -> Result<()> {
        self.make_room()?;
        let Some(slot) = point.hold() else {
            return Ok(());
        };
        // A fault on the other device would leave this one's queue waiting for ever.
        if !ptr::eq(device, self.device) || slot.signal().value() <= 0 {
            return slot.wait(device);
        }
        self.send_barrier(Some(slot.signal()))?;
        self.awaited_slots.push(slot);
        Ok(())
    }

    /// Marks the moment at which all work sent so far ends.
    pub fn timestamp(&mut self) -> Result<Timestamp> {
        self.make_room()?;
        if !self.timed {
            (self.timed, self.queue, self.latest_is_on_queue) = (true, None, false);
        }
        let slot = self.send_barrier(None)?.hold();
        Ok(Timestamp {
            device: self.device,
            slot,
        })
    }

    /// The caller keeps `dependency` from reuse until the stream retires.
    fn send_barrier(&mut self, dependency: Option<&Signal>) -> Result<&'static timeline::Slot> {
        let queue = self.queue()?;
        let slot = self.armed_slot()?;
        self.order_after_latest(queue);
        // SAFETY: both signals are kept until retirement.
        unsafe { queue.barrier(dependency, Some(&slot.signal), &self.device.broken) };
        self.sent(slot, Activity::Barrier);
        Ok(slot)
    }
}
