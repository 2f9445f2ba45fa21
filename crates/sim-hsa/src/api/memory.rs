//! Allocation, access rights, locking and pointer queries.

use std::sync::atomic::Ordering::Relaxed;

use sim_gpu::memory::{Span, State};
use sim_gpu::stats::Counter;

use super::arguments::{Answer, List, Out};
use super::pools::{Access, region};
use crate::memory::{self, Slot};
use crate::report;
use crate::runtime::Runtime;
use crate::stats;
use crate::status::{Result, Status, require};
use crate::topology::{Pool, agent_handle};

/// `hsa_amd_pointer_info_t`.
#[derive(Default)]
#[repr(C)]
struct PointerInfo {
    size: u32,
    kind: u32,
    agent_base: u64,
    host_base: u64,
    bytes: u64,
    user_data: usize,
    owner: u64,
    global_flags: u32,
    _padding: u32,
}

fn agent_set(runtime: &Runtime, handles: &[u64]) -> Result<u64> {
    handles.iter().try_fold(0, |set, &handle| {
        Ok(set | runtime.topology.agent(handle)?.bit())
    })
}

/// The allocation or lock that holds a host or device address.
pub fn slot_holding(runtime: &Runtime, address: u64) -> Option<&'static Slot> {
    match Slot::at(address) {
        Some(slot) => Span::within(slot, address, 1).and(Some(slot)),
        None => runtime.memory.lock_covering(address as usize),
    }
}

fn lock(runtime: &Runtime, pool: &Pool, host: u64, size: u64, agents: &[u64]) -> Result<u64> {
    require(host != 0 && size != 0, Status::INVALID_ARGUMENT)?;
    require(pool.is_on_host(), Status::INVALID_MEMORY_POOL)?;
    let on_device = Slot::at(host).is_some_and(|slot| slot.backing != memory::Backing::Shared);
    if on_device || !is_mapped(runtime, host, size) {
        let message =
            format!("hsa_amd_memory_lock: the {size} bytes at {host:#x} are not all host memory");
        return Err(report::refuse(Status::ERROR, message));
    }
    let agents = if agents.is_empty() {
        u64::MAX
    } else {
        agent_set(runtime, agents)?
    };
    runtime.memory.lock(pool, host as usize, size, agents)
}

fn is_mapped(runtime: &Runtime, host: u64, size: u64) -> bool {
    if size > runtime.topology.cpu().memory_bytes {
        return false;
    }
    // Instant mode spares the system call.
    runtime.is_instant() || sim_gpu::memory::is_mapped(host, size)
}

fn allocate(runtime: &Runtime, pool: &Pool, size: u64) -> Result<&'static Slot> {
    require(size != 0, Status::INVALID_ARGUMENT)?;
    let slot = runtime
        .memory
        .allocate(&runtime.topology, pool, size, State::Allocation)?;
    stats::add(Counter::LiveAllocations, 1);
    Ok(slot)
}

fn free(runtime: &Runtime, address: u64) -> Result {
    if address != 0 {
        runtime.memory.free(&runtime.topology, address)?;
        stats::decrement(Counter::LiveAllocations);
    }
    Ok(())
}

fn describe(runtime: &Runtime, slot: &Slot) -> PointerInfo {
    const ALLOCATED: u32 = 1;
    const LOCKED: u32 = 2;
    let pool = slot.pool(&runtime.topology);
    let locked = slot.state() == State::Lock;
    PointerInfo {
        kind: if locked { LOCKED } else { ALLOCATED },
        agent_base: slot.start(),
        host_base: if locked {
            slot.host() as u64
        } else {
            slot.start()
        },
        bytes: slot.size(),
        user_data: slot.user_data.load(Relaxed),
        owner: agent_handle(&runtime.topology.agents[pool.owner]),
        global_flags: pool.flags(),
        ..PointerInfo::default()
    }
}

