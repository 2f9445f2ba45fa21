//! The cards that are simulated, and target IDs.

use std::ffi::{CStr, CString};
use std::fmt;
use std::sync::LazyLock;

pub const DEFAULT_PROCESSOR: &str = "gfx90a";

/// The rate of the clock that kernels read.
pub const REAL_TIME_CLOCK_HZ: u64 = 100_000_000;

/// A card. Only the gfx906 was read from a real one, and that without its memory clock and IDs.
pub struct Model {
    /// What users call a card that is not the first with its processor.
    pub alias: Option<&'static str>,
    pub processor: &'static str,
    /// The processor's number in an ELF header.
    pub machine: u8,
    /// The generic processor whose code also runs here, and its number.
    pub generic: Option<(&'static str, u8)>,
    pub product: &'static str,
    pub chip_id: u32,
    /// Whether it shares its memory with the CPU.
    pub is_apu: bool,
    /// Whether xnack and sramecc exist.
    pub has_features: bool,
    pub wave_size: u32,
    pub compute_units: u32,
    pub simds_per_unit: u32,
    pub waves_per_unit: u32,
    pub shader_engines: u32,
    /// The dies over which those are spread, which AMD calls XCCs.
    pub chiplets: u32,
    pub clock_mhz: u32,
    /// The most that a compute unit's vector instructions do, counting two for a multiply-add.
    pub f32_operations_per_clock: u32,
    pub f64_operations_per_clock: u32,
    pub memory_clock_mhz: u32,
    pub transfers_per_clock: u32,
    pub memory_width: u32,
    pub memory_bytes: u64,
    /// Levels 1 to 4.
    pub cache_bytes: [u32; 4],
    pub cacheline_bytes: u32,
}

impl Model {
    /// Its name in `OMPRTL_SIM_DEVICES`.
    pub fn name(&self) -> &'static str {
        self.alias.unwrap_or(self.processor)
    }

    /// Whether xGMI joins it to the CPU, and not PCIe. Of the APUs, those for servers are so joined.
    pub fn has_xgmi_to_cpu(&self) -> bool {
        self.is_apu && self.has_features
    }
}

const MI60: Model = Model {
    alias: None,
    processor: "gfx906",
    machine: 0x2f,
    generic: Some(("gfx9-generic", 0x51)),
    product: "AMD Instinct MI50/MI60",
    chip_id: 0x66a1,
    is_apu: false,
    has_features: true,
    wave_size: 64,
    compute_units: 60,
    simds_per_unit: 4,
    waves_per_unit: 40,
    shader_engines: 4,
    chiplets: 1,
    clock_mhz: 1725,
    f32_operations_per_clock: 128,
    f64_operations_per_clock: 64,
    memory_clock_mhz: 1000,
    transfers_per_clock: 2,
    memory_width: 4096,
    memory_bytes: 34_342_961_152,
    cache_bytes: [16 << 10, 8 << 20, 0, 0],
    cacheline_bytes: 64,
};

const MI300X: Model = Model {
    processor: "gfx942",
    machine: 0x4c,
    generic: Some(("gfx9-4-generic", 0x5f)),
    product: "AMD Instinct MI300X",
    chip_id: 0x74a1,
    compute_units: 304,
    waves_per_unit: 32,
    shader_engines: 32,
    chiplets: 8,
    clock_mhz: 2100,
    f32_operations_per_clock: 256,
    f64_operations_per_clock: 128,
    memory_clock_mhz: 1300,
    transfers_per_clock: 4,
    memory_width: 8192,
    memory_bytes: 206_141_652_992,
    cache_bytes: [32 << 10, 4 << 20, 256 << 20, 0],
    cacheline_bytes: 128,
    ..MI60
};

const RX6800XT: Model = Model {
    alias: None,
    processor: "gfx1030",
    machine: 0x36,
    generic: Some(("gfx10-3-generic", 0x53)),
    product: "AMD Radeon RX 6800 XT",
    chip_id: 0x73bf,
    is_apu: false,
    has_features: false,
    wave_size: 32,
    compute_units: 72,
    simds_per_unit: 2,
    waves_per_unit: 32,
    shader_engines: 4,
    chiplets: 1,
    clock_mhz: 2250,
    f32_operations_per_clock: 128,
    f64_operations_per_clock: 8,
    memory_clock_mhz: 1000,
    transfers_per_clock: 16,
    memory_width: 256,
    memory_bytes: 17_163_091_968,
    cache_bytes: [16 << 10, 4 << 20, 128 << 20, 0],
    cacheline_bytes: 128,
};

