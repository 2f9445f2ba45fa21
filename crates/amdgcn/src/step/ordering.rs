//! How the GPU's memory model maps to the host's. The interpreter, the compiler and the checks all
//! ask here.
//!
//! A work-group runs on one thread at a time, so scopes up to the work-group need nothing. Between
//! threads, x86-64 already keeps every order but one: a load may pass an earlier store. A fence
//! before each read that is coherent beyond the work-group, and at each invalidation, restores it.
//! A plain load may be older than it seems, on a card too, until the wave invalidates its cache.
//!
//! Additions whose results are unused may be held back and combined. On gfx9 a release looks just
//! like the wait for an earlier load, so any of them may be a release, and must not be seen to pass
//! the others. It never is:
//!
//! - They land before their thread writes global memory, reads their target or fences, and before
//!   their work-group leaves it. So the thread's own order holds.
//! - Whoever sees one of them learns nothing from that without a fence, and a fence waits for every
//!   buffer that is landing. So they all seem to land in one instant.
//! - They go only to coarse-grained memory, which the host cannot read atomically meanwhile.
//! - The scheduler lands them at a fixed interval, so none waits for ever.

use super::access::{Direction, VectorAccess};
use crate::isa::{Fence, Scope};

/// What the host must do for a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostOrder {
    /// Nothing. Compiled code may move plain loads across the step.
    None,
    /// The wave's next write may publish its earlier ones. The host's stores are in order anyway,
    /// but observers must have heard of them by now.
    Release,
    /// [`AddressSpace::fence`](crate::machine::memory::AddressSpace::fence) comes first, and no access
    /// moves across the step.
    Fence,
}

pub fn of_fence(fence: Fence) -> HostOrder {
    match fence {
        Fence::Invalidate(scope) if scope > Scope::Workgroup => HostOrder::Fence,
        Fence::WriteBack(scope) if scope > Scope::Workgroup => HostOrder::Release,
        Fence::Wait(counters) if counters.stores => HostOrder::Release,
        _ => HostOrder::None,
    }
}

/// For an access that turns out to be to global memory.
#[inline(always)]
pub fn of_access(access: &VectorAccess) -> HostOrder {
    // An operation that would change nothing only reads, even if its result is unused.
    let reads = !matches!(
        access.direction,
        Direction::Store { .. } | Direction::Add { .. }
    );
    match reads && access.scope > Scope::Workgroup {
        true => HostOrder::Fence,
        false => HostOrder::None,
    }
}

/// Whether an access may be how its wave learns of another's, or tells it of its own.
pub fn synchronises(access: &VectorAccess) -> bool {
    !matches!(
        access.direction,
        Direction::Load { .. } | Direction::Store { .. }
    ) || of_access(access) == HostOrder::Fence
}
