//! A trace: a straight path through a kernel, as expressions over the state in which it starts.
//!
//! All its guards are tested before it has any effect. So when one fails, another trace can take over
//! from the same starting point.

use std::sync::Arc;

use super::context::Context;
use super::graph::{Graph, Layout, Value};
use crate::machine::Reg;
use crate::machine::memory::InlineCache;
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
    /// How many instructions it stands for.
    pub length: u32,
}

/// A boolean that must hold, in all the chunks that have any of `lanes`.
pub struct Guard {
    pub condition: Value,
    pub lanes: u64,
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
    pub adds: bool,
}

/// What is written to the wave.
#[derive(Default)]
pub struct Outputs {
    /// By offset.
    pub fields: Vec<(usize, Value)>,
    /// With the lanes that matter. Quadwords fill two rows.
    pub rows: Vec<(Reg, Value, u64)>,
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
