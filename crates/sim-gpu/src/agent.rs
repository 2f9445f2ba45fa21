//! The processors that own and access memory: the CPU, and each GPU.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::config::Config;
use crate::fences::Fences;
use crate::memory::PAGE;
use crate::model::{Model, TargetId};

pub const MAX_GPUS: usize = 32;

pub struct Agent {
    /// The CPU is 0, and the GPUs follow.
    pub index: usize,
    pub gpu: Option<Gpu>,
    pub memory_bytes: u64,
    memory_used: AtomicU64,
    pub(crate) fences: Fences,
}

pub struct Gpu {
    pub model: &'static Model,
    pub target: TargetId,
    /// Whether the CPU can reach all of its memory, as on an MI300A.
    pub large_bar: bool,
    /// The position in `OMPRTL_SIM_DEVICES`, which `ROCR_VISIBLE_DEVICES` does not change.
    pub position: usize,
}

impl Gpu {
    /// The GPUs of `OMPRTL_SIM_DEVICES`.
    pub fn list(config: &Config) -> Result<Vec<Self>, String> {
        if config.devices.len() > MAX_GPUS {
            return Err(format!(
                "OMPRTL_SIM_DEVICES lists more than {MAX_GPUS} GPUs"
            ));
        }
        let ids = config.devices.iter().filter(|id| !id.is_empty());
        ids.enumerate()
            .map(|(position, text)| {
                let (model, target) = TargetId::parse(text, config.xnack)
                    .map_err(|reason| format!("OMPRTL_SIM_DEVICES: {reason}"))?;
                Ok(Self {
                    model,
                    target,
                    large_bar: config.large_bar || model.has_xgmi_to_cpu(),
                    position,
                })
            })
            .collect()
    }

    /// The number in the GPU's UUID.
    pub fn serial_number(&self) -> u64 {
        self.position as u64 + 1
    }

    /// The GPU's bus, device and function on PCI.
    pub fn pci_location(&self) -> u32 {
        (self.position as u32 + 1) << 8
    }

    pub fn product_name(&self) -> String {
        format!("{} (simulated)", self.model.product)
    }
}

impl Agent {
    /// The CPU, and then `gpus`.
    pub fn list(config: &Config, gpus: Vec<Gpu>) -> Vec<Self> {
        let processors = [None].into_iter().chain(gpus.into_iter().map(Some));
        let agents = processors.enumerate().map(|(index, gpu)| Self {
            index,
            memory_bytes: gpu.as_ref().map_or_else(host_memory_bytes, |gpu| {
                config.memory.unwrap_or(gpu.model.memory_bytes)
            }),
            gpu,
            memory_used: AtomicU64::new(0),
            fences: Fences::default(),
        });
        agents.collect()
    }

    /// This agent's bit in a set of agents.
    #[inline]
    pub fn bit(&self) -> u64 {
        1 << self.index
    }

    /// Whether all of the process's ordinary memory is accessible.
    #[inline]
    pub fn reaches_pageable_memory(&self) -> bool {
        self.gpu
            .as_ref()
            .is_none_or(|gpu| gpu.target.xnack == Some(true))
    }

    /// Whether the CPU can reach all of this agent's memory.
    pub fn is_visible_to_cpu(&self) -> bool {
        self.gpu.as_ref().is_none_or(|gpu| gpu.large_bar)
    }

    /// Takes whole pages for `size` bytes from the agent's memory, if it has as many left.
    pub fn claim_memory(&self, size: u64) -> bool {
        let fits = |used: u64| {
            used.checked_add(size.checked_next_multiple_of(PAGE)?)
                .filter(|&used| used <= self.memory_bytes)
        };
        self.memory_used
            .fetch_update(Relaxed, Relaxed, fits)
            .is_ok()
    }

    pub fn release_memory(&self, size: u64) {
        self.memory_used
            .fetch_sub(size.next_multiple_of(PAGE), Relaxed);
    }

    pub fn available_memory(&self) -> u64 {
        self.memory_bytes - self.memory_used.load(Relaxed)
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

fn host_memory_bytes() -> u64 {
    // SAFETY: sysconf has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) as u64 * libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}
