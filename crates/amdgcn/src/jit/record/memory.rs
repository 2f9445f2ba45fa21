//! Loads and stores. Each finds its window through a shortcut, and guards that its lanes stay inside.

use std::mem::offset_of;

use super::ramps::Span;
use super::{Lowered, Recorder, Refusal};
use crate::PRIVATE_APERTURE;
use crate::access::buffer::{BASE_BITS, STACK_BASE};
use crate::access::{
    self, BufferAddress, Direction, Pointer, Purpose, ScalarLoad, Shortcut, Shortcuts, Space,
    Transfer, Window,
};
use crate::group::Group;
use crate::jit::Scratch;
use crate::jit::graph::{Graph, Layout, Load, Op, Record, Sample, Size, Value};
use crate::jit::unit::{Claim, Store};
use crate::wave::Wave;

/// The marks of eight written bytes.
const WRITTEN: u64 = u64::MAX / 255;

#[derive(Clone, Copy, PartialEq)]
enum Intent {
    Read,
    Write,
    Sum,
}

/// A window, as the compiled code finds it in a shortcut.
struct Opened {
    window: Window,
    /// Of the address that was looked up.
    offset: Value,
    /// The greatest offset at which the access fits, if there is one.
    last: Value,
    fits: Value,
    host: Value,
    marks: Option<Value>,
    guard: Option<usize>,
}

/// The host addresses of an access.
#[derive(Clone, Copy)]
struct Located {
    host: Value,
    marks: Option<Value>,
    layout: Layout,
    index: Option<Value>,
    /// Those whose addresses are valid.
    lanes: u64,
    guard: Option<usize>,
    space: Space,
}

/// The offsets and sizes of the parts in which an access is made.
fn pieces(bytes: usize) -> impl Iterator<Item = (usize, u8)> {
    (0..bytes)
        .step_by(8)
        .map(move |offset| (offset, (bytes - offset).min(8) as u8))
}

