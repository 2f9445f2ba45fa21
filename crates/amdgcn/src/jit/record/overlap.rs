//! A trace makes its loads before its stores. These are the guards that no program can tell.

use super::locate::Located;
use super::{Lowered, Recorder, Refusal};
use crate::jit::graph::{Graph, Layout, Value};
use crate::jit::trace::{Claim, Guard};
use crate::machine::memory::Space;

/// The most accesses that one is compared with. Past that, ending the trace is cheaper.
const MAX_COMPARED: usize = 4;

/// The host bytes that an access may touch.
#[derive(Clone, Copy, PartialEq)]
pub struct Extent {
    pub start: Value,
    pub len: Value,
}

/// An access to LDS or global memory.
#[derive(Clone, Copy)]
pub struct Footprint {
    space: Space,
    /// Absent for additions, which may be held back.
    extent: Option<Extent>,
    /// The device addresses, if each lane has bytes of its own.
    own_bytes: Option<Value>,
    is_scalar: bool,
    /// Whether each lane's bytes are moved at once.
    is_whole: bool,
}

#[derive(Default)]
pub struct Footprints {
    pub loads: Vec<Footprint>,
    pub stores: Vec<Footprint>,
}

impl Footprint {
    pub fn new(located: &Located, address: Value, bytes: usize) -> Self {
        let is_apart = matches!(located.layout, Layout::Strided(stride) if stride.unsigned_abs() as usize >= bytes);
        Self {
            space: located.space,
            extent: located.extent,
            own_bytes: is_apart.then_some(address),
            is_scalar: located.layout == Layout::Strided(0),
            is_whole: bytes <= 8,
        }
    }
}

impl Recorder<'_> {
    /// Guards that an access overlaps none of some others, if that is so and worth assuming.
    fn are_apart(&mut self, one: Footprint, others: &[Footprint], claim: Claim) -> Option<()> {
        let (graph, mut conditions) = (&mut self.graph, Vec::new());
        for other in others {
            let (a, b) = (one.extent?, other.extent?);
            let (distance, reach) = (
                graph.sub(a.start, b.start),
                graph.with(Graph::sub, a.len, 1),
            );
            let (moved, overlaps) = (graph.add(distance, reach), graph.add(b.len, reach));
            let condition = graph.at_most(overlaps, moved, false);
            let is_usable = graph.sample(condition) != 0 && !graph[condition].needs_lanes;
            conditions.push(is_usable.then_some(condition)?);
        }
        (others.is_empty() || others.len() <= MAX_COMPARED && self.attempt.fixes_values())
            .then_some(())?;
        (conditions.into_iter()).for_each(|condition| _ = self.guard(condition, claim, None));
        Some(())
    }

    /// Lets a load pass the trace's stores so far, as the host's processor might.
    pub(super) fn pass_stores(&mut self, load: Footprint) -> Lowered {
        let stores = self.footprints.stores.iter().copied();
        let earlier: Vec<_> = stores.filter(|store| store.space == load.space).collect();
        if !earlier.is_empty() && self.knowledge.forks.contains(&self.pc) {
            return Err(Refusal::Split);
        }
        (self.are_apart(load, &earlier, Claim::Path(self.pc))).ok_or(Refusal::Split)?;
        self.footprints.loads.push(load);
        Ok(())
    }

    /// Marks the first store that other waves can see, if its first lanes need not wait for the last ones' loads.
    pub(super) fn find_independent_store(&mut self) {
        let mut shared =
            (0..self.stores.len()).filter(|&at| self.stores[at].space != Space::Private);
        let (Some(first), Some(&store)) = (shared.next(), self.footprints.stores.first()) else {
            return;
        };
        let is_late = |guard: &Guard| self.graph[guard.condition].needs_lanes;
        if store.is_scalar
            || !store.is_whole
            || !self.attempt.is_first()
            || self.guards.iter().any(is_late)
        {
            return;
        }
        let may_overlap = |load: &Footprint| {
            let is_same = load.own_bytes.is_some() && load.own_bytes == store.own_bytes;
            load.space == store.space && !load.is_scalar && !is_same
        };
        let loads: Vec<_> = self
            .footprints
            .loads
            .iter()
            .copied()
            .filter(may_overlap)
            .collect();
        self.stores[first].is_independent = self.are_apart(store, &loads, Claim::Values).is_some();
    }
}
