//! The grid constants on which a compiler, a device runtime and a plugin must agree.

/// The grid constants of one kind of GPU.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct GridValues {
    /// Workers in a team of the first generic-mode runtime, which kept one warp for itself.
    /// Not a limit of any current runtime.
    pub threads: u32,
    /// Bytes of shared memory that one thread's data-sharing slot takes.
    pub slot_size: u32,
    /// Lanes in a warp, or wavefront.
    pub warp_size: u32,
    /// The narrower warp size, which some AMD GPUs offer besides 64.
    pub warp_size_32: u32,
    /// Bits in a lane number.
    pub warp_size_log2: u32,
    /// Bytes that the slots of a whole warp take.
    pub warp_slot_size: u32,
    /// Teams in the first device runtime. Not a limit of any current runtime.
    pub max_teams: u32,
    /// Alignment of global memory, in bytes.
    pub mem_align: u32,
    /// Takes the lane number out of a thread number.
    pub warp_size_log2_mask: u32,
    /// Bytes of shared memory that the device runtime keeps for simple data sharing.
    pub simple_buffer_size: u32,
    /// The most threads in a team.
    pub max_wg_size: u32,
    /// Threads in a team when nothing asks for another number.
    pub default_wg_size: u32,
    /// The most warps in a team.
    pub max_warp_number: u32,
    /// Teams in a launch when nothing is known of the device.
    pub default_num_teams: u32,
    /// `warp_size_log2_mask` for 64-bit thread numbers.
    pub warp_size_log2_mask_l: u64,
}

/// What differs between vendors. The rest is shared or follows from the warp size.
struct Vendor {
    first_runtime_team_size: u32,
    max_teams: u32,
    default_wg_size: u32,
    default_num_teams: u32,
}

impl GridValues {
    const fn new(vendor: Vendor, warp_size: u32) -> Self {
        let (slot_size, max_wg_size) = (256, 1024);
        Self {
            threads: vendor.first_runtime_team_size - warp_size,
            slot_size,
            warp_size,
            warp_size_32: 32,
            warp_size_log2: warp_size.ilog2(),
            warp_slot_size: warp_size * slot_size,
            max_teams: vendor.max_teams,
            mem_align: 256,
            warp_size_log2_mask: warp_size - 1,
            simple_buffer_size: 896,
            max_wg_size,
            default_wg_size: vendor.default_wg_size,
            max_warp_number: max_wg_size / warp_size,
            default_num_teams: vendor.default_num_teams,
            warp_size_log2_mask_l: warp_size as u64 - 1,
        }
    }
}

const AMD: Vendor = Vendor {
    first_runtime_team_size: 512,
    max_teams: 128,
    default_wg_size: 256,
    default_num_teams: 440,
};
const NVIDIA: Vendor = Vendor {
    first_runtime_team_size: 1024,
    max_teams: 1024,
    default_wg_size: 128,
    default_num_teams: 3200,
};

/// cbindgen:ignore
pub const AMDGPU_WAVE64: GridValues = GridValues::new(AMD, 64);
/// cbindgen:ignore
pub const AMDGPU_WAVE32: GridValues = GridValues::new(AMD, 32);
/// cbindgen:ignore
pub const NVPTX: GridValues = GridValues::new(NVIDIA, 32);

pub fn amdgpu(wavefront_size: u32) -> &'static GridValues {
    if wavefront_size == 32 {
        &AMDGPU_WAVE32
    } else {
        &AMDGPU_WAVE64
    }
}
