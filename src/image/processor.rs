//! The processors that LLVM knows, one row each, with the figures of its AMDGPU back end.

const KIB: u32 = 1024;

pub struct Processor {
    /// The low byte of `e_flags`.
    pub machine: u8,
    pub name: &'static str,
    /// `None` if we cannot tell occupancy there. A generic processor has the least of its family.
    pub unit: Option<&'static ComputeUnit>,
}

/// What the wavefronts on one compute unit share.
pub struct ComputeUnit {
    pub simds: u32,
    pub waves_per_simd: u32,
    pub lds_bytes: u32,
    /// In one SIMD, counted at 64 lanes, as is the granule.
    pub vgprs: u32,
    pub vgpr_granule: u32,
    /// The most SGPRs that allow 10, 9, ... wavefronts. Empty where they set no limit.
    pub sgpr_steps: &'static [u32],
    /// Whether a work-group may spread over a pair of units.
    pub has_partner: bool,
}

const GCN: ComputeUnit = ComputeUnit {
    simds: 4,
    waves_per_simd: 10,
    lds_bytes: 64 * KIB,
    vgprs: 256,
    vgpr_granule: 4,
    sgpr_steps: &[80, 88, 100],
    has_partner: false,
};
const GFX7: ComputeUnit = ComputeUnit {
    sgpr_steps: &[48, 56, 64, 72, 80],
    ..GCN
};
const CDNA2: ComputeUnit = ComputeUnit {
    waves_per_simd: 8,
    vgprs: 512,
    vgpr_granule: 8,
    ..GCN
};
const CDNA4: ComputeUnit = ComputeUnit {
    lds_bytes: 160 * KIB,
    ..CDNA2
};
const RDNA1: ComputeUnit = ComputeUnit {
    simds: 2,
    waves_per_simd: 20,
    lds_bytes: 64 * KIB,
    vgprs: 512,
    vgpr_granule: 4,
    sgpr_steps: &[],
    has_partner: true,
};
/// Later generations have these two as well.
const RDNA2: ComputeUnit = ComputeUnit {
    waves_per_simd: 16,
    vgpr_granule: 8,
    ..RDNA1
};
const LARGE_RDNA: ComputeUnit = ComputeUnit {
    vgprs: 768,
    vgpr_granule: 12,
    ..RDNA2
};

const fn row(machine: u8, name: &'static str, unit: Option<&'static ComputeUnit>) -> Processor {
    Processor {
        machine,
        name,
        unit,
    }
}

const PROCESSORS: &[Processor] = &[
    row(0x20, "gfx600", None),
    row(0x21, "gfx601", None),
    row(0x3a, "gfx602", None),
    row(0x22, "gfx700", Some(&GFX7)),
    row(0x23, "gfx701", Some(&GFX7)),
    row(0x24, "gfx702", Some(&GFX7)),
    row(0x25, "gfx703", Some(&GFX7)),
    row(0x26, "gfx704", Some(&GFX7)),
    row(0x3b, "gfx705", Some(&GFX7)),
    row(0x28, "gfx801", Some(&GCN)),
    row(0x29, "gfx802", Some(&GCN)),
    row(0x2a, "gfx803", Some(&GCN)),
    row(0x3c, "gfx805", Some(&GCN)),
    row(0x2b, "gfx810", Some(&GCN)),
    row(0x2c, "gfx900", Some(&GCN)),
    row(0x2d, "gfx902", Some(&GCN)),
    row(0x2e, "gfx904", Some(&GCN)),
    row(0x2f, "gfx906", Some(&GCN)),
    row(0x30, "gfx908", Some(&GCN)),
    row(0x31, "gfx909", Some(&GCN)),
    row(0x3f, "gfx90a", Some(&CDNA2)),
    row(0x32, "gfx90c", Some(&GCN)),
    row(0x40, "gfx940", Some(&CDNA2)),
    row(0x4b, "gfx941", Some(&CDNA2)),
    row(0x4c, "gfx942", Some(&CDNA2)),
    row(0x4f, "gfx950", Some(&CDNA4)),
    row(0x33, "gfx1010", Some(&RDNA1)),
    row(0x34, "gfx1011", Some(&RDNA1)),
    row(0x35, "gfx1012", Some(&RDNA1)),
    row(0x42, "gfx1013", Some(&RDNA1)),
    row(0x36, "gfx1030", Some(&RDNA2)),
    row(0x37, "gfx1031", Some(&RDNA2)),
    row(0x38, "gfx1032", Some(&RDNA2)),
    row(0x39, "gfx1033", Some(&RDNA2)),
    row(0x3e, "gfx1034", Some(&RDNA2)),
    row(0x3d, "gfx1035", Some(&RDNA2)),
    row(0x45, "gfx1036", Some(&RDNA2)),
    row(0x41, "gfx1100", Some(&LARGE_RDNA)),
    row(0x46, "gfx1101", Some(&LARGE_RDNA)),
    row(0x47, "gfx1102", Some(&RDNA2)),
    row(0x44, "gfx1103", Some(&RDNA2)),
    row(0x43, "gfx1150", Some(&RDNA2)),
    row(0x4a, "gfx1151", Some(&LARGE_RDNA)),
    row(0x55, "gfx1152", Some(&RDNA2)),
    row(0x58, "gfx1153", Some(&RDNA2)),
    row(0x48, "gfx1200", Some(&LARGE_RDNA)),
    row(0x4e, "gfx1201", Some(&LARGE_RDNA)),
    row(0x49, "gfx1250", None),
    row(0x5a, "gfx1251", None),
    row(0x51, "gfx9-generic", Some(&GCN)),
    row(0x5f, "gfx9-4-generic", Some(&CDNA2)),
    row(0x52, "gfx10-1-generic", Some(&RDNA1)),
    row(0x53, "gfx10-3-generic", Some(&RDNA2)),
    row(0x54, "gfx11-generic", Some(&RDNA2)),
    row(0x59, "gfx12-generic", Some(&LARGE_RDNA)),
];

impl Processor {
    pub fn with_machine(machine: u8) -> Option<&'static Self> {
        PROCESSORS
            .iter()
            .find(|processor| processor.machine == machine)
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        PROCESSORS.iter().find(|processor| processor.name == name)
    }
}
