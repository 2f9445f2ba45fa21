//! What a card can give a dispatch: its limits, the granules of its memory, and how many work-groups
//! it holds at once. The figures are those of LLVM's AMDGPU back end.

use super::{Descriptor, Dispatch};
use crate::isa::{Generation, Simd, Target};
use crate::machine::Invalid;
use crate::machine::memory::LocalSizes;

/// In a work-group.
pub const MAX_WORKITEMS: u32 = 1024;
/// The most that the field for a wave's scratch size can express before gfx12, whose field is wider.
const MAX_WAVE_STACK_BYTES: u32 = 8191 << 10;
const BARRIERS_PER_COMPUTE_UNIT: u32 = 16;

/// On failure, gives the part of a dispatch that a card would refuse, and the reason.
pub fn check_limits(
    target: Target,
    descriptor: &Descriptor,
    grid: [u32; 3],
    group: [u16; 3],
    lds_bytes: u32,
    stack_bytes: u32,
) -> Result<(), (Invalid, String)> {
    if grid.contains(&0) || group.contains(&0) {
        let reason =
            format!("it has a grid of {grid:?} and work-groups of {group:?}; no size may be 0");
        return Err((Invalid::Grid, reason));
    }
    let threads: u64 = group.map(u64::from).iter().product();
    if threads > MAX_WORKITEMS.into() {
        let reason =
            format!("its work-groups have {threads} threads, and the limit is {MAX_WORKITEMS}");
        return Err((Invalid::WorkgroupSize, reason));
    }
    let max_stack = MAX_WAVE_STACK_BYTES / descriptor.wave_size().lanes() as u32;
    for (part, what, given, needed, limit) in [
        (
            Invalid::Lds,
            "LDS",
            lds_bytes,
            descriptor.group_segment_size(),
            target.lds.bytes,
        ),
        (
            Invalid::Stack,
            "stack",
            stack_bytes,
            descriptor.private_segment_size(),
            max_stack,
        ),
    ] {
        if given > limit {
            return Err((
                part,
                format!("it asks for {given} bytes of {what}, and the limit is {limit}"),
            ));
        }
        if given < needed {
            let reason =
                format!("its packet gives {given} bytes of {what}, and the kernel needs {needed}");
            return Err((part, reason));
        }
    }
    Ok(())
}

/// A card rounds LDS and stacks up to granules, and correct code may use the excess. Checks do not.
pub fn local_sizes(dispatch: &Dispatch, descriptor: &Descriptor, waves: usize) -> LocalSizes {
    let lanes = descriptor.wave_size().lanes();
    let target = dispatch.program.target();
    let (lds_granule, wave_granule) = match dispatch.options.checks {
        Some(_) => (1, lanes),
        None => (target.lds.granule, target.set.scratch_granule as usize),
    };
    LocalSizes {
        lds: dispatch.group_segment_size.next_multiple_of(lds_granule),
        stack: dispatch
            .private_segment_size
            .next_multiple_of((wave_granule / lanes) as u32),
        lanes: waves * lanes,
    }
}

/// The waves that one SIMD has slots and registers for.
fn waves_per_simd(target: Target, descriptor: &Descriptor) -> u32 {
    let Simd {
        wave_slots: slots,
        vector_registers: file,
        register_granule: granule,
    } = target.simd;
    let scale = 64 / descriptor.wave_size().lanes() as u32;
    let by_vectors = file * scale
        / descriptor
            .vector_registers(target)
            .next_multiple_of(granule * scale);
    let by_scalars = match (target.set.generation, descriptor.scalar_registers()) {
        (Generation::Gfx9, 81..=88) => 9,
        (Generation::Gfx9, 89..=104) => 8,
        (Generation::Gfx9, 105..) => 7,
        _ => slots,
    };
    by_vectors.min(by_scalars).min(slots)
}

/// How many work-groups of this many waves the card holds at once, when it runs nothing else.
pub fn resident_groups(dispatch: &Dispatch, descriptor: &Descriptor, waves: usize) -> u64 {
    let target = dispatch.program.target();
    let (units, simds) = match target.set.generation {
        Generation::Gfx9 => (1, 4),
        _ if descriptor.uses_workgroup_processor() => (2, 4),
        _ => (1, 2),
    };
    let by_waves = simds * waves_per_simd(target, descriptor) / waves as u32;
    let by_barriers = if waves > 1 {
        units * BARRIERS_PER_COMPUTE_UNIT
    } else {
        u32::MAX
    };
    let lds = dispatch
        .group_segment_size
        .next_multiple_of(target.lds.granule);
    let by_lds = (units * target.lds.bytes)
        .checked_div(lds)
        .unwrap_or(u32::MAX);
    let groups = by_waves.min(by_barriers).min(by_lds).max(1);
    u64::from(groups) * u64::from((dispatch.compute_units / units).max(1))
}

/// How many work-groups of this many waves take little of the host's memory when they are resident.
pub fn cheap_groups(dispatch: &Dispatch, descriptor: &Descriptor, waves: usize) -> u64 {
    const LITTLE: u64 = 32 << 20;
    /// The pages of a wave's registers that are usually touched.
    const WAVE_BYTES: u64 = 24 << 10;
    let stack = dispatch
        .private_segment_size
        .min(descriptor.private_segment_size() + 1024);
    let wave = WAVE_BYTES + u64::from(stack) * descriptor.wave_size().lanes() as u64;
    (LITTLE / (waves as u64 * wave + u64::from(dispatch.group_segment_size))).max(8)
}
