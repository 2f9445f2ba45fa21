//! The 64 bytes at a kernel object, as LLVM's AMDGPUUsage lays them out.

use crate::isa::{Target, WaveSize};

#[derive(Clone, Copy)]
pub struct Descriptor([u32; 16]);

impl Descriptor {
    pub fn from_dwords(dwords: [u32; 16]) -> Self {
        Self(dwords)
    }

    /// The bytes of LDS that the kernel itself declares.
    pub fn group_segment_size(&self) -> u32 {
        self.0[0]
    }

    /// The bytes of stack that a work-item is known to need.
    pub fn private_segment_size(&self) -> u32 {
        self.0[1]
    }

    pub fn kernarg_size(&self) -> u32 {
        self.0[2]
    }

    /// Whether the kernel may need more stack than that, as with recursion.
    pub fn uses_dynamic_stack(&self) -> bool {
        self.has_property(11)
    }

    pub fn wave_size(&self) -> WaveSize {
        match self.has_property(10) {
            true => WaveSize::Wave32,
            false => WaveSize::Wave64,
        }
    }

    pub(super) fn entry_offset(&self) -> u64 {
        u64::from(self.0[4]) | u64::from(self.0[5]) << 32
    }

    /// A field of COMPUTE_PGM_RSRC1.
    fn first_resource(&self, offset: u32, width: u32) -> u32 {
        self.0[12] >> offset & ((1 << width) - 1)
    }

    /// A field of COMPUTE_PGM_RSRC2.
    pub(super) fn second_resource(&self, offset: u32, width: u32) -> u32 {
        self.0[13] >> offset & ((1 << width) - 1)
    }

    pub(super) fn has_property(&self, bit: usize) -> bool {
        self.0[14] >> bit & 1 != 0
    }

    /// The MODE register of a new wave.
    pub(super) fn mode(&self, target: Target) -> u32 {
        let ieee = self.first_resource(21, 1) << 8 | self.first_resource(23, 1) << 9;
        self.first_resource(12, 8) | if target.set.has_ieee_mode { ieee } else { 0 }
    }

    /// How many dwords of arguments start in SGPRs, and the number of the first.
    pub(super) fn preloaded_arguments(&self, target: Target) -> (u32, u32) {
        match target.set.has_kernarg_preload {
            true => (self.0[14] >> 16 & 0x7f, self.0[14] >> 23),
            false => (0, 0),
        }
    }

    /// With the accumulation registers, where they share the file.
    pub(super) fn vector_registers(&self, target: Target) -> u32 {
        let is_coarse =
            target.set.has_unified_register_file() || self.wave_size() == WaveSize::Wave32;
        (self.first_resource(0, 6) + 1) * if is_coarse { 8 } else { 4 }
    }

    /// On gfx9.
    pub(super) fn scalar_registers(&self) -> u32 {
        (self.first_resource(6, 4) + 1) * 8
    }

    /// From gfx10 on: whether a work-group may spread over a pair of compute units.
    pub(super) fn uses_workgroup_processor(&self) -> bool {
        self.first_resource(29, 1) != 0
    }
}
