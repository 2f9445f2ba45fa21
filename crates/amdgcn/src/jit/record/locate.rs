//! Finds the host addresses of an access: its window through an inline cache, with guards that its lanes
//! stay inside.

use std::mem::offset_of;

use super::overlap::Extent;
use super::ramps::RampRange;
use super::{Lowered, Recorder, Refusal};
use crate::jit::Frame;
use crate::jit::graph::{Graph, Layout, Op, Record, Size, Value};
use crate::jit::trace::Claim;
use crate::machine::Bits;
use crate::machine::memory::{InlineCache, InlineCaches, Purpose, Space, Window, can_combine};

/// The most bytes by which an access may follow another whose guards it shares.
const MAX_DISTANCE: u64 = 1 << 12;

#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    Read,
    Write,
    Add,
}

/// A window, as the compiled code finds it in an inline cache.
#[derive(Clone, Copy)]
struct Opened {
    window: Window,
    /// Of the address that was looked up.
    offset: Value,
    len: Value,
    host: Value,
    shadow: Option<Value>,
    guard: Option<usize>,
}

/// Where the lanes are in a window.
#[derive(Clone, Copy)]
enum Shape {
    /// Within this many bytes after the address that was looked up.
    Ramp(u64),
    /// At `origin + (index << shift)`, which is valid in inactive lanes too.
    Indexed {
        origin: Value,
        index: Value,
        shift: u64,
    },
}

