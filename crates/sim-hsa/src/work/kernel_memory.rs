//! The addresses that a running kernel may use.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use amdgcn::{DeviceMemory, Region};

use super::Packet;
use crate::lock;
use crate::memory::{Lease, PAGE, Slot, State, mapping_at};
use crate::queue::{Descriptor, Queue};
use crate::runtime::Runtime;
use crate::topology::PoolKind;

pub struct KernelMemory {
    runtime: &'static Runtime,
    queue: Arc<Queue>,
    /// A copy, since the program may reuse the packet's slot in the ring.
    packet: Packet,
    leases: Mutex<Vec<Lease>>,
}

impl KernelMemory {
    pub fn new(runtime: &'static Runtime, queue: Arc<Queue>, packet: Packet) -> Self {
        Self {
            runtime,
            queue,
            packet,
            leases: Mutex::default(),
        }
    }

    pub fn packet_address(&self) -> u64 {
        &raw const self.packet as u64
    }

    /// The allocations that the kernel used.
    pub fn finish(&self) -> Vec<Lease> {
        std::mem::take(&mut lock(&self.leases))
    }

    fn allocation(&self, slot: &'static Slot) -> Option<Region> {
        let lease = slot.lease();
        if !slot.is_live() || !slot.admits(self.queue.agent) {
            return None;
        }
        lock(&self.leases).push(lease);
        let state = slot.state();
        let checked = self.runtime.config.check
            && state == State::Allocation
            && slot.pool(&self.runtime.topology).kind != PoolKind::Kernarg;
        // A GPU maps whole pages. The rest of a locked page is the program's, so that stays exact.
        let len = if checked || state == State::Lock {
            slot.size()
        } else {
            slot.size().next_multiple_of(PAGE)
        };
        Some(Region {
            host: slot.host.load(Relaxed) as *mut u8,
            written: if checked {
                slot.partly_written()
            } else {
                std::ptr::null_mut()
            },
            ..host_region(slot.start(), len, true)
        })
    }

    fn ordinary_memory(&self, address: u64) -> Option<Region> {
        let own = [
            (self.packet_address(), size_of::<Packet>()),
            (self.queue.address(), size_of::<Descriptor>()),
        ];
        if let Some((start, size)) = own
            .into_iter()
            .find(|&(start, size)| address.wrapping_sub(start) < size as u64)
        {
            return Some(host_region(start, size as u64, false));
        }
        if !self.queue.agent.reaches_pageable_memory() {
            return None;
        }
        let mapping = mapping_at(address)?;
        Some(host_region(
            mapping.range.start,
            mapping.range.end - mapping.range.start,
            mapping.writable,
        ))
    }
}

fn host_region(start: u64, len: u64, writable: bool) -> Region {
    Region {
        start,
        len,
        host: start as *mut u8,
        writable,
        written: std::ptr::null_mut(),
        owner: None,
    }
}

// SAFETY: a slot's own memory is never unmapped, and has a spare page after any allocation. The
// packet and the queue live as long as `self`. The program must keep its own memory mapped while a
// kernel uses it, and cannot unlock it while it is leased.
unsafe impl DeviceMemory for KernelMemory {
    fn resolve(&self, address: u64) -> Option<Region> {
        let region = match Slot::at(address) {
            Some(slot) => self.allocation(slot),
            None => self.ordinary_memory(address),
        };
        region.filter(|region| address.wrapping_sub(region.start) < region.len)
    }
}