impl Recorder<'_> {
    pub(super) fn transfer(&mut self, transfer: &Transfer) -> Lowered {
        self.settle_exec()?;
        let (lanes, bytes) = (self.possible_lanes(), usize::from(transfer.bytes));
        if lanes == 0 {
            return Ok(());
        }
        // With no active lane, the sample says nothing about the addresses.
        let exec = self.exec();
        if self.graph.sample(exec) == 0 {
            return Err(Refusal::Split);
        }
        let address = self.address(&transfer.pointer);
        let (data, intent) = match transfer.direction {
            Direction::Load { dst, signed } => {
                let located = self.locate(address, lanes, bytes, Intent::Read)?;
                self.defer_checks(located.space, address, Intent::Read)?;
                for (offset, value) in self.load(located, bytes, signed)? {
                    self.write(dst.plus(offset / 4), value);
                }
                return Ok(());
            }
            Direction::Store { data } => (data, Intent::Write),
            Direction::Sum { data } if !self.attempt.adds_directly => (data, Intent::Sum),
            _ => return Err(Refusal::Interpret),
        };
        let located = self.locate(address, lanes, bytes, intent)?;
        self.defer_checks(located.space, address, intent)?;
        if intent == Intent::Sum {
            self.require_aligned(address, bytes)?;
            self.require_written(located, bytes)?;
        }
        for (offset, bytes) in pieces(bytes) {
            let data = self.read_sized(data.plus(offset / 4), Size::holding(bytes.into()));
            self.store(
                located,
                located.host,
                (offset, bytes),
                data,
                intent == Intent::Sum,
            );
            if let (Some(marks), Intent::Write) = (located.marks, intent) {
                let written = self.graph.like(data, WRITTEN);
                self.store(located, marks, (offset, bytes), written, false);
            }
        }
        self.written.push(located.space);
        Ok(())
    }

    fn defer_checks(&mut self, space: Space, address: Value, intent: Intent) -> Lowered {
        match self.observed.take() {
            Some(observed) if space == Space::Lds => return self.defer_order(&observed, address),
            Some(_) if intent == Intent::Sum => self.defer_synchronize(),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn scalar_load(&mut self, load: &ScalarLoad) -> Lowered {
        let (base, index) = (
            self.scalar_input(load.base.into(), Size::Quad),
            self.scalar_input(load.index, Size::Dword),
        );
        let graph = &mut self.graph;
        let index = graph.extend(index, false);
        let index = graph.with(Graph::add, index, load.offset as u64);
        let address = graph.add(base, index);
        let address = graph.with(Graph::and, address, !3);
        let located = self.locate(address, 1, 4 * load.dwords, Intent::Read)?;
        if located.space != Space::Global {
            return Err(Refusal::Interpret);
        }
        for (offset, value) in self.load(located, 4 * load.dwords, false)? {
            self.write_scalar(load.dst.plus(offset / 4), value);
        }
        Ok(())
    }

    /// A buffer address, provided that the buffer is the stack.
    pub(super) fn stack_address(&mut self, address: &BufferAddress) -> Lowered {
        self.settle_exec()?;
        let descriptor = self.scalar_input(address.descriptor.into(), Size::Quad);
        let (scalar, vector) = (
            self.scalar_input(address.scalar, Size::Dword),
            self.read(address.vector),
        );
        let graph = &mut self.graph;
        let (base, scalar) = (
            graph.with(Graph::and, descriptor, BASE_BITS),
            graph.extend(scalar, false),
        );
        let base = graph.add(base, scalar);
        let (low, high) = (graph.low(base), graph.high(base));
        let is_stack = graph.with(Graph::equal, high, STACK_BASE >> 32);
        let frame = graph.shift_right_by(low, graph.lanes.ilog2().into(), false);
        let offset = graph.add(frame, vector);
        let (offset, aperture) = (
            graph.with(Graph::add, offset, address.offset as u64),
            graph.like(low, PRIVATE_APERTURE >> 32),
        );
        self.require(is_stack, None)?;
        self.write(address.dst, offset);
        self.write(address.dst.plus(1), aperture);
        Ok(())
    }

    fn address(&mut self, pointer: &Pointer) -> Value {
        let (low, high) = (self.read(pointer.low), self.read(pointer.high));
        let low = self.graph.with(Graph::add, low, pointer.bias.into());
        // An aperture is a base like any other, which leaves a dword index.
        let flat = if self.graph[high].is_uniform() && self.graph.as_ramp(low).is_none() {
            let zero = self.graph.like(high, 0);
            let (index, base) = (self.graph.extend(low, false), self.graph.join(zero, high));
            self.graph.add(index, base)
        } else {
            self.join(low, high)
        };
        let base = self.scalar_input(pointer.base, Size::Quad);
        let address = self.graph.add(flat, base);
        self.graph.with(Graph::add, address, pointer.offset as u64)
    }

    /// Guards that a shortcut's window holds a scalar address.
    fn open(&mut self, address: Value, bytes: u64, intent: Intent) -> Lowered<Opened> {
        let sample = self.graph.sample(address);
        let window = self
            .spaces
            .find(sample)
            .filter(|window| window.holds(sample, 1) && self.attempt.may_guard());
        let window = window
            .filter(|window| window.writable || intent == Intent::Read)
            .ok_or(Refusal::Interpret)?;
        let marked = !window.written.is_null();
        let purpose = match (intent, window.space) {
            (_, Space::Private) if window.start != PRIVATE_APERTURE => {
                return Err(Refusal::Interpret);
            }
            (Intent::Sum, Space::Global) if access::can_gather(&window) => Purpose::Sum {
                marked,
                pc: self.pc,
                size: bytes.min(8) as u32,
            },
            (Intent::Sum, Space::Global) => return Err(Refusal::Interpret),
            _ => Purpose::of(&window, intent != Intent::Read),
        };
        if intent == Intent::Read && self.written.contains(&window.space) {
            return Err(Refusal::Split);
        }
        let shortcut = Shortcut::new(purpose, self.knowledge.accesses);
        self.knowledge.accesses += 1;
        let (graph, samples) = (&mut self.graph, Shortcuts::entry_for(&window));
        let [start, len, host, marks] = std::array::from_fn(|field| {
            let offset = offset_of!(Group, spaces.shortcuts) + shortcut.offsets()[field];
            graph.field(Record::Group, offset, Size::Quad, samples[field])
        });
        let (offset, size) = (graph.sub(address, start), graph.like(address, bytes));
        let is_inside = graph.less(offset, len, false);
        // Lengths are far below 2^63, so this is negative if the window is too short.
        let last = graph.sub(len, size);
        let fits = graph.at_most(offset, last, true);
        let guard = self.guard(is_inside, Claim::Window(shortcut, address), None);
        Ok(Opened {
            window,
            offset,
            last,
            fits,
            host,
            marks: marked.then_some(marks),
            guard,
        })
    }

    fn locate(
        &mut self,
        address: Value,
        lanes: u64,
        bytes: usize,
        intent: Intent,
    ) -> Lowered<Located> {
        if let Some(span) = self.span_in(address, lanes) {
            let lowest = self.graph.sample(span.lowest());
            let fits = |window: Window| window.holds(lowest, (span.extent + bytes as u64) as u32);
            if span.stride == 0 || self.spaces.find(lowest).is_some_and(fits) {
                return self.locate_span(span, lanes, bytes, intent);
            }
        }
        let exec = self.exec();
        let is_active = self.graph.expand(exec);
        let (opened, origin, index, shift) = match self.as_indexed(address, bytes) {
            Some((base, index, shift)) => {
                let opened = self.open(base, bytes as u64, intent)?;
                let origin = opened.offset;
                (opened, origin, index, shift)
            }
            None => {
                let first = self.some_address(address);
                let opened = self.open(first, bytes as u64, intent)?;
                let to_offsets = self.graph.sub(opened.offset, first);
                (
                    opened,
                    self.graph.like(first, 0),
                    self.graph.add(address, to_offsets),
                    0,
                )
            }
        };
        let guard = self.require(opened.fits, opened.guard)?;
        // Inactive lanes use the origin, which is valid.
        let graph = &mut self.graph;
        let (size, zero) = (graph[index].size, graph.like(index, 0));
        let mut index = graph.select(is_active, index, zero);
        let room = graph.sub(opened.last, origin);
        let mut greatest = graph.shift_right_by(room, shift, false);
        if size == Size::Dword {
            let most = graph.like(room, size.sign() - 1);
            let is_roomy = graph.less(most, greatest, false);
            let limited = graph.select(is_roomy, most, greatest);
            greatest = graph.low(limited);
        }
        let (spare, minus_one) = (graph.sub(greatest, index), graph.like(index, u64::MAX));
        let signs = graph.or(spare, index);
        let in_bounds = graph.less(minus_one, signs, true);
        let guard = self.require_everywhere(in_bounds, guard)?;
        let (mut shift, stride) = (shift, self.workitem_stride(&opened.window));
        if stride != 0 {
            let (offsets, stacks) = (
                self.graph.shift_left_by(index, shift),
                self.graph.table(size, |lane| lane as u64 * stride),
            );
            (index, shift) = (self.graph.add(offsets, stacks), 0);
        }
        Ok(self.located(
            &opened,
            origin,
            (Layout::Indexed(1 << shift), Some(index)),
            lanes,
            guard,
        ))
    }

    /// A lane's address, to find the window by. The first lane's is the cheapest to get, and even
    /// if that lane is inactive it tends to point into the same array.
    fn some_address(&mut self, address: Value) -> Value {
        let (exec, cheapest) = (self.exec(), self.possible_lanes().trailing_zeros() as usize);
        let active = self.graph.sample(exec).trailing_zeros() as usize;
        let [guess, real] = [cheapest, active].map(|lane| self.graph[address].sample.at(lane));
        let is_near = self
            .spaces
            .find(real)
            .is_some_and(|window| window.holds(guess, 16));
        if self.graph[exec].is_constant() || is_near && self.attempt.fixes_values() {
            return self.lane(address, cheapest);
        }
        let halves = [Graph::low, Graph::high].map(|half| half(&mut self.graph, address));
        let [low, high] = halves.map(|half| self.first_lane(half));
        self.graph.join(low, high)
    }

    fn locate_span(
        &mut self,
        span: Span,
        lanes: u64,
        bytes: usize,
        intent: Intent,
    ) -> Lowered<Located> {
        let mut opened = self.open(span.lowest(), bytes as u64, intent)?;
        let last = self.graph.with(Graph::sub, opened.last, span.extent);
        opened.fits = self.graph.at_most(opened.offset, last, true);
        let guard = self.require(opened.fits, opened.guard)?;
        let origin = self.graph.with(
            Graph::sub,
            opened.offset,
            (span.stride * span.lowest_lane()) as u64,
        );
        let stride = span.stride + self.workitem_stride(&opened.window) as i64;
        if lanes.is_power_of_two() {
            let only = self.graph.with(
                Graph::add,
                origin,
                (stride * i64::from(lanes.ilog2())) as u64,
            );
            return Ok(self.located(&opened, only, (Layout::Strided(0), None), lanes, guard));
        }
        Ok(self.located(
            &opened,
            origin,
            (Layout::Strided(stride as i32), None),
            lanes,
            guard,
        ))
    }

    /// Takes an address apart into a base, a dword index and a shift, if the sample fits that form.
    fn as_indexed(&mut self, address: Value, bytes: usize) -> Option<(Value, Value, u64)> {
        let (exec, graph) = (self.exec(), &self.graph);
        let (term, base) = graph
            .as_binary(Op::Add, address)
            .filter(|&(_, base)| graph[base].is_uniform())?;
        let shifted = graph.as_binary(Op::ShiftLeft, term);
        let (term, shift) = shifted.map_or(Some((term, 0)), |(term, by)| {
            Some((term, graph.as_constant(by)?))
        })?;
        let Op::Extend { .. } = graph[term].op else {
            return None;
        };
        let (index, origin) = (graph[term].args[0], graph.sample(base));
        let window = self
            .spaces
            .find(origin)
            .filter(|window| shift <= 3 && window.holds(origin, bytes as u32))?;
        let is_plain = |lane: usize| {
            graph[index].sample.at(lane) >> 31 == 0
                && window.holds(graph[address].sample.at(lane), bytes as u32)
        };
        crate::wave::Bits(graph.sample(exec))
            .all(is_plain)
            .then_some((base, index, shift))
    }

    /// The distance between lanes' stacks, which the unit is then compiled for.
    fn workitem_stride(&mut self, window: &Window) -> u64 {
        let stride = window.workitem_stride.into();
        if stride != 0 {
            let offset = offset_of!(Group, spaces.stack.workitem_stride);
            let field = self.graph.field(Record::Group, offset, Size::Dword, stride);
            self.fix(field, Claim::Values);
        }
        stride
    }

    fn located(
        &mut self,
        opened: &Opened,
        origin: Value,
        (layout, index): (Layout, Option<Value>),
        lanes: u64,
        guard: Option<usize>,
    ) -> Located {
        let graph = &mut self.graph;
        let first = graph.field(
            Record::Wave,
            offset_of!(Wave, first_workitem),
            Size::Dword,
            self.wave.first_workitem.into(),
        );
        let first = graph.extend(first, false);
        let stacks_before = graph.with(Graph::mul, first, opened.window.workitem_stride.into());
        let host = graph.add(opened.host, stacks_before);
        let mut at_origin = |start: Value| {
            // A constant goes last, where it becomes a displacement.
            let (variable, constant) = graph.split_constant(origin);
            let address = graph.add(start, variable);
            graph.with(Graph::add, address, constant)
        };
        let (host, marks) = (at_origin(host), opened.marks.map(at_origin));
        Located {
            host,
            marks,
            layout,
            index,
            lanes,
            guard,
            space: opened.window.space,
        }
    }

    fn load_piece(
        &mut self,
        located: Located,
        start: Value,
        (offset, bytes): (usize, u8),
        signed: bool,
    ) -> Value {
        let Located {
            layout,
            lanes,
            guard,
            ..
        } = located;
        let host = self.graph.with(Graph::add, start, offset as u64);
        let args: Vec<_> = [host].into_iter().chain(located.index).collect();
        // SAFETY: the guards that keep the lanes within the window hold in the sample.
        unsafe {
            self.graph.load(
                Load {
                    layout,
                    bytes,
                    signed: signed && bytes < 4,
                    lanes,
                    guard,
                },
                &args,
            )
        }
    }

    /// Gives each piece with its offset.
    fn load(
        &mut self,
        located: Located,
        bytes: usize,
        signed: bool,
    ) -> Lowered<Vec<(usize, Value)>> {
        self.require_written(located, bytes)?;
        Ok(pieces(bytes)
            .map(|piece| {
                (
                    piece.0,
                    self.load_piece(located, located.host, piece, signed),
                )
            })
            .collect())
    }

    fn require_written(&mut self, located: Located, bytes: usize) -> Lowered {
        let Some(marks) = located.marks else {
            return Ok(());
        };
        for piece in pieces(bytes) {
            let marks = self.load_piece(located, marks, piece, false);
            let are_written = self
                .graph
                .with(Graph::equal, marks, WRITTEN >> (64 - 8 * piece.1));
            self.require(are_written, None)?;
        }
        Ok(())
    }

    fn require_aligned(&mut self, address: Value, bytes: usize) -> Lowered {
        let terms = self
            .graph
            .as_binary(Op::Add, address)
            .map_or([address; 2], Into::into);
        for term in terms {
            let term = self
                .graph
                .as_ramp(term)
                .filter(|(_, stride)| stride % bytes as i64 == 0)
                .map_or(term, |(first, _)| first);
            let excess = self.graph.with(Graph::and, term, bytes as u64 - 1);
            let is_aligned = self.graph.with(Graph::equal, excess, 0);
            self.require(is_aligned, None)?;
        }
        Ok(())
    }

    fn store(
        &mut self,
        located: Located,
        start: Value,
        (offset, bytes): (usize, u8),
        data: Value,
        adds: bool,
    ) {
        let Located {
            layout,
            index,
            lanes,
            ..
        } = located;
        let (exec, graph) = (self.exec(), &mut self.graph);
        let host = graph.with(Graph::add, start, offset as u64);
        let mut store = Store {
            host,
            layout,
            index,
            bytes,
            data,
            lanes,
            adds,
        };
        if !graph[exec].is_constant() {
            // Inactive lanes write to a place of no consequence, which takes no branch.
            let addresses = match (layout, index) {
                (Layout::Indexed(scale), Some(index)) => {
                    let index = graph.resize(index, Size::Quad, false);
                    let offsets = graph.shift_left_by(index, scale.ilog2().into());
                    graph.add(offsets, host)
                }
                (Layout::Strided(stride), _) => graph.ramp(host, stride.into()),
                (Layout::Indexed(_), None) => unreachable!("an indexed access has an index"),
            };
            let sink = Op::FieldAddress(Record::Group, offset_of!(Group, scratch) + Scratch::SINK);
            let sink = graph.leaf(sink, Size::Quad, || Sample::Uniform(0));
            let (is_active, sinks) = (graph.expand(exec), graph.ramp(sink, 8));
            store.index = Some(graph.select(is_active, addresses, sinks));
            (store.host, store.layout) = (graph.like(host, 0), Layout::Indexed(1));
        }
        self.stores.push(store);
    }
}
