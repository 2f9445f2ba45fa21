//! Calls about queues.

use std::sync::Arc;

use sim_gpu::FrontEnd;
use sim_gpu::scheduler::StopFlag;
use sim_gpu::stats::{Counter, GpuCounter};

use crate::driver::{Driver, expect_exit_from_callback};
use crate::queue::{AqlQueue, Format, Queue, SdmaQueue};
use crate::stats::MINUS_ONE;
use crate::{INVALID, Result};

#[repr(C)]
pub struct Create {
    ring: u64,
    _write_pointer: u64,
    read_pointer: u64,
    doorbell_offset: u64,
    ring_bytes: u32,
    gpu_id: u32,
    kind: u32,
    _percentage_and_priority: [u32; 2],
    id: u32,
    _end_of_pipe_buffer: [u64; 2],
    save_area: u64,
}

pub fn create(driver: &'static Driver, call: &mut Create) -> Result {
    const AQL: u32 = 2;
    /// On any engine, on one for peers, and on a chosen one.
    const SDMA: [u32; 3] = [1, 3, 4];
    let agent = driver.gpu(call.gpu_id)?;
    let (ring, bytes, read_pointer) = (call.ring, call.ring_bytes as usize, call.read_pointer);
    let format = if call.kind == AQL {
        let queue = AqlQueue::new(driver, agent, ring, bytes, read_pointer, call.save_area)?;
        driver
            .counters
            .bump(GpuCounter::Queues.index(agent.index), 1);
        Format::Aql(queue)
    } else if SDMA.contains(&call.kind) {
        Format::Sdma(SdmaQueue::new(driver, agent, ring, bytes, read_pointer)?)
    } else {
        driver.report(format_args!(
            "queues of the driver's type {} are not simulated, only those of AQL and SDMA packets",
            call.kind
        ));
        return Err(INVALID);
    };
    let doorbell = driver.doorbells.take(agent)?;
    (call.id, call.doorbell_offset) = (doorbell.id(), doorbell.offset());
    let queue = Arc::new(Queue {
        driver,
        agent,
        doorbell,
        stop: StopFlag::default(),
        format,
    });
    driver
        .scheduler
        .add_queue(agent, |_| Ok((call.id.into(), queue)))?;
    driver.count(Counter::LiveQueues, 1);
    driver.poller.note_activity();
    driver.poller.start(driver);
    Ok(())
}

pub fn destroy(driver: &Driver, id: &mut u32) -> Result {
    driver.scheduler.remove_queue((*id).into()).ok_or(INVALID)?;
    driver.count(Counter::LiveQueues, MINUS_ONE);
    Ok(())
}

#[repr(C)]
pub struct Update {
    _ring: u64,
    id: u32,
    _ring_bytes: u32,
    percentage: u32,
}

/// ROCr sets priorities, which change nothing here, and suspends a queue for good after an error.
pub fn update(driver: &Driver, call: &mut Update) -> Result {
    let queue = driver.scheduler.queue(call.id.into()).ok_or(INVALID)?;
    if call.percentage as u8 == 0 {
        // It has stopped already if this is about an error that the GPU found.
        if queue.stop.is_set() {
            expect_exit_from_callback();
        }
        driver.scheduler.stop_queue(call.id.into());
    } else if queue.stop.is_set() {
        driver.report("resuming a suspended queue is not simulated");
        return Err(INVALID);
    }
    Ok(())
}
