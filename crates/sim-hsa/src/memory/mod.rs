//! Pool allocations, locked host memory, and who may access them.

mod slots;

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use sim_gpu::config::Config;
use sim_gpu::memory::{CpuGuard, PAGE, State};
pub use slots::{Backing, Slot};

use crate::stats::{self, Live};
use crate::status::{Result, Status, require};
use crate::topology::{Pool, PoolKind, Topology};
use crate::{lock, report};
use slots::FreeSlots;

static CPU_GUARD: CpuGuard = CpuGuard::new();

extern "C" fn on_cpu_fault(signal: c_int, info: &libc::siginfo_t, context: *mut c_void) {
    let mapping_at = |address| Slot::at(address).map(|slot| &slot.mapping);
    CPU_GUARD.on_fault(mapping_at, signal, info, context);
}

pub struct Memory {
    checking: bool,
    free_slots: Mutex<FreeSlots>,
    /// By host address.
    locks: Mutex<BTreeMap<usize, Locks>>,
}

/// The locks that start at one address. `hsa_amd_memory_unlock` cannot tell them apart, so all last
/// until it has been called for each.
#[derive(Default)]
struct Locks {
    count: usize,
    views: Vec<&'static Slot>,
}

impl Memory {
    pub fn new(config: &Config) -> Self {
        Self {
            checking: config.check,
            free_slots: Mutex::new(FreeSlots::new(config.check)),
            locks: Mutex::default(),
        }
    }

    /// Allocates for the program, or with [`State::Image`] for the loader.
    pub fn allocate(
        &self,
        topology: &Topology,
        pool: &Pool,
        size: u64,
        state: State,
    ) -> Result<&'static Slot> {
        let owner = &topology.agents[pool.owner];
        require(
            pool.kind != PoolKind::Group && size <= owner.memory_bytes,
            Status::INVALID_ALLOCATION,
        )?;
        require(owner.claim_memory(size), Status::OUT_OF_RESOURCES)?;
        let backing = if pool.is_device_only() {
            CPU_GUARD.install(on_cpu_fault);
            Backing::Hidden
        } else {
            Backing::Shared
        };
        let Some(slot) = lock(&self.free_slots).take(backing, size) else {
            owner.release_memory(size);
            return Err(Status::OUT_OF_RESOURCES);
        };
        slot.place(pool, size, state, self.checking);
        Ok(slot)
    }

    /// `hsa_amd_memory_pool_free`.
    pub fn free(&self, topology: &Topology, address: u64) -> Result {
        let mut free_slots = lock(&self.free_slots);
        let Some(slot) = allocation_at(address) else {
            let message = format!(
                "hsa_amd_memory_pool_free: {address:#x} is not the start of a live allocation"
            );
            return Err(report::refuse(Status::INVALID_ALLOCATION, message));
        };
        refuse_if_in_use("hsa_amd_memory_pool_free", slot)?;
        refund(topology, slot);
        free_slots.give_back(slot);
        Ok(())
    }

    pub fn free_image(&self, topology: &Topology, slot: &'static Slot) {
        refund(topology, slot);
        lock(&self.free_slots).give_back(slot);
    }

    /// Returns the address that `agents` are to use, which as on many real systems is not `host`.
    pub fn lock(&self, pool: &Pool, host: usize, size: u64, agents: u64) -> Result<u64> {
        let mut locks = lock(&self.locks);
        let same = locks
            .get(&host)
            .and_then(|locks| locks.views.iter().find(|view| view.size() == size));
        let view = if let Some(&view) = same {
            view.access.fetch_or(agents, Relaxed);
            view
        } else {
            let view = lock(&self.free_slots).take(Backing::Borrowed, size + PAGE);
            let view = view.ok_or(Status::OUT_OF_RESOURCES)?;
            CPU_GUARD.install(on_cpu_fault);
            view.borrow(pool, host, size, agents);
            locks.entry(host).or_default().views.push(view);
            view
        };
        locks.entry(host).or_default().count += 1;
        stats::created(Live::Locks);
        Ok(view.start())
    }

    pub fn unlock(&self, host: usize) -> Result {
        let mut locks = lock(&self.locks);
        let Some(here) = locks.get_mut(&host) else {
            let message = format!("hsa_amd_memory_unlock: no lock starts at {host:#x}");
            return Err(report::refuse(Status::INVALID_ARGUMENT, message));
        };
        if here.count > 1 {
            here.count -= 1;
        } else {
            here.views
                .iter()
                .try_for_each(|view| refuse_if_in_use("hsa_amd_memory_unlock", view))?;
            here.views
                .iter()
                .for_each(|view| lock(&self.free_slots).give_back(view));
            locks.remove(&host);
        }
        stats::destroyed(Live::Locks);
        Ok(())
    }

    /// A lock that covers this host address.
    pub fn lock_covering(&self, host: usize) -> Option<&'static Slot> {
        lock(&self.locks)
            .range(..=host)
            .rev()
            .find_map(|(&start, locks)| {
                let longest = locks.views.iter().copied().max_by_key(|view| view.size());
                longest.filter(|view| ((host - start) as u64) < view.size())
            })
    }
}

/// The program's live allocation that starts exactly at `address`.
pub fn allocation_at(address: u64) -> Option<&'static Slot> {
    Slot::at(address).filter(|slot| slot.state() == State::Allocation && slot.start() == address)
}

pub fn refuse_if_in_use(function: &str, slot: &Slot) -> Result {
    if !slot.is_in_use() {
        return Ok(());
    }
    let message = format!(
        "{function}: a kernel or copy is still using these {} bytes; wait for it first",
        slot.size()
    );
    Err(report::refuse(Status::RESOURCE_FREE, message))
}

fn refund(topology: &Topology, slot: &Slot) {
    topology.agents[slot.owner()].release_memory(slot.size());
}
