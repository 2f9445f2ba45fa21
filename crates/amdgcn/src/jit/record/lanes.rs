//! Single lanes of values, as scalars.

use super::Recorder;
use crate::jit::context::row_offset;
use crate::jit::graph::{Graph, Layout, Load, Op, Record, Size, Value};
use crate::jit::trace::Claim;
use crate::machine::Bits;

/// The most operations that are repeated on scalars, on any way from a lane to the registers.
const MAX_DEPTH: u32 = 6;

impl Recorder<'_> {
    /// Lane 0 if none is active.
    pub(super) fn first_active_lane(&mut self) -> Value {
        let exec = self.exec();
        let count = self.trailing_zeros(exec);
        (self.graph).with(Graph::and, count, self.graph.lanes as u64 - 1)
    }

    /// The scalar in one lane of a value.
    pub(super) fn lane(&mut self, value: Value, lane: usize) -> Value {
        let (only, number) = (
            self.graph.mask(1 << lane),
            self.graph.constant(Size::Dword, lane as u64),
        );
        let value = self.graph.within(value, only);
        let node = &self.graph[value];
        match node.op {
            _ if node.is_uniform() => value,
            op @ (Op::Low | Op::High) => {
                let whole = self.lane(node.args[0], lane);
                let half = if op == Op::Low {
                    Graph::low
                } else {
                    Graph::high
                };
                half(&mut self.graph, whole)
            }
            Op::Select if self.graph[node.args[0]].is_constant() => {
                let is_first = self.graph.at(node.args[0], lane) != 0;
                self.lane(node.args[if is_first { 1 } else { 2 }], lane)
            }
            Op::Permute if self.graph[node.args[1]].is_constant() => {
                self.lane(node.args[0], self.graph.at(node.args[1], lane) as usize)
            }
            _ => (self.cheap_lane(value, number))
                .unwrap_or_else(|| self.graph.apply(Op::Lane, &[value, number])),
        }
    }

    /// As [`lane`](Self::lane), for the lane that a scalar names.
    pub(super) fn lane_at(&mut self, value: Value, lane: Value) -> Value {
        let lane = (self.graph).with(Graph::and, lane, self.graph.lanes as u64 - 1);
        match self.graph.as_constant(lane) {
            Some(lane) => self.lane(value, lane as usize),
            None => (self.cheap_lane(value, lane))
                .unwrap_or_else(|| self.graph.apply(Op::Lane, &[value, lane])),
        }
    }

    /// A lane of a value, if a few scalar operations give it. The lane's number is in range.
    pub(super) fn cheap_lane(&mut self, value: Value, lane: Value) -> Option<Value> {
        self.lane_within(value, lane, MAX_DEPTH)
    }

    fn lane_within(&mut self, mut value: Value, lane: Value, depth: u32) -> Option<Value> {
        let (size, graph) = (self.graph[value].size, &mut self.graph);
        let fixed = graph.as_constant(lane).map(|lane| lane as usize);
        if let Some(lane) = fixed {
            let only = graph.mask(1 << lane);
            value = graph.within(value, only);
        }
        if let Some((first, stride)) = graph.as_ramp(value) {
            let lane = graph.resize(lane, size, false);
            let rise = graph.with(Graph::mul, lane, stride as u64);
            return Some(graph.add(first, rise));
        }
        let (op, args) = (graph[value].op, graph[value].args.clone());
        match (op, fixed) {
            (Op::Undefined, _) => Some(graph.like(value, 0)),
            (Op::Table(_), Some(lane)) => Some(graph.like(value, graph.at(value, lane))),
            (Op::Row(reg), Some(lane)) => {
                let (row, dword) = graph.vectors.position(size, lane);
                let offset = row_offset(reg.plus(row)) + 4 * dword;
                Some(graph.field(Record::Wave, offset, size, graph.at(value, lane)))
            }
            (Op::Row(_), None) => Some(graph.apply(Op::Lane, &[value, lane])),
            (Op::Merge(mask), _) if !graph[mask].needs_lanes => {
                let [new, old] =
                    [1, 2].map(|arm| self.lane_within(args[arm], lane, depth.checked_sub(1)?));
                let own = self.extract(mask, lane, 1, false);
                let is_new = self.is_set(own);
                Some(self.graph.select(is_new, new?, old?))
            }
            (Op::Load(load), _) if load.is_private => {
                let lane = graph.extend(lane, false);
                let distance = graph.shift_left_by(lane, 2);
                let (host, layout) = (graph.add(args[0], distance), Layout::Strided(0));
                // SAFETY: the load of a slot reads all the wave's lanes, and this is one of them.
                Some(unsafe { graph.load(Load { layout, ..load }, &[host]) })
            }
            (
                Op::Add
                | Op::Sub
                | Op::Mul
                | Op::MulWide { .. }
                | Op::And
                | Op::Or
                | Op::Xor
                | Op::ShiftLeft
                | Op::ShiftRight { .. }
                | Op::Low
                | Op::High
                | Op::Join
                | Op::Extend { .. },
                _,
            ) => {
                let a = self.lane_within(args[0], lane, depth.checked_sub(1)?)?;
                let b = match args.get(1) {
                    Some(&b) => self.lane_within(b, lane, depth - 1)?,
                    None => a,
                };
                let graph = &mut self.graph;
                Some(match op {
                    Op::Add => graph.add(a, b),
                    Op::MulWide { signed } => graph.mul_wide(a, b, signed),
                    Op::Low => graph.low(a),
                    Op::High => graph.high(a),
                    Op::Join => graph.join(a, b),
                    _ => graph.node(op, size, &[a, b][..args.len()]),
                })
            }
            _ => None,
        }
    }

    /// The stride with which a value rises through the sample's active lanes, if it rises evenly.
    fn sampled_stride(&self, value: Value, active: u64) -> Option<i64> {
        let (node, mut lanes) = (&self.graph[value], Bits(active));
        let first = lanes.next()?;
        let rise = |lane: usize| {
            node.size.signed(
                self.graph
                    .at(value, lane)
                    .wrapping_sub(self.graph.at(value, first)),
            )
        };
        let stride = lanes
            .next()
            .map_or(0, |second| rise(second) / (second - first) as i64);
        Bits(active)
            .all(|lane| rise(lane) == stride.wrapping_mul((lane - first) as i64))
            .then_some(stride)
    }

    /// Whether a trace that started here could guess that a value is a scalar, which this one cannot.
    pub(super) fn could_guess_later(&mut self, value: Value) -> bool {
        let exec = self.exec();
        let is_same = self.sampled_stride(value, self.graph.sample(exec)) == Some(0);
        self.length != 0
            && self.graph[exec].needs_lanes
            && !self.graph[value].is_uniform()
            && is_same
    }

    /// An address as a ramp, behind a guard, if it has always been one here. Values that have been through
    /// memory or divergent code have lost that form. On the stack, only a scalar is of use.
    pub(super) fn guess_ramp(&mut self, value: Value, is_on_stack: bool) -> Value {
        const LEAST_EVIDENCE: u32 = 3;
        let exec = self.exec();
        let active = self.graph.sample(exec);
        let lacks_evidence = !is_on_stack && active.count_ones() < LEAST_EVIDENCE;
        if lacks_evidence || self.graph[exec].needs_lanes || self.graph.as_ramp(value).is_some() {
            return value;
        }
        let stride =
            (self.sampled_stride(value, active)).filter(|&stride| stride == 0 || !is_on_stack);
        let (true, Some(stride)) = (self.guess(0, stride), stride) else {
            return value;
        };
        let lane = self.first_active_lane();
        let Some(start) = self.cheap_lane(value, lane) else {
            return value;
        };
        let graph = &mut self.graph;
        let lane = graph.resize(lane, graph[value].size, false);
        let rise = graph.with(Graph::mul, lane, stride as u64);
        let first = graph.sub(start, rise);
        let ramp = graph.ramp(first, stride);
        let is_same = graph.equal(value, ramp);
        let is_same = self.unless_inactive(is_same);
        self.guard(is_same, Claim::Guess, None);
        ramp
    }
}
