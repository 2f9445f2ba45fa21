//! The kernel descriptor, and the state in which it has a wave start.

use crate::Dispatch;
use crate::access::buffer::stack_descriptor;
use crate::gang::{BLOCK, Gang, MAX_LANES, MAX_WAVES, Mask, Shape, Slot};
use crate::isa::{Generation, Target, WaveSize};
use crate::translate::ROUNDING_MODES;

const MAX_WORKITEMS: usize = 1024;
const MAX_LDS: u32 = 64 << 10;
/// What hardware can give the 32 lanes of a wave32; it is half of that in wave64.
const MAX_STACK: u32 = 256 << 10;

/// A dispatch's kernel, ready to start waves.
pub struct Kernel {
    pub entry: u64,
    pub wave_size: WaveSize,
    /// In each dimension.
    pub groups: [u32; 3],
    mode: u32,
    user_sgprs: Vec<Shape>,
    /// The SGPR for each dimension's work-group ID.
    group_id_slots: [Slot; 3],
    group_info_slot: Slot,
    scratch_offset_slot: Slot,
    id_dimensions: usize,
    packs_ids: bool,
}

fn read(dispatch: &Dispatch, address: u64, dwords: &mut [u32]) -> Option<()> {
    let region = dispatch.memory.resolve(address)?;
    let (offset, size) = (address.checked_sub(region.start)?, size_of_val(dwords));
    (offset + size as u64 <= region.len).then(|| {
        // SAFETY: the region holds `size` bytes from `offset`.
        unsafe {
            region
                .host
                .add(offset as usize)
                .copy_to(dwords.as_mut_ptr().cast(), size)
        }
    })
}

/// The 64 bytes at a kernel object, as LLVM's AMDGPUUsage lays them out.
struct Descriptor([u32; 16]);

impl Descriptor {
    fn entry_offset(&self) -> u64 {
        u64::from(self.0[4]) | u64::from(self.0[5]) << 32
    }

    /// A field of COMPUTE_PGM_RSRC1.
    fn first_resource(&self, offset: u32, width: u32) -> u32 {
        self.0[12] >> offset & ((1 << width) - 1)
    }

    /// A field of COMPUTE_PGM_RSRC2.
    fn second_resource(&self, offset: u32, width: u32) -> u32 {
        self.0[13] >> offset & ((1 << width) - 1)
    }

    fn has_property(&self, bit: usize) -> bool {
        self.0[14] >> bit & 1 != 0
    }