fallible!(
    fn hsa_amd_memory_pool_allocate(
        runtime: &Runtime,
        pool: u64,
        size: u64,
        _flags: u32,
        address: Out<u64>,
    ) -> Result {
        address.fill(|| Ok(allocate(runtime, runtime.topology.pool(pool)?, size)?.start()))
    }

    fn hsa_memory_allocate(runtime: &Runtime, handle: u64, size: u64, address: Out<u64>) -> Result {
        address.fill(|| {
            let pool = region(runtime, handle)?;
            let slot = allocate(runtime, pool, size)?;
            // Unlike a pool's, a host region's memory is open to every GPU from the start.
            if pool.is_on_host() {
                slot.access.store(u64::MAX, Relaxed);
            }
            Ok(slot.start())
        })
    }

    fn hsa_amd_memory_pool_free(runtime: &Runtime, address: u64) -> Result {
        free(runtime, address)
    }

    fn hsa_memory_free(runtime: &Runtime, address: u64) -> Result {
        free(runtime, address)
    }

    fn hsa_amd_agents_allow_access(
        runtime: &Runtime,
        count: u32,
        agents: List<u64>,
        flags: usize,
        address: u64,
    ) -> Result {
        require(
            count != 0 && flags == 0 && address != 0,
            Status::INVALID_ARGUMENT,
        )?;
        let allowed = agent_set(runtime, agents.get(count as usize)?)?;
        let refuse = |problem| {
            report::refuse(
                Status::ERROR,
                format_args!("hsa_amd_agents_allow_access: {problem}"),
            )
        };
        let slot = memory::allocation_at(address)
            .ok_or_else(|| refuse("the address is not the start of a live allocation"))?;
        let (pool, cpu) = (slot.pool(&runtime.topology), runtime.topology.cpu());
        if allowed & cpu.bit() != 0 && Access::of(cpu, pool) == Access::Never {
            return Err(refuse(
                "the CPU can never access coarse-grained device memory",
            ));
        }
        // As the header says, the list replaces the earlier one.
        slot.access
            .store(allowed | runtime.topology.agents[pool.owner].bit(), Relaxed);
        Ok(())
    }

    fn hsa_amd_memory_lock(
        runtime: &Runtime,
        host: u64,
        size: u64,
        agents: List<u64>,
        count: u32,
        address: Out<u64>,
    ) -> Result {
        let pool = runtime.topology.coarse_pool(runtime.topology.cpu());
        address.fill(|| lock(runtime, pool, host, size, agents.get(count as usize)?))
    }

    fn hsa_amd_memory_lock_to_pool(
        runtime: &Runtime,
        host: u64,
        size: u64,
        agents: List<u64>,
        count: u32,
        pool: u64,
        flags: u32,
        address: Out<u64>,
    ) -> Result {
        require(flags == 0, Status::INVALID_ARGUMENT)?;
        let pool = runtime.topology.pool(pool)?;
        address.fill(|| lock(runtime, pool, host, size, agents.get(count as usize)?))
    }

    fn hsa_amd_memory_unlock(runtime: &Runtime, host: usize) -> Result {
        runtime.memory.unlock(host)
    }

    fn hsa_amd_pointer_info(
        runtime: &Runtime,
        address: u64,
        info: *const u32,
        allocate: Option<extern "C" fn(usize) -> Answer>,
        count: Out<u32>,
        accessible: Out<usize>,
    ) -> Result {
        // SAFETY: the structure starts with its size, which the caller must set.
        let room = unsafe { info.as_ref() }.copied().unwrap_or(0);
        require(address != 0 && room != 0, Status::INVALID_ARGUMENT)?;
        let slot = slot_holding(runtime, address);
        let size = room.min(size_of::<PointerInfo>() as u32);
        let answer = PointerInfo {
            size,
            ..slot.map(|slot| describe(runtime, slot)).unwrap_or_default()
        };
        // SAFETY: the caller has room for `size` bytes, and `answer` has as many and no padding.
        unsafe {
            info.cast_mut()
                .cast::<u8>()
                .copy_from((&raw const answer).cast(), size as usize)
        };

        let (Some(slot), Some(allocate), false) =
            (slot, allocate, count.is_null() || accessible.is_null())
        else {
            return Ok(());
        };
        let agents = runtime
            .topology
            .gpus()
            .iter()
            .filter(|agent| slot.admits(agent));
        let handles: Vec<u8> = agents
            .map(agent_handle)
            .flat_map(u64::to_ne_bytes)
            .collect();
        let list = allocate(handles.len());
        let list_address = list.address();
        list.set_bytes(&handles)
            .map_err(|_| Status::OUT_OF_RESOURCES)?;
        accessible.set(list_address)?;
        count.set((handles.len() / size_of::<u64>()) as u32)
    }

    fn hsa_amd_pointer_info_set_userdata(runtime: &Runtime, address: u64, data: usize) -> Result {
        let slot = slot_holding(runtime, address).ok_or(Status::INVALID_ARGUMENT)?;
        slot.user_data.store(data, Relaxed);
        Ok(())
    }
);
