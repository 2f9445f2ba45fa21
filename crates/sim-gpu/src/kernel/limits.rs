//! Checks a dispatch packet as a GPU's packet processor would.

use amdgcn::isa::Target;
use amdgcn::{Descriptor, Invalid};

use crate::QueueError;
use crate::aql::Packet;

/// Why a kernel cannot be launched.
pub type Refusal = (QueueError, String);

pub fn error_for(part: Invalid) -> QueueError {
    match part {
        Invalid::Grid => QueueError::Dimensions,
        Invalid::WorkgroupSize => QueueError::WorkGroupSize,
        Invalid::Lds => QueueError::LdsSize,
        Invalid::Stack => QueueError::StackSize,
        Invalid::Descriptor => QueueError::PacketFormat,
    }
}

pub fn check(target: Target, kernel: &Descriptor, packet: &Packet) -> Result<(), Refusal> {
    let (dimensions, group, grid) = (
        packet.dimensions(),
        packet.workgroup_size(),
        packet.grid_size(),
    );
    if dimensions == 0 || (dimensions..3).any(|axis| group[axis] != 1 || grid[axis] != 1) {
        let reason = format!(
            "it has {dimensions} dimensions, a grid of {grid:?} and work-groups of {group:?}; \
             sizes must be 1 beyond its 1 to 3 dimensions"
        );
        return Err((QueueError::Dimensions, reason));
    }
    let (lds, stack) = (packet.group_segment_size(), packet.private_segment_size());
    amdgcn::check_limits(target, kernel, grid, group, lds, stack)
        .map_err(|(part, reason)| (error_for(part), reason))
}
