//! A dispatch's kernel, and the state in which its waves start.

use super::resources;
use super::{Descriptor, Dispatch};
use crate::isa::{Generation, WaveSize, register};
use crate::machine::memory::{LocalSizes, host};
use crate::machine::{FaultKind, Grid, Invalid, Placement, Reg, Wave, all_lanes};
use crate::step::access::buffer::stack_descriptor;
use crate::translate::{ROUNDING_MODES, Variant};

/// The descriptor counts them in five bits.
const MAX_USER_SGPRS: usize = 32;

pub struct Kernel {
    pub entry: u64,
    pub variant: Variant,
    /// In a whole work-group.
    pub waves: usize,
    pub local_sizes: LocalSizes,
    pub resident_groups: u64,
    /// As many as take little of the host's memory when resident.
    pub cheap_groups: u64,
    /// At least as many as the kernel uses, and as many accumulation registers.
    pub vector_registers: usize,
    /// The vector registers that get work-item IDs.
    pub id_registers: usize,
    pub grid: Grid,
    mode: u32,
    user_sgprs: [u32; MAX_USER_SGPRS],
    has_stack_descriptor: bool,
    group_ids: GroupIds,
    group_info_reg: Reg,
    scratch_offset_reg: Reg,
    id_dimensions: usize,
    packs_ids: bool,
}

/// Where a wave finds its work-group's ID.
#[derive(Clone, Copy)]
enum GroupIds {
    /// An SGPR for each dimension.
    Listed([Reg; 3]),
    /// x in ttmp9, and y below z in ttmp7. Compilers count on a z that is not enabled being 0.
    Architected { has_z: bool },
}

fn read(dispatch: &Dispatch, address: u64, dwords: &mut [u32]) -> Option<()> {
    let region = dispatch.memory.resolve(address)?;
    let (offset, size) = (address.checked_sub(region.start)?, size_of_val(dwords));
    // SAFETY: the region holds `size` bytes from `offset`.
    let load = || unsafe { host::load_dwords(region.host.add(offset as usize), size, dwords) };
    (offset + size as u64 <= region.len).then(load)
}

fn user_sgprs(dispatch: &Dispatch, descriptor: &Descriptor) -> Result<Vec<u32>, String> {
    let pair = |value: u64| [value as u32, (value >> 32) as u32];
    let offered: [&[u32]; 7] = [
        &stack_descriptor(),
        &pair(dispatch.packet_address),
        &pair(dispatch.queue_address),
        &pair(dispatch.kernarg_address),
        &pair(dispatch.dispatch_id),
        // FLAT_SCRATCH, which nothing here depends on.
        &pair(0),
        &[dispatch.private_segment_size],
    ];
    let enabled = (0..)
        .zip(offered)
        .filter(|&(bit, _)| descriptor.has_property(bit));
    let mut sgprs: Vec<u32> = enabled.flat_map(|(_, values)| values).copied().collect();
    let (preloaded, offset) = descriptor.preloaded_arguments(dispatch.program.target());
    if preloaded != 0 {
        let (start, address) = (
            sgprs.len(),
            dispatch.kernarg_address.wrapping_add(4 * u64::from(offset)),
        );
        sgprs.resize(start + preloaded.min(32) as usize, 0);
        read(dispatch, address, &mut sgprs[start..])
            .ok_or_else(|| format!("the kernel arguments at {address:#x} cannot be read"))?;
    }
    Ok(sgprs)
}

fn read_descriptor(dispatch: &Dispatch) -> Result<Descriptor, String> {
    let (target, address, mut dwords) =
        (dispatch.program.target(), dispatch.kernel_object, [0; 16]);
    read(dispatch, address, &mut dwords)
        .ok_or_else(|| format!("there is no kernel descriptor at {address:#x}"))?;
    let descriptor = Descriptor::from_dwords(dwords);
    if descriptor.wave_size() == WaveSize::Wave32 && target.set.generation == Generation::Gfx9 {
        return Err(format!("{target} has no wave32 mode"));
    }
    if descriptor.mode(target) & ROUNDING_MODES != 0 {
        return Err("the kernel asks for a rounding mode other than to nearest even".into());
    }
    Ok(descriptor)
}

