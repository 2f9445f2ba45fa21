//! Checks a dispatch packet as a GPU's packet processor would.

use super::Descriptor;
use crate::aql::Packet;
use crate::{LDS_BYTES, MAX_WORKGROUP_SIZE, QueueError};

/// The most stack that a wave's scratch size field can express.
const MAX_STACK_BYTES_PER_WAVE: u32 = 8191 * 1024;

/// Why a kernel cannot be launched.
pub type Refusal = (QueueError, String);

pub fn check_geometry(packet: &Packet) -> Result<(), Refusal> {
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
        return Err((QueueError::Dimensions, reason));
    }
    if group.contains(&0) || grid.contains(&0) {
        return Err((
            QueueError::Dimensions,
            format!("it has {}; no size may be 0", shape()),
        ));
    }
    let threads: u64 = group.map(u64::from).iter().product();
    if threads > MAX_WORKGROUP_SIZE.into() {
        let reason = format!(
            "its work-groups have {threads} threads, and the limit is {MAX_WORKGROUP_SIZE}"
        );
        return Err((QueueError::WorkGroupSize, reason));
    }
    Ok(())
}

pub fn check_segments(kernel: &Descriptor, packet: &Packet) -> Result<(), Refusal> {
    let max_stack = MAX_STACK_BYTES_PER_WAVE / kernel.wave_size;
    for (what, given, needed, limit, error) in [
        (
            "LDS",
            packet.group_segment_size(),
            kernel.group_segment_size,
            LDS_BYTES,
            QueueError::LdsSize,
        ),
        (
            "stack",
            packet.private_segment_size(),
            kernel.private_segment_size,
            max_stack,
            QueueError::StackSize,
        ),
    ] {
        if given > limit {
            return Err((
                error,
                format!("it asks for {given} bytes of {what}, and the limit is {limit}"),
            ));
        }
        if given < needed {
            return Err((
                error,
                format!("its packet gives {given} bytes of {what}, and the kernel needs {needed}"),
            ));
        }
    }
    Ok(())
}
