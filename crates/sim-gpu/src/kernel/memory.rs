//! The addresses that a running kernel may use.

use std::sync::Mutex;

use amdgcn::{DeviceMemory, Region};

use super::Launch;
use super::wave_stacks::{self, WaveStacks};
use crate::aql::{Packet, QueueRecord};
use crate::memory::{Lease, Mapping, ordinary_memory};
use crate::{Agent, FrontEnd, lock};

pub struct KernelMemory<F: 'static> {
    front: &'static F,
    agent: &'static Agent,
    queue_address: u64,
    /// A copy, since the program may reuse the packet's slot in the ring.
    packet: Packet,
    leases: Mutex<Vec<Lease>>,
    wave_stacks: WaveStacks,
}

impl<F: FrontEnd> KernelMemory<F> {
    pub fn new(front: &'static F, launch: &Launch<'_>) -> Self {
        Self {
            front,
            agent: launch.agent,
            queue_address: launch.queue_address,
            packet: launch.packet,
            leases: Mutex::default(),
            wave_stacks: WaveStacks::new(&launch.packet),
        }
    }

    pub fn packet_address(&self) -> u64 {
        &raw const self.packet as u64
    }

    /// Whether the kernel keeps its stacks as GCC's do, which shows from its first instructions on.
    pub fn is_used_by_gcc(&self) -> bool {
        self.wave_stacks.are_used()
    }

    /// The allocations that the kernel used.
    pub fn finish(&self) -> Vec<Lease> {
        std::mem::take(&mut lock(&self.leases))
    }

    fn mapped_memory(&self, mapping: &'static Mapping) -> Option<Region> {
        let lease = mapping.lease();
        if !mapping.is_live() || !mapping.admits(self.agent) {
            return None;
        }
        lock(&self.leases).push(lease);
        Some(Region {
            host: mapping.host() as *mut u8,
            coarse_grained: mapping.is_device_only(),
            shadow: mapping.shadow(),
            is_all_valid: mapping.shadow_unless_all_written().is_null(),
            ..host_region(mapping.start(), mapping.reach(), mapping.is_writable())
        })
    }

    fn wave_stack(&self, wave: u64, start: u64) -> Option<Region> {
        Some(Region {
            host: self.wave_stacks.of(wave)?,
            ..host_region(start, self.wave_stacks.bytes, true)
        })
    }

    fn ordinary_memory(&self, address: u64) -> Option<Region> {
        let own = [
            (self.packet_address(), size_of::<Packet>()),
            (self.queue_address, size_of::<QueueRecord>()),
        ];
        if let Some((start, size)) = own
            .into_iter()
            .find(|&(start, size)| address.wrapping_sub(start) < size as u64)
        {
            return Some(host_region(start, size as u64, false));
        }
        let run = ordinary_memory(self.front, self.agent, address)?;
        let len = run.range.end - run.range.start;
        Some(host_region(run.range.start, len, run.writable))
    }
}

fn host_region(start: u64, len: u64, writable: bool) -> Region {
    Region {
        start,
        len,
        host: start as *mut u8,
        writable,
        coarse_grained: false,
        shadow: std::ptr::null_mut(),
        is_all_valid: true,
        owner: None,
    }
}

// SAFETY: a leased mapping's memory stays valid, as `Mapping::open` requires. The packet and the stacks live as
// long as `self`, and a queue outlives its running kernel. The program must keep its own memory
// mapped while a kernel uses it.
unsafe impl<F: FrontEnd> DeviceMemory for KernelMemory<F> {
    fn resolve(&self, address: u64) -> Option<Region> {
        let region = match (self.front.mapping_at(address), wave_stacks::locate(address)) {
            (Some(mapping), _) => self.mapped_memory(mapping),
            (None, Some((wave, offset))) => self.wave_stack(wave, address - offset),
            (None, None) => self.ordinary_memory(address),
        };
        region.filter(|region| address.wrapping_sub(region.start) < region.len)
    }

    fn interrupt(&self) {
        self.front.interrupt();
    }
}
