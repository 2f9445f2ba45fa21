//! Agents, their memory pools, and the attributes of both.

use super::bindings::*;
use super::{Attribute, Hsa, call, collect, padded_text, query};
use crate::Result;

#[derive(Clone, Copy)]
pub(crate) struct Agent {
    pub(super) hsa: Hsa,
    pub(super) handle: hsa_agent_t,
}

impl Hsa {
    pub fn agents(self) -> Result<Vec<Agent>> {
        // SAFETY: `collect` pairs the callback with its data.
        let handles =
            collect(|callback, data| unsafe { call!(self, hsa_iterate_agents(callback, data)) })?;
        Ok(handles
            .into_iter()
            .map(|handle| Agent { hsa: self, handle })
            .collect())
    }
}

macro_rules! attributes {
    ($($name:ident: $type:ty = $attribute:expr;)*) => {
        /// An agent's plain attributes, each with the type that the headers give it.
        pub(crate) struct AgentAttributes(Agent);

        impl AgentAttributes {
            $(pub fn $name(&self) -> Result<$type> { self.0.attribute($attribute.0) })*
        }
    };
}

/// `HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY`, which ROCm has from 5.3.
const TIMESTAMP_FREQUENCY: hsa_amd_agent_info_t = hsa_amd_agent_info_t(0xA016);
/// `HSA_AMD_AGENT_INFO_MEMORY_AVAIL`, which ROCm has from 5.3.
const MEMORY_AVAILABLE: hsa_amd_agent_info_t = hsa_amd_agent_info_t(0xA015);
/// `HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES`, which ROCm has from 6.1.
const MEMORY_PROPERTIES: hsa_amd_agent_info_t = hsa_amd_agent_info_t(0xA114);
/// `HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED`, which ROCm has from 6.0.
const EXTENDED_FINE_GRAINED: hsa_amd_memory_pool_global_flag_t =
    hsa_amd_memory_pool_global_flag_t(8);

attributes! {
    max_queues: u32 = hsa_agent_info_t::HSA_AGENT_INFO_QUEUES_MAX;
    queue_min_size: u32 = hsa_agent_info_t::HSA_AGENT_INFO_QUEUE_MIN_SIZE;
    queue_max_size: u32 = hsa_agent_info_t::HSA_AGENT_INFO_QUEUE_MAX_SIZE;
    cache_sizes: [u32; 4] = hsa_agent_info_t::HSA_AGENT_INFO_CACHE_SIZE;
    fast_f16: u8 = hsa_agent_info_t::HSA_AGENT_INFO_FAST_F16_OPERATION;
    wavefront_size: u32 = hsa_agent_info_t::HSA_AGENT_INFO_WAVEFRONT_SIZE;
    workgroup_max_size: u32 = hsa_agent_info_t::HSA_AGENT_INFO_WORKGROUP_MAX_SIZE;
    workgroup_max_dimensions: [u16; 3] = hsa_agent_info_t::HSA_AGENT_INFO_WORKGROUP_MAX_DIM;
    grid_max_size: u32 = hsa_agent_info_t::HSA_AGENT_INFO_GRID_MAX_SIZE;
    grid_max_dimensions: [u32; 3] = hsa_agent_info_t::HSA_AGENT_INFO_GRID_MAX_DIM;
    max_fbarriers: u32 = hsa_agent_info_t::HSA_AGENT_INFO_FBARRIER_MAX_SIZE;
    profile: u32 = hsa_agent_info_t::HSA_AGENT_INFO_PROFILE;
    cacheline_size: u32 = hsa_amd_agent_info_t::HSA_AMD_AGENT_INFO_CACHELINE_SIZE;
    max_clock_mhz: u32 = hsa_amd_agent_info_t::HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY;
    compute_units: u32 = hsa_amd_agent_info_t::HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT;
    simds_per_cu: u32 = hsa_amd_agent_info_t::HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU;
    max_waves_per_cu: u32 = hsa_amd_agent_info_t::HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU;
    pci_domain: u32 = hsa_amd_agent_info_t::HSA_AMD_AGENT_INFO_DOMAIN;
    pci_place: u32 = hsa_amd_agent_info_t::HSA_AMD_AGENT_INFO_BDFID;
    clock_ticks_per_second: u64 = TIMESTAMP_FREQUENCY;
    available_bytes: u64 = MEMORY_AVAILABLE;
    memory_properties: u64 = MEMORY_PROPERTIES;
    chip_id: u32 = hsa_amd_agent_info_t::HSA_AMD_AGENT_INFO_CHIP_ID;
}

