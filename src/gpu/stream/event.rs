//! Events, which order streams among themselves, and timestamps, which time them.

use std::ptr;
use std::sync::{Arc, Mutex};

use super::progress::{self, Progress};
use super::timing::Activity;
use super::{HeldSlot, Latest, Point, Slot, Stream};
use crate::gpu::hsa::Signal;
use crate::gpu::runtime::check_not_forked;
use crate::sync::lock;
use crate::{Device, Result};

/// A point in a stream's work. It owns nothing in HSA, so there can be one for every mapping.
///
/// A copy to pageable host memory is in the user's buffer at its event only if
/// [`Stream::deliver_downloads`] came between them, or its stream has been waited for.
#[derive(Default)]
pub struct Event(Mutex<Option<(&'static Progress, Point)>>);

impl Clone for Event {
    /// Recording either event again does not change the other.
    fn clone(&self) -> Self {
        Self(Mutex::new(*lock(&self.0)))
    }
}

impl Event {
    #[inline]
    fn unretired(&self) -> Option<(&'static Progress, Point)> {
        lock(&self.0).filter(|&(stream, point)| !stream.timeline.is_retired(point))
    }

    fn hold(&self) -> Result<Option<(&'static Device, HeldSlot)>> {
        check_not_forked()?;
        Ok(self
            .unretired()
            .and_then(|(stream, point)| Some((stream.device, stream.depend_on(point)?))))
    }

    /// Makes it as if it had never been recorded.
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// An event that was never recorded is complete.
    pub fn is_complete(&self) -> Result<bool> {
        let Some((device, slot)) = self.hold()? else {
            return Ok(true);
        };
        match progress::status(device, slot.signal().value()) {
            None => Ok(false),
            Some(false) => Err(progress::failure(device, None)),
            Some(true) => {
                device.platform.host_memory.unpin_finished_copies();
                Ok(true)
            }
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        if let Some((device, slot)) = self.hold()? {
            progress::wait(device, &slot)?;
            device.platform.host_memory.unpin_finished_copies();
        }
        Ok(())
    }
}

/// The moment at which a stream's work reached a point.
#[derive(Clone)]
pub struct Timestamp {
    device: &'static Device,
    moment: Arc<Mutex<Moment>>,
}

#[derive(Clone)]
enum Moment {
    /// HSA leaves the time in this signal.
    Unread(Arc<HeldSlot>),
    Read(Result<u64>),
}

impl Timestamp {
    /// Waits for the moment, and gives it on a clock that all devices share.
    pub fn nanoseconds(&self) -> Result<u64> {
        check_not_forked()?;
        let slot = match lock(&self.moment).clone() {
            Moment::Read(time) => return time,
            Moment::Unread(slot) => slot,
        };
        let time = self.read(&slot);
        // Each reading may differ a little, as HSA adjusts its clocks. The first one counts.
        match &mut *lock(&self.moment) {
            Moment::Read(first) => first.clone(),
            unread => {
                *unread = Moment::Read(time.clone());
                time
            }
        }
    }

    fn read(&self, slot: &HeldSlot) -> Result<u64> {
        progress::wait(self.device, slot)?;
        self.device.platform.host_memory.unpin_finished_copies();
        let ticks = slot.signal().packet_ticks(self.device.agent)?.end;
        let per_second = self.device.platform.hsa.ticks_per_second()?.max(1);
        Ok((u128::from(ticks) * 1_000_000_000 / u128::from(per_second)) as u64)
    }
}

impl Stream {
    /// A new event that stands for all work sent so far.
    #[inline]
    pub fn event(&self) -> Event {
        Event(Mutex::new(self.end()))
    }

    /// Makes `event` stand for all work sent so far.
    #[inline]
    pub fn record(&self, event: &Event) {
        *lock(&event.0) = self.end();
    }

    #[inline]
    fn end(&self) -> Option<(&'static Progress, Point)> {
        Some((self.progress, self.progress.timeline.end()?))
    }

    /// Makes later work wait for `event`. The host waits too only if it is another device's.
    #[inline]
    pub fn wait(&mut self, event: &Event) -> Result<()> {
        match event.unretired() {
            Some((other, point)) if !ptr::eq(other, self.progress) => {
                self.wait_for_other(other, point)
            }
            _ => Ok(()),
        }
    }

    #[inline(never)]
    fn wait_for_other(&mut self, other: &'static Progress, point: Point) -> Result<()> {
        self.make_room()?;
        let Some(slot) = other.depend_on(point) else {
            return Ok(());
        };
        // A fault on the other device would leave this one's queue waiting for ever.
        if !ptr::eq(other.device, self.device) || slot.signal().value() <= 0 {
            progress::wait(other.device, &slot)?;
            self.device.platform.host_memory.unpin_finished_copies();
            return Ok(());
        }
        self.send_barrier(Some(slot.signal()))?;
        self.awaited_slots.push(slot);
        Ok(())
    }

    /// Marks the moment at which all work sent so far ends.
    pub fn timestamp(&mut self) -> Result<Timestamp> {
        self.make_room()?;
        self.timed = true;
        let moment = Moment::Unread(Arc::new(self.send_barrier(None)?.hold()));
        let timestamp = Timestamp {
            device: self.device,
            moment: Arc::new(Mutex::new(moment)),
        };
        self.timestamps.push(timestamp.clone());
        Ok(timestamp)
    }

    /// An operation that ends after the work sent so far, and after `other`. The caller keeps
    /// that signal from being armed again until the stream retires.
    fn send_barrier(&mut self, other: Option<&Signal>) -> Result<&'static Slot> {
        let queue = self.queue(false)?;
        let slot = self.begin()?;
        let dependencies = [self.dependency_of_packet(), other];
        // SAFETY: all three signals are kept until the stream retires.
        unsafe {
            queue
                .hardware
                .barrier(dependencies, Some(&slot.signal), &self.device.health.broken)
        };
        self.sent(slot, Latest::Packet(queue), None, || Activity::Barrier);
        Ok(slot)
    }
}
