//! Turns the instructions ahead of a wave into a [`Trace`], without running them.
//!
//! Wherever it pays to assume something, such as the way a branch goes or that an index does not
//! wrap, the recorder assumes what is true of this wave, and adds a guard.

mod control;
mod cross_lane;
mod events;
mod float;
mod guards;
mod integer;
mod lanes;
mod locate;
mod memory;
mod outputs;
mod overlap;
mod ramps;
mod registers;
mod scalar;
mod series;
mod stack;
mod vector;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

pub use guards::Attempt;
use registers::Registers;

use super::context::Context;
use super::graph::{Graph, Value};
use super::liveness::{Live, Liveness};
use super::retry::RetryLoop;
use super::trace::{Ending, Guard, Outputs, Store, Trace};
use crate::machine::memory::{AddressSpace, InlineCache};
use crate::machine::{Vectors, Wave};
use crate::observe::Interest;
use crate::step::{Step, Translated};
use crate::translate::Translation;

const MAX_INSTRUCTIONS: u32 = 256;
const MAX_NODES: usize = 2000;
/// The selection of instructions recurses this far, on the stack of a thread that may have little.
const MAX_DEPTH: u16 = 400;
/// Leaves room for those of the last instruction.
const MAX_ACCESSES: usize = InlineCache::AT_ONCE / 4;

/// What the compiler has learnt of a program.
#[derive(Default)]
pub struct Knowledge {
    pub liveness: Liveness,
    /// The addresses at which traces start.
    pub starts: FxHashSet<u64>,
    /// The addresses at which a [`Claim::Path`](super::trace::Claim) has failed.
    pub forks: FxHashSet<u64>,
    /// What [`Recorder::guess`] has always seen, by the trace's start, the instruction and the subject.
    guesses: FxHashMap<[u64; 3], Option<i64>>,
    /// How many accesses have been given an inline cache.
    accesses: usize,
}

/// Why an instruction cannot be part of this trace.
enum Refusal {
    /// Only the interpreter can run it.
    Interpret,
    /// It can be the first of another trace.
    Split,
}

type Lowered<T = ()> = Result<T, Refusal>;

pub struct Recorder<'a> {
    code: Translation<'a>,
    knowledge: &'a mut Knowledge,
    wave: &'a Wave,
    memory: &'a mut AddressSpace,
    context: &'a Context,
    attempt: Attempt,
    interest: Interest,
    graph: Graph,
    registers: Registers,
    guards: Vec<Guard>,
    /// The scalars that guards have made constant, or simpler.
    known: FxHashMap<Value, Value>,
    stores: Vec<Store>,
    /// Where those to LDS and global memory go.
    written: Vec<locate::Located>,
    reaches: Vec<locate::Reach>,
    stack: stack::Stack,
    /// The carries of dword sums and differences, and what they came from.
    carries: FxHashMap<Value, integer::Carry>,
    /// The EXEC about which all that is worth assuming has been assumed.
    settled_exec: Option<Value>,
    /// Of a jump that ends the trace.
    jump_target: Option<Value>,
    retry: Option<Arc<RetryLoop>>,
    pending: Vec<events::Pending>,
    first_access: usize,
    /// The instructions so far, each with the number of `patterns` before its last visit.
    visited: FxHashMap<u64, u32>,
    length: u32,
    /// How many permutations and indexed moves have been made constant.
    patterns: u32,
    /// The addresses of the first instruction and of the current one.
    start: u64,
    pc: u64,
    /// What is live after the current instruction, unless it jumps.
    live: Live,
    is_last_step: bool,
}

impl<'a> Recorder<'a> {
    pub fn new(
        code: Translation<'a>,
        knowledge: &'a mut Knowledge,
        (wave, context): (&'a Wave, &'a Context),
        memory: &'a mut AddressSpace,
        (attempt, interest, vectors): (Attempt, Interest, Vectors),
    ) -> Self {
        Self {
            code,
            first_access: knowledge.accesses,
            knowledge,
            wave,
            memory,
            context,
            attempt,
            interest,
            graph: Graph::new(wave.size(), vectors),
            registers: Registers::default(),
            guards: Vec::new(),
            known: FxHashMap::default(),
            stores: Vec::new(),
            written: Vec::new(),
            reaches: Vec::new(),
            stack: Default::default(),
            carries: FxHashMap::default(),
            settled_exec: None,
            jump_target: None,
            retry: None,
            pending: Vec::new(),
            visited: FxHashMap::default(),
            length: 0,
            patterns: 0,
            start: 0,
            pc: 0,
            live: Live::default(),
            is_last_step: false,
        }
    }