impl Agent {
    fn attribute<T: Attribute>(self, attribute: u32) -> Result<T> {
        let attribute = hsa_agent_info_t(attribute);
        // SAFETY: `query` offers room for any attribute that this module asks for.
        query(|value| unsafe { call!(self.hsa, hsa_agent_get_info(self.handle, attribute, value)) })
    }

    fn text(self, attribute: u32) -> Result<String> {
        Ok(padded_text(&self.attribute::<[u8; 64]>(attribute)?))
    }

    pub fn attributes(self) -> AgentAttributes {
        AgentAttributes(self)
    }

    pub fn id(self) -> u64 {
        self.handle.handle
    }

    pub fn name(self) -> Result<String> {
        self.text(hsa_agent_info_t::HSA_AGENT_INFO_NAME.0)
    }

    pub fn vendor_name(self) -> Result<String> {
        self.text(hsa_agent_info_t::HSA_AGENT_INFO_VENDOR_NAME.0)
    }

    pub fn product_name(self) -> Result<String> {
        self.text(hsa_amd_agent_info_t::HSA_AMD_AGENT_INFO_PRODUCT_NAME.0)
    }

    pub fn uuid(self) -> Result<String> {
        self.text(hsa_amd_agent_info_t::HSA_AMD_AGENT_INFO_UUID.0)
    }

