//! The processors whose code can be decoded.

use std::fmt;

/// A processor. Generic code objects run as the processor that loads them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    Gfx906,
    Gfx908,
    Gfx90a,
    Gfx942,
    Gfx1030,
    Gfx1100,
}

/// Processors of one generation share their encodings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Generation {
    Gfx9,
    Gfx10,
    Gfx11,
}

/// The number of lanes in a wave, which the kernel descriptor chooses from gfx10 on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaveSize {
    Wave32,
    Wave64,
}

impl WaveSize {
    pub const fn lanes(self) -> usize {
        match self {
            Self::Wave32 => 32,
            Self::Wave64 => 64,
        }
    }
}

impl Target {
    pub const ALL: [Self; 6] = [
        Self::Gfx906,
        Self::Gfx908,
        Self::Gfx90a,
        Self::Gfx942,
        Self::Gfx1030,
        Self::Gfx1100,
    ];

    /// The target with this processor name, such as `gfx90a`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|target| target.name() == name)
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Gfx906 => "gfx906",
            Self::Gfx908 => "gfx908",
            Self::Gfx90a => "gfx90a",
            Self::Gfx942 => "gfx942",
            Self::Gfx1030 => "gfx1030",
            Self::Gfx1100 => "gfx1100",
        }
    }

    pub const fn generation(self) -> Generation {
        match self {
            Self::Gfx906 | Self::Gfx908 | Self::Gfx90a | Self::Gfx942 => Generation::Gfx9,
            Self::Gfx1030 => Generation::Gfx10,
            Self::Gfx1100 => Generation::Gfx11,
        }
    }

    /// The wave size that compilers choose unless told otherwise.
    pub const fn default_wave_size(self) -> WaveSize {
        match self.generation() {
            Generation::Gfx9 => WaveSize::Wave64,
            Generation::Gfx10 | Generation::Gfx11 => WaveSize::Wave32,
        }
    }

    /// Whether there are accumulation registers, from [`AGPR0`](super::register::AGPR0) on.
    pub const fn has_agprs(self) -> bool {
        matches!(self, Self::Gfx908 | Self::Gfx90a | Self::Gfx942)
    }

    /// Whether VGPRs and AGPRs share one allocation, split at the descriptor's `accum_offset`.
    pub const fn has_unified_register_file(self) -> bool {
        matches!(self, Self::Gfx90a | Self::Gfx942)
    }

    /// Whether work-item IDs arrive as three 10-bit fields of v0, not in v0, v1 and v2.
    pub const fn has_packed_work_item_ids(self) -> bool {
        matches!(self, Self::Gfx90a | Self::Gfx942 | Self::Gfx1100)
    }

    /// Whether hardware sets FLAT_SCRATCH, so that no SGPR holds a scratch descriptor or offset.
    pub const fn has_architected_scratch(self) -> bool {
        matches!(self, Self::Gfx942 | Self::Gfx1100)
    }

    /// Whether a descriptor may ask for kernel arguments in user SGPRs.
    pub const fn has_kernarg_preload(self) -> bool {
        matches!(self, Self::Gfx90a | Self::Gfx942)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
