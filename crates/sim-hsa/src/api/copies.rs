//! Copies and fills.

use std::sync::atomic::Ordering::Relaxed;

use super::arguments::{List, Out};
use super::memory::slot_holding;
use crate::memory::{Denial, Slot, Span};
use crate::report;
use crate::runtime::Runtime;
use crate::signal::Signal;
use crate::stats::{self, Counter};
use crate::status::{Result, Status, require};
use crate::work::Copy;

/// For the blocking calls, in which the runtime itself picks an agent that has access.
fn any_agents_span(runtime: &Runtime, function: &str, address: u64, size: u64) -> Result<Span> {
    let Some(slot) = Slot::at(address) else {
        return Ok(Span::pageable(address));
    };
    Span::within(slot, address, size).ok_or_else(|| {
        let owner = &runtime.topology.agents[slot.pool(&runtime.topology).owner];
        let denial = Denial::find(runtime, owner, address);
        let place = denial.explain(runtime, owner, address);
        report::refuse(
            Status::INVALID_ALLOCATION,
            format_args!("{function}: {}: {size} bytes {place}", denial.title()),
        )
    })
}

fallible!(
    fn hsa_amd_memory_async_copy(
        runtime: &'static Runtime,
        destination: u64,
        destination_agent: u64,
        source: u64,
        source_agent: u64,
        size: u64,
        count: u32,
        dependencies: List<u64>,
        completion: u64,
    ) -> Result {
        require(destination != 0 && source != 0, Status::INVALID_ARGUMENT)?;
        let dependencies = dependencies.get(count as usize).map_err(|status| {
            report::refuse(status, "hsa_amd_memory_async_copy: the dependency list must be null exactly when it is empty")
        })?;
        let (to, from) = (
            runtime.topology.agent(destination_agent)?,
            runtime.topology.agent(source_agent)?,
        );
        dependencies
            .iter()
            .try_for_each(|&handle| Signal::find(handle).map(drop))?;
        let completion = Signal::find(completion)?;
        if size == 0 {
            report::error(
                "hsa_amd_memory_async_copy: a copy of 0 bytes succeeds, but never completes its signal",
            );
            return Ok(());
        }
        let engine = if from.gpu.is_some() { from } else { to };
        // SAFETY: the caller keeps both buffers until the completion signal says that it may not.
        let copy = unsafe { Copy::new(runtime, engine, destination, source, size) }?;
        copy.submit(runtime, dependencies, completion);
        Ok(())
    }

    fn hsa_memory_copy(runtime: &Runtime, destination: u64, source: u64, size: u64) -> Result {
        require(destination != 0 && source != 0, Status::INVALID_ARGUMENT)?;
        if size != 0 {
            let span = |address| any_agents_span(runtime, "hsa_memory_copy", address, size);
            // SAFETY: allocations were checked, and the caller vouches for ordinary memory.
            unsafe { span(destination)?.copy_from(span(source)?, size as usize) };
            stats::add(Counter::Copies, 1);
            stats::add(Counter::CopiedBytes, size);
        }
        Ok(())
    }

    fn hsa_amd_memory_fill(runtime: &Runtime, address: u64, value: u32, count: usize) -> Result {
        require(
            address != 0 && address.is_multiple_of(4),
            Status::INVALID_ARGUMENT,
        )?;
        if count == 0 {
            return Ok(());
        }
        let size = count.checked_mul(4).ok_or(Status::INVALID_ALLOCATION)?;
        let slot = slot_holding(runtime, address).ok_or(Status::INVALID_ALLOCATION)?;
        let device_address = match Slot::at(address) {
            Some(_) => address,
            None => slot.start() + (address - slot.host.load(Relaxed) as u64),
        };
        let span = any_agents_span(runtime, "hsa_amd_memory_fill", device_address, size as u64)?;
        // SAFETY: the span is this long, and aligned as the address is.
        unsafe {
            std::slice::from_raw_parts_mut(span.host.cast(), count).fill(value);
            span.mark_written(size);
        }
        Ok(())
    }

    fn hsa_amd_profiling_async_copy_enable(runtime: &Runtime, enable: u8) -> Result {
        runtime.profile_copies.store(enable != 0, Relaxed);
        Ok(())
    }

    fn hsa_amd_profiling_get_async_copy_time(
        _runtime: &Runtime,
        signal: u64,
        times: Out<[u64; 2]>,
    ) -> Result {
        times.fill(|| {
            Some(Signal::find(signal)?.times())
                .filter(|&[_, end]| end != 0)
                .ok_or(Status::ERROR)
        })
    }
);
