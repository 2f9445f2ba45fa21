//! Catches missing system-scope fences between copies and kernels.
//!
//! A copy engine goes round a GPU's caches. So a kernel sees copied data only after an acquire
//! fence of system scope, and a copy sees a kernel's results only after such a release fence.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::aql::{Packet, SCOPE_SYSTEM};
use crate::copy::Transfer;
use crate::memory::{Mapping, Span};
use crate::{Agent, FrontEnd};

/// For a GPU, how many system-scope fences of each kind it has made. For an allocation, the counts
/// that its GPU must reach before the data is coherent again.
#[derive(Default)]
pub(crate) struct Fences {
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

/// Call it as a copy starts.
pub fn before_copy(front: &impl FrontEnd, copy: &Transfer) {
    let cached = |span: Span| {
        let mapping = span.mapping.filter(|mapping| mapping.is_cached())?;
        Some((&mapping.fences, &front.agents()[mapping.owner()]))
    };
    if let Some((needed, gpu)) = cached(copy.source)
        && needed.releases.load(Relaxed) > gpu.fences.releases.load(Relaxed)
    {
        front.report(format_args!(
            "missing fence: a copy reads memory that a kernel on {gpu} used, with no system-scope release between them"
        ));
        front.abort();
    }
    if let Some((needed, gpu)) = cached(copy.destination) {
        let next = gpu.fences.acquires.load(Relaxed) + 1;
        needed.acquires.store(next, Relaxed);
    }
}

/// `mapping` is one that the packet's kernel used.
pub(crate) fn after_kernel(
    front: &impl FrontEnd,
    agent: &Agent,
    packet: &Packet,
    mapping: &Mapping,
) {
    if !mapping.is_cached() || mapping.owner() != agent.index {
        return;
    }
    let (needed, made) = (&mapping.fences, &agent.fences);
    if packet.acquire_scope() != SCOPE_SYSTEM
        && needed.acquires.load(Relaxed) > made.acquires.load(Relaxed)
    {
        front.report(format_args!(
            "missing fence: a kernel on {agent} used memory that a copy wrote, with no system-scope acquire between them"
        ));
        front.abort();
    }
    if packet.release_scope() != SCOPE_SYSTEM {
        let next = made.releases.load(Relaxed) + 1;
        needed.releases.store(next, Relaxed);
    }
}