    /// The trace that starts at `pc`, where there is an instruction.
    pub fn record(mut self, pc: u64) -> Trace {
        self.start = pc;
        let ending = self.follow(pc);
        self.store_slots();
        let outputs = self.outputs(ending);
        self.into_unit(outputs, ending)
    }

    /// A trace that only converts the registers to a context that claims less.
    pub fn adapt(mut self, pc: u64, wanted: &Context) -> Trace {
        let outputs = self.outputs_in(wanted, pc);
        self.into_unit(outputs, Ending::Go(pc))
    }

    fn into_unit(self, outputs: Outputs, ending: Ending) -> Trace {
        Trace {
            graph: self.graph,
            guards: self.guards,
            stores: self.stores,
            events: self
                .pending
                .into_iter()
                .map(|pending| pending.event)
                .collect(),
            outputs,
            ending,
            retry: self.retry,
            length: self.length,
        }
    }

    fn follow(&mut self, mut pc: u64) -> Ending {
        loop {
            let instruction = self.code.instruction(pc);
            let Some(instruction) = instruction.filter(|_| self.length == 0 || !self.ends_at(pc))
            else {
                return Ending::Go(pc);
            };
            let (stores, pending) = (self.stores.len(), self.pending.len());
            let outcome = self.instruction(instruction);
            self.registers.end_instruction(outcome.is_ok());
            if outcome.is_ok() {
                self.visited.insert(pc, self.patterns);
                self.length += 1;
            } else {
                self.stores.truncate(stores);
                self.pending.truncate(pending);
            }
            match outcome {
                Ok(Ending::Go(next)) => pc = next,
                Ok(ending) => return ending,
                Err(Refusal::Split) if self.length != 0 => return Ending::Go(pc),
                // Events must be reported in order.
                Err(_) if !self.pending.is_empty() => return Ending::Go(pc),
                Err(_) => return Ending::Interpret(pc),
            }
        }
    }

    /// Whether the trace should end before the instruction at `pc`.
    fn ends_at(&self, pc: u64) -> bool {
        // A loop with those is a reduction or a walk through registers. It is short, and its rounds differ.
        self.visited.get(&pc) == Some(&self.patterns)
            || self.knowledge.starts.contains(&pc)
            || self.length >= MAX_INSTRUCTIONS
            || self.graph.len() >= MAX_NODES
            || self.graph.depth >= MAX_DEPTH
            || self.knowledge.accesses - self.first_access >= MAX_ACCESSES
    }

    fn live_at(&mut self, pc: u64) -> Live {
        self.knowledge.liveness.at(self.code, pc)
    }

    fn instruction(&mut self, instruction: &Translated) -> Lowered<Ending> {
        let &Translated { pc, next, .. } = instruction;
        self.pc = pc;
        if !matches!(
            instruction.steps.last(),
            Some(Step::Branch { .. } | Step::Jump { .. } | Step::Stop(_))
        ) {
            self.live = self.live_at(next);
        }
        for (done, step) in (1..).zip(&instruction.steps) {
            self.is_last_step = done == instruction.steps.len();
            match *step {
                Step::Vector(ref computation) => self.vector(computation)?,
                Step::Scalar(ref computation) => self.scalar(computation)?,
                Step::VectorAccess(ref access) => self.vector_access(access)?,
                Step::ScalarLoad(ref load) => self.scalar_load(load)?,
                Step::BufferAddress(ref address) => self.stack_address(address)?,
                Step::ReadLane { dst, src, lane } => self.read_lane(dst, src, lane)?,
                Step::WriteLane { dst, src, lane } => self.write_lane(dst, src, lane)?,
                Step::Permute(ref permutation) => self.permute(permutation)?,
                Step::MoveRelative(ref relative) => self.move_relative(relative)?,
                Step::Branch { condition, target } => return self.branch(condition, target, next),
                Step::Jump { address, link } => return self.jump(address, link, next),
                Step::Stop(stop) => return Ok(Ending::Stop(stop, next)),
                Step::Fence(fence) => self.fence(fence)?,
                Step::Routine(ref routine) => self.dpp(routine.dpp.ok_or(Refusal::Interpret)?)?,
            }
        }
        Ok(Ending::Go(next))
    }
}
