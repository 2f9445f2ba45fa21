//! Chooses a trace's instructions, each when its value is first needed.

use std::mem::offset_of;

use iced_x86::{Code, OpKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::instruction::*;
use crate::jit::Frame;
use crate::jit::Scratch;
use crate::jit::context::row_offset;
use crate::jit::graph::{Graph, Op, Record, Size, Value};
use crate::jit::trace::{Claim, Ending, Trace};
use crate::machine::Reg;

/// A chunk of a value: dwords in the first vector, or quadwords in both.
pub type Parts = [Id; 2];

pub struct Selector<'a> {
    trace: &'a Trace,
    pub graph: &'a Graph,
    pub listing: Listing,
    pub scalars: Vec<Option<Id>>,
    pub vectors: FxHashMap<(Value, usize), Parts>,
    /// For each mask of a boolean, how many chunks have been added to it, and what they gave.
    pub partial_masks: FxHashMap<Value, (usize, Option<Id>)>,
    /// Where chunks have been put in scratch space.
    pub staged: FxHashMap<(Value, usize), Address>,
    /// Vectors made of two halves of others.
    pub concatenations: FxHashMap<[(Id, bool); 2], Id>,
    /// Stands for lanes that nothing reads.
    pub undefined: Id,
    homes: FxHashMap<(Home, usize), Id>,
    pooled: FxHashMap<[u8; VECTOR_BYTES], Id>,
    tested: FxHashSet<(usize, usize)>,
}

pub fn has_chunk(lanes: u64, chunk: usize) -> bool {
    chunk_lanes(lanes, chunk) != 0
}

pub fn chunk_lanes(lanes: u64, chunk: usize) -> u8 {
    (lanes >> (CHUNK * chunk)) as u8
}

fn branch_condition(trace: &Trace) -> Option<Value> {
    match trace.ending {
        Ending::Branch(condition, _) => Some(condition),
        _ => None,
    }
}

pub fn select(trace: &Trace) -> Listing {
    let mut selector = Selector::new(trace);
    let needs_lanes = |guard: &usize| trace.graph[trace.guards[*guard].condition].needs_lanes;
    let (late, early): (Vec<_>, Vec<_>) = (0..trace.guards.len()).partition(needs_lanes);
    early
        .into_iter()
        .for_each(|guard| selector.test(Some(guard), 0));
    let masks = selector.masks_in_use();
    for chunk in 0..trace.graph.lanes / CHUNK {
        selector.chunk(chunk, &masks);
    }
    for guard in late
        .into_iter()
        .filter(|&guard| trace.guards[guard].lanes == 0)
    {
        selector.test(Some(guard), 0);
    }
    for &(offset, value) in &trace.outputs.fields {
        selector.store_scalar(Address::within(Record::Wave, offset), value);
    }
    // Whatever is loaded from memory is loaded before the first store.
    let branch = branch_condition(trace);
    if let Some(condition) = branch.filter(|_| !trace.stores.is_empty()) {
        selector.scalar(condition);
    }
    trace.stores.iter().for_each(|store| selector.store(store));
    selector.listing.branch = branch.map(|condition| selector.condition(condition));
    selector.listing
}

impl<'a> Selector<'a> {
    fn new(trace: &'a Trace) -> Self {
        let mut selector = Self {
            trace,
            graph: &trace.graph,
            listing: Listing::default(),
            scalars: vec![None; trace.graph.len()],
            vectors: FxHashMap::default(),
            partial_masks: FxHashMap::default(),
            staged: FxHashMap::default(),
            concatenations: FxHashMap::default(),
            undefined: Id(0),
            homes: FxHashMap::default(),
            pooled: FxHashMap::default(),
            tested: FxHashSet::default(),
        };
        let zero = selector.pooled([0; VECTOR_BYTES]);
        selector.undefined =
            selector.define(View::Ymm, selector.listing.definitions[zero.index()].home);
        selector
    }

    /// The masks of booleans that are needed as scalars.
    fn masks_in_use(&self) -> Vec<Value> {
        let trace = self.trace;
        let mut pending: Vec<_> = (trace.guards.iter().map(|guard| guard.condition))
            .chain(trace.outputs.fields.iter().map(|field| field.1))
            .chain(branch_condition(trace))
            .collect();
        let (mut seen, mut masks) = (FxHashSet::default(), Vec::new());
        while let Some(value) = pending.pop() {
            let node = &self.graph[value];
            match node.op {
                _ if !node.is_uniform() || !node.needs_lanes || !seen.insert(value) => {}
                Op::Bits(_) => masks.push(value),
                _ => pending.extend(&node.args),
            }
        }
        masks.sort();
        masks
    }

    /// Computes all that is needed of one chunk.
    fn chunk(&mut self, chunk: usize, masks: &[Value]) {
        let trace = self.trace;
        masks
            .iter()
            .for_each(|&mask| _ = self.partial_mask(mask, chunk + 1));
        for store in trace
            .stores
            .iter()
            .filter(|store| has_chunk(store.lanes, chunk))
        {
            self.prepare_store(store, chunk);
        }
        for &(reg, value, _) in trace
            .outputs
            .rows
            .iter()
            .filter(|row| has_chunk(row.2, chunk))
        {
            let parts = self.vector(value, chunk);
            for (part, &id) in parts[..self.part_count(value)].iter().enumerate() {
                let address = Self::row_address(reg, chunk, part);
                if id != self.undefined
                    && self.listing.definitions[id.index()].home != Some(Home::Memory(address))
                {
                    let id = self.away_from_wave(id);
                    self.store_vector(address, id);
                }
            }
        }
        let is_due = |&guard: &usize| has_chunk(trace.guards[guard].lanes, chunk);
        let due: Vec<_> = (0..trace.guards.len()).filter(is_due).collect();
        self.test_lanes(&due, chunk);
    }

