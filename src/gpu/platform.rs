//! What all devices share: HSA, the settings, and the host's memory.

use super::hsa::{Agent, Hsa, Pool, PoolFlags, Segment};
use super::memory::HostMemory;
use super::settings::Settings;
use crate::{Result, error};

pub(crate) struct Platform {
    pub hsa: Hsa,
    pub settings: Settings,
    pub gpus: Vec<Agent>,
    /// At least one.
    nodes: Vec<NumaNode>,
    pub host_memory: HostMemory,
}

/// A part of the host's processors and memory.
#[derive(Clone, Copy)]
pub(crate) struct NumaNode {
    pub index: usize,
    pub cpu: Agent,
    pub kernarg_pool: Pool,
    /// Coherent between the host and GPUs.
    pub fine_grained_pool: Pool,
}

impl Platform {
    pub fn discover(hsa: Hsa, settings: Settings) -> Result<Self> {
        let (mut gpus, mut nodes) = (Vec::new(), Vec::new());
        for agent in hsa.agents()? {
            match agent.device_type()? {
                "GPU" => gpus.push(agent),
                "CPU" => nodes.extend(NumaNode::of(agent, nodes.len())?),
                _ => {}
            }
        }
        if gpus.is_empty() {
            return Err(match std::env::var("ROCR_VISIBLE_DEVICES") {
                Ok(list) => error!(
                    NoDevice,
                    "HSA lists no GPU. Check ROCR_VISIBLE_DEVICES={list:?}"
                ),
                Err(_) => error!(
                    NoDevice,
                    "HSA lists no GPU. Check that this ROCm supports the card"
                ),
            });
        }
        if nodes.is_empty() {
            return Err(error!(Hsa, "HSA lists no host memory for kernel arguments"));
        }
        let host_memory = HostMemory::new(hsa, &nodes, &gpus, &settings);
        Ok(Self {
            hsa,
            settings,
            gpus,
            nodes,
            host_memory,
        })
    }

    /// The node whose memory `gpu` reaches most quickly.
    pub fn nearest_node(&self, gpu: Agent) -> Result<NumaNode> {
        let mut nearest = (u32::MAX, self.nodes[0]);
        if self.nodes.len() > 1 {
            for &node in &self.nodes {
                match gpu.distance_to(node.fine_grained_pool)? {
                    Some(distance) if distance < nearest.0 => nearest = (distance, node),
                    _ => {}
                }
            }
        }
        Ok(nearest.1)
    }
}

impl NumaNode {
    /// `None` for a node without memory, which has no pools.
    fn of(cpu: Agent, index: usize) -> Result<Option<Self>> {
        let Some(kernarg_pool) = find_pool(cpu, |flags| flags.kernarg)? else {
            return Ok(None);
        };
        let fine_grained = find_pool(cpu, |flags| flags.fine_grained && !flags.kernarg)?;
        Ok(Some(Self {
            index,
            cpu,
            kernarg_pool,
            fine_grained_pool: fine_grained.unwrap_or(kernarg_pool),
        }))
    }
}

/// The agent's first global pool that can be allocated from and has the `wanted` flags.
pub(crate) fn find_pool(agent: Agent, wanted: impl Fn(PoolFlags) -> bool) -> Result<Option<Pool>> {
    for pool in agent.pools()? {
        if pool.segment()? == Segment::Global && wanted(pool.flags()?) && pool.allocatable()? {
            return Ok(Some(pool));
        }
    }
    Ok(None)
}
