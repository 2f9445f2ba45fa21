//! Agents and their memory pools.

use std::fmt;
use std::sync::atomic::AtomicU64;

use crate::config::Config;
use crate::model::{Model, TargetId};
use crate::status::{Result, Status};
use crate::work::Fences;

pub const MAX_GPUS: usize = 32;
pub const MAX_WORKGROUP_SIZE: u32 = 1024;
pub const LDS_BYTES: u32 = 64 << 10;

/// A handle is a tag plus an index, so that one of another kind, or junk, is recognised.
const AGENT_TAG: u64 = 0xa6e0_0000_0000;
const POOL_TAG: u64 = 0xb001_0000_0000;

pub struct Topology {
    /// The CPU, then the visible GPUs.
    pub agents: Vec<Agent>,
    pub pools: Vec<Pool>,
}

pub struct Agent {
    pub index: usize,
    pub gpu: Option<Gpu>,
    pub memory_bytes: u64,
    pub memory_used: AtomicU64,
    pub fences: Fences,
}

pub struct Gpu {
    pub model: &'static Model,
    pub target: TargetId,
    /// The position in `OMPRTL_SIM_DEVICES`, which `ROCR_VISIBLE_DEVICES` does not change.
    pub position: usize,
}

pub struct Pool {
    pub index: usize,
    /// An agent's index.
    pub owner: usize,
    pub kind: PoolKind,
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
    pub fn new(config: &Config) -> std::result::Result<Self, String> {
        if config.devices.len() > MAX_GPUS {
            return Err(format!(
                "OMPRTL_SIM_DEVICES lists more than {MAX_GPUS} GPUs"
            ));
        }
        let mut gpus = Vec::new();
        for (position, text) in config
            .devices
            .iter()
            .filter(|id| !id.is_empty())
            .enumerate()
        {
            let (model, target) = TargetId::parse(text, config.xnack)
                .map_err(|reason| format!("OMPRTL_SIM_DEVICES: {reason}"))?;
            gpus.push(Some(Gpu {
                model,
                target,
                position,
            }));
        }
        if let Some(list) = &config.visible {
            gpus = select_visible(gpus, list);
        }

        let mut topology = Self {
            agents: Vec::new(),
            pools: Vec::new(),
        };
        topology.add(
            None,
            host_memory_bytes(),
            [PoolKind::Fine, PoolKind::Kernarg, PoolKind::Coarse],
        );
        for gpu in gpus.into_iter().flatten() {
            let bytes = config.memory.unwrap_or(gpu.model.memory_bytes);
            topology.add(
                Some(gpu),
                bytes,
                [PoolKind::Coarse, PoolKind::Fine, PoolKind::Group],
            );
        }
        Ok(topology)
    }

    fn add(&mut self, gpu: Option<Gpu>, memory_bytes: u64, pools: [PoolKind; 3]) {
        let owner = self.agents.len();
        self.agents.push(Agent {
            index: owner,
            gpu,
            memory_bytes,
            memory_used: AtomicU64::new(0),
            fences: Fences::default(),
        });
        for kind in pools {
            let index = self.pools.len();
            self.pools.push(Pool { index, owner, kind });
        }
    }

    pub fn agent(&self, handle: u64) -> Result<&Agent> {
        self.agents
            .get((handle ^ AGENT_TAG) as usize)
            .ok_or(Status::INVALID_AGENT)
    }

    pub fn pool(&self, handle: u64) -> Result<&Pool> {
        self.pools
            .get((handle ^ POOL_TAG) as usize)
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

impl Agent {
    pub fn handle(&self) -> u64 {
        AGENT_TAG ^ self.index as u64
    }

    /// This agent's bit in a set of agents.
    pub fn bit(&self) -> u64 {
        1 << self.index
    }

    /// Whether all of the process's ordinary memory is accessible.
    pub fn reaches_pageable_memory(&self) -> bool {
        self.gpu
            .as_ref()
            .is_none_or(|gpu| gpu.target.xnack == Some(true))
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.gpu {
            Some(gpu) => write!(f, "GPU {} ({})", self.index - 1, gpu.target.processor),
            None => f.write_str("the CPU"),
        }
    }
}

impl Gpu {
    pub fn uuid(&self) -> String {
        format!("GPU-{:016x}", self.position + 1)
    }

    /// The instruction sets that it runs, its own first. That one is repeated after a generic one,
    /// because LLVM up to 19 takes the last for the device's own, and would then load nothing.
    pub fn isas(&self) -> impl Iterator<Item = TargetId> {
        let generic = self.model.generic.map(|(processor, _)| TargetId {
            processor,
            sramecc: self.target.sramecc.filter(|_| processor != "gfx9-generic"),
            ..self.target
        });
        let rest = generic.map(|generic| [generic, self.target]);
        [self.target].into_iter().chain(rest.into_iter().flatten())
    }
}

impl Pool {
    pub fn handle(&self) -> u64 {
        POOL_TAG ^ self.index as u64
    }

    pub fn is_on_host(&self) -> bool {
        self.owner == 0
    }

    /// Coarse-grained device memory, which the CPU cannot touch.
    pub fn is_device_only(&self) -> bool {
        !self.is_on_host() && self.kind == PoolKind::Coarse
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
fn select_visible(mut gpus: Vec<Option<Gpu>>, list: &str) -> Vec<Option<Gpu>> {
    list.split(',')
        .map(|entry| {
            let entry = entry.trim();
            let named = |gpu: &Option<Gpu>| {
                gpu.as_ref()
                    .is_some_and(|gpu| gpu.uuid().eq_ignore_ascii_case(entry))
            };
            let position = entry.parse().ok().or_else(|| gpus.iter().position(named))?;
            gpus.get_mut(position)?.take()
        })
        .take_while(Option::is_some)
        .collect()
}

fn host_memory_bytes() -> u64 {
    // SAFETY: sysconf has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) as u64 * libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}
