//! Integer operations that scalar and vector instructions share.

use super::Recorder;
use crate::isa::{Logic, Predicate, Type};
use crate::jit::graph::{Graph, Op, Size, Value};

/// The first half of a quadword sum or difference.
#[derive(Clone, Copy)]
pub struct Carry {
    operands: [Value; 2],
    result: Value,
    subtracts: bool,
}

impl Recorder<'_> {
    pub(super) fn logic(&mut self, logic: Logic, a: Value, b: Value) -> Value {
        use Logic::*;
        let a = if matches!(logic, NotAnd | NotOr) {
            self.graph.not(a)
        } else {
            a
        };
        let b = if matches!(logic, AndNot | OrNot) {
            self.graph.not(b)
        } else {
            b
        };
        let result = match logic {
            And | Nand | AndNot | NotAnd => self.bitwise(Graph::and, a, b),
            Or | Nor | OrNot | NotOr => self.bitwise(Graph::or, a, b),
            Xor | Xnor => self.bitwise(Graph::xor, a, b),
        };
        if matches!(logic, Nand | Nor | Xnor) {
            self.graph.not(result)
        } else {
            result
        }
    }

    pub(super) fn compare(
        &mut self,
        predicate: Predicate,
        a: Value,
        b: Value,
        signed: bool,
    ) -> Value {
        const ORDERED: u8 = Predicate::Ordered as u8;
        let outcomes = predicate as u8 & ORDERED;
        let is_inverted = outcomes.count_ones() > 1;
        let holds = match if is_inverted {
            outcomes ^ ORDERED
        } else {
            outcomes
        } {
            0 => self.graph.like(a, 0),
            only if only == Predicate::Lt as u8 => self.less(a, b, signed),
            only if only == Predicate::Gt as u8 => self.less(b, a, signed),
            _ => self.equal(a, b),
        };
        if is_inverted {
            self.graph.not(holds)
        } else {
            holds
        }
    }

    /// The lesser of two dwords, or the greater.
    pub(super) fn extreme(&mut self, a: Value, b: Value, signed: bool, is_max: bool) -> Value {
        if self.graph.as_ramp(a).is_some() && self.graph.as_ramp(b).is_some() {
            let less = self.less(a, b, signed);
            return if is_max {
                self.graph.select(less, b, a)
            } else {
                self.graph.select(less, a, b)
            };
        }
        self.graph.apply(
            if is_max {
                Op::Max { signed }
            } else {
                Op::Min { signed }
            },
            &[a, b],
        )
    }

    /// The sum or the difference, and the carry or the borrow.
    fn carrying(&mut self, [a, b]: [Value; 2], subtracts: bool) -> (Value, Value) {
        if subtracts {
            return (self.graph.sub(a, b), self.graph.less(a, b, false));
        }
        let sum = self.graph.add(a, b);
        let is_zero = self.graph.as_constant(a) == Some(0);
        (
            sum,
            self.graph.less(sum, if is_zero { b } else { a }, false),
        )
    }

    /// `a + b + carry`, or `a - b - carry`, and the carry out. Where the carry in is that of the low
    /// halves, this is recognised as one operation on quadwords.
    pub(super) fn with_carry(
        &mut self,
        [a, b]: [Value; 2],
        carry: Value,
        subtracts: bool,
    ) -> (Value, Value) {
        if let Some(&low) = self
            .carries
            .get(&carry)
            .filter(|low| low.subtracts == subtracts)
        {
            let [x, y] = low.operands;
            let swaps = !subtracts
                && self.affinity(x, b) + self.affinity(y, a)
                    > self.affinity(x, a) + self.affinity(y, b);
            let (a, b) = if swaps { (b, a) } else { (a, b) };
            let operands = [self.join(x, a), self.join(y, b)];
            let (whole, carry) = self.carrying(operands, subtracts);
            if self.graph.as_ramp(whole).is_some() {
                // Then both halves come from one scalar sum, and join to it again without a guard.
                let half = self.graph.low(whole);
                if half != low.result && !self.graph[low.result].is_constant() {
                    self.known.entry(low.result).or_insert(half);
                }
            }
            return (self.graph.high_beside(whole, low.result), carry);
        }
        // The upper half of a ramp stays one if nothing is added to it.
        if self.graph.as_constant(carry) == Some(0) && self.graph.as_constant(b) == Some(0) {
            return (a, b);
        }
        if !subtracts
            && self.graph.as_constant(carry) == Some(0)
            && self.graph.as_constant(a) == Some(0)
        {
            return (b, a);
        }
        let operands = [self.settle(a), self.settle(b)];
        let (result, carry_out) = self.carrying(operands, subtracts);
        if self.graph.as_constant(carry) == Some(0) {
            if !self.graph[carry_out].is_constant() {
                self.carries.insert(
                    carry_out,
                    Carry {
                        operands,
                        result,
                        subtracts,
                    },
                );
            }
            return (result, carry_out);
        }
        let one = self.graph.with(Graph::and, carry, 1);
        let (sum, late_carry) = self.carrying([result, one], subtracts);
        let carry_out = self.graph.or(carry_out, late_carry);
        if self.graph[sum].is_uniform() {
            return (sum, carry_out);
        }
        // The carry is -1 where it is set.
        let undo = if subtracts { Graph::add } else { Graph::sub };
        (undo(&mut self.graph, result, carry), carry_out)
    }

    /// How well two dwords go together as the halves of a quadword.
    fn affinity(&mut self, low: Value, high: Value) -> u32 {
        let whole = self.graph.join(low, high);
        let first = self
            .graph
            .as_ramp(low)
            .filter(|_| self.graph[high].is_uniform());
        match self.graph[whole].op {
            Op::Join => first.map_or(0, |(first, _)| {
                1 + u32::from(self.graph.rejoin(first, high).is_some())
            }),
            Op::Extend { signed: false } => 1,
            _ => 2,
        }
    }

    /// `width` bits from bit `offset`, extended.
    pub(super) fn extract(&mut self, a: Value, offset: Value, width: u64, signed: bool) -> Value {
        let (shifted, bits) = (
            self.shift_right(a, offset, signed),
            self.graph[a].size.bits(),
        );
        match width {
            0 => self.graph.like(a, 0),
            _ if width >= bits => shifted,
            _ if signed => {
                let raised = self.graph.shift_left_by(shifted, bits - width);
                self.graph.shift_right_by(raised, bits - width, true)
            }
            _ => {
                let mask = self.graph.like(a, (1 << width) - 1);
                self.bitwise(Graph::and, shifted, mask)
            }
        }
    }

    /// Extends the low `width` bits.
    pub(super) fn narrow(&mut self, a: Value, width: u64, signed: bool) -> Value {
        let zero = self.graph.constant(Size::Dword, 0);
        self.extract(a, zero, width, signed)
    }

    /// As a dword.
    pub(super) fn count_ones(&mut self, mut a: Value) -> Value {
        let graph = &mut self.graph;
        if graph[a].is_uniform() {
            let count = graph.apply(Op::CountOnes, &[a]);
            return graph.resize(count, Size::Dword, false);
        }
        for (width, fields) in [(1, u64::MAX / 3), (2, u64::MAX / 5), (4, u64::MAX / 17)] {
            let shifted = graph.shift_right_by(a, width, false);
            let [even, odd] = [a, shifted].map(|bits| graph.with(Graph::and, bits, fields));
            a = graph.add(even, odd);
        }
        let totals = graph.with(Graph::mul, a, u64::MAX / 255);
        let count = graph.shift_right_by(totals, graph[a].size.bits() - 8, false);
        graph.resize(count, Size::Dword, false)
    }

    /// `count`, or -1 if `a` is zero.
    fn unless_zero(&mut self, a: Value, count: Value) -> Value {
        let is_zero = self.graph.with(Graph::equal, a, 0);
        let is_zero = self.graph.resize(is_zero, Size::Dword, true);
        self.graph.or(count, is_zero)
    }

    /// All its bits if `a` is zero.
    pub(super) fn trailing_zeros(&mut self, a: Value) -> Value {
        let (below, clear) = (self.graph.with(Graph::sub, a, 1), self.graph.not(a));
        let trailing = self.graph.and(below, clear);
        self.count_ones(trailing)
    }

    pub(super) fn count_trailing(&mut self, a: Value) -> Value {
        let count = self.trailing_zeros(a);
        self.unless_zero(a, count)
    }

    /// A sum or difference of integers of 16 or 32 bits, extended to dwords, that stops at the ends of their range.
    pub(super) fn saturating(&mut self, [a, b]: [Value; 2], ty: Type, subtracts: bool) -> Value {
        let signed = ty.is_signed_integer();
        let combine = if subtracts { Graph::sub } else { Graph::add };
        let (result, zero) = (combine(&mut self.graph, a, b), self.graph.like(a, 0));
        if ty.bits() == 16 {
            let ends = if signed {
                [-0x8000, 0x7fff]
            } else {
                [0, 0xffff]
            };
            let [least, most] = ends.map(|end: i64| self.graph.like(a, end as u64));
            let raised = self.extreme(result, least, true, true);
            return self.extreme(raised, most, true, false);
        }
        let (overflows, end) = if signed {
            let is_negative = self.graph.less(a, zero, true);
            let end = self.graph.with(Graph::xor, is_negative, i32::MAX as u64);
            (self.overflowing(a, b, subtracts).1, end)
        } else {
            let end = self.graph.like(a, if subtracts { 0 } else { u64::MAX });
            (self.carrying([a, b], subtracts).1, end)
        };
        self.graph.select(overflows, end, result)
    }

    /// How many leading bits are zero or, if `signed`, equal to the sign. -1 if all are.
    pub(super) fn count_leading(&mut self, mut a: Value, signed: bool) -> Value {
        let bits = self.graph[a].size.bits();
        if signed {
            let sign = self.graph.shift_right_by(a, bits - 1, true);
            a = self.graph.xor(a, sign);
        }
        let smeared = (0..bits.ilog2()).fold(a, |smeared, step| {
            let shifted = self.graph.shift_right_by(smeared, 1 << step, false);
            self.graph.or(smeared, shifted)
        });
        let leading = self.graph.not(smeared);
        let count = self.count_ones(leading);
        self.unless_zero(a, count)
    }
}
