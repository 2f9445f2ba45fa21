//! Checks a dispatch packet as a GPU's packet processor would, and runs its kernel.

use std::sync::Arc;

use std::time::Instant;

use amdgcn::{Dispatch, FaultKind, Options};

use super::diagnosis::Diagnosis;
use super::kernel_memory::KernelMemory;
use super::{Failure, Packet, fences};
use crate::loader::Image;
use crate::memory::{Slot, Span};
use crate::queue::Queue;
use crate::report;
use crate::runtime::Runtime;
use crate::stats::{self, Counter};
use crate::status::Status;
use crate::topology::{Agent, LDS_BYTES, MAX_WORKGROUP_SIZE, PoolKind};

/// The most stack that a wave's scratch size field can express.
const MAX_STACK_BYTES_PER_WAVE: u32 = 8191 * 1024;

type Refusal = (Status, String);

pub fn run(
    runtime: &'static Runtime,
    queue: &Arc<Queue>,
    index: u64,
    packet: &Packet,
) -> Result<(), Failure> {
    let (agent, object) = (queue.agent, packet.kernel_object());
    let image = runtime
        .loader
        .image_at(object)
        .filter(|image| image.agent.index == agent.index && image.is_frozen());
    let Some(image) = image else {
        report::error(format_args!(
            "malformed packet on {agent}: its kernel object is in no frozen executable of this GPU"
        ));
        return Err(Failure::Queue(Status::INVALID_CODE_OBJECT));
    };
    let refuse = |(status, reason): Refusal| {
        report::error(format_args!(
            "cannot launch {} on {agent}: {reason}",
            image.kernel_name(object)
        ));
        Failure::Queue(status)
    };
    check_geometry(packet).map_err(refuse)?;
    check_segments(runtime, agent, &image, packet).map_err(refuse)?;
    let program = image
        .program()
        .map_err(|reason| refuse((Status::INVALID_ISA, reason)))?;

    let memory = Arc::new(KernelMemory::new(runtime, queue.clone(), *packet));
    let dispatch = Dispatch {
        program,
        memory: memory.clone(),
        kernel_object: object,
        grid_size: packet.grid_size(),
        workgroup_size: packet.workgroup_size(),
        group_segment_size: packet.group_segment_size(),
        private_segment_size: packet.private_segment_size(),
        kernarg_address: packet.kernarg_address(),
        packet_address: memory.packet_address(),
        queue_address: queue.address(),
        dispatch_id: index,
        options: Options {
            check: runtime.config.check,
            schedule_seed: runtime.config.seed.map(|seed| seed.wrapping_add(index)),
            compilation: runtime.config.compilation,
            cancel: Some(queue.stopped.clone()),
        },
    };
    let start = Instant::now();
    let outcome = runtime.scheduler.executor(&runtime.config).run(&dispatch);
    stats::add(
        Counter::KernelNanoseconds,
        start.elapsed().as_nanos() as u64,
    );
    for lease in memory.finish() {
        fences::after_kernel(runtime, agent, packet, lease.0);
    }
    match outcome {
        Ok(statistics) => {
            stats::add(Counter::WaveInstructions, statistics.wave_instructions);
            stats::add(
                Counter::InterpretedInstructions,
                statistics.interpreted_instructions,
            );
        }
        Err(fault) if fault.kind == FaultKind::Cancelled || queue.is_stopped() => {}
        Err(fault) => {
            return Err(Diagnosis {
                runtime,
                image: &image,
                packet,
            }
            .report(&fault));
        }
    }
    Ok(())
}

fn check_geometry(packet: &Packet) -> Result<(), Refusal> {
    let (dimensions, group, grid) = (
        packet.dimensions(),
        packet.workgroup_size(),
        packet.grid_size(),
    );
    let shape =
        || format!("{dimensions} dimensions, a grid of {grid:?} and work-groups of {group:?}");
    if dimensions == 0 || (dimensions..3).any(|axis| group[axis] != 1 || grid[axis] != 1) {
        let reason = format!(
            "it has {}; sizes must be 1 beyond its 1 to 3 dimensions",
            shape()
        );
        return Err((Status::INCOMPATIBLE_ARGUMENTS, reason));
    }
    if group.contains(&0) || grid.contains(&0) {
        return Err((
            Status::INCOMPATIBLE_ARGUMENTS,
            format!("it has {}; no size may be 0", shape()),
        ));
    }
    let threads: u64 = group.map(u64::from).iter().product();
    if threads > MAX_WORKGROUP_SIZE.into() {
        let reason = format!(
            "its work-groups have {threads} threads, and the limit is {MAX_WORKGROUP_SIZE}"
        );
        return Err((Status::INVALID_ARGUMENT, reason));
    }
    Ok(())
}

fn check_segments(
    runtime: &Runtime,
    agent: &Agent,
    image: &Image,
    packet: &Packet,
) -> Result<(), Refusal> {
    let offset = packet.kernel_object().wrapping_sub(image.address(0));
    let kernel = image
        .descriptor(offset)
        .filter(|_| offset.is_multiple_of(64));
    let kernel = kernel.ok_or((
        Status::INVALID_CODE_OBJECT,
        "its kernel object is no descriptor".to_owned(),
    ))?;
    let max_stack = MAX_STACK_BYTES_PER_WAVE / if kernel.wave32 { 32 } else { 64 };
    for (what, given, needed, limit, status) in [
        (
            "LDS",
            packet.group_segment_size(),
            kernel.group_segment_size,
            LDS_BYTES,
            Status::INVALID_ALLOCATION,
        ),
        (
            "stack",
            packet.private_segment_size(),
            kernel.private_segment_size,
            max_stack,
            Status::OUT_OF_RESOURCES,
        ),
    ] {
        if given > limit {
            return Err((
                status,
                format!("it asks for {given} bytes of {what}, and the limit is {limit}"),
            ));
        }
        if given < needed {
            return Err((
                status,
                format!("its packet gives {given} bytes of {what}, and the kernel needs {needed}"),
            ));
        }
    }

    let (address, size) = (packet.kernarg_address(), kernel.kernarg_size);
    let in_kernarg_pool = |slot: &Slot| slot.pool(&runtime.topology).kind == PoolKind::Kernarg;
    // HSA asks for 16, but LLVM 16's older plugin, which knows only version 4, gives 8.
    let alignment = if image.version == 4 { 8 } else { 16 };
    let problem = if size == 0 {
        return Ok(());
    } else if !address.is_multiple_of(alignment) {
        "are not aligned to 16 bytes"
    } else if !Slot::at(address).is_some_and(|slot| slot.is_live() && in_kernarg_pool(slot)) {
        "are not in a live allocation from the kernarg pool"
    } else if Span::new(agent, address, 0).is_none() {
        "are in memory to which this GPU was not given access"
    } else if Span::new(agent, address, size.into()).is_none() {
        "run past the end of their allocation"
    } else {
        return Ok(());
    };
    Err((
        Status::INVALID_PACKET_FORMAT,
        format!("its {size} bytes of arguments {problem}"),
    ))
}
