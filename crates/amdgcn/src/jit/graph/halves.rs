//! Quadwords and their halves. Registers are dwords, but a value that is made and used as a
//! quadword is never taken apart.

use super::{Graph, Op, Size, Value};
use crate::machine::Vectors;

impl Graph {
    pub fn low(&mut self, whole: Value) -> Value {
        let node = &self[whole];
        match node.op {
            Op::Join | Op::Extend { .. } => node.args[0],
            Op::Field(record, offset) => {
                self.field(record, offset, Size::Dword, self.sample(whole))
            }
            Op::Ramp(stride) => {
                let first = self.low(node.args[0]);
                self.ramp(first, stride)
            }
            Op::Undefined => self.undefined(Size::Dword),
            _ => self.node(Op::Low, Size::Dword, &[whole]),
        }
    }

    pub fn high(&mut self, whole: Value) -> Value {
        let node = &self[whole];
        match node.op {
            Op::Join => node.args[1],
            Op::Extend { signed: true } => self.shift_right_by(node.args[0], 31, true),
            Op::Field(record, offset) => {
                self.field(record, offset + 4, Size::Dword, self.sample(whole) >> 32)
            }
            Op::Undefined => self.undefined(Size::Dword),
            _ => self.node(Op::High, Size::Dword, &[whole]),
        }
    }

    pub fn extend(&mut self, half: Value, signed: bool) -> Value {
        let signed = signed && self[half].possible & Size::Dword.sign() != 0;
        match self.as_unary(Op::Low, half) {
            Some(whole) if signed && self[whole].is_boolean => whole,
            Some(whole) if !signed && self[whole].possible >> 32 == 0 => whole,
            _ => self.node(Op::Extend { signed }, Size::Quad, &[half]),
        }
    }

    pub fn resize(&mut self, value: Value, size: Size, signed: bool) -> Value {
        match (self[value].size, size) {
            (Size::Dword, Size::Quad) => self.extend(value, signed),
            (Size::Quad, Size::Dword) => self.low(value),
            _ => value,
        }
    }

    /// The high half of a quadword whose `low` one has been computed already.
    pub fn high_beside(&mut self, whole: Value, low: Value) -> Value {
        let high = self.high(whole);
        if self[high].op == Op::High {
            self.wholes.insert((low, high), Some(whole));
        }
        high
    }

    pub fn join(&mut self, low: Value, high: Value) -> Value {
        if let Some(whole) = self.rejoin(low, high) {
            return whole;
        }
        let sign = self.as_binary(Op::ShiftRight { signed: true }, high);
        match sign.map(|(shifted, by)| (shifted, self.as_constant(by))) {
            Some(sign) if sign == (low, Some(31)) => self.extend(low, true),
            _ if self.as_constant(high) == Some(0) => self.extend(low, false),
            _ if low == high && self[low].is_boolean => self.extend(low, true),
            _ => self.node(Op::Join, Size::Quad, &[low, high]),
        }
    }

    /// The quadword of which these are the halves, if it is cheaper to compute than they are.
    pub fn rejoin(&mut self, low: Value, high: Value) -> Option<Value> {
        if let Some(&known) = self.wholes.get(&(low, high)) {
            return known;
        }
        let whole = self.find_whole(low, high);
        self.wholes.insert((low, high), whole);
        whole
    }

    fn find_whole(&mut self, low: Value, high: Value) -> Option<Value> {
        let (a, b) = (self[low].args.clone(), self[high].args.clone());
        match (self[low].op, self[high].op) {
            (_, Op::High) if self.low(b[0]) == low => Some(b[0]),
            (Op::Field(record, offset), next) if next == Op::Field(record, offset + 4) => {
                let sample = self.sample(low) | self.sample(high) << 32;
                Some(self.field(record, offset, Size::Quad, sample))
            }
            (op @ (Op::And | Op::Or | Op::Xor), other)
                if op == other && !self[low].is_uniform() =>
            {
                let mut wide = |at: usize| Some((self.rejoin(a[at], b[at])?, 1 - at));
                let (first, rest) = wide(0).or_else(|| wide(1))?;
                let second = match self.rejoin(a[rest], b[rest]) {
                    Some(second) => second,
                    None if self[a[rest]].is_uniform() && self[b[rest]].is_uniform() => {
                        self.join(a[rest], b[rest])
                    }
                    None => return None,
                };
                (!self[first].is_uniform() || !self[second].is_uniform())
                    .then(|| self.apply(op, &[first, second]))
            }
            (Op::Permute, Op::Permute) if a[1] == b[1] && self[a[1]].is_constant() => {
                let whole = self.rejoin(a[0], b[0])?;
                Some(self.apply(Op::Permute, &[whole, a[1]]))
            }
            (op @ (Op::Select | Op::Merge(_)), other) if op == other && a[0] == b[0] => {
                let arms = [1, 2].map(|arm| self.rejoin(a[arm], b[arm]));
                let is_wide = |arm: &Value| !self[*arm].is_uniform() || self[low].is_uniform();
                arms.iter().flatten().find(|arm| is_wide(arm))?;
                let [new, old] = [1, 2]
                    .map(|arm| arms[arm - 1].unwrap_or_else(|| self.join_arms(a[arm], b[arm])));
                let condition = self.extend(a[0], true);
                Some(self.apply(op, &[condition, new, old]))
            }
            (Op::Low | Op::Mul, Op::Low | Op::Add) if self.vectors == Vectors::Avx512 => {
                self.as_product(low, high)
            }
            _ => None,
        }
    }

    fn join_arms(&mut self, low: Value, high: Value) -> Value {
        match (self[low].op, self[high].op) {
            (Op::Undefined, Op::Undefined) => self.undefined(Size::Quad),
            _ => self.join(low, high),
        }
    }
}