    fn user_sgprs(&self, dispatch: &Dispatch, target: Target) -> Result<Vec<u32>, String> {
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
            .filter(|&(bit, _)| self.has_property(bit));
        let mut sgprs: Vec<u32> = enabled.flat_map(|(_, values)| values).copied().collect();
        let (preloaded, offset) = (self.0[14] >> 16 & 0x7f, self.0[14] >> 23);
        if target.has_kernarg_preload() && preloaded != 0 {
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
}

impl Kernel {
    /// On failure, says why the dispatch cannot run.
    pub fn new(dispatch: &Dispatch) -> Result<Self, String> {
        check_limits(dispatch)?;
        let (target, address) = (dispatch.program.target(), dispatch.kernel_object);
        let mut descriptor = Descriptor([0; 16]);
        read(dispatch, address, &mut descriptor.0)
            .ok_or_else(|| format!("there is no kernel descriptor at {address:#x}"))?;
        let wave_size = match (descriptor.has_property(10), target.generation()) {
            (true, Generation::Gfx9) => return Err(format!("{target} has no wave32 mode")),
            (true, _) => WaveSize::Wave32,
            (false, _) => WaveSize::Wave64,
        };
        let mode = descriptor.first_resource(12, 8)
            | descriptor.first_resource(21, 1) << 8
            | descriptor.first_resource(23, 1) << 9;
        if mode & ROUNDING_MODES != 0 {
            return Err("the kernel asks for a rounding mode other than to nearest even".into());
        }
        // A kernel with preloaded arguments starts with 256 bytes for hardware that cannot preload.
        let preloads = target.has_kernarg_preload() && descriptor.0[14] >> 16 & 0x7f != 0;
        let entry = address
            .wrapping_add(descriptor.entry_offset())
            .wrapping_add(256 * u64::from(preloads));

        let mut next_sgpr = descriptor.second_resource(1, 5) as u8;
        let mut system_sgpr = |bit: u32| match descriptor.second_resource(bit, 1) {
            0 => Slot::DISCARD,
            _ => {
                next_sgpr += 1;
                Slot::scalar(next_sgpr - 1)
            }
        };
        let user_sgprs = descriptor.user_sgprs(dispatch, target)?;
        Ok(Self {
            entry,
            wave_size,
            groups: [0, 1, 2]
                .map(|d| dispatch.grid_size[d].div_ceil(dispatch.workgroup_size[d].into())),
            mode,
            user_sgprs: user_sgprs.into_iter().map(Shape::uniform).collect(),
            group_id_slots: [7, 8, 9].map(&mut system_sgpr),
            group_info_slot: system_sgpr(10),
            scratch_offset_slot: if target.has_architected_scratch() {
                Slot::DISCARD
            } else {
                system_sgpr(0)
            },
            id_dimensions: descriptor.second_resource(11, 2).min(2) as usize + 1,
            packs_ids: target.has_packed_work_item_ids(),
        })
    }

    pub fn flushes_denormals(&self) -> bool {
        const KEEPS_DENORMALS: u32 = 0xf0;
        self.mode & KEEPS_DENORMALS != KEEPS_DENORMALS
    }

    /// Starts the waves of a work-group from work-item `first`. Registers that a kernel is not
    /// promised keep whatever they held.
    pub fn start(&self, gang: &mut Gang, first: usize, group: &Placement) {
        let (size, workitems) = (
            self.wave_size.lanes(),
            MAX_LANES.min(group.workitems() - first),
        );
        gang.reset(self.wave_size, workitems.div_ceil(size), self.entry);
        gang.first_workitem = first as u32;
        gang.shapes[..self.user_sgprs.len()].copy_from_slice(&self.user_sgprs);
        for (slot, id) in self.group_id_slots.into_iter().zip(group.id) {
            gang.set_scalar(slot, id);
        }
        if self.group_info_slot != Slot::DISCARD {
            let mut info = [group.workitems().div_ceil(size) as u32; MAX_WAVES];
            info[0] |= u32::from(first == 0) << 31;
            gang.set_scalars(self.group_info_slot, info);
        }
        gang.set_scalar(self.scratch_offset_slot, 0);
        gang.set_scalar(Slot::MODE, self.mode);
        gang.set_scalar_pair(Slot::EXEC, u64::MAX >> (64 - size));
        if workitems == BLOCK && size > BLOCK {
            gang.halve();
            gang.set_scalar(Slot::EXEC.plus(1), 0);
        } else if workitems < gang.lanes() {
            let mut present = Mask::NONE;
            (0..workitems).for_each(|lane| present.insert_if(lane, true));
            gang.set_mask(Slot::EXEC, present);
        }

        let registers = if self.packs_ids {
            1
        } else {
            self.id_dimensions
        };
        if group.size[1] == 1 && group.size[2] == 1 {
            gang.shapes[Slot::V0.index()] = Shape::counting(first as u32);
            for register in 1..registers {
                gang.shapes[Slot::V0.index() + register] = Shape::uniform(0);
            }
            return;
        }
        for register in 0..registers {
            gang.write(Slot::V0.plus(register), &gang.exec(), |lane| {
                let id = group.workitem(first + lane);
                let packed = (0..self.id_dimensions).map(|d| id[d] << (10 * d)).sum();
                if self.packs_ids { packed } else { id[register] }
            });
        }
    }
}

fn check_limits(dispatch: &Dispatch) -> Result<(), String> {
    let Dispatch {
        grid_size,
        workgroup_size,
        group_segment_size,
        private_segment_size,
        ..
    } = *dispatch;
    let workitems: usize = workgroup_size.map(usize::from).iter().product();
    if grid_size.contains(&0) || !(1..=MAX_WORKITEMS).contains(&workitems) {
        return Err(format!(
            "a grid of {grid_size:?} in work-groups of {workgroup_size:?}: no size may be 0, and a \
             work-group has at most {MAX_WORKITEMS} work-items"
        ));
    }
    if group_segment_size > MAX_LDS {
        return Err(format!(
            "{group_segment_size} bytes of LDS, where the limit is {MAX_LDS}"
        ));
    }
    if private_segment_size > MAX_STACK {
        return Err(format!(
            "{private_segment_size} bytes of stack, where the limit is {MAX_STACK}"
        ));
    }
    Ok(())
}

/// Where a work-group lies in the grid.
#[derive(Clone, Copy, Default)]
pub struct Placement {
    pub id: [u32; 3],
    /// Less than the dispatch's work-group size at the grid's far edges.
    pub size: [u32; 3],
}

impl Placement {
    /// The work-group that comes `number`th, x varying fastest.
    pub fn new(dispatch: &Dispatch, kernel: &Kernel, number: u64) -> Self {
        let [x, y, _] = kernel.groups.map(u64::from);
        let id = match number < x {
            true => [number as u32, 0, 0],
            false => [number % x, number / x % y, number / x / y].map(|id| id as u32),
        };
        let size = [0, 1, 2].map(|d| {
            let whole = u32::from(dispatch.workgroup_size[d]);
            whole.min(dispatch.grid_size[d] - id[d] * whole)
        });
        Self { id, size }
    }

    pub fn workitems(&self) -> usize {
        self.size.iter().product::<u32>() as usize
    }

    /// The ID of the work-item that comes `number`th.
    pub fn workitem(&self, number: usize) -> [u32; 3] {
        let (number, [x, y, _]) = (number as u32, self.size);
        [number % x, number / x % y, number / x / y]
    }
}
