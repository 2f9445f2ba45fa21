//! The kernel descriptor, and the state in which it has a wave start.

use crate::Dispatch;
use crate::access::buffer::stack_descriptor;
use crate::isa::{Generation, Target, WaveSize};
use crate::jit::{Context, Form};
use crate::slot::Slot;
use crate::translate::ROUNDING_MODES;
use crate::wave::{Wave, all_lanes};

const MAX_WORKITEMS: usize = 1024;
/// The descriptor counts them in five bits.
const MAX_USER_SGPRS: usize = 32;
const MAX_LDS: u32 = 64 << 10;
/// What hardware can give the 32 lanes of a wave32; it is half of that in wave64.
const MAX_STACK: u32 = 256 << 10;

/// A dispatch's kernel, ready to start waves.
pub struct Kernel {
    pub entry: u64,
    pub wave_size: WaveSize,
    /// In each dimension.
    pub groups: [u32; 3],
    /// At least as many as the kernel uses.
    pub vector_registers: usize,
    mode: u32,
    user_sgprs: [u32; MAX_USER_SGPRS],
    /// The SGPR for each dimension's work-group ID.
    group_id_slots: [Slot; 3],
    group_info_slot: Slot,
    scratch_offset_slot: Slot,
    id_dimensions: usize,
    packs_ids: bool,
    /// The forms of the ID registers in a wave that spans rows of its work-group, and in one that does not.
    id_forms: [Context; 2],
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
        let id_dimensions = descriptor.second_resource(11, 2).min(2) as usize + 1;
        let (packs_ids, lanes) = (target.has_packed_work_item_ids(), all_lanes(wave_size));
        let id_forms = (Slot::V0.run(if packs_ids { 1 } else { id_dimensions })).map(|slot| {
            (
                slot,
                Form::Ramp {
                    stride: (slot == Slot::V0).into(),
                    lanes,
                },
            )
        });
        Ok(Self {
            entry,
            wave_size,
            groups: [0, 1, 2]
                .map(|d| dispatch.grid_size[d].div_ceil(dispatch.workgroup_size[d].into())),
            vector_registers: (8 * (descriptor.first_resource(0, 6) as usize + 1)).min(256),
            mode,
            user_sgprs: std::array::from_fn(|index| user_sgprs.get(index).copied().unwrap_or(0)),
            group_id_slots: [7, 8, 9].map(&mut system_sgpr),
            group_info_slot: system_sgpr(10),
            scratch_offset_slot: if target.has_architected_scratch() {
                Slot::DISCARD
            } else {
                system_sgpr(0)
            },
            id_dimensions,
            packs_ids,
            id_forms: [Context::default(), Context(id_forms.collect())],
        })
    }

    pub fn flushes_denormals(&self) -> bool {
        const KEEPS_DENORMALS: u32 = 0xf0;
        self.mode & KEEPS_DENORMALS != KEEPS_DENORMALS
    }

    /// The forms in which [`start`](Self::start) leaves the work-item IDs.
    pub fn id_forms(&self, group: &Placement) -> &Context {
        &self.id_forms[usize::from(self.has_even_ids(group))]
    }

    fn has_even_ids(&self, group: &Placement) -> bool {
        group.size[1] * group.size[2] == 1
            || (group.size[0] as usize).is_multiple_of(self.wave_size.lanes())
    }

    /// Starts the wave of a work-group that begins with work-item `first`. Registers that a kernel
    /// is not promised keep whatever they held.
    #[inline(always)]
    pub fn start(&self, wave: &mut Wave, first: usize, group: &Placement) {
        let size = self.wave_size.lanes();
        (wave.pc, wave.all_lanes, wave.first_workitem) =
            (self.entry, all_lanes(self.wave_size), first as u32);
        wave.scalars[..MAX_USER_SGPRS].copy_from_slice(&self.user_sgprs);
        for (slot, id) in self.group_id_slots.into_iter().zip(group.id) {
            wave.set_scalar(slot, id);
        }
        let info = ((group.workitems() + size - 1) >> size.trailing_zeros()) as u32
            | u32::from(first == 0) << 31;
        wave.set_scalar(self.group_info_slot, info);
        wave.set_scalar(self.scratch_offset_slot, 0);
        wave.set_scalar(Slot::MODE, self.mode);
        wave.set_scalars(
            Slot::EXEC,
            2,
            u64::MAX >> (64 - size.min(group.workitems() - first)),
        );

        let id = |register: usize, lane: usize| {
            let id = group.workitem(first + lane);
            let packed = (0..self.id_dimensions).map(|d| id[d] << (10 * d)).sum();
            if self.packs_ids { packed } else { id[register] }
        };
        for (register, &(slot, _)) in self.id_forms[1].0.iter().enumerate() {
            match self.has_even_ids(group) {
                true if first < group.size[0] as usize => {
                    wave.set_scalar(slot, if register == 0 { first as u32 } else { 0 })
                }
                true => wave.set_scalar(slot, id(register, 0)),
                false => wave.write(slot, |lane| id(register, lane)),
            }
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
        match number < x {
            true => [number, 0, 0],
            false => [number % x, number / x % y, number / x / y],
        }
    }
}
