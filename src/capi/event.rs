//! Events.

use std::mem::MaybeUninit;
use std::sync::Mutex;

use super::boundary::{Output, guard, omprtl_status, required};
use super::stream::{flushing_output, omprtl_stream, with_stream};
use crate::sync::lock;
use crate::{Event, Result, Timestamp, error};

/// A point in a stream's work. One that was never recorded is complete.
pub struct omprtl_event {
    event: Event,
    /// `None` if the event is not timed.
    moment: Option<Mutex<Option<Timestamp>>>,
}

fn nanoseconds(event: Option<&omprtl_event>, name: &str) -> Result<u64> {
    let invalid = |problem| error!(InvalidArgument, "the {name} event {problem}");
    let moment = required(event, name)?
        .moment
        .as_ref()
        .ok_or_else(|| invalid("was not created as timed"))?;
    let moment = lock(moment)
        .clone()
        .ok_or_else(|| invalid("has not been recorded"))?;
    moment.nanoseconds()
}

/// Makes an event for any device. Only a `timed` one has an elapsed time, and costs a packet.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_event_create(
    timed: bool,
    event: Option<&mut MaybeUninit<Box<omprtl_event>>>,
) -> omprtl_status {
    guard(|| {
        Output::new(event, "event")?.set(Box::new(omprtl_event {
            event: Event::default(),
            moment: timed.then(Mutex::default),
        }))
    })
}

/// Streams that already wait for the event are not affected.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_event_destroy(event: Option<Box<omprtl_event>>) {
    drop(event);
}

/// Makes the event stand for all work sent to the stream so far.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_event_record(
    event: Option<&omprtl_event>,
    stream: Option<&omprtl_stream>,
) -> omprtl_status {
    guard(|| {
        let event = required(event, "event")?;
        with_stream(stream, |stream| {
            stream.deliver_downloads()?;
            if let Some(moment) = &event.moment {
                *lock(moment) = Some(stream.timestamp()?);
            }
            stream.record(&event.event);
            Ok(())
        })
    })
}

/// Makes the stream's later work wait for the event. If that is on another device, this call waits.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_stream_wait_event(
    stream: Option<&omprtl_stream>,
    event: Option<&omprtl_event>,
) -> omprtl_status {
    guard(|| {
        with_stream(stream, |stream| {
            stream.wait(&required(event, "event")?.event)
        })
    })
}

/// Waits for the event's work. Fails with OMPRTL_ERROR_FAULT if a kernel faulted.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_event_synchronize(event: Option<&omprtl_event>) -> omprtl_status {
    guard(|| flushing_output(required(event, "event")?.event.synchronize()))
}

/// Tells whether the event's work is done, which counts as having waited for it.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_event_query(
    event: Option<&omprtl_event>,
    done: Option<&mut MaybeUninit<bool>>,
) -> omprtl_status {
    guard(|| {
        Output::new(done, "done")?.set(flushing_output(
            required(event, "event")?.event.is_complete(),
        )?)
    })
}

/// Waits for two timed events, and gives the time from one to the other on the GPUs' clock.
#[unsafe(no_mangle)]
pub extern "C" fn omprtl_event_elapsed_seconds(
    start: Option<&omprtl_event>,
    end: Option<&omprtl_event>,
    seconds: Option<&mut MaybeUninit<f64>>,
) -> omprtl_status {
    guard(|| {
        let (seconds, start) = (
            Output::new(seconds, "seconds")?,
            nanoseconds(start, "start")?,
        );
        seconds.set(nanoseconds(end, "end")?.wrapping_sub(start).cast_signed() as f64 / 1e9)
    })
}
