//! Tries every interleaving of a stream that reuses its signals and a thread that waits for one.

use loom::cell::UnsafeCell;
use loom::sync::atomic;

#[path = "../src/gpu/stream/timeline.rs"]
mod timeline;

use timeline::{Slot, Timeline};

/// The number of the operation that the signal stands for. Loom reports a write that is not
/// ordered with a read, which is what arming a signal under a waiter would be.
struct Signal(UnsafeCell<u32>);

// SAFETY: loom checks each access.
unsafe impl Sync for Signal {}

impl Signal {
    fn arm(&self, operation: u32) {
        // SAFETY: loom panics first if another thread can be reading.
        self.0.with_mut(|place| unsafe { *place = operation });
    }

    fn operation(&self) -> u32 {
        // SAFETY: loom panics first if another thread can be writing.
        self.0.with(|place| unsafe { *place })
    }
}

/// Sends operation 1, and gives the stream's timeline with that operation's slot.
fn stream_with_work() -> (&'static Timeline<Signal>, &'static Slot<Signal>) {
    let (timeline, slot) = (
        &*Box::leak(Box::new(Timeline::new())),
        Slot::leak(Signal(UnsafeCell::new(1))),
    );
    timeline.publish(slot);
    (timeline, slot)
}

/// Retires and sends the operations after the first, in the same slot whenever that is free.
fn go_on(timeline: &Timeline<Signal>, mut slot: &'static Slot<Signal>) {
    for operation in 2..=3 {
        timeline.retire_all();
        if slot.is_held() {
            slot = Slot::leak(Signal(UnsafeCell::new(0)));
        }
        slot.signal.arm(operation);
        timeline.publish(slot);
    }
}

#[test]
fn an_event_never_waits_for_a_later_use_of_its_signal() {
    static EVER_HELD: std::sync::Once = std::sync::Once::new();
    loom::model(|| {
        let (timeline, slot) = stream_with_work();
        let event = timeline.end().unwrap();
        let waiter = loom::thread::spawn(move || {
            if let Some(held) = timeline.hold(event) {
                assert_eq!(held.signal().operation(), 1);
                EVER_HELD.call_once(|| ());
            }
        });
        go_on(timeline, slot);
        waiter.join().unwrap();
    });
    assert!(EVER_HELD.is_completed());
}

#[test]
fn a_wait_for_the_whole_stream_misses_no_work() {
    loom::model(|| {
        let (timeline, slot) = stream_with_work();
        let first = timeline.end().unwrap();
        let waiter =
            loom::thread::spawn(
                move || match timeline.end().and_then(|end| timeline.hold(end)) {
                    Some(held) => assert!(held.signal().operation() >= 1),
                    None => assert!(timeline.is_retired(first)),
                },
            );
        go_on(timeline, slot);
        waiter.join().unwrap();
    });
}
