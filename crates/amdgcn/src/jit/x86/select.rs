//! Chooses a trace's instructions, each when its value is first needed.

use std::ops::Range;

use iced_x86::{Code, OpKind};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::instruction::*;
use super::plan::{Plan, Span, branch_condition};
use crate::jit::Scratch;
use crate::jit::context::row_offset;
use crate::jit::graph::{Graph, Op, Record, Size, Value};
use crate::jit::trace::{Claim, Trace};
use crate::machine::{Reg, Vectors};

/// A chunk of a value: dwords in the first vector, or quadwords in both.
pub type Parts = [Id; 2];

/// A loop over chunks that is being written. Within it, the number of its first chunk stands for each.
#[derive(Default)]
pub struct OpenLoop {
    pub chunks: Range<usize>,
    body: Vec<Instruction>,
    pub computed: FxHashMap<Value, Parts>,
    pub predicates: FxHashMap<Value, Id>,
    pub concatenations: FxHashMap<[(Id, bool); 2], Id>,
    /// Of [`Id::LANE`], by the factor.
    multiples: FxHashMap<i32, Id>,
}

pub struct Selector<'a> {
    pub trace: &'a Trace,
    pub plan: &'a Plan,
    pub graph: &'a Graph,
    pub vectors: Vectors,
    pub listing: Listing,
    pub open_loop: Option<Box<OpenLoop>>,
    pub scalars: Vec<Option<Id>>,
    /// The chunks that were computed outside of loops.
    pub computed: FxHashMap<(Value, usize), Parts>,
    pub predicates: FxHashMap<(Value, usize), Id>,
    /// For each mask of a boolean, a bit for each chunk that has been added to it, and what they gave.
    pub partial_masks: FxHashMap<Value, (u8, Option<Id>)>,
    /// Where the parts of chunks have been put in scratch space.
    pub staged: FxHashMap<(Value, usize), [Address; 2]>,
    /// Where values are put in scratch space in the order of their lanes, and a bit for each chunk that is there.
    pub spreads: FxHashMap<Value, (Address, u8)>,
    /// Vectors made of two halves of others.
    pub concatenations: FxHashMap<[(Id, bool); 2], Id>,
    /// Stands for lanes that nothing reads.
    pub undefined: Id,
    homes: FxHashMap<(Home, View), Id>,
    /// Offsets in the pool.
    pooled: FxHashMap<Box<[u8]>, i64>,
    pool_address: Option<Id>,
    tested: FxHashSet<(usize, usize)>,
}

pub fn select(trace: &Trace, plan: &Plan) -> Listing {
    let mut selector = Selector::new(trace, plan);
    let needs_lanes = |guard: &usize| trace.graph[trace.guards[*guard].condition].needs_lanes;
    let (late, early): (Vec<_>, Vec<_>) = (0..trace.guards.len()).partition(needs_lanes);
    early
        .into_iter()
        .for_each(|guard| selector.test(Some(guard), 0));
    let test_late = |selector: &mut Selector| {
        let on_scalars = late.iter().filter(|&&guard| trace.guards[guard].lanes == 0);
        on_scalars.for_each(|&guard| selector.test(Some(guard), 0));
    };
    if let Some(handed_on) = &plan.handed_on {
        for span in &plan.spans {
            selector.each_chunk(span, |s, chunk| {
                s.test_chunk(chunk, true);
                s.test_chunk(chunk, false);
                (handed_on.iter().filter(|_| span.is_loop()))
                    .for_each(|&value| _ = s.stage(value, chunk));
            });
        }
        test_late(&mut selector);
    }
    // Whatever is loaded from memory is loaded before any store that might change it.
    let load_scalars = |selector: &mut Selector| {
        (plan.scalar_loads.iter()).for_each(|&load| _ = selector.scalar(load))
    };
    if plan.is_early.contains(&true) {
        load_scalars(&mut selector);
    }
    for span in &plan.spans {
        selector.each_chunk(span, Selector::chunk);
    }
    test_late(&mut selector);
    for &(offset, value) in &trace.outputs.fields {
        selector.store_scalar(Address::within(Record::Wave, offset), value);
    }
    let branch = branch_condition(trace);
    // Loops may yet be put between this and its test, and they change the flags.
    let has_loops = plan.spans.iter().any(Span::is_loop);
    let needs_lanes = branch.is_some_and(|condition| trace.graph[condition].needs_lanes);
    let held = branch
        .filter(|_| has_loops || needs_lanes && !trace.stores.is_empty())
        .map(|condition| selector.hold(condition));
    if !trace.stores.is_empty() {
        load_scalars(&mut selector);
        selector.late_stores();
    }
    selector.listing.branch = match held {
        Some(held) => Some(selector.test_held(held)),
        None => branch.map(|condition| selector.condition(condition)),
    };
    selector.listing
}