    /// Tests a guard, unless that has been done. One on a scalar is the same for every chunk.
    pub fn test(&mut self, guard: Option<usize>, chunk: usize) {
        let Some(number) = guard else { return };
        let guard = &self.trace.guards[number];
        if guard.lanes != 0 {
            return self.test_lanes(&[number], chunk);
        }
        if self.tested.insert((number, 0)) {
            self.test(guard.after, chunk);
            if let Claim::Window(_, address) = guard.claim {
                self.store_scalar(Self::scratch_address(Scratch::WANTED), address);
            }
            let holds = self.condition(guard.condition);
            self.push(holds.not().jump(), &[Operand::Exit(number)]);
        }
    }

    /// Tests guards on vectors together. They all leave by the first one's exit.
    fn test_lanes(&mut self, guards: &[usize], chunk: usize) {
        let (mut all, mut exit) = (None, None);
        for &number in guards {
            if self.tested.insert((number, chunk)) {
                let guard = &self.trace.guards[number];
                self.test(guard.after, chunk);
                let parts = self.vector(guard.condition, chunk);
                for &part in &parts[..self.part_count(guard.condition)] {
                    all = Some(all.map_or(part, |all| {
                        self.binary(Code::VEX_Vpand_ymm_ymm_ymmm256, all, part)
                    }));
                }
                exit.get_or_insert(number);
            }
        }
        if let (Some(all), Some(exit)) = (all, exit) {
            let signs = self.signs(all);
            let operands = [
                Operand::RegisterOrMemory(signs, View::Dword),
                Operand::Immediate(OpKind::Immediate32, 0xff),
            ];
            self.push(Code::Cmp_rm32_imm32, &operands);
            self.push(Condition::EQUAL.not().jump(), &[Operand::Exit(exit)]);
        }
    }

    pub fn part_count(&self, value: Value) -> usize {
        if self.graph[value].size == Size::Quad {
            2
        } else {
            1
        }
    }

    pub fn row_address(reg: Reg, chunk: usize, part: usize) -> Address {
        Address::within(
            Record::Wave,
            row_offset(reg.plus(part)) + VECTOR_BYTES * chunk,
        )
    }

    fn scratch_address(offset: usize) -> Address {
        Address::within(Record::Frame, offset_of!(Frame, scratch) + offset)
    }

    /// Takes scratch space for some vectors.
    pub fn reserve(&mut self, vectors: usize) -> Address {
        let offset = self.listing.scratch;
        self.listing.scratch += vectors * VECTOR_BYTES;
        Self::scratch_address(Scratch::FREE + offset)
    }

    /// A copy of a value that lives in the wave, where an output might overwrite it.
    pub fn away_from_wave(&mut self, id: Id) -> Id {
        let Definition { view, home } = self.listing.definitions[id.index()];
        match home {
            Some(Home::Memory(Address {
                base: Base::Record(Record::Wave),
                ..
            })) => self.emit(
                super::allocate::load_code(view),
                view,
                &[Operand::RegisterOrMemory(id, view)],
            ),
            _ => id,
        }
    }

    fn define(&mut self, view: View, home: Option<Home>) -> Id {
        self.listing.definitions.push(Definition { view, home });
        Id(self.listing.definitions.len() as u32 - 1)
    }

    pub fn at_home(&mut self, view: View, home: Home) -> Id {
        match self.homes.get(&(home, view.bytes())) {
            Some(&id) => id,
            None => {
                let id = self.define(view, Some(home));
                self.homes.insert((home, view.bytes()), id);
                id
            }
        }
    }

    pub fn pooled(&mut self, bytes: [u8; VECTOR_BYTES]) -> Id {
        if let Some(&id) = self.pooled.get(&bytes) {
            return id;
        }
        let offset = (self.listing.pool.len() * VECTOR_BYTES) as i64;
        let id = self.define(
            View::Ymm,
            Some(Home::Memory(Address {
                base: Base::Pool,
                index: None,
                offset,
            })),
        );
        self.listing.pool.push(bytes);
        self.pooled.insert(bytes, id);
        id
    }

    /// An instruction without a result.
    pub fn push(&mut self, code: Code, operands: &[Operand]) {
        self.listing.instructions.push(Instruction {
            code,
            result: None,
            operands: operands.into(),
        });
    }

    /// An instruction whose result is written as `view`: to its first operand if that is tied, and
    /// otherwise to one that precedes these.
    pub fn emit(&mut self, code: Code, view: View, operands: &[Operand]) -> Id {
        let id = self.define(if view.is_vector() { View::Ymm } else { view }, None);
        let result = (!matches!(operands[0], Operand::Tied(..))).then_some(Operand::Result(view));
        let operands = result.into_iter().chain(operands.iter().copied()).collect();
        self.listing.instructions.push(Instruction {
            code,
            result: Some(id),
            operands,
        });
        id
    }
}