impl Kernel {
    pub fn new(dispatch: &Dispatch) -> Result<Self, FaultKind> {
        const KEEPS_DENORMALS: u32 = 0xf0;
        let invalid = |reason| FaultKind::InvalidDispatch(Invalid::Descriptor, reason);
        let (target, descriptor) = (
            dispatch.program.target(),
            read_descriptor(dispatch).map_err(invalid)?,
        );
        let (lds, stack) = (dispatch.group_segment_size, dispatch.private_segment_size);
        resources::check_limits(
            target,
            &descriptor,
            dispatch.grid_size,
            dispatch.workgroup_size,
            lds,
            stack,
        )
        .map_err(|(part, reason)| FaultKind::InvalidDispatch(part, reason))?;
        let user_sgprs = user_sgprs(dispatch, &descriptor).map_err(invalid)?;
        let (wave_size, mode) = (descriptor.wave_size(), descriptor.mode(target));
        let workitems: usize = dispatch.workgroup_size.map(usize::from).iter().product();
        let waves = workitems.div_ceil(wave_size.lanes());
        // A kernel with preloaded arguments starts with 256 bytes for hardware that cannot preload.
        let skipped = 256 * u64::from(descriptor.preloaded_arguments(target).0 != 0);
        let mut next_sgpr = descriptor.second_resource(1, 5) as u8;
        let mut system_sgpr = |bit: u32| match descriptor.second_resource(bit, 1) {
            0 => Reg::DISCARD,
            _ => {
                next_sgpr += 1;
                Reg::scalar(next_sgpr - 1)
            }
        };
        let id_dimensions = descriptor.second_resource(11, 2).min(2) as usize + 1;
        let packs_ids = target.set.packs_work_item_ids;
        Ok(Self {
            entry: dispatch
                .kernel_object
                .wrapping_add(descriptor.entry_offset())
                .wrapping_add(skipped),
            variant: Variant {
                wave_size,
                interleaves: dispatch.options.schedule_seed.is_some(),
                flushes: mode & KEEPS_DENORMALS != KEEPS_DENORMALS,
            },
            waves,
            local_sizes: resources::local_sizes(dispatch, &descriptor, waves),
            resident_groups: resources::resident_groups(dispatch, &descriptor, waves),
            cheap_groups: resources::cheap_groups(dispatch, &descriptor, waves),
            vector_registers: descriptor.vector_registers(target).min(256) as usize,
            id_registers: if packs_ids { 1 } else { id_dimensions },
            grid: Grid::new(dispatch.grid_size, dispatch.workgroup_size),
            mode,
            user_sgprs: std::array::from_fn(|index| user_sgprs.get(index).copied().unwrap_or(0)),
            has_stack_descriptor: descriptor.has_property(0),
            group_ids: match target.set.has_architected_group_ids {
                true => GroupIds::Architected {
                    has_z: descriptor.second_resource(9, 1) != 0,
                },
                false => GroupIds::Listed([7, 8, 9].map(&mut system_sgpr)),
            },
            group_info_reg: system_sgpr(10),
            scratch_offset_reg: if target.set.has_architected_scratch {
                Reg::DISCARD
            } else {
                system_sgpr(0)
            },
            id_dimensions,
            packs_ids,
        })
    }

    /// Whether no wave spans rows of the work-group, so that only x changes from lane to lane.
    pub fn has_even_ids(&self, group: &Placement) -> bool {
        group.size[1] * group.size[2] == 1
            || (group.size[0] as usize).is_multiple_of(self.variant.wave_size.lanes())
    }

    /// What a work-item finds in one of the [`id_registers`](Self::id_registers).
    #[inline(always)]
    pub fn workitem_id(&self, register: usize, workitem: usize, group: &Placement) -> u32 {
        let id = group.workitem(workitem);
        match (self.packs_ids, self.id_dimensions) {
            (false, _) | (_, 1) => id[register],
            (true, 2) => id[0] | id[1] << 10,
            (true, _) => id[0] | id[1] << 10 | id[2] << 20,
        }
    }

    /// Starts the wave of a work-group that begins with work-item `first`, but for its work-item IDs.
    /// No other resident wave has the same `slot`. Registers that a kernel is not promised keep
    /// whatever they held.
    #[inline(always)]
    pub fn start(&self, wave: &mut Wave, first: usize, slot: usize, group: &Placement) {
        let wave_size = self.variant.wave_size;
        let size = wave_size.lanes();
        (wave.pc, wave.all_lanes, wave.first_workitem) =
            (self.entry, all_lanes(wave_size), first as u32);
        wave.scalars[..MAX_USER_SGPRS].copy_from_slice(&self.user_sgprs);
        if self.has_stack_descriptor {
            wave.scalars[1] = self.user_sgprs[1] | slot as u32;
        }
        match self.group_ids {
            GroupIds::Listed(regs) => {
                for (reg, id) in regs.into_iter().zip(group.id) {
                    wave.set_scalar(reg, id);
                }
            }
            GroupIds::Architected { has_z } => {
                let ([x, y, z], ttmp) = (group.id, Reg::scalar(register::TTMP0));
                wave.set_scalar(ttmp.plus(7), y & 0xffff | if has_z { z << 16 } else { 0 });
                wave.set_scalar(ttmp.plus(8), (wave.number() as u32) << 25);
                wave.set_scalar(ttmp.plus(9), x);
            }
        }
        let info = ((group.workitems() + size - 1) >> size.trailing_zeros()) as u32
            | u32::from(first == 0) << 31;
        wave.set_scalar(self.group_info_reg, info);
        wave.set_scalar(self.scratch_offset_reg, 0);
        wave.set_scalar(Reg::MODE, self.mode);
        wave.set_scalars(
            Reg::EXEC,
            2,
            u64::MAX >> (64 - size.min(group.workitems() - first)),
        );
    }
}