    /// "CPU", "GPU" or "other".
    pub fn device_type(self) -> Result<&'static str> {
        let code = self.attribute(hsa_agent_info_t::HSA_AGENT_INFO_DEVICE.0)?;
        Ok(match hsa_device_type_t(code) {
            hsa_device_type_t::HSA_DEVICE_TYPE_CPU => "CPU",
            hsa_device_type_t::HSA_DEVICE_TYPE_GPU => "GPU",
            _ => "other",
        })
    }

    pub fn isa_names(self) -> Result<Vec<String>> {
        let hsa = self.hsa;
        // SAFETY: `collect` pairs the callback with its data.
        let isas = collect(|callback, data| unsafe {
            call!(hsa, hsa_agent_iterate_isas(self.handle, callback, data))
        })?;
        let name = |isa| -> Result<String> {
            let attribute = hsa_isa_info_t::HSA_ISA_INFO_NAME_LENGTH;
            // SAFETY: the length is a `u32`.
            let length: u32 =
                query(|value| unsafe { call!(hsa, hsa_isa_get_info_alt(isa, attribute, value)) })?;
            // ROCr also writes a NUL, which the header leaves out of the length.
            let mut name = vec![0u8; length as usize + 1];
            let attribute = hsa_isa_info_t::HSA_ISA_INFO_NAME;
            // SAFETY: `name` has room for the name and its NUL.
            unsafe {
                call!(
                    hsa,
                    hsa_isa_get_info_alt(isa, attribute, name.as_mut_ptr().cast())
                )
            }?;
            Ok(padded_text(&name))
        };
        let mut names = Vec::new();
        for isa in isas {
            let name = name(isa)?;
            if !names.contains(&name) {
                names.push(name);
            }
        }
        Ok(names)
    }

    pub fn pools(self) -> Result<Vec<Pool>> {
        let hsa = self.hsa;
        // SAFETY: `collect` pairs the callback with its data.
        let handles = collect(|callback, data| unsafe {
            call!(
                hsa,
                hsa_amd_agent_iterate_memory_pools(self.handle, callback, data)
            )
        })?;
        Ok(handles
            .into_iter()
            .map(|handle| Pool { hsa, handle })
            .collect())
    }

    /// The rate of this GPU's clock, from the system times that HSA gives for two of its ticks.
    pub fn measure_clock_rate(self) -> Option<f64> {
        const TICKS: u64 = 1 << 20;
        let convert = self.hsa.0.convert_tick?;
        let system_time = |tick| {
            let mut time = 0;
            // SAFETY: the agent is live, and `time` is a valid place for the result.
            let status = unsafe { convert(self.handle, tick, &mut time) };
            (status == hsa_status_t::HSA_STATUS_SUCCESS).then_some(time)
        };
        // A tick in the future makes ROCr compare the two clocks anew. It converts ticks in the
        // past by the ratio that it then found.
        system_time(1 << 62)?;
        let elapsed = system_time(1 + TICKS)?.wrapping_sub(system_time(1)?);
        Some(TICKS as f64 * self.hsa.ticks_per_second().ok()? as f64 / elapsed as f64)
    }

    /// The NUMA distance from this agent to `pool`, or `None` if no link leads there.
    pub fn distance_to(self, pool: Pool) -> Result<Option<u32>> {
        use hsa_amd_agent_memory_pool_info_t as Info;
        let get = |attribute, value| {
            // SAFETY: both uses below offer room for their attribute.
            unsafe {
                call!(
                    self.hsa,
                    hsa_amd_agent_memory_pool_get_info(self.handle, pool.handle, attribute, value)
                )
            }
        };
        let hops: u32 =
            query(|value| get(Info::HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS, value))?;
        if hops == 0 {
            return Ok(None);
        }
        let mut links = vec![hsa_amd_memory_pool_link_info_t::default(); hops as usize];
        get(
            Info::HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO,
            links.as_mut_ptr().cast(),
        )?;
        Ok(Some(links.iter().map(|link| link.numa_distance).sum()))
    }

    /// Whether this agent has, or can be given, access to `pool`.
    pub fn can_reach(self, pool: Pool) -> Result<bool> {
        let attribute = hsa_amd_agent_memory_pool_info_t::HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS;
        // SAFETY: the access is a 32-bit enum.
        let access: u32 = query(|value| unsafe {
            call!(
                self.hsa,
                hsa_amd_agent_memory_pool_get_info(self.handle, pool.handle, attribute, value)
            )
        })?;
        Ok(access != hsa_amd_memory_pool_access_t::HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED.0)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Pool {
    pub(super) hsa: Hsa,
    pub(super) handle: hsa_amd_memory_pool_t,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Segment {
    Global,
    ReadOnly,
    Private,
    Group,
    Other,
}

#[derive(Clone, Copy)]
pub(crate) struct PoolFlags {
    pub kernarg: bool,
    pub fine_grained: bool,
    pub coarse_grained: bool,
    pub extended_fine_grained: bool,
}

impl Pool {
    fn attribute<T: Attribute>(self, attribute: hsa_amd_memory_pool_info_t) -> Result<T> {
        // SAFETY: `query` offers room for any attribute that this module asks for.
        query(|value| unsafe {
            call!(
                self.hsa,
                hsa_amd_memory_pool_get_info(self.handle, attribute, value)
            )
        })
    }

    pub fn segment(self) -> Result<Segment> {
        let code = self.attribute(hsa_amd_memory_pool_info_t::HSA_AMD_MEMORY_POOL_INFO_SEGMENT)?;
        Ok(match hsa_amd_segment_t(code) {
            hsa_amd_segment_t::HSA_AMD_SEGMENT_GLOBAL => Segment::Global,
            hsa_amd_segment_t::HSA_AMD_SEGMENT_READONLY => Segment::ReadOnly,
            hsa_amd_segment_t::HSA_AMD_SEGMENT_PRIVATE => Segment::Private,
            hsa_amd_segment_t::HSA_AMD_SEGMENT_GROUP => Segment::Group,
            _ => Segment::Other,
        })
    }

    /// Defined only for the global segment.
    pub fn flags(self) -> Result<PoolFlags> {
        use hsa_amd_memory_pool_global_flag_t as Flag;
        let bits: u32 =
            self.attribute(hsa_amd_memory_pool_info_t::HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS)?;
        let has = |flag: Flag| bits & flag.0 != 0;
        Ok(PoolFlags {
            kernarg: has(Flag::HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT),
            fine_grained: has(Flag::HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED),
            coarse_grained: has(Flag::HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED),
            extended_fine_grained: has(EXTENDED_FINE_GRAINED),
        })
    }

    pub fn size(self) -> Result<u64> {
        self.attribute(hsa_amd_memory_pool_info_t::HSA_AMD_MEMORY_POOL_INFO_SIZE)
    }

    pub fn allocatable(self) -> Result<bool> {
        let attribute = hsa_amd_memory_pool_info_t::HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED;
        Ok(self.attribute::<u8>(attribute)? != 0)
    }

    pub fn granule(self) -> Result<u64> {
        self.attribute(hsa_amd_memory_pool_info_t::HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE)
    }

    pub fn alignment(self) -> Result<u64> {
        self.attribute(hsa_amd_memory_pool_info_t::HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALIGNMENT)
    }

    pub fn accessible_by_all(self) -> Result<bool> {
        let attribute = hsa_amd_memory_pool_info_t::HSA_AMD_MEMORY_POOL_INFO_ACCESSIBLE_BY_ALL;
        Ok(self.attribute::<u8>(attribute)? != 0)
    }
}
