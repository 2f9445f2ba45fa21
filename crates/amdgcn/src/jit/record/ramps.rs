//! Operations that keep a ramp a ramp, or make it a scalar, provided that its lanes do not wrap.
//! That turns the index arithmetic of a whole wave into a few scalar instructions.

use super::Recorder;
use crate::jit::graph::{Graph, Op, Size, Value};
use crate::jit::trace::Claim;

/// Far beyond the strides of real indices, and too small to overflow over a wave.
const MAX_STRIDE: u64 = 1 << 24;

/// A ramp over the lanes from the first that can be active to the last.
#[derive(Clone, Copy)]
pub struct RampRange {
    pub stride: i64,
    first_lane: i64,
    pub start: Value,
    pub end: Value,
    /// The distance between those two.
    pub extent: u64,
}

impl RampRange {
    pub fn lowest(&self) -> Value {
        if self.stride < 0 {
            self.end
        } else {
            self.start
        }
    }

    /// The lane that has the lowest value.
    pub fn lowest_lane(&self) -> i64 {
        self.first_lane
            + if self.stride < 0 {
                self.extent as i64 / -self.stride
            } else {
                0
            }
    }
}

/// What a guard has shown of a range that does not wrap.
#[derive(PartialEq)]
enum Sign {
    NotNegative,
    Unknown,
}

