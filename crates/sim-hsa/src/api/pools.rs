//! Queries about memory pools, and about regions, which are the same things by their standard name.

use sim_gpu::Agent;
use sim_gpu::memory::PAGE;

use super::arguments::{Answer, Visitor, visit};
use crate::runtime::Runtime;
use crate::status::{Result, Status};
use crate::topology::{Pool, PoolKind};

/// `hsa_amd_memory_pool_access_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Access {
    Never,
    ByDefault,
    OnRequest,
}

impl Access {
    pub fn of(agent: &Agent, pool: &Pool) -> Self {
        if agent.index == pool.owner {
            Self::ByDefault
        } else if pool.kind == PoolKind::Group || agent.gpu.is_none() && pool.is_device_only() {
            Self::Never
        } else {
            Self::OnRequest
        }
    }
}

/// `hsa_amd_memory_pool_info_t`. Up to 7 it agrees with `hsa_region_info_t`.
mod info {
    pub const SEGMENT: u32 = 0;
    pub const GLOBAL_FLAGS: u32 = 1;
    pub const SIZE: u32 = 2;
    pub const ALLOC_ALLOWED: u32 = 5;
    pub const ALLOC_GRANULE: u32 = 6;
    pub const ALLOC_ALIGNMENT: u32 = 7;
    pub const ACCESSIBLE_BY_ALL: u32 = 15;
    pub const ALLOC_MAX_SIZE: u32 = 16;
    pub const LOCATION: u32 = 17;
    pub const RECOMMENDED_GRANULE: u32 = 18;
}

fn pool_info(runtime: &Runtime, pool: &Pool, attribute: u32, value: Answer) -> Result {
    const SEGMENT_GROUP: u32 = 3;
    let global = pool.kind != PoolKind::Group;
    let owner = &runtime.topology.agents[pool.owner];
    let bytes = owner.memory_bytes;
    let lds_bytes = owner
        .gpu
        .as_ref()
        .map_or(0, |gpu| gpu.model.target.lds.bytes);
    match attribute {
        info::SEGMENT => value.set(if global { 0 } else { SEGMENT_GROUP }),
        info::GLOBAL_FLAGS => value.set(pool.flags()),
        info::SIZE => value.set(if global { bytes } else { lds_bytes.into() }),
        info::ALLOC_ALLOWED => value.set(global),
        info::ALLOC_GRANULE | info::ALLOC_ALIGNMENT | info::RECOMMENDED_GRANULE => {
            value.set(if global { PAGE } else { 0 })
        }
        info::ACCESSIBLE_BY_ALL => value.set(pool.is_on_host()),
        info::ALLOC_MAX_SIZE => value.set(if global { bytes } else { 0 }),
        info::LOCATION if global => value.set(u32::from(!pool.is_on_host())),
        _ => Err(Status::INVALID_ARGUMENT),
    }
}

pub fn region(runtime: &Runtime, handle: u64) -> Result<&Pool> {
    runtime
        .topology
        .pool(handle)
        .map_err(|_| Status::INVALID_REGION)
}

fallible!(
    fn hsa_agent_iterate_regions(
        runtime: &Runtime,
        agent: u64,
        visitor: Visitor,
        data: usize,
    ) -> Result {
        let (topology, agent) = (&runtime.topology, runtime.topology.agent(agent)?);
        // A GPU's regions are its own pools, and then the host's.
        let on_host = topology
            .pools_of(topology.cpu())
            .filter(|_| agent.gpu.is_some());
        visit(
            topology.pools_of(agent).chain(on_host).map(Pool::handle),
            visitor,
            data,
        )
    }

    fn hsa_region_get_info(
        runtime: &Runtime,
        handle: u64,
        attribute: u32,
        value: Answer,
    ) -> Result {
        const ALLOC_MAX_SIZE: u32 = 4;
        const HOST_ACCESSIBLE: u32 = 0xA000;
        let attribute = match attribute {
            ALLOC_MAX_SIZE => info::ALLOC_MAX_SIZE,
            HOST_ACCESSIBLE => info::ACCESSIBLE_BY_ALL,
            ..=info::ALLOC_ALIGNMENT => attribute,
            _ => return Err(Status::INVALID_ARGUMENT),
        };
        pool_info(runtime, region(runtime, handle)?, attribute, value)
    }

    fn hsa_amd_agent_iterate_memory_pools(
        runtime: &Runtime,
        agent: u64,
        visitor: Visitor,
        data: usize,
    ) -> Result {
        let pools = runtime.topology.pools_of(runtime.topology.agent(agent)?);
        visit(pools.map(Pool::handle), visitor, data)
    }

    fn hsa_amd_memory_pool_get_info(
        runtime: &Runtime,
        pool: u64,
        attribute: u32,
        value: Answer,
    ) -> Result {
        pool_info(runtime, runtime.topology.pool(pool)?, attribute, value)
    }

    fn hsa_amd_agent_memory_pool_get_info(
        runtime: &Runtime,
        agent: u64,
        pool: u64,
        attribute: u32,
        value: Answer,
    ) -> Result {
        const ACCESS: u32 = 0;
        const LINK_HOPS: u32 = 1;
        const LINK_INFO: u32 = 2;
        // No latencies or bandwidths; 32-bit and 64-bit atomics; PCIe; a NUMA distance.
        const PCIE_LINK: [u32; 7] = [0, 0, 0, 0, 0x0101, 2, 20];
        // Within an APU the link is xGMI, and coherent.
        const XGMI_LINK: [u32; 7] = [0, 0, 0, 0, 0x01_0101, 4, 13];
        let (agent, pool) = (runtime.topology.agent(agent)?, runtime.topology.pool(pool)?);
        let link = match (&agent.gpu, &runtime.topology.agents[pool.owner].gpu) {
            (Some(gpu), None) | (None, Some(gpu)) if gpu.model.has_xgmi_to_cpu() => XGMI_LINK,
            _ => PCIE_LINK,
        };
        let access = Access::of(agent, pool);
        let linked = access == Access::OnRequest;
        match attribute {
            ACCESS => value.set(access),
            LINK_HOPS => value.set(u32::from(linked)),
            LINK_INFO => value.set(if linked { link } else { [0; 7] }),
            _ => Err(Status::INVALID_ARGUMENT),
        }
    }
);
