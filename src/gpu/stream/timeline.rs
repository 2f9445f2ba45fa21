//! How other threads learn where a stream's work ends, without a lock.
//!
//! A stream *retires* its operations once it has seen them all end, and then uses their signals
//! again. Another thread that wants such a signal first holds its slot and then checks that the
//! operation is not retired. The stream first retires and then checks that the slot is not held.
//! Both put a fence between their two steps, so at least one side sees the other.
//!
//! `tests/timeline.rs` tries this file under loom, which is why it knows nothing of HSA.

use std::ptr;

use super::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use super::atomic::{AtomicPtr, AtomicU32, AtomicU64, fence};

/// The home of a signal that one operation after another uses. Slots are never freed.
pub(super) struct Slot<S> {
    pub signal: S,
    holders: AtomicU32,
}

impl<S> Slot<S> {
    pub fn leak(signal: S) -> &'static Self {
        Box::leak(Box::new(Self {
            signal,
            holders: AtomicU32::new(0),
        }))
    }

    /// If not, and its operation is retired, the stream may use the signal again.
    #[inline]
    pub fn is_held(&self) -> bool {
        self.holders.load(Acquire) > 0
    }

    /// Only for a slot whose operation cannot be retired meanwhile. Otherwise see [`Timeline::hold`].
    pub fn hold(&'static self) -> HeldSlot<S> {
        self.holders.fetch_add(1, Relaxed);
        HeldSlot(self)
    }
}

/// Keeps a slot's signal from being armed again or destroyed.
pub(super) struct HeldSlot<S: 'static>(&'static Slot<S>);

impl<S> HeldSlot<S> {
    /// Use it only while the slot is held.
    pub fn signal(&self) -> &'static S {
        &self.0.signal
    }
}

impl<S> Drop for HeldSlot<S> {
    fn drop(&mut self) {
        self.0.holders.fetch_sub(1, Release);
    }
}

/// Written only by the stream's current user.
pub(super) struct Timeline<S> {
    sent: AtomicU64,
    retired: AtomicU64,
    latest: AtomicPtr<Slot<S>>,
}

/// The end of one operation.
pub(super) struct Point<S: 'static> {
    sequence: u64,
    slot: &'static Slot<S>,
}

impl<S> Clone for Point<S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S> Copy for Point<S> {}

impl<S> Timeline<S> {
    pub fn new() -> Self {
        Self {
            sent: AtomicU64::new(0),
            retired: AtomicU64::new(0),
            latest: AtomicPtr::new(ptr::null_mut()),
        }
    }

    /// Adds an operation, whose signal is armed.
    #[inline]
    pub fn publish(&self, slot: &'static Slot<S>) {
        self.latest.store(ptr::from_ref(slot).cast_mut(), Release);
        self.sent.store(self.sent.load(Relaxed) + 1, Release);
    }

    #[inline]
    pub fn retire_all(&self) {
        self.retired.store(self.sent.load(Relaxed), Release);
        fence(SeqCst);
    }

    /// The end of the work sent so far, unless all of it is retired.
    #[inline]
    pub fn end(&self) -> Option<Point<S>> {
        let sequence = self.sent.load(Acquire);
        // SAFETY: the pointer is null or was published, and slots are never freed. It may be a
        // later operation's, which ends later still.
        let slot = unsafe { self.latest.load(Acquire).as_ref() }?;
        let point = Point { sequence, slot };
        (!self.is_retired(point)).then_some(point)
    }

    #[inline]
    pub fn is_retired(&self, point: Point<S>) -> bool {
        self.retired.load(Acquire) >= point.sequence
    }

    /// `None` if the operation is retired, and its signal may stand for another.
    pub fn hold(&self, point: Point<S>) -> Option<HeldSlot<S>> {
        let held = point.slot.hold();
        fence(SeqCst);
        (!self.is_retired(point)).then_some(held)
    }
}