impl Recorder<'_> {
    pub(super) fn range_in(&mut self, value: Value, lanes: u64) -> Option<RampRange> {
        let (first, stride) = self.graph.as_ramp(value)?;
        if lanes == 0 || stride.unsigned_abs() > MAX_STRIDE {
            return None;
        }
        let ends = [lanes.trailing_zeros(), lanes.ilog2()].map(i64::from);
        let [start, end] =
            ends.map(|lane| self.graph.with(Graph::add, first, (stride * lane) as u64));
        let extent = stride.unsigned_abs() * (ends[1] - ends[0]) as u64;
        Some(RampRange {
            stride,
            first_lane: ends[0],
            start,
            end,
            extent,
        })
    }

    fn range(&mut self, value: Value) -> Option<RampRange> {
        let lanes = self.possible_lanes();
        self.range_in(value, lanes)
    }

    /// The range of a value that is neither a scalar nor a constant.
    fn slope(&mut self, value: Value) -> Option<RampRange> {
        let node = &self.graph[value];
        (!node.is_uniform() && !node.is_constant())
            .then(|| self.range(value))
            .flatten()
            .filter(|range| range.extent != 0)
    }

    /// The ramp that has `start` where a range starts.
    fn ramp_from(&mut self, range: RampRange, start: Value, stride: i64) -> Value {
        let first = self.graph.with(
            Graph::sub,
            start,
            stride.wrapping_mul(range.first_lane) as u64,
        );
        self.graph.ramp(first, stride)
    }

    /// Guards that a range does not wrap, if it does not.
    fn steady(&mut self, range: RampRange, signed: bool) -> Option<Sign> {
        let (lowest, size) = (range.lowest(), self.graph[range.start].size);
        if range.stride == 0 {
            return Some(Sign::Unknown);
        }
        let mut stays_below = |limit: u64, signed: bool| {
            let bound = self.graph.like(lowest, limit.wrapping_sub(range.extent));
            self.graph.less(lowest, bound, signed)
        };
        // One guard serves signed and unsigned uses alike.
        let is_small = stays_below(size.sign(), false);
        let is_steady = stays_below(if signed { size.sign() } else { 0 }, signed);
        match self.graph.sample(is_small) != 0 {
            true => self.decide(is_small).then_some(Sign::NotNegative),
            false => self.decide(is_steady).then_some(Sign::Unknown),
        }
    }

    /// The scalar that a function gives in all lanes, if it never turns back and agrees at the ends.
    fn level(&mut self, [start, end]: [Value; 2]) -> Option<Value> {
        let agree = match self.graph[start].is_boolean && self.graph[end].is_boolean {
            true => {
                let differ = self.graph.xor(start, end);
                self.graph.not(differ)
            }
            false => self.graph.equal(start, end),
        };
        self.decide(agree).then_some(start)
    }

    /// Makes the upper half of a quadword ramp the scalar that it nearly always is.
    pub(super) fn settle_in(&mut self, value: Value, lanes: u64) -> Value {
        let mut settled = || {
            let whole = self.graph.as_unary(Op::High, value)?;
            let range = self
                .range_in(whole, lanes)
                .filter(|range| range.stride != 0)?;
            let low = self.graph.low(whole);
            let low = self.range_in(low, lanes)?;
            self.steady(low, false)?;
            Some(self.graph.high(range.start))
        };
        settled().unwrap_or(value)
    }

    pub(super) fn settle(&mut self, value: Value) -> Value {
        let lanes = self.possible_lanes();
        self.settle_in(value, lanes)
    }

    pub(super) fn join(&mut self, low: Value, high: Value) -> Value {
        if let Some(whole) = self.graph.rejoin(low, high) {
            return whole;
        }
        let (low, high) = (self.settle(low), self.settle(high));
        if self.graph[high].is_uniform()
            && let Some(range) = self.range(low).filter(|range| range.stride != 0)
            && self.steady(range, false).is_some()
        {
            let start = self.graph.join(range.start, high);
            return self.ramp_from(range, start, range.stride);
        }
        self.graph.join(low, high)
    }

    pub(super) fn extend(&mut self, half: Value, signed: bool) -> Value {
        if let Some(range) = self.slope(half)
            && let Some(sign) = self.steady(range, signed)
        {
            let start = self
                .graph
                .extend(range.start, signed && sign == Sign::Unknown);
            return self.ramp_from(range, start, range.stride);
        }
        self.graph.extend(half, signed)
    }

    pub(super) fn shift_left(&mut self, a: Value, amount: Value) -> Value {
        let wants_constant = self.graph[amount].is_uniform() && self.slope(a).is_some();
        let amount = wants_constant
            .then(|| self.pin(amount))
            .flatten()
            .unwrap_or(amount);
        self.graph.shift_left(a, amount)
    }

    /// A factor that scales a ramp is usually the size of a row, and does not change.
    fn steady_factor(&mut self, scaled: Value, factor: Value) -> Value {
        let is_variable = !self.graph[factor].is_constant() && !self.graph[factor].needs_lanes;
        if !is_variable
            || self.slope(scaled).is_none()
            || !self.guess(1, Some(self.graph.sample(factor) as i64))
        {
            return factor;
        }
        self.fix(factor, Claim::Guess)
    }

    pub(super) fn mul(&mut self, a: Value, b: Value) -> Value {
        let (a, b) = self.graph.scalar_last(a, b);
        let b = self.steady_factor(a, b);
        self.graph.mul(a, b)
    }

    pub(super) fn shift_right(&mut self, a: Value, amount: Value, signed: bool) -> Value {
        // This is how compilers extend an index and scale it at once.
        if let (Some((low, high)), Some(by @ 1..=32)) = (
            self.graph.as_binary(Op::Join, a),
            self.graph.as_constant(amount),
        ) && self.graph.as_constant(low) == Some(0)
        {
            let extended = self.extend(high, signed);
            return self.graph.shift_left_by(extended, 32 - by);
        }
        let mut simplified = || {
            let (range, bits) = (self.slope(a)?, self.graph[a].size.bits());
            let by = self.graph.as_constant(amount)? % bits;
            let keeps_slope = u64::from(range.stride.trailing_zeros()) >= by;
            if !keeps_slope && range.extent >> by != 0 {
                return None;
            }
            if self.steady(range, signed)? == Sign::NotNegative && by == bits - 1 {
                return Some(self.graph.like(a, 0));
            }
            let ends =
                [range.start, range.end].map(|end| self.graph.shift_right(end, amount, signed));
            match keeps_slope {
                true => Some(self.ramp_from(range, ends[0], range.stride >> by)),
                false => self.level(ends),
            }
        };
        simplified().unwrap_or_else(|| self.graph.shift_right(a, amount, signed))
    }

    pub(super) fn mul_wide(&mut self, a: Value, b: Value, signed: bool) -> Value {
        let (a, b) = self.graph.scalar_last(a, b);
        let b = self.steady_factor(a, b);
        if self.graph.as_constant(b).is_some() && self.slope(a).is_some() {
            let [a, b] = [a, b].map(|factor| self.extend(factor, signed));
            if self.graph.as_ramp(a).is_some() {
                return self.graph.mul(a, b);
            }
        }
        self.graph.mul_wide(a, b, signed)
    }

    /// The upper half of a product, which is how indices are divided.
    pub(super) fn mul_high(&mut self, a: Value, b: Value, signed: bool) -> Value {
        let (a, b) = self.graph.scalar_last(a, b);
        let high = |graph: &mut Graph, a: Value| {
            let product = graph.mul_wide(a, b, signed);
            graph.high(product)
        };
        let mut simplified = || {
            let range = self.slope(a).filter(|_| self.graph[b].is_uniform())?;
            let factor = self.graph.sample(b);
            let factor = if signed {
                Size::Dword.signed(factor).unsigned_abs()
            } else {
                factor
            };
            self.steady(range, signed)
                .filter(|_| (factor * range.extent) >> 32 == 0)?;
            let ends = [range.start, range.end].map(|end| high(&mut self.graph, end));
            self.level(ends)
        };
        simplified().unwrap_or_else(|| high(&mut self.graph, a))
    }

    fn ranges(&mut self, a: Value, b: Value) -> Option<[RampRange; 2]> {
        let is_slope = self.slope(a).is_some() || self.slope(b).is_some();
        is_slope
            .then(|| Some([self.range(a)?, self.range(b)?]))
            .flatten()
    }

    pub(super) fn less(&mut self, a: Value, b: Value, signed: bool) -> Value {
        let mut simplified = || {
            let [a, b] = self.ranges(a, b)?;
            self.steady(a, signed)?;
            self.steady(b, signed)?;
            let ends =
                [(a.start, b.start), (a.end, b.end)].map(|(a, b)| self.graph.less(a, b, signed));
            // The end at which `a` is highest against `b` speaks for the other, if it is less.
            let [weakest, strongest] = if a.stride > b.stride {
                [ends[1], ends[0]]
            } else {
                ends
            };
            let holds_in_all = self.graph.sample(weakest) != 0;
            let claim = if holds_in_all {
                weakest
            } else {
                self.graph.not(strongest)
            };
            let outcome = self
                .graph
                .like(claim, u64::from(holds_in_all).wrapping_neg());
            self.decide(claim).then_some(outcome)
        };
        simplified().unwrap_or_else(|| self.graph.less(a, b, signed))
    }

    pub(super) fn equal(&mut self, a: Value, b: Value) -> Value {
        let mut simplified = || {
            self.ranges(a, b)?;
            let difference = self.graph.sub(a, b);
            let range = self.range(difference)?;
            if range.stride == 0 {
                return Some(self.graph.with(Graph::equal, range.start, 0));
            }
            let below_lowest = self.graph.with(Graph::sub, range.lowest(), 1);
            let bound = self.graph.like(a, !range.extent);
            let misses_zero = self.graph.less(below_lowest, bound, false);
            self.decide(misses_zero).then(|| self.graph.like(a, 0))
        };
        simplified().unwrap_or_else(|| self.graph.equal(a, b))
    }

    /// AND, OR or XOR. A ramp survives if a scalar treats alike all the bits that change in it.
    pub(super) fn bitwise(
        &mut self,
        operation: fn(&mut Graph, Value, Value) -> Value,
        a: Value,
        b: Value,
    ) -> Value {
        let (a, b) = self.graph.scalar_last(a, b);
        let plain = operation(&mut self.graph, a, b);
        let mut simplified = || {
            let range = self.slope(a).filter(|_| self.graph[b].is_uniform())?;
            let bits = self.graph.sample(b);
            let alike = match self.graph[b].is_constant() {
                true => bits.trailing_zeros().max(bits.trailing_ones()),
                false => range.extent.ilog2() + 1,
            };
            let changing = u64::MAX >> (64 - alike.min(32));
            if self.graph.as_ramp(plain).is_some() || range.extent > changing {
                return None;
            }
            let offset = self.graph.with(Graph::and, range.lowest(), changing);
            let room = self.graph.like(a, changing - range.extent);
            let stays_within = self.graph.at_most(offset, room, false);
            let treatment = self.graph.with(Graph::and, b, changing);
            let treats_alike = self
                .graph
                .with(Graph::equal, treatment, (bits & 1) * changing);
            (self.decide(treats_alike) && self.decide(stays_within)).then_some(())?;
            let ends = [range.start, range.end].map(|end| operation(&mut self.graph, end, b));
            let [start, end] = ends.map(|end| self.graph.sample(end) as i64);
            // A ramp that exactly fills its bits, as a lane number does, is a constant.
            let is_lane_number =
                range.extent == changing && self.graph[ends[0]].possible <= changing;
            let first = if is_lane_number {
                self.graph.sampled(ends[0])
            } else {
                ends[0]
            };
            Some(self.ramp_from(range, first, (end - start).signum() * range.stride.abs()))
        };
        simplified().unwrap_or(plain)
    }
}