impl<'a> Selector<'a> {
    fn new(trace: &'a Trace, plan: &'a Plan) -> Self {
        let mut selector = Self {
            trace,
            plan,
            graph: &trace.graph,
            vectors: trace.graph.vectors,
            listing: Listing {
                instructions: Vec::with_capacity(2 * trace.graph.len()),
                definitions: Vec::with_capacity(2 * trace.graph.len()),
                vectors: trace.graph.vectors,
                ..Listing::default()
            },
            open_loop: None,
            scalars: vec![None; trace.graph.len()],
            computed: FxHashMap::default(),
            predicates: FxHashMap::default(),
            partial_masks: FxHashMap::default(),
            staged: FxHashMap::default(),
            spreads: FxHashMap::default(),
            concatenations: FxHashMap::default(),
            undefined: Id(0),
            homes: FxHashMap::with_capacity_and_hasher(trace.graph.len() / 4, Default::default()),
            pooled: FxHashMap::default(),
            pool_address: None,
            tested: FxHashSet::default(),
        };
        let zero = selector.zeros();
        let home = selector.listing.definitions[zero.index()].home;
        selector.undefined = selector.listing.define(View::Vector, home);
        selector
    }

    /// Does some work for each chunk of a span: in a loop, if there are several.
    pub fn each_chunk(&mut self, span: &Span, work: impl FnOnce(&mut Self, usize)) {
        let first = span.chunks.start;
        if !span.is_loop() {
            return work(self, first);
        }
        // The loop that copies outputs starts from this too, when the wave may have changed.
        let chosen =
            (span.chosen.map(|chosen| self.scalar(chosen))).map(|id| self.away_from_wave(id));
        self.repeat(span.chunks.clone(), chosen, |s| work(s, first));
    }

    /// Writes a loop with a round for each chunk, or for each lane that is `chosen`.
    pub fn repeat(
        &mut self,
        chunks: Range<usize>,
        chosen: Option<Id>,
        body: impl FnOnce(&mut Self),
    ) {
        let rounds = Rounds {
            first_lane: (self.vectors.lanes() * chunks.start) as u8,
            end_lane: (self.vectors.lanes() * chunks.end) as u8,
            chosen,
        };
        self.open_loop = Some(Box::new(OpenLoop {
            chunks,
            body: vec![Instruction::marker(Operand::Loop(rounds))],
            ..OpenLoop::default()
        }));
        body(self);
        self.add(Instruction::marker(Operand::EndLoop));
        let written = self.open_loop.take().expect("it has just been opened");
        self.listing.instructions.extend(written.body);
    }

