//! Calls about events.

use std::time::Duration;

use super::List;
use crate::Result;
use crate::driver::Driver;
use crate::events::{Awaited, Kind};
use crate::stats::{DriverCounter, MINUS_ONE};

#[repr(C)]
pub struct Create {
    /// In: the handle of the buffer for mailboxes, the first time. Out: not 0 if the event has one.
    page: u64,
    trigger_data: u32,
    kind: u32,
    resets_itself: u32,
    _node: u32,
    id: u32,
    mailbox: u32,
}

pub fn create(driver: &Driver, call: &mut Create) -> Result {
    let kind = match call.kind {
        0 | 5 => Kind::Signal,
        8 => Kind::MemoryFault,
        _ => Kind::Other,
    };
    if call.page != 0 {
        driver
            .events
            .set_page(driver.buffers.by_handle(call.page)?)?;
    }
    let id = driver.events.create(kind, call.resets_itself != 0)?;
    call.page = u64::from(kind == Kind::Signal) << 63;
    (call.id, call.mailbox, call.trigger_data) = (id, id, id);
    driver.counters.add(DriverCounter::LiveEvents, 1);
    Ok(())
}

pub fn destroy(driver: &Driver, id: &mut u32) -> Result {
    driver.events.destroy(*id)?;
    driver.counters.add(DriverCounter::LiveEvents, MINUS_ONE);
    Ok(())
}

/// The host has changed a signal, on which a queue may be waiting too.
pub fn set(driver: &Driver, id: &mut u32) -> Result {
    driver.poller.note_activity();
    driver.events.set(*id)
}

pub fn reset(driver: &Driver, id: &mut u32) -> Result {
    driver.events.reset(*id)
}

#[repr(C)]
pub struct Wait {
    events: List<Awaited>,
    count: u32,
    for_all: u32,
    milliseconds: u32,
    /// 0 if the events were set, 1 if the time ran out, and 2 after an error.
    result: u32,
}

pub fn wait(driver: &'static Driver, call: &mut Wait) -> Result {
    // The caller probably waits for work that it has just rung for, which need not wait for the poller.
    if driver.scheduler.poll(driver) {
        driver.poller.note_activity();
    }
    let timeout = match call.milliseconds {
        u32::MAX => Duration::MAX,
        milliseconds => Duration::from_millis(milliseconds.into()),
    };
    let count_sleep = || driver.counters.add(DriverCounter::Waits, 1);
    let events = call.events.get(call.count)?;
    let outcome = driver
        .events
        .wait(events, call.for_all != 0, timeout, count_sleep);
    call.result = outcome.map_or(2, |complete| (!complete).into());
    outcome.map(drop)
}
