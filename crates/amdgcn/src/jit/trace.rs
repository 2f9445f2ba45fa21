//! A trace: a straight path through a kernel, as expressions over the state in which it starts.
//!
//! All its guards are tested before it has any effect. So when one fails, another trace can take over
//! from the same starting point.

use std::sync::Arc;

use super::context::Context;
use super::graph::{Graph, Layout, Value};
use super::retry::RetryLoop;
use crate::machine::Reg;
use crate::machine::memory::{InlineCache, Space};
use crate::observe::Deferred;
use crate::step::Stop;

pub struct Trace {
    pub graph: Graph,
    pub guards: Vec<Guard>,
    /// In order.
    pub stores: Vec<Store>,
    pub outputs: Outputs,
    /// To be reported before the wave goes on. With any, the trace does not end in a jump or the interpreter.
    pub events: Arc<[Deferred]>,
    pub ending: Ending,
    /// The loop around the instruction that is left to the interpreter, if it is one of these.
    pub retry: Option<Arc<RetryLoop>>,
    /// How many instructions it stands for.
    pub length: u32,
}

/// A boolean that must hold, in all the chunks that have any of `lanes`.
pub struct Guard {
    pub condition: Value,
    pub lanes: u64,
    /// For a condition on vectors, the mask outside of which it always holds.
    pub active: Value,
    /// A guard without which this one means nothing.
    pub after: Option<usize>,
    pub claim: Claim,
}

/// What a guard is about, which decides what is done if it fails.
#[derive(Clone, Copy)]
pub enum Claim {
    Values,
    /// What has always happened at this address, such as the way that control goes.
    Path(u64),
    /// What a wave happened to show. A trace that is wrong about it is replaced.
    Guess,
    /// That the inline cache's window holds this address.
    Window(InlineCache, Value),
}

/// A write to memory, or an addition to memory that no other thread uses.
#[derive(Clone, Copy)]
pub struct Store {
    pub host: Value,
    pub layout: Layout,
    pub index: Option<Value>,
    pub bytes: u8,
    pub data: Value,
    pub lanes: u64,
    /// The mask of those that write, or that write anything new.
    pub active: Value,
    /// The boolean of that mask, if the other lanes must not write.
    pub condition: Option<Value>,
    pub adds: bool,
    pub space: Space,
}

impl Store {
    /// The values that may differ from lane to lane.
    pub fn operands(&self) -> impl Iterator<Item = Value> + use<> {
        let operands = [Some(self.data), self.index, self.condition];
        operands.into_iter().flatten()
    }

    /// Whether it is a loop over its active lanes, since no instruction can mask it.
    pub fn goes_by_lane(&self) -> bool {
        let is_dense = self.layout == Layout::Strided(self.bytes.into());
        self.condition.is_some() && !(is_dense && self.bytes >= 4 && !self.adds)
    }

    /// All the values that it takes.
    pub fn inputs(&self) -> impl Iterator<Item = Value> + use<> {
        let active = self.goes_by_lane().then_some(self.active);
        self.operands().chain([self.host]).chain(active)
    }

    /// Whether it takes no work on vectors.
    pub fn is_scalar(&self, graph: &Graph) -> bool {
        self.lanes.is_power_of_two()
            && self.condition.is_none()
            && self.operands().all(|value| graph[value].is_uniform())
    }
}

/// What is written to the wave.
#[derive(Default)]
pub struct Outputs {
    /// By offset.
    pub fields: Vec<(usize, Value)>,
    /// With the lanes that matter. Quadwords fill two rows.
    pub rows: Vec<(Reg, Value, u64)>,
    /// Masks that between them have every lane in which a row must change.
    pub changes: Vec<Value>,
    /// The rows that hold nothing as the trace starts, and so may be written before its guards.
    pub spare: Vec<Reg>,
    pub context: Context,
}

#[derive(Clone, Copy)]
pub enum Ending {
    Go(u64),
    /// To the first address if the boolean holds, as it does in the sample, and else to the second.
    Branch(Value, [u64; 2]),
    /// And then on to this address.
    Stop(Stop, u64),
    /// The interpreter runs the instruction at this address.
    Interpret(u64),
    /// To the address in the wave's `pc`.
    Jump,
}
