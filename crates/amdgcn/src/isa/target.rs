//! The processors whose code can run. Each is one row of [`Target::ALL`].

use std::fmt;

use super::InstructionSet;
use super::instruction_set::{CDNA1, CDNA2, CDNA3, CDNA4, GCN5, RDNA2, RDNA3, RDNA3_5, RDNA4};

/// A processor. Generic code objects run as the processor that loads them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub name: &'static str,
    /// Its number in an ELF header.
    pub machine: u8,
    /// The family whose code also runs here.
    pub generic: Option<Generic>,
    pub set: &'static InstructionSet,
    pub simd: Simd,
    /// Of a compute unit. One work-group may have all of it.
    pub lds: Lds,
}

/// A generic processor, such as `gfx11-generic`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Generic {
    pub name: &'static str,
    pub machine: u8,
    pub has_sramecc: bool,
}

/// What the waves on one SIMD share. Registers are counted at 64 lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd {
    pub wave_slots: u32,
    pub vector_registers: u32,
    pub register_granule: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lds {
    pub bytes: u32,
    pub granule: u32,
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

const fn generic(name: &'static str, machine: u8, has_sramecc: bool) -> Option<Generic> {
    Some(Generic {
        name,
        machine,
        has_sramecc,
    })
}

const GFX9: Option<Generic> = generic("gfx9-generic", 0x51, false);
const GFX9_4: Option<Generic> = generic("gfx9-4-generic", 0x5f, true);
const GFX10_3: Option<Generic> = generic("gfx10-3-generic", 0x53, false);
const GFX11: Option<Generic> = generic("gfx11-generic", 0x54, false);
const GFX12: Option<Generic> = generic("gfx12-generic", 0x59, false);

const fn simd(wave_slots: u32, vector_registers: u32, register_granule: u32) -> Simd {
    Simd {
        wave_slots,
        vector_registers,
        register_granule,
    }
}

const GCN_SIMD: Simd = simd(10, 256, 4);
const CDNA_SIMD: Simd = simd(8, 512, 8);
const RDNA_SIMD: Simd = simd(16, 512, 8);
const LARGE_RDNA_SIMD: Simd = simd(16, 768, 12);

const LDS_64K: Lds = Lds {
    bytes: 64 << 10,
    granule: 512,
};
const LDS_160K: Lds = Lds {
    bytes: 160 << 10,
    granule: 1280,
};

const fn row(
    name: &'static str,
    machine: u8,
    generic: Option<Generic>,
    set: &'static InstructionSet,
    simd: Simd,
    lds: Lds,
) -> Target {
    Target {
        name,
        machine,
        generic,
        set,
        simd,
        lds,
    }
}

impl Target {
    /// The figures are those of LLVM's AMDGPU back end.
    #[rustfmt::skip]
    pub const ALL: &[Self] = &[
        row("gfx906",  0x2f, GFX9,    &GCN5,    GCN_SIMD,        LDS_64K),
        row("gfx908",  0x30, None,    &CDNA1,   GCN_SIMD,        LDS_64K),
        row("gfx90a",  0x3f, None,    &CDNA2,   CDNA_SIMD,       LDS_64K),
        row("gfx942",  0x4c, GFX9_4,  &CDNA3,   CDNA_SIMD,       LDS_64K),
        row("gfx950",  0x4f, GFX9_4,  &CDNA4,   CDNA_SIMD,       LDS_160K),
        row("gfx1030", 0x36, GFX10_3, &RDNA2,   RDNA_SIMD,       LDS_64K),
        row("gfx1031", 0x37, GFX10_3, &RDNA2,   RDNA_SIMD,       LDS_64K),
        row("gfx1032", 0x38, GFX10_3, &RDNA2,   RDNA_SIMD,       LDS_64K),
        row("gfx1033", 0x39, GFX10_3, &RDNA2,   RDNA_SIMD,       LDS_64K),
        row("gfx1034", 0x3e, GFX10_3, &RDNA2,   RDNA_SIMD,       LDS_64K),
        row("gfx1035", 0x3d, GFX10_3, &RDNA2,   RDNA_SIMD,       LDS_64K),
        row("gfx1036", 0x45, GFX10_3, &RDNA2,   RDNA_SIMD,       LDS_64K),
        row("gfx1100", 0x41, GFX11,   &RDNA3,   LARGE_RDNA_SIMD, LDS_64K),
        row("gfx1101", 0x46, GFX11,   &RDNA3,   LARGE_RDNA_SIMD, LDS_64K),
        row("gfx1102", 0x47, GFX11,   &RDNA3,   RDNA_SIMD,       LDS_64K),
        row("gfx1103", 0x44, GFX11,   &RDNA3,   RDNA_SIMD,       LDS_64K),
        row("gfx1150", 0x43, GFX11,   &RDNA3_5, RDNA_SIMD,       LDS_64K),
        row("gfx1151", 0x4a, GFX11,   &RDNA3_5, LARGE_RDNA_SIMD, LDS_64K),
        row("gfx1152", 0x55, GFX11,   &RDNA3_5, RDNA_SIMD,       LDS_64K),
        row("gfx1153", 0x58, GFX11,   &RDNA3_5, RDNA_SIMD,       LDS_64K),
        row("gfx1200", 0x48, GFX12,   &RDNA4,   LARGE_RDNA_SIMD, LDS_64K),
        row("gfx1201", 0x4e, GFX12,   &RDNA4,   LARGE_RDNA_SIMD, LDS_64K),
    ];

    /// The target with this processor name, such as `gfx90a`.
    pub const fn from_name(name: &str) -> Option<Self> {
        let mut rest = Self::ALL;
        while let [target, others @ ..] = rest {
            if target.name.eq_ignore_ascii_case(name) {
                return Some(*target);
            }
            rest = others;
        }
        None
    }

    /// For constants, where a wrong name stops the build.
    pub const fn named(name: &str) -> Self {
        Self::from_name(name).expect("there is no such target")
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
