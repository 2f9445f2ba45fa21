//! The cards that are simulated, and target IDs.

mod cards;
mod target_id;

use std::ffi::{CStr, CString};
use std::sync::LazyLock;

pub use amdgcn::isa::{Generation, Target};
pub use cards::MODELS;
pub use target_id::TargetId;

pub const DEFAULT_PROCESSOR: &str = "gfx90a";

/// The rate of the clock that kernels read.
pub const REAL_TIME_CLOCK_HZ: u64 = 100_000_000;

/// A card.
pub struct Model {
    /// What users call a card that is not the first with its processor.
    pub alias: Option<&'static str>,
    pub target: Target,
    pub product: &'static str,
    pub chip_id: u32,
    /// The kernel driver's `AMDGPU_FAMILY_*`.
    pub driver_family: u32,
    /// Whether it shares its memory with the CPU.
    pub is_apu: bool,
    pub compute_units: u32,
    pub simds_per_unit: u32,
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
        self.alias.unwrap_or(self.target.name)
    }

    /// Whether xGMI joins it to the CPU, and not PCIe. Of the APUs, those for servers are so joined.
    pub fn has_xgmi_to_cpu(&self) -> bool {
        self.is_apu && self.target.set.generation == Generation::Gfx9
    }

    pub fn waves_per_unit(&self) -> u32 {
        self.simds_per_unit * self.target.simd.wave_slots
    }

    pub fn wave_size(&self) -> u32 {
        self.target.set.default_wave_size().lanes() as u32
    }
}

fn names() -> Vec<&'static str> {
    MODELS.iter().map(Model::name).collect()
}

/// The cards' names, separated by commas, with the default first.
pub fn card_list() -> &'static CStr {
    static LIST: LazyLock<CString> = LazyLock::new(|| {
        let mut names = names();
        names.sort_by_key(|&name| name != DEFAULT_PROCESSOR);
        CString::new(names.join(",")).unwrap_or_default()
    });
    &LIST
}
