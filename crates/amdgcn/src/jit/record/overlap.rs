//! A trace makes its loads before its stores. These are the guards that no program can tell.

use super::locate::Located;
use super::{Lowered, Recorder, Refusal};
use crate::jit::graph::{Graph, Value};
use crate::jit::trace::Claim;

/// The most stores that a load is compared with. Past that, ending the trace is cheaper.
const MAX_PASSED: usize = 4;

/// The host bytes that an access may touch.
#[derive(Clone, Copy)]
pub struct Extent {
    pub start: Value,
    pub len: Value,
}

impl Graph {
    /// The boolean that two extents, which are not empty, have no byte in common.
    fn are_apart(&mut self, a: Extent, b: Extent) -> Value {
        let (distance, reach) = (self.sub(a.start, b.start), self.with(Self::sub, a.len, 1));
        let (moved, overlaps) = (self.add(distance, reach), self.add(b.len, reach));
        self.at_most(overlaps, moved, false)
    }
}

impl Recorder<'_> {
    /// Lets a load from LDS or global memory pass the trace's stores so far, as the host's processor might.
    pub(super) fn pass_stores(&mut self, load: &Located) -> Lowered {
        let earlier = self
            .written
            .iter()
            .filter(|store| store.space == load.space);
        let apart = |store: &Located| {
            let apart = self.graph.are_apart(load.extent?, store.extent?);
            (self.graph.sample(apart) != 0 && !self.graph[apart].needs_lanes).then_some(apart)
        };
        let conditions: Vec<_> = earlier
            .map(apart)
            .collect::<Option<_>>()
            .ok_or(Refusal::Split)?;
        let may_guard = self.attempt.fixes_values() && !self.knowledge.forks.contains(&self.pc);
        if conditions.len() > if may_guard { MAX_PASSED } else { 0 } {
            return Err(Refusal::Split);
        }
        for condition in conditions {
            self.guard(condition, Claim::Path(self.pc), None);
        }
        Ok(())
    }
}
