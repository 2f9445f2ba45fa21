//! Agents and their memory pools.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use sim_gpu::config::Config;
use sim_gpu::model::TargetId;
use sim_gpu::{Agent, Gpu};

use crate::settings::Settings;
use crate::status::{Result, Status};

/// A handle is a tag plus an index, so that one of another kind, or junk, is recognised.
const AGENT_TAG: u64 = 0xa6e0_0000_0000;
const POOL_TAG: u64 = 0xb001_0000_0000;

/// How often HSA has been shut down.
static GENERATION: AtomicU64 = AtomicU64::new(0);

#[inline]
fn tag(kind: u64) -> u64 {
    kind | u64::from(GENERATION.load(Relaxed) as u16) << 16
}

/// As in ROCr, no handle of an agent or pool outlasts `hsa_shut_down`.
pub fn invalidate_handles() {
    GENERATION.fetch_add(1, Relaxed);
}

pub struct Topology {
    /// The CPU, then the visible GPUs.
    pub agents: Vec<Agent>,
    pub pools: Vec<Pool>,
}

pub struct Pool {
    pub index: usize,
    /// An agent's index.
    pub owner: usize,
    pub kind: PoolKind,
    is_device_only: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PoolKind {
    Coarse,
    Fine,
    Kernarg,
    /// LDS, which cannot be allocated.
    Group,
}

impl Topology {
    pub fn new(config: &Config, settings: &Settings) -> std::result::Result<Self, String> {
        let mut gpus = Gpu::list(config)?;
        if let Some(list) = &settings.visible {
            gpus = select_visible(gpus, list);
        }
        let agents = Agent::list(config, gpus);
        let kinds = agents.iter().flat_map(|agent| {
            let kinds = match agent.gpu {
                None => [PoolKind::Fine, PoolKind::Kernarg, PoolKind::Coarse],
                Some(_) => [PoolKind::Coarse, PoolKind::Fine, PoolKind::Group],
            };
            kinds.map(|kind| (agent.index, kind))
        });
        let pools = kinds
            .enumerate()
            .map(|(index, (owner, kind))| Pool {
                index,
                owner,
                kind,
                is_device_only: kind == PoolKind::Coarse && !agents[owner].is_visible_to_cpu(),
            })
            .collect();
        Ok(Self { agents, pools })
    }

    pub fn agent(&self, handle: u64) -> Result<&Agent> {
        self.agents
            .get((handle ^ tag(AGENT_TAG)) as usize)
            .ok_or(Status::INVALID_AGENT)
    }

    pub fn pool(&self, handle: u64) -> Result<&Pool> {
        self.pools
            .get((handle ^ tag(POOL_TAG)) as usize)
            .ok_or(Status::INVALID_MEMORY_POOL)
    }

    pub fn cpu(&self) -> &Agent {
        &self.agents[0]
    }

    pub fn gpus(&self) -> &[Agent] {
        &self.agents[1..]
    }

    pub fn pools_of(&self, agent: &Agent) -> impl Iterator<Item = &Pool> {
        let owner = agent.index;
        self.pools.iter().filter(move |pool| pool.owner == owner)
    }

    pub fn coarse_pool(&self, agent: &Agent) -> &Pool {
        let mut pools = self.pools_of(agent);
        pools
            .find(|pool| pool.kind == PoolKind::Coarse)
            .expect("every agent has one")
    }
}

pub fn agent_handle(agent: &Agent) -> u64 {
    tag(AGENT_TAG) ^ agent.index as u64
}

pub fn uuid(gpu: &Gpu) -> String {
    format!("GPU-{:016x}", gpu.serial_number())
}

/// The instruction sets that a GPU runs, its own first. That one is repeated after a generic one,
/// because LLVM up to 19 takes the last for the device's own, and would then load nothing.
pub fn isas(gpu: &Gpu) -> impl Iterator<Item = TargetId> + use<> {
    let generic = gpu.model.target.generic.map(|generic| TargetId {
        processor: generic.name,
        sramecc: gpu.target.sramecc.filter(|_| generic.has_sramecc),
        ..gpu.target
    });
    let rest = generic.map(|generic| [generic, gpu.target]);
    [gpu.target].into_iter().chain(rest.into_iter().flatten())
}

impl Pool {
    pub fn handle(&self) -> u64 {
        tag(POOL_TAG) ^ self.index as u64
    }

    pub fn is_on_host(&self) -> bool {
        self.owner == 0
    }

    /// Coarse-grained device memory behind a small BAR, which the CPU cannot touch.
    pub fn is_device_only(&self) -> bool {
        self.is_device_only
    }

    /// `hsa_amd_memory_pool_global_flag_t`.
    pub fn flags(&self) -> u32 {
        match self.kind {
            PoolKind::Kernarg => 1 | 2,
            PoolKind::Fine => 2,
            PoolKind::Coarse => 4,
            PoolKind::Group => 0,
        }
    }
}

/// As in ROCr, the list of indices and UUIDs ends at its first invalid or repeated entry.
fn select_visible(gpus: Vec<Gpu>, list: &str) -> Vec<Gpu> {
    let mut gpus: Vec<_> = gpus.into_iter().map(Some).collect();
    list.split(',')
        .map_while(|entry| {
            let entry = entry.trim();
            let named = |gpu: &Option<Gpu>| {
                gpu.as_ref()
                    .is_some_and(|gpu| uuid(gpu).eq_ignore_ascii_case(entry))
            };
            let position = entry.parse().ok().or_else(|| gpus.iter().position(named))?;
            gpus.get_mut(position)?.take()
        })
        .collect()
}