pub static MODELS: [Model; 7] = [
    MI60,
    Model {
        processor: "gfx908",
        machine: 0x30,
        generic: None,
        product: "AMD Instinct MI100",
        chip_id: 0x738c,
        compute_units: 120,
        shader_engines: 8,
        clock_mhz: 1502,
        memory_clock_mhz: 1200,
        ..MI60
    },
    Model {
        processor: "gfx90a",
        machine: 0x3f,
        generic: None,
        product: "AMD Instinct MI210",
        chip_id: 0x740f,
        compute_units: 104,
        waves_per_unit: 32,
        shader_engines: 8,
        clock_mhz: 1700,
        f32_operations_per_clock: 256,
        f64_operations_per_clock: 128,
        memory_clock_mhz: 1600,
        memory_bytes: 68_702_699_520,
        ..MI60
    },
    MI300X,
    Model {
        alias: Some("mi300a"),
        product: "AMD Instinct MI300A",
        chip_id: 0x74a0,
        is_apu: true,
        compute_units: 228,
        shader_engines: 24,
        chiplets: 6,
        memory_bytes: 128 << 30,
        ..MI300X
    },
    RX6800XT,
    Model {
        processor: "gfx1100",
        machine: 0x41,
        generic: Some(("gfx11-generic", 0x54)),
        product: "AMD Radeon RX 7900 XTX",
        chip_id: 0x744c,
        compute_units: 96,
        shader_engines: 6,
        clock_mhz: 2500,
        f32_operations_per_clock: 256,
        memory_clock_mhz: 1250,
        memory_width: 384,
        memory_bytes: 25_753_026_560,
        cache_bytes: [32 << 10, 6 << 20, 96 << 20, 0],
        ..RX6800XT
    },
];

/// The cards' names, separated by commas, with the default first.
pub fn card_list() -> &'static CStr {
    static LIST: LazyLock<CString> = LazyLock::new(|| {
        let mut names = MODELS.each_ref().map(Model::name);
        names.sort_by_key(|&name| name != DEFAULT_PROCESSOR);
        CString::new(names.join(",")).unwrap_or_default()
    });
    &LIST
}

/// A processor and its features. A feature that is `None` is absent, or in a code object either.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetId {
    pub processor: &'static str,
    pub sramecc: Option<bool>,
    pub xnack: Option<bool>,
}

impl TargetId {
    /// Reads one entry of `OMPRTL_SIM_DEVICES`. `xnack` applies unless the entry says otherwise.
    pub fn parse(text: &str, xnack: bool) -> Result<(&'static Model, Self), String> {
        let mut parts = text.split(':');
        let name = parts.next().unwrap_or_default();
        let Some(model) = MODELS.iter().find(|model| model.name() == name) else {
            let known = MODELS.each_ref().map(Model::name).join(", ");
            return Err(format!("{name:?} is not simulated; choose from {known}"));
        };
        let mut id = Self {
            processor: model.processor,
            sramecc: model.has_features.then_some(true),
            xnack: model.has_features.then_some(xnack),
        };
        for part in parts {
            let feature = match part {
                "xnack+" | "xnack-" => &mut id.xnack,
                "sramecc+" | "sramecc-" => &mut id.sramecc,
                _ => {
                    return Err(format!(
                        "{part:?} is none of xnack+, xnack-, sramecc+, sramecc-"
                    ));
                }
            };
            *feature
                .as_mut()
                .ok_or(format!("{name} has no feature {part:?}"))? = part.ends_with('+');
        }
        Ok((model, id))
    }

    /// Reads a code object's `e_flags`, if its processor is one that some model runs.
    pub fn from_elf_flags(flags: u32) -> Option<Self> {
        let (processor, _) = MODELS
            .iter()
            .flat_map(|model| [Some((model.processor, model.machine)), model.generic])
            .flatten()
            .find(|&(_, machine)| machine == flags as u8)?;
        let feature = |field: u32| (field & 2 != 0).then_some(field & 1 != 0);
        Some(Self {
            processor,
            sramecc: feature(flags >> 10),
            xnack: feature(flags >> 8),
        })
    }

    /// Whether code built for `self` runs on an agent with this instruction set.
    pub fn runs_on(self, agent: Self) -> bool {
        self.processor == agent.processor
            && (self.sramecc.is_none() || self.sramecc == agent.sramecc)
            && (self.xnack.is_none() || self.xnack == agent.xnack)
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.processor)?;
        for (name, feature) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            if let Some(on) = feature {
                write!(f, ":{name}{}", if on { '+' } else { '-' })?;
            }
        }
        Ok(())
    }
}
