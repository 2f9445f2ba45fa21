//! What sets one instruction set apart from another, but for its opcodes. No field has a default, so
//! that a new set must answer every question.

use super::WaveSize;

#[derive(Debug, PartialEq, Eq)]
pub struct InstructionSet {
    /// Its bit in the rows of the opcode tables.
    pub(super) bit: u32,
    pub generation: Generation,
    pub accumulation: Accumulation,
    /// Whether target IDs have `xnack` and `sramecc`.
    pub has_features: bool,
    /// Whether work-item IDs arrive as three 10-bit fields of v0, not in v0, v1 and v2.
    pub packs_work_item_ids: bool,
    /// Whether work-group IDs arrive in the trap handler's registers, not after the user SGPRs.
    pub has_architected_group_ids: bool,
    /// Whether hardware sets FLAT_SCRATCH, so that no SGPR holds a scratch descriptor or offset.
    pub has_architected_scratch: bool,
    /// The bytes of a whole wave's stacks come in multiples of this.
    pub scratch_granule: u32,
    /// Whether a descriptor may ask for kernel arguments in user SGPRs.
    pub has_kernarg_preload: bool,
    /// Whether MODE has the IEEE and DX10 clamp bits.
    pub has_ieee_mode: bool,
    /// Whether an access states its scope, not which caches it bypasses.
    pub has_scope_bits: bool,
    /// Whether DPP can give a row one of its own lanes.
    pub has_row_share: bool,
    /// The lanes among which `ds_permute` and `ds_bpermute` move, in wave64.
    pub permute_span: u8,
    /// Whether the `blgp` field of an f64 MFMA negates its sources.
    pub negates_f64_matrices: bool,
}

/// Processors of one generation share their encodings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Generation {
    Gfx9,
    Gfx10,
    Gfx11,
    Gfx12,
}

/// The accumulation registers, from [`AGPR0`](super::register::AGPR0) on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accumulation {
    Absent,
    /// A file of their own, which holds the result of every matrix instruction.
    Separate,
    /// They share one allocation with the VGPRs, and memory instructions can name them.
    Unified,
}

impl InstructionSet {
    /// The wave size that compilers choose unless told otherwise.
    pub const fn default_wave_size(&self) -> WaveSize {
        match self.generation {
            Generation::Gfx9 => WaveSize::Wave64,
            Generation::Gfx10 | Generation::Gfx11 | Generation::Gfx12 => WaveSize::Wave32,
        }
    }

    pub const fn has_unified_register_file(&self) -> bool {
        matches!(self.accumulation, Accumulation::Unified)
    }
}

pub const GCN5: InstructionSet = InstructionSet {
    bit: 1 << 0,
    generation: Generation::Gfx9,
    accumulation: Accumulation::Absent,
    has_features: true,
    packs_work_item_ids: false,
    has_architected_group_ids: false,
    has_architected_scratch: false,
    scratch_granule: 1024,
    has_kernarg_preload: false,
    has_ieee_mode: true,
    has_scope_bits: false,
    has_row_share: false,
    permute_span: 64,
    negates_f64_matrices: false,
};

pub const CDNA1: InstructionSet = InstructionSet {
    bit: 1 << 1,
    generation: Generation::Gfx9,
    accumulation: Accumulation::Separate,
    has_features: true,
    packs_work_item_ids: false,
    has_architected_group_ids: false,
    has_architected_scratch: false,
    scratch_granule: 1024,
    has_kernarg_preload: false,
    has_ieee_mode: true,
    has_scope_bits: false,
    has_row_share: false,
    permute_span: 64,
    negates_f64_matrices: false,
};

pub const CDNA2: InstructionSet = InstructionSet {
    bit: 1 << 2,
    generation: Generation::Gfx9,
    accumulation: Accumulation::Unified,
    has_features: true,
    packs_work_item_ids: true,
    has_architected_group_ids: false,
    has_architected_scratch: false,
    scratch_granule: 1024,
    has_kernarg_preload: true,
    has_ieee_mode: true,
    has_scope_bits: false,
    has_row_share: true,
    permute_span: 64,
    negates_f64_matrices: false,
};

pub const CDNA3: InstructionSet = InstructionSet {
    bit: 1 << 3,
    generation: Generation::Gfx9,
    accumulation: Accumulation::Unified,
    has_features: true,
    packs_work_item_ids: true,
    has_architected_group_ids: false,
    has_architected_scratch: true,
    scratch_granule: 1024,
    has_kernarg_preload: true,
    has_ieee_mode: true,
    has_scope_bits: true,
    has_row_share: true,
    permute_span: 64,
    negates_f64_matrices: true,
};

pub const CDNA4: InstructionSet = InstructionSet {
    bit: 1 << 4,
    generation: Generation::Gfx9,
    accumulation: Accumulation::Unified,
    has_features: true,
    packs_work_item_ids: true,
    has_architected_group_ids: false,
    has_architected_scratch: true,
    scratch_granule: 1024,
    has_kernarg_preload: true,
    has_ieee_mode: true,
    has_scope_bits: true,
    has_row_share: true,
    permute_span: 64,
    negates_f64_matrices: true,
};

pub const RDNA2: InstructionSet = InstructionSet {
    bit: 1 << 5,
    generation: Generation::Gfx10,
    accumulation: Accumulation::Absent,
    has_features: false,
    packs_work_item_ids: false,
    has_architected_group_ids: false,
    has_architected_scratch: false,
    scratch_granule: 1024,
    has_kernarg_preload: false,
    has_ieee_mode: true,
    has_scope_bits: false,
    has_row_share: true,
    permute_span: 32,
    negates_f64_matrices: false,
};

pub const RDNA3: InstructionSet = InstructionSet {
    bit: 1 << 6,
    generation: Generation::Gfx11,
    accumulation: Accumulation::Absent,
    has_features: false,
    packs_work_item_ids: true,
    has_architected_group_ids: false,
    has_architected_scratch: true,
    scratch_granule: 256,
    has_kernarg_preload: false,
    has_ieee_mode: true,
    has_scope_bits: false,
    has_row_share: true,
    permute_span: 32,
    negates_f64_matrices: false,
};

pub const RDNA3_5: InstructionSet = InstructionSet {
    bit: 1 << 7,
    generation: Generation::Gfx11,
    accumulation: Accumulation::Absent,
    has_features: false,
    packs_work_item_ids: true,
    has_architected_group_ids: false,
    has_architected_scratch: true,
    scratch_granule: 256,
    has_kernarg_preload: false,
    has_ieee_mode: true,
    has_scope_bits: false,
    has_row_share: true,
    permute_span: 32,
    negates_f64_matrices: false,
};

pub const RDNA4: InstructionSet = InstructionSet {
    bit: 1 << 8,
    generation: Generation::Gfx12,
    accumulation: Accumulation::Absent,
    has_features: false,
    packs_work_item_ids: true,
    has_architected_group_ids: true,
    has_architected_scratch: true,
    scratch_granule: 256,
    has_kernarg_preload: false,
    has_ieee_mode: false,
    has_scope_bits: true,
    has_row_share: true,
    permute_span: 64,
    negates_f64_matrices: false,
};
