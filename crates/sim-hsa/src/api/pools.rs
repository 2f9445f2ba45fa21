//! Queries about memory pools.

use super::arguments::{Answer, Visitor, visit};
use crate::memory::PAGE;
use crate::runtime::Runtime;
use crate::status::{Result, Status};
use crate::topology::{Agent, LDS_BYTES, Pool, PoolKind};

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

fallible!(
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
        const SEGMENT: u32 = 0;
        const GLOBAL_FLAGS: u32 = 1;
        const SIZE: u32 = 2;
        const ALLOC_ALLOWED: u32 = 5;
        const ALLOC_GRANULE: u32 = 6;
        const ALLOC_ALIGNMENT: u32 = 7;
        const ACCESSIBLE_BY_ALL: u32 = 15;
        const ALLOC_MAX_SIZE: u32 = 16;
        const LOCATION: u32 = 17;
        const RECOMMENDED_GRANULE: u32 = 18;
        const SEGMENT_GROUP: u32 = 3;
        let pool = runtime.topology.pool(pool)?;
        let global = pool.kind != PoolKind::Group;
        let bytes = runtime.topology.agents[pool.owner].memory_bytes;
        match attribute {
            SEGMENT => value.set(if global { 0 } else { SEGMENT_GROUP }),
            GLOBAL_FLAGS => value.set(pool.flags()),
            SIZE => value.set(if global { bytes } else { LDS_BYTES.into() }),
            ALLOC_ALLOWED => value.set(global),
            ALLOC_GRANULE | ALLOC_ALIGNMENT | RECOMMENDED_GRANULE => {
                value.set(if global { PAGE } else { 0 })
            }
            ACCESSIBLE_BY_ALL => value.set(pool.is_on_host()),
            ALLOC_MAX_SIZE => value.set(if global { bytes } else { 0 }),
            LOCATION if global => value.set(u32::from(!pool.is_on_host())),
            _ => Err(Status::INVALID_ARGUMENT),
        }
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
        let access = Access::of(runtime.topology.agent(agent)?, runtime.topology.pool(pool)?);
        let linked = access == Access::OnRequest;
        match attribute {
            ACCESS => value.set(access),
            LINK_HOPS => value.set(u32::from(linked)),
            LINK_INFO => value.set(if linked { PCIE_LINK } else { [0; 7] }),
            _ => Err(Status::INVALID_ARGUMENT),
        }
    }
);