/// An access's window and guards, which those to the bytes after it can share, as for the fields of a structure.
#[derive(Clone, Copy)]
pub struct Reach {
    /// The address less its constant term, the active lanes and the intent.
    key: (Value, Value, Intent),
    constant: u64,
    /// How many the guards cover, from each lane's address.
    bytes: u64,
    opened: Opened,
    shape: Shape,
    guards: [usize; 2],
    located: Located,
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
    /// Absent for the stack, and for additions, which may be held back.
    pub extent: Option<Extent>,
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
            _ => Purpose::of(&window, intent != Intent::Read).ok_or(Refusal::Interpret)?,
        };
        let cache = InlineCache::new(purpose, self.knowledge.accesses);
        self.knowledge.accesses += 1;
        let (graph, samples) = (&mut self.graph, InlineCaches::entry_for(&window));
        let [start, len, host, shadow] = std::array::from_fn(|field| {
            let offset =
                offset_of!(Frame, interpreter.memory.inline_caches) + cache.offsets()[field];
            graph.field(Record::Frame, offset, Size::Quad, samples[field])
        });
        let offset = graph.sub(address, start);
        let is_inside = graph.less(offset, len, false);
        Ok(Opened {
            window,
            offset,
            len,
            host,
            shadow: (purpose == Purpose::Read { is_valid: false }).then_some(shadow),
            guard: self.guard(is_inside, Claim::Window(cache, address), None),
        })
    }

    /// The conditions, the second of which needs the first, under which this many bytes fit in each lane.
    fn bounds(&mut self, opened: &Opened, shape: Shape, bytes: u64) -> [Value; 2] {
        let graph = &mut self.graph;
        // Lengths are far below 2^63, and the offset is within the window.
        let mut fits = |offset: Value, bytes: u64| {
            let end = graph.with(Graph::add, offset, bytes);
            (end, graph.at_most(end, opened.len, false))
        };
        let (index, shift, (end, fits)) = match shape {
            Shape::Ramp(extent) => return [fits(opened.offset, extent + bytes).1; 2],
            Shape::Indexed {
                origin,
                index,
                shift,
            } => (index, shift, fits(origin, bytes)),
        };
        let room = graph.sub(opened.len, end);
        let mut greatest = graph.shift_right_by(room, shift, false);
        if graph[index].size == Size::Dword {
            let most = graph.like(room, Size::Dword.sign() - 1);
            let is_roomy = graph.less(most, greatest, false);
            let limited = graph.select(is_roomy, most, greatest);
            greatest = graph.low(limited);
        }
        [fits, graph.is_within(index, greatest)]
    }

    /// An address as the sum of a constant and the rest.
    fn split_address(&mut self, address: Value) -> (Value, u64) {
        let graph = &mut self.graph;
        let scalar = match (graph.as_ramp(address), graph.as_binary(Op::Add, address)) {
            (Some((first, _)), _) => first,
            (_, Some((_, term))) if graph[term].is_uniform() => term,
            _ => return (address, 0),
        };
        let constant = (graph.as_constant(scalar)).unwrap_or(graph.split_constant(scalar).1);
        (graph.with(Graph::sub, address, constant), constant)
    }

    /// Locates an access through an earlier one, whose guards then cover both.
    fn extend_reach(&mut self, number: usize, distance: u64, bytes: u64) -> Option<Located> {
        let reach = self.reaches[number];
        if distance + bytes > reach.bytes {
            let conditions = self.bounds(&reach.opened, reach.shape, distance + bytes);
            self.tighten(&reach.guards, &conditions).ok()?;
            self.reaches[number].bytes = distance + bytes;
        }
        let mut moved = |host: Value| self.graph.with(Graph::add, host, distance);
        let located = Located {
            host: moved(reach.located.host),
            shadow: reach.located.shadow.map(moved),
            ..reach.located
        };
        Some(self.with_extent(located, &reach, distance, bytes))
    }

    fn with_extent(
        &mut self,
        located: Located,
        reach: &Reach,
        distance: u64,
        bytes: u64,
    ) -> Located {
        let (
            graph,
            Opened {
                host, offset, len, ..
            },
        ) = (&mut self.graph, reach.opened);
        let extent = match reach.shape {
            Shape::Ramp(extent) => {
                let lowest = graph.add(host, offset);
                Extent {
                    start: graph.with(Graph::add, lowest, distance),
                    len: graph.like(len, extent + bytes),
                }
            }
            Shape::Indexed { .. } => Extent { start: host, len },
        };
        let extent = (reach.key.2 != Intent::Add).then_some(extent);
        Located { extent, ..located }
    }

    pub(super) fn locate(
        &mut self,
        address: Value,
        lanes: u64,
        bytes: usize,
        intent: Intent,
    ) -> Lowered<Located> {
        let ((variable, constant), bytes) = (self.split_address(address), bytes as u64);
        let active = match self.graph.as_ramp(address) {
            Some(_) => self.graph.mask(lanes),
            None => self.exec(),
        };
        let key = (variable, active, intent);
        for number in (0..self.reaches.len()).filter(|_| intent != Intent::Add) {
            let distance = constant.wrapping_sub(self.reaches[number].constant);
            if self.reaches[number].key == key
                && distance < MAX_DISTANCE
                && let Some(located) = self.extend_reach(number, distance, bytes)
            {
                return Ok(located);
            }
        }
        let range = self.range_in(address, lanes).filter(|range| {
            let lowest = self.graph.sample(range.lowest());
            let fits = |window: Window| window.holds(lowest, (range.extent + bytes) as u32);
            range.stride == 0 || self.memory.find(lowest).is_some_and(fits)
        });
        let (opened, shape) = match range {
            Some(range) => (
                self.open(range.lowest(), bytes, intent)?,
                Shape::Ramp(range.extent),
            ),
            None => self.open_scattered(address, bytes, intent)?,
        };
        let [fits, in_bounds] = self.bounds(&opened, shape, bytes);
        let first = self.require_everywhere(fits, opened.guard)?;
        let guard = match fits == in_bounds {
            true => first,
            false => self.require_everywhere(in_bounds, first)?,
        };
        let located = self.located(&opened, shape, range, lanes, guard);
        let reach = Reach {
            key,
            constant,
            bytes,
            opened,
            shape,
            guards: [first, guard].map(|guard| guard.expect("a window's length is not constant")),
            located,
        };
        // A ramp that leaves its window in inactive lanes is located by the active ones.
        let is_reusable = range.is_some() || active == self.exec();
        self.reaches.extend(is_reusable.then_some(reach));
        Ok(self.with_extent(located, &reach, 0, bytes))
    }

    fn open_scattered(
        &mut self,
        address: Value,
        bytes: u64,
        intent: Intent,
    ) -> Lowered<(Opened, Shape)> {
        let (opened, origin, index, shift) = match self.as_indexed(address, bytes as usize) {
            Some((base, index, shift)) => {
                let opened = self.open(base, bytes, intent)?;
                (opened, opened.offset, index, shift)
            }
            None => {
                let first = self.some_address(address);
                let opened = self.open(first, bytes, intent)?;
                let to_offsets = self.graph.sub(opened.offset, first);
                let offsets = self.graph.add(address, to_offsets);
                (opened, self.graph.like(first, 0), offsets, 0)
            }
        };
        let (exec, graph) = (self.exec(), &mut self.graph);
        let (is_active, zero) = (graph.expand(exec), graph.like(index, 0));
        let index = graph.select(is_active, index, zero);
        Ok((
            opened,
            Shape::Indexed {
                origin,
                index,
                shift,
            },
        ))
    }

    /// An address by which to find the window: the cheapest to get that the sample shows to be in it.
    fn some_address(&mut self, address: Value) -> Value {
        let (exec, lane) = (self.exec(), self.first_active_lane());
        let active = self.graph.at(address, self.graph.sample(lane) as usize);
        let window = self
            .memory
            .find(active)
            .filter(|_| self.attempt.fixes_values());
        let is_near = |guess: u64| window.is_some_and(|window| window.holds(guess, 1));
        if let Some((_, base)) = self.graph.as_binary(Op::Add, address)
            && !self.graph[base].needs_lanes
            && is_near(self.graph.sample(base))
        {
            return base;
        }
        if !self.graph[exec].needs_lanes
            && let Some(first) = self.cheap_lane(address, lane)
        {
            return first;
        }
        // Even if the first lane is inactive, it tends to point into the same array.
        let cheapest = self.possible_lanes().trailing_zeros() as usize;
        match is_near(self.graph.at(address, cheapest)) {
            true => self.lane(address, cheapest),
            false => self.lane_at(address, lane),
        }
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
            graph.at(index, lane) >> 31 == 0 && window.holds(graph.at(address, lane), bytes as u32)
        };
        Bits(graph.sample(exec))
            .all(is_plain)
            .then_some((base, index, shift))
    }

    fn located(
        &mut self,
        opened: &Opened,
        shape: Shape,
        range: Option<RampRange>,
        lanes: u64,
        guard: Option<usize>,
    ) -> Located {
        let graph = &mut self.graph;
        let (origin, layout, index) = match (shape, range) {
            (
                Shape::Indexed {
                    origin,
                    index,
                    shift,
                },
                _,
            ) => (origin, Layout::Indexed(1 << shift), Some(index)),
            (_, Some(range)) if !lanes.is_power_of_two() => {
                let below = (range.stride * range.lowest_lane()) as u64;
                let origin = graph.with(Graph::sub, opened.offset, below);
                (origin, Layout::Strided(range.stride as i32), None)
            }
            _ => (opened.offset, Layout::Strided(0), None),
        };
        let mut at_origin = |start: Value| {
            // A constant goes last, where it becomes a displacement.
            let (variable, constant) = graph.split_constant(origin);
            let address = graph.add(start, variable);
            graph.with(Graph::add, address, constant)
        };
        Located {
            host: at_origin(opened.host),
            shadow: opened.shadow.map(at_origin),
            layout,
            index,
            lanes,
            guard,
            space: opened.window.space,
            extent: None,
        }
    }
}
