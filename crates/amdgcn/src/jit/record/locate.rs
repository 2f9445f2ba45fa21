//! Finds the host addresses of an access: its window through an inline cache, with guards that its lanes
//! stay inside.

use std::mem::offset_of;

use super::ramps::RampRange;
use super::{Lowered, Recorder, Refusal};
use crate::jit::Frame;
use crate::jit::graph::{Graph, Layout, Op, Record, Size, Value};
use crate::jit::trace::Claim;
use crate::machine::memory::{InlineCache, InlineCaches, Purpose, Space, Window, can_combine};
use crate::machine::{Bits, Wave};

#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    Read,
    Write,
    Add,
}

/// A window, as the compiled code finds it in an inline cache.
struct Opened {
    window: Window,
    /// Of the address that was looked up.
    offset: Value,
    /// The greatest offset at which the access fits, if there is one.
    last: Value,
    fits: Value,
    host: Value,
    shadow: Option<Value>,
    guard: Option<usize>,
}

/// The host addresses of an access.
#[derive(Clone, Copy)]
pub struct Located {
    pub host: Value,
    /// For a read of memory that may not be valid.
    pub shadow: Option<Value>,
    pub layout: Layout,
    pub index: Option<Value>,
    /// Those whose addresses are valid.
    pub lanes: u64,
    pub guard: Option<usize>,
    pub space: Space,
}

impl Recorder<'_> {
    /// Guards that an inline cache's window holds a scalar address.
    fn open(&mut self, address: Value, bytes: u64, intent: Intent) -> Lowered<Opened> {
        let sample = self.graph.sample(address);
        let window = self
            .memory
            .find(sample)
            .filter(|window| window.holds(sample, 1) && self.attempt.may_guard());
        let window = window
            .filter(|window| window.writable || intent == Intent::Read)
            .ok_or(Refusal::Interpret)?;
        let purpose = match (intent, window.space) {
            (Intent::Add, Space::Global) if can_combine(&window) => Purpose::Combine {
                pc: self.pc,
                size: bytes.min(8) as u32,
            },
            (Intent::Add, Space::Global) => return Err(Refusal::Interpret),
            _ => Purpose::of(&window, intent != Intent::Read),
        };
        if intent == Intent::Read && self.written.contains(&window.space) {
            return Err(Refusal::Split);
        }
        let cache = InlineCache::new(purpose, self.knowledge.accesses);
        self.knowledge.accesses += 1;
        let (graph, samples) = (&mut self.graph, InlineCaches::entry_for(&window));
        let [start, len, host, shadow] = std::array::from_fn(|field| {
            let offset =
                offset_of!(Frame, interpreter.memory.inline_caches) + cache.offsets()[field];
            graph.field(Record::Frame, offset, Size::Quad, samples[field])
        });
        let (offset, size) = (graph.sub(address, start), graph.like(address, bytes));
        let is_inside = graph.less(offset, len, false);
        // Lengths are far below 2^63, so this is negative if the window is too short.
        let last = graph.sub(len, size);
        let fits = graph.at_most(offset, last, true);
        let guard = self.guard(is_inside, Claim::Window(cache, address), None);
        Ok(Opened {
            window,
            offset,
            last,
            fits,
            host,
            shadow: (purpose == Purpose::Read { is_valid: false }).then_some(shadow),
            guard,
        })
    }

    pub(super) fn locate(
        &mut self,
        address: Value,
        lanes: u64,
        bytes: usize,
        intent: Intent,
    ) -> Lowered<Located> {
        if let Some(range) = self.range_in(address, lanes) {
            let lowest = self.graph.sample(range.lowest());
            let fits = |window: Window| window.holds(lowest, (range.extent + bytes as u64) as u32);
            if range.stride == 0 || self.memory.find(lowest).is_some_and(fits) {
                return self.locate_ramp(range, lanes, bytes, intent);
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
            .memory
            .find(real)
            .is_some_and(|window| window.holds(guess, 16));
        if self.graph[exec].is_constant() || is_near && self.attempt.fixes_values() {
            return self.lane(address, cheapest);
        }
        let halves = [Graph::low, Graph::high].map(|half| half(&mut self.graph, address));
        let [low, high] = halves.map(|half| self.first_lane(half));
        self.graph.join(low, high)
    }

    fn locate_ramp(
        &mut self,
        range: RampRange,
        lanes: u64,
        bytes: usize,
        intent: Intent,
    ) -> Lowered<Located> {
        let mut opened = self.open(range.lowest(), bytes as u64, intent)?;
        let last = self.graph.with(Graph::sub, opened.last, range.extent);
        opened.fits = self.graph.at_most(opened.offset, last, true);
        let guard = self.require(opened.fits, opened.guard)?;
        let origin = self.graph.with(
            Graph::sub,
            opened.offset,
            (range.stride * range.lowest_lane()) as u64,
        );
        let stride = range.stride + self.workitem_stride(&opened.window) as i64;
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
            .memory
            .find(origin)
            .filter(|window| shift <= 3 && window.holds(origin, bytes as u32))?;
        let is_plain = |lane: usize| {
            graph[index].sample.at(lane) >> 31 == 0
                && window.holds(graph[address].sample.at(lane), bytes as u32)
        };
        Bits(graph.sample(exec))
            .all(is_plain)
            .then_some((base, index, shift))
    }

    /// The distance between lanes' stacks, which the trace is then compiled for.
    fn workitem_stride(&mut self, window: &Window) -> u64 {
        let stride = window.workitem_stride.into();
        if stride != 0 {
            let offset = offset_of!(Frame, interpreter.memory.local.stack.workitem_stride);
            let field = self.graph.field(Record::Frame, offset, Size::Dword, stride);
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
        let (host, shadow) = (at_origin(host), opened.shadow.map(at_origin));
        Located {
            host,
            shadow,
            layout,
            index,
            lanes,
            guard,
            space: opened.window.space,
        }
    }
}
