//! Copies and fills.

use std::sync::atomic::Ordering::Relaxed;

use sim_gpu::copy::{Rectangle, Strides, Transfer};
use sim_gpu::memory::{Denial, Span};
use sim_gpu::stats::Counter;

use super::arguments::{List, Out};
use super::memory::slot_holding;
use crate::memory::Slot;
use crate::runtime::Runtime;
use crate::signal::Signal;
use crate::status::{Result, Status, require};
use crate::work::submit_copy;
use crate::{report, stats};

/// `hsa_pitched_ptr_t`.
#[repr(C)]
struct Pitched {
    base: u64,
    pitch: u64,
    slice: u64,
}

impl Pitched {
    /// The address and strides of a rectangle, if a copy engine can reach it.
    fn locate(&self, offset: &[u32; 3], range: &[u32; 3]) -> Result<(u64, Strides)> {
        // What an engine's packet can hold, in elements of up to 16 bytes.
        const MAX_PITCH: u64 = 1 << 19;
        const MAX_SLICE: u64 = 1 << 28;
        let ([x, y, z], [width, rows, layers]) = (offset.map(u64::from), range.map(u64::from));
        let aligned = (self.base | self.pitch | self.slice).is_multiple_of(4);
        let height_fits = if self.slice == 0 {
            layers == 1
        } else {
            (y + rows).saturating_mul(self.pitch) <= self.slice
        };
        let element_bits = (self.pitch | width | (x % 4) | 16).trailing_zeros();
        let (pitch, slice) = (self.pitch >> element_bits, self.slice >> element_bits);
        // ROCr turns the rows of a single layer into layers if they are far apart.
        let encodable = if layers == 1 {
            pitch <= MAX_SLICE
        } else {
            pitch <= MAX_PITCH && slice <= MAX_SLICE
        };
        let valid =
            self.base != 0 && aligned && x + width <= self.pitch && height_fits && encodable;
        require(valid, Status::INVALID_ARGUMENT)?;
        let strides = Strides {
            row: self.pitch,
            layer: self.slice,
        };
        Ok((
            self.base
                .saturating_add(x)
                .saturating_add(strides.offset(y, z)),
            strides,
        ))
    }
}

#[inline(always)]
fn checked_dependencies<'a>(list: &List<u64>, count: u32) -> Result<&'a [u64]> {
    let handles = list.get(count as usize).map_err(|status| {
        report::refuse(
            status,
            "cannot copy: the dependency list must be null exactly when it is empty",
        )
    })?;
    handles
        .iter()
        .try_for_each(|&handle| Signal::find(handle).map(drop))?;
    Ok(handles)
}

#[cold]
fn copy_nothing() -> Result {
    report::error("a copy of 0 bytes succeeds, but never completes its signal");
    Ok(())
}

/// For the blocking calls, in which the runtime itself picks an agent that has access.
fn any_agents_span(runtime: &Runtime, function: &str, address: u64, size: u64) -> Result<Span> {
    let Some(slot) = Slot::at(address) else {
        return Ok(Span::pageable(address));
    };
    Span::within(slot, address, size).ok_or_else(|| {
        let owner = &runtime.topology.agents[slot.owner()];
        let denial = Denial::find(runtime, owner, address);
        let place = &denial.explanation;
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
        let dependencies = checked_dependencies(&dependencies, count)?;
        let (to, from) = (
            runtime.topology.agent(destination_agent)?,
            runtime.topology.agent(source_agent)?,
        );

        let completion = Signal::find(completion)?;
        if size == 0 {
            return copy_nothing();
        }
        let engine = if from.gpu.is_some() { from } else { to };
        // SAFETY: the caller keeps both buffers until the completion signal says that it may not.
        let copy = unsafe { Transfer::linear(runtime, engine, destination, source, size) };
        let copy = copy.map_err(|_| Status::INVALID_ARGUMENT)?;
        submit_copy(runtime, engine, copy, dependencies, completion);
        Ok(())
    }

    fn hsa_amd_memory_async_copy_rect(
        runtime: &'static Runtime,
        destination: Option<&Pitched>,
        destination_offset: Option<&[u32; 3]>,
        source: Option<&Pitched>,
        source_offset: Option<&[u32; 3]>,
        range: Option<&[u32; 3]>,
        agent: u64,
        direction: u32,
        count: u32,
        dependencies: List<u64>,
        completion: u64,
    ) -> Result {
        const HOST_TO_HOST: u32 = 0;
        let (Some((to, to_offset)), Some((from, from_offset)), Some(range)) = (
            destination.zip(destination_offset),
            source.zip(source_offset),
            range,
        ) else {
            return Err(Status::INVALID_ARGUMENT);
        };
        require(direction != HOST_TO_HOST, Status::INVALID_ARGUMENT)?;
        let dependencies = checked_dependencies(&dependencies, count)?;
        let (engine, completion) = (runtime.topology.agent(agent)?, Signal::find(completion)?);
        require(engine.gpu.is_some(), Status::INVALID_AGENT)?;
        if range.contains(&0) {
            return copy_nothing();
        }
        require(runtime.settings.copy_engines, Status::OUT_OF_RESOURCES)?;
        let ((to, destination), (from, source)) = (
            to.locate(to_offset, range)?,
            from.locate(from_offset, range)?,
        );
        let [width, rows, layers] = range.map(u64::from);
        let shape = Rectangle {
            width,
            rows,
            layers,
            destination,
            source,
        };
        // SAFETY: as for a linear copy.
        let copy = unsafe { Transfer::rectangular(runtime, engine, to, from, shape) };
        let copy = copy.map_err(|_| Status::INVALID_ARGUMENT)?;
        submit_copy(runtime, engine, copy, dependencies, completion);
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
            None => slot.start() + (address - slot.host() as u64),
        };
        let span = any_agents_span(runtime, "hsa_amd_memory_fill", device_address, size as u64)?;
        // SAFETY: the span is this long, and aligned as the address is.
        unsafe { span.fill(value, count) };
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
