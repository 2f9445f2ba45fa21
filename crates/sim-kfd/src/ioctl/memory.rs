//! Calls about buffers.

use std::sync::atomic::Ordering::Relaxed;

use sim_gpu::FrontEnd;
use sim_gpu::stats::Counter;

use super::List;
use crate::driver::Driver;
use crate::memory::Request;
use crate::stats::MINUS_ONE;
use crate::{INVALID, Result, require};

#[repr(C)]
pub struct Allocate {
    address: u64,
    size: u64,
    handle: u64,
    /// In: the host address of the process's own pages. Out: where to map the buffer from.
    offset: u64,
    gpu_id: u32,
    flags: u32,
}

pub fn allocate(driver: &Driver, call: &mut Allocate) -> Result {
    let request = Request {
        address: call.address,
        size: call.size,
        flags: call.flags,
        host_address: call.offset,
    };
    (call.handle, call.offset) =
        driver
            .buffers
            .allocate(driver, driver.gpu(call.gpu_id)?, &request)?;
    driver.count(Counter::LiveAllocations, 1);
    Ok(())
}

pub fn free(driver: &Driver, handle: &mut u64) -> Result {
    let addresses = driver.buffers.free(driver, *handle)?;
    driver.code_objects.forget(addresses);
    driver.count(Counter::LiveAllocations, MINUS_ONE);
    Ok(())
}

#[repr(C)]
pub struct Map {
    handle: u64,
    gpu_ids: List<u32>,
    count: u32,
    done: u32,
}

impl Map {
    fn gpus(&mut self, driver: &Driver) -> Result<u64> {
        let mut ids = self.gpu_ids.get(self.count)?.iter();
        ids.try_fold(0, |set, &id| Ok(set | driver.gpu(id)?.bit()))
    }
}

pub fn map(driver: &Driver, call: &mut Map) -> Result {
    let buffer = driver.buffers.by_handle(call.handle)?;
    let gpus = call.gpus(driver)?;
    // One GPU reaches another's memory through the same window as the CPU does.
    let is_reachable =
        driver.agents[buffer.owner()].is_visible_to_cpu() || gpus & !(1 << buffer.owner()) == 0;
    require(is_reachable, INVALID)?;
    buffer.access.fetch_or(gpus, Relaxed);
    driver.buffers.keep_from_children(call.handle);
    driver.poller.note_activity();
    call.done = call.count;
    Ok(())
}

pub fn unmap(driver: &Driver, call: &mut Map) -> Result {
    let buffer = driver.buffers.by_handle(call.handle)?;
    buffer.access.fetch_and(!call.gpus(driver)?, Relaxed);
    call.done = call.count;
    Ok(())
}

#[repr(C)]
pub struct Available {
    bytes: u64,
    gpu_id: u32,
}

pub fn available(driver: &Driver, call: &mut Available) -> Result {
    call.bytes = driver.gpu(call.gpu_id)?.available_memory();
    Ok(())
}
