//! Everything that HSA says of a device, as data.

use serde::Serialize;

use super::Device;
use crate::gpu::hsa::{Pool, Segment};

/// `None` stands for a query that failed. `Display` gives the text of `llvm-omp-device-info`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct DeviceInfo {
    /// Major and minor version of the HSA specification.
    pub hsa_version: Option<(u16, u16)>,
    pub number: usize,
    pub target_id: String,
    pub product_name: Option<String>,
    pub name: Option<String>,
    pub vendor_name: Option<String>,
    pub uuid: Option<String>,
    pub device_type: Option<&'static str>,
    pub max_queues: Option<u32>,
    pub queue_min_size: Option<u32>,
    pub queue_max_size: Option<u32>,
    /// Bytes in each level of data cache, nearest first; 0 where there is none.
    pub cache_sizes: Option<[u32; 4]>,
    pub cacheline_size: Option<u32>,
    pub max_clock_mhz: Option<u32>,
    pub compute_units: Option<u32>,
    pub simds_per_cu: Option<u32>,
    pub fast_f16: Option<bool>,
    pub wavefront_size: Option<u32>,
    pub workgroup_max_size: Option<u32>,
    pub workgroup_max_dimensions: Option<[u32; 3]>,
    pub max_waves_per_cu: Option<u32>,
    pub max_work_items_per_cu: Option<u32>,
    pub grid_max_size: Option<u32>,
    pub grid_max_dimensions: Option<[u32; 3]>,
    pub max_fbarriers: Option<u32>,
    pub pools: Option<Vec<PoolInfo>>,
    pub isas: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct PoolInfo {
    pub segment: Option<&'static str>,
    /// Empty outside the global segment.
    pub flags: Option<Vec<&'static str>>,
    pub size: Option<u64>,
    pub allocatable: Option<bool>,
    pub granule: Option<u64>,
    pub alignment: Option<u64>,
    pub accessible_by_all: Option<bool>,
}

impl DeviceInfo {
    pub(super) fn query(device: &Device) -> Self {
        let agent = device.agent;
        let attributes = agent.attributes();
        let wavefront_size = attributes.wavefront_size().ok();
        let max_waves_per_cu = attributes.max_waves_per_cu().ok();
        Self {
            hsa_version: device.platform.hsa.version().ok(),
            number: device.index(),
            target_id: device.target_id().to_string(),
            product_name: agent.product_name().ok(),
            name: agent.name().ok(),
            vendor_name: agent.vendor_name().ok(),
            uuid: agent.uuid().ok(),
            device_type: agent.device_type().ok(),
            max_queues: attributes.max_queues().ok(),
            queue_min_size: attributes.queue_min_size().ok(),
            queue_max_size: attributes.queue_max_size().ok(),
            cache_sizes: attributes.cache_sizes().ok(),
            cacheline_size: attributes.cacheline_size().ok(),
            max_clock_mhz: attributes.max_clock_mhz().ok(),
            compute_units: attributes.compute_units().ok(),
            simds_per_cu: attributes.simds_per_cu().ok(),
            fast_f16: attributes.fast_f16().ok().map(|flag| flag != 0),
            wavefront_size,
            workgroup_max_size: attributes.workgroup_max_size().ok(),
            workgroup_max_dimensions: attributes
                .workgroup_max_dimensions()
                .ok()
                .map(|sizes| sizes.map(u32::from)),
            max_waves_per_cu,
            max_work_items_per_cu: max_waves_per_cu
                .zip(wavefront_size)
                .and_then(|(waves, lanes)| waves.checked_mul(lanes)),
            grid_max_size: attributes.grid_max_size().ok(),
            grid_max_dimensions: attributes.grid_max_dimensions().ok(),
            max_fbarriers: attributes.max_fbarriers().ok(),
            pools: agent
                .pools()
                .ok()
                .map(|pools| pools.into_iter().map(PoolInfo::query).collect()),
            isas: agent.isa_names().ok(),
        }
    }
}

impl PoolInfo {
    fn query(pool: Pool) -> Self {
        let segment = pool.segment().ok();
        let flags = match segment {
            Some(Segment::Global) => pool.flags().ok().map(|flags| {
                [
                    (flags.kernarg, "KERNARG"),
                    (flags.fine_grained, "FINE GRAINED"),
                    (flags.coarse_grained, "COARSE GRAINED"),
                    (flags.extended_fine_grained, "EXTENDED FINE GRAINED"),
                ]
                .into_iter()
                .filter_map(|(set, name)| set.then_some(name))
                .collect()
            }),
            _ => Some(Vec::new()),
        };
        Self {
            segment: segment.map(|segment| match segment {
                Segment::Global => "GLOBAL",
                Segment::ReadOnly => "READONLY",
                Segment::Private => "PRIVATE",
                Segment::Group => "GROUP",
                Segment::Other => "OTHER",
            }),
            flags,
            size: pool.size().ok(),
            allocatable: pool.allocatable().ok(),
            granule: pool.granule().ok(),
            alignment: pool.alignment().ok(),
            accessible_by_all: pool.accessible_by_all().ok(),
        }
    }
}