    /// Puts what this writes before the open loop, if there is one.
    pub fn before_loop<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let open_loop = self.open_loop.take();
        let result = write(self);
        self.open_loop = open_loop;
        result
    }

    /// The chunks that a chunk's number stands for.
    pub fn chunks(&self, chunk: usize) -> Range<usize> {
        (self.open_loop.as_ref()).map_or(chunk..chunk + 1, |open| open.chunks.clone())
    }

    /// Where a chunk starts, if each lane is `stride` bytes after the one before.
    pub fn chunk_address(&mut self, start: Address, stride: i32, chunk: usize) -> Address {
        let index = match (&self.open_loop, stride) {
            (None, _) | (_, 0) => {
                return start.plus(i64::from(stride) * (self.vectors.lanes() * chunk) as i64);
            }
            (_, 1 | 2 | 4 | 8) => (Id::LANE, stride as u8),
            (Some(open), _) if open.multiples.contains_key(&stride) => (open.multiples[&stride], 1),
            _ => {
                let operands = [
                    Operand::Register(Id::LANE, View::Quad),
                    Operand::Immediate(OpKind::Immediate32to64, stride.into()),
                ];
                let multiple = self.emit(Code::Imul_r64_rm64_imm32, View::Quad, &operands);
                (self.open_loop.iter_mut())
                    .for_each(|open| _ = open.multiples.insert(stride, multiple));
                (multiple, 1)
            }
        };
        let index = Some(index);
        Address { index, ..start }
    }

    /// Computes all that is needed of one chunk.
    fn chunk(&mut self, chunk: usize) {
        let (trace, plan, vectors) = (self.trace, self.plan, self.vectors);
        // A wrong guess could make any other guard fail.
        self.test_chunk(chunk, true);
        for &mask in &plan.masks {
            self.add_to_mask(mask, chunk);
        }
        self.prepare_stores(chunk);
        for &(reg, value, _) in trace
            .outputs
            .rows
            .iter()
            .filter(|row| vectors.has_chunk(row.2, chunk))
        {
            let parts = self.vector(value, chunk);
            for (part, &id) in parts[..self.part_count(value)].iter().enumerate() {
                let address = self.row_address(reg, chunk, part);
                if id != self.undefined
                    && self.listing.definitions[id.index()].home != Some(Home::Memory(address))
                {
                    let id = self.away_from_wave(id);
                    self.store_vector(address, id);
                }
            }
        }
        self.test_chunk(chunk, false);
        self.early_stores(chunk);
    }

    /// Tests a chunk's guesses, or its other guards.
    fn test_chunk(&mut self, chunk: usize, are_guesses: bool) {
        let guards = self.trace.guards.iter().enumerate();
        let due = guards.filter(|(_, guard)| {
            self.vectors.has_chunk(guard.lanes, chunk)
                && matches!(guard.claim, Claim::Guess) == are_guesses
        });
        self.test_lanes(&Vec::from_iter(due.map(|(number, _)| number)), chunk);
    }

    /// Tests a guard, unless that has been done. One on a scalar is the same for every chunk.
    pub fn test(&mut self, guard: Option<usize>, chunk: usize) {
        let Some(number) = guard else { return };
        let guard = &self.trace.guards[number];
        if guard.lanes != 0 {
            return self.test_lanes(&[number], chunk);
        }
        if self.tested.insert((number, 0)) {
            self.before_loop(|s| {
                s.test(guard.after, 0);
                if s.graph
                    .as_constant(guard.condition)
                    .is_some_and(|bits| bits != 0)
                {
                    return;
                }
                if let Claim::Window(_, address) = guard.claim {
                    let wanted = s.scalar(address);
                    s.store_lane(Address::in_scratch(Scratch::WANTED), wanted, 8, false);
                }
                let holds = s.condition(guard.condition);
                s.push(holds.not().jump(), &[Operand::Exit(number)]);
            });
        }
    }

    /// Tests guards on vectors together. They all leave by the first one's exit.
    fn test_lanes(&mut self, guards: &[usize], chunk: usize) {
        let (mut all, mut exit, has_predicates) = (None, None, self.has_predicates());
        for &number in guards {
            if self.tested.insert((number, chunk)) {
                let guard = &self.trace.guards[number];
                self.test(guard.after, chunk);
                if has_predicates {
                    let holds = self.predicate(guard.condition, chunk);
                    all = Some(all.map_or(holds, |all| self.both(all, holds)));
                    exit.get_or_insert(number);
                    continue;
                }
                if let Some(value) = self.as_not_negative(guard.condition) {
                    self.test_signs(value, chunk, number);
                    continue;
                }
                let parts = self.vector(guard.condition, chunk);
                for &part in &parts[..self.part_count(guard.condition)] {
                    all = Some(all.map_or(part, |all| {
                        self.binary(Code::VEX_Vpand_ymm_ymm_ymmm256, all, part)
                    }));
                }
                exit.get_or_insert(number);
            }
        }
        let (Some(all), Some(exit)) = (all, exit) else {
            return;
        };
        let holds = if has_predicates {
            self.test_all(all)
        } else {
            let signs = self.signs(all);
            let operands = [
                Operand::RegisterOrMemory(signs, View::Dword),
                Operand::Immediate(OpKind::Immediate32, 0xff),
            ];
            self.push(Code::Cmp_rm32_imm32, &operands);
            Condition::EQUAL
        };
        self.push(holds.not().jump(), &[Operand::Exit(exit)]);
    }

    fn as_not_negative(&self, condition: Value) -> Option<Value> {
        let (bound, value) = self.graph.as_binary(Op::Less { signed: true }, condition)?;
        (self.graph.as_constant(bound) == Some(self.graph[bound].size.ones())).then_some(value)
    }

    /// Leaves by a guard's exit if any lane is negative.
    fn test_signs(&mut self, value: Value, chunk: usize, guard: usize) {
        let (code, signs) = match (self.vector(value, chunk), self.graph[value].size) {
            ([only, _], Size::Dword) => (Code::VEX_Vtestps_ymm_ymmm256, only),
            ([a, b], Size::Quad) => (
                Code::VEX_Vtestpd_ymm_ymmm256,
                self.binary(Code::VEX_Vpor_ymm_ymm_ymmm256, a, b),
            ),
        };
        self.push(code, &[Operand::Register(signs, View::Vector); 2]);
        self.push(Condition::EQUAL.not().jump(), &[Operand::Exit(guard)]);
    }

    pub fn part_count(&self, value: Value) -> usize {
        if self.graph[value].size == Size::Quad {
            2
        } else {
            1
        }
    }

    pub fn row_address(&mut self, reg: Reg, chunk: usize, part: usize) -> Address {
        let row = Address::within(Record::Wave, row_offset(reg.plus(part)));
        self.chunk_address(row, 4, chunk)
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

    pub fn at_home(&mut self, view: View, home: Home) -> Id {
        match self.homes.get(&(home, view)) {
            Some(&id) => id,
            None => {
                let id = self.listing.define(view, Some(home));
                self.homes.insert((home, view), id);
                id
            }
        }
    }

    fn add_to_pool(&mut self, vectors: &[u8]) -> Address {
        let offset = self.pooled.get(vectors).copied().unwrap_or_else(|| {
            let offset = self.listing.pool.len() as i64;
            self.listing.pool.extend(vectors);
            *self.pooled.entry(vectors.into()).or_insert(offset)
        });
        Address {
            base: Base::Pool,
            index: None,
            offset,
        }
    }

    /// A constant vector.
    pub fn pooled(&mut self, bytes: &[u8]) -> Id {
        let address = self.add_to_pool(bytes);
        self.at_home(View::Vector, Home::Memory(address))
    }

    pub fn zeros(&mut self) -> Id {
        self.pooled(&[0; Vectors::Avx512.bytes()][..self.vectors.bytes()])
    }

    /// A constant vector of dwords or quadwords, in their own order.
    pub fn elements(&mut self, size: Size, element: impl Fn(usize) -> usize) -> Id {
        let bytes = &mut [0; Vectors::Avx512.bytes()][..self.vectors.bytes()];
        for (index, bytes) in bytes.chunks_mut(size.bytes()).enumerate() {
            bytes.copy_from_slice(&element(index).to_le_bytes()[..size.bytes()]);
        }
        self.pooled(bytes)
    }

    /// A constant vector for each of the chunks that this one stands for.
    pub fn pooled_by_chunk(&mut self, vectors: &[u8], chunk: usize) -> Id {
        let size = self.vectors.bytes();
        if vectors[size..] == vectors[..vectors.len() - size] {
            return self.pooled(&vectors[..size]);
        }
        let first = self.add_to_pool(vectors);
        // An address that is relative to the instruction's can have no index.
        let pool = self.pool_address.unwrap_or_else(|| {
            let start = Operand::Memory(Address { offset: 0, ..first });
            self.before_loop(|s| s.emit(Code::Lea_r64_m, View::Quad, &[start]))
        });
        self.pool_address = Some(pool);
        let start = Address {
            base: Base::Value(pool),
            ..first.plus(-((chunk * size) as i64))
        };
        let address = self.chunk_address(start, 4, chunk);
        self.load_vector(address)
    }

    fn add(&mut self, instruction: Instruction) {
        match &mut self.open_loop {
            Some(open) => open.body.push(instruction),
            None => self.listing.instructions.push(instruction),
        }
    }

    /// An instruction without a result.
    pub fn push(&mut self, code: Code, operands: &[Operand]) {
        self.add(Instruction::new(code, None, operands));
    }

    /// An instruction whose result is written as `view`: to its first operand if that is tied, and
    /// otherwise to one that precedes these.
    pub fn emit(&mut self, code: Code, view: View, operands: &[Operand]) -> Id {
        let is_general = view.class() == Class::General;
        let id = (self.listing).define(if is_general { view } else { view.whole() }, None);
        let mut all = [Operand::Result(view); 4];
        let (first, count) = (
            usize::from(!matches!(operands[0], Operand::Tied(..))),
            operands.len(),
        );
        all[first..][..count].copy_from_slice(operands);
        let operands = SmallVec::from_buf_and_len(all, first + count);
        self.add(Instruction {
            code,
            result: Some(id),
            operands,
            place: 0,
        });
        id
    }
}
