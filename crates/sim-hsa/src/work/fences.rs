//! Catches missing system-scope fences between copies and kernels.
//!
//! A copy engine goes round a GPU's caches. So a kernel sees copied data only after an acquire
//! fence of system scope, and a copy sees a kernel's results only after such a release fence.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::packet::SCOPE_SYSTEM;
use super::{Packet, Transfer};
use crate::memory::{Backing, Slot, Span, State};
use crate::report;
use crate::runtime::Runtime;
use crate::topology::Agent;

/// For a GPU, how many system-scope fences of each kind it has made. For an allocation, the counts
/// that its GPU must reach before the data is coherent again.
#[derive(Default)]
pub struct Fences {
    acquires: AtomicU64,
    releases: AtomicU64,
}

impl Fences {
    pub fn clear(&self) {
        self.acquires.store(0, Relaxed);
        self.releases.store(0, Relaxed);
    }

    pub fn acquire(&self, packet: &Packet) {
        self.acquires
            .fetch_add((packet.acquire_scope() == SCOPE_SYSTEM).into(), Relaxed);
    }

    pub fn release(&self, packet: &Packet) {
        self.releases
            .fetch_add((packet.release_scope() == SCOPE_SYSTEM).into(), Relaxed);
    }
}

/// The GPU that caches this slot, if it is a coarse-grained device allocation.
fn caching_gpu<'a>(runtime: &'a Runtime, slot: &Slot) -> Option<&'a Agent> {
    let cached = slot.backing == Backing::Hidden && slot.state() == State::Allocation;
    cached.then(|| &runtime.topology.agents[slot.pool(&runtime.topology).owner])
}

pub fn before_copy(runtime: &Runtime, copy: &Transfer) {
    let cached = |span: Span| {
        span.slot
            .and_then(|slot| Some((slot, caching_gpu(runtime, slot)?)))
    };
    if let Some((slot, gpu)) = cached(copy.source)
        && slot.fences.releases.load(Relaxed) > gpu.fences.releases.load(Relaxed)
    {
        report::fatal(format_args!(
            "missing fence: a copy reads memory that a kernel on {gpu} used, with no system-scope release between them"
        ));
    }
    if let Some((slot, gpu)) = cached(copy.destination) {
        slot.fences
            .acquires
            .store(gpu.fences.acquires.load(Relaxed) + 1, Relaxed);
    }
}

/// `slot` is an allocation that the packet's kernel used.
pub fn after_kernel(runtime: &Runtime, agent: &Agent, packet: &Packet, slot: &Slot) {
    if caching_gpu(runtime, slot).is_none_or(|gpu| gpu.index != agent.index) {
        return;
    }
    if packet.acquire_scope() != SCOPE_SYSTEM
        && slot.fences.acquires.load(Relaxed) > agent.fences.acquires.load(Relaxed)
    {
        report::fatal(format_args!(
            "missing fence: a kernel on {agent} used memory that a copy wrote, with no system-scope acquire between them"
        ));
    }
    if packet.release_scope() != SCOPE_SYSTEM {
        slot.fences
            .releases
            .store(agent.fences.releases.load(Relaxed) + 1, Relaxed);
    }
}
