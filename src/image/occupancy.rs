//! How many wavefronts of a kernel fit on one SIMD, counted as the compiler counts them.

use std::fmt;

use super::processor::Processor;
use super::{KernelInfo, TargetId};

const BARRIERS_PER_UNIT: u32 = 16;

/// The resource that keeps more wavefronts from fitting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limiter {
    /// Nothing: every wavefront slot is used.
    None,
    Vgprs,
    Sgprs,
    Lds,
    /// Whole work-groups of this size leave slots or barriers short.
    WorkgroupSize,
}

impl fmt::Display for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::None => "none",
            Self::Vgprs => "VGPRs",
            Self::Sgprs => "SGPRs",
            Self::Lds => "LDS",
            Self::WorkgroupSize => "group size",
        })
    }
}

/// An upper bound on resident wavefronts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Occupancy {
    /// 0 if not even one work-group fits.
    pub waves_per_simd: u32,
    pub max_waves_per_simd: u32,
    pub limiter: Limiter,
}

/// What the wavefronts of one work-group can draw on: a compute unit, or a pair of them.
struct Resources {
    simds: u32,
    waves_per_simd: u32,
    barriers: u32,
    lds_bytes: u32,
    vgprs: u32,
    vgpr_granule: u32,
    sgpr_steps: &'static [u32],
}

impl Resources {
    fn of(processor: &str, kernel: &KernelInfo) -> Option<Self> {
        let unit = Processor::named(processor)?.unit?;
        let units = 1 + u32::from(unit.has_partner && kernel.workgroup_processor_mode);
        let scale = 64 / kernel.wavefront_size();
        Some(Self {
            simds: unit.simds * units,
            waves_per_simd: unit.waves_per_simd,
            barriers: BARRIERS_PER_UNIT * units,
            lds_bytes: unit.lds_bytes * units,
            vgprs: unit.vgprs * scale,
            vgpr_granule: unit.vgpr_granule * scale,
            sgpr_steps: unit.sgpr_steps,
        })
    }
}

impl KernelInfo {
    /// The occupancy on `target` with work-groups of `workgroup_size`, by default the largest
    /// allowed. `None` without metadata, or for a processor whose resources we do not know.
    pub fn occupancy(
        &self,
        target: &TargetId,
        workgroup_size: Option<u32>,
        dynamic_lds: u32,
    ) -> Option<Occupancy> {
        let metadata = self.metadata.as_ref()?;
        let unit = Resources::of(target.processor(), self)?;
        let group_size = workgroup_size
            .unwrap_or(metadata.max_flat_workgroup_size)
            .max(1);
        let waves_per_group = group_size.div_ceil(self.wavefront_size());
        let waves_of = |groups: u32| groups.saturating_mul(waves_per_group).div_ceil(unit.simds);

        let mut groups = unit.waves_per_simd * unit.simds / waves_per_group;
        if waves_per_group > 1 {
            groups = groups.min(unit.barriers);
        }
        let lds = self.group_segment_size.saturating_add(dynamic_lds);
        let granules = metadata.vgpr_count.max(1).div_ceil(unit.vgpr_granule);
        let by_sgprs = match unit.sgpr_steps {
            [] => u32::MAX,
            steps => 10 - steps.partition_point(|&most| most < metadata.sgpr_count) as u32,
        };
        // Of equal limits, the first is reported.
        let (waves_per_simd, limiter) = [
            (unit.waves_per_simd, Limiter::None),
            (waves_of(groups), Limiter::WorkgroupSize),
            (unit.vgprs / unit.vgpr_granule / granules, Limiter::Vgprs),
            (by_sgprs, Limiter::Sgprs),
            (
                unit.lds_bytes.checked_div(lds).map_or(u32::MAX, waves_of),
                Limiter::Lds,
            ),
        ]
        .into_iter()
        .min_by_key(|(waves, _)| *waves)?;
        Some(Occupancy {
            waves_per_simd,
            max_waves_per_simd: unit.waves_per_simd,
            limiter,
        })
    }
}
