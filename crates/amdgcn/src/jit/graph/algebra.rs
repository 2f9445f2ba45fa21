//! Integer operations, with the simplifications that always hold.

use super::{Graph, Op, Size, Value};
use crate::machine::Vectors;

impl Graph {
    /// Lane `i` is `first + i * stride`.
    pub fn ramp(&mut self, first: Value, stride: i64) -> Value {
        match self[first].size.signed(stride as u64) {
            0 => first,
            stride => self.apply(Op::Ramp(stride), &[first]),
        }
    }

    /// The inverse of [`ramp`](Self::ramp).
    pub fn as_ramp(&mut self, value: Value) -> Option<(Value, i64)> {
        let node = &self[value];
        match node.op {
            _ if node.is_uniform() => Some((value, 0)),
            Op::Ramp(stride) => Some((node.args[0], stride)),
            Op::Table(_) => {
                let rise = |lane: usize| {
                    node.constant_at(lane)
                        .wrapping_sub(node.constant_at(lane - 1))
                };
                let stride = node.size.signed(rise(1));
                let is_even = (2..self.lanes).all(|lane| node.size.signed(rise(lane)) == stride);
                let first = node.constant_at(0);
                is_even.then(|| (self.like(value, first), stride))
            }
            _ => None,
        }
    }

    /// As [`as_ramp`](Self::as_ramp), for a value that is not uniform.
    pub fn as_slope(&mut self, value: Value) -> Option<(Value, i64)> {
        self.as_ramp(value).filter(|&(_, stride)| stride != 0)
    }

    /// Puts the operands of a commutative operation in order: vectors, scalars, constants.
    fn ordered(&self, a: Value, b: Value) -> (Value, Value) {
        let rank = |value: Value| (self[value].is_uniform(), self[value].is_constant(), value);
        if rank(a) <= rank(b) { (a, b) } else { (b, a) }
    }

    /// Swaps the operands of a commutative operation if the first is a scalar.
    pub fn scalar_last(&self, a: Value, b: Value) -> (Value, Value) {
        if self[a].is_uniform() { (b, a) } else { (a, b) }
    }

    /// Calls `operation` with a constant as its second operand.
    pub fn with(
        &mut self,
        operation: fn(&mut Self, Value, Value) -> Value,
        a: Value,
        bits: u64,
    ) -> Value {
        let b = self.like(a, bits);
        operation(self, a, b)
    }

    pub fn add(&mut self, a: Value, b: Value) -> Value {
        let (a, b) = self.ordered(a, b);
        if self.as_constant(b) == Some(0) {
            return a;
        }
        if let (Some((a, a_stride)), Some((b, b_stride))) = (self.as_slope(a), self.as_ramp(b)) {
            let first = self.add(a, b);
            return self.ramp(first, a_stride.wrapping_add(b_stride));
        }
        // Scalar terms are gathered, so that an address comes apart into a base and an index.
        if let Some((inner, term)) = self.as_binary(Op::Add, a)
            && self[term].is_uniform()
            && self[b].is_uniform()
            && (!self[inner].is_uniform() || self[term].is_constant() && self[b].is_constant())
        {
            let terms = self.add(term, b);
            return self.add(inner, terms);
        }
        self.apply(Op::Add, &[a, b])
    }

    /// A sum's other term and its constant one, which is 0 if it has none.
    pub fn split_constant(&self, value: Value) -> (Value, u64) {
        let terms = self.as_binary(Op::Add, value);
        let split =
            terms.and_then(|(variable, constant)| Some((variable, self.as_constant(constant)?)));
        split.unwrap_or((value, 0))
    }

    pub fn sub(&mut self, a: Value, b: Value) -> Value {
        if let Some(bits) = self.as_constant(b) {
            return self.with(Self::add, a, bits.wrapping_neg());
        }
        match (self.as_ramp(a), self.as_ramp(b)) {
            _ if a == b => self.like(a, 0),
            (Some((a, a_stride)), Some((b, b_stride))) if a_stride | b_stride != 0 => {
                let first = self.sub(a, b);
                self.ramp(first, a_stride.wrapping_sub(b_stride))
            }
            _ => self.apply(Op::Sub, &[a, b]),
        }
    }

    /// Of dwords, or of scalar quadwords.
    pub fn mul(&mut self, a: Value, b: Value) -> Value {
        let (a, b) = self.ordered(a, b);
        match (self.as_slope(a), self.as_constant(b)) {
            (_, Some(0)) => b,
            (_, Some(factor)) if factor.is_power_of_two() => {
                self.shift_left_by(a, factor.ilog2().into())
            }
            (Some((first, stride)), Some(factor)) => {
                let first = self.mul(first, b);
                self.ramp(first, stride.wrapping_mul(factor as i64))
            }
            _ => self.apply(Op::Mul, &[a, b]),
        }
    }

    pub fn mul_wide(&mut self, a: Value, b: Value, signed: bool) -> Value {
        let (a, b) = self.ordered(a, b);
        let is_shift = self
            .as_constant(b)
            .is_some_and(|b| b.is_power_of_two() && b < 1 << 31);
        if self[a].is_uniform() || is_shift {
            let (a, b) = (self.extend(a, signed), self.extend(b, signed));
            return self.mul(a, b);
        }
        self.node(Op::MulWide { signed }, Size::Quad, &[a, b])
    }

    pub fn and(&mut self, a: Value, b: Value) -> Value {
        let (a, b) = self.ordered(a, b);
        if self.is_subset(a, b) {
            return a;
        }
        if self.is_subset(b, a) {
            return b;
        }
        self.apply(Op::And, &[a, b])
    }

    pub fn or(&mut self, a: Value, b: Value) -> Value {
        let (a, b) = self.ordered(a, b);
        if self.is_subset(a, b) {
            return b;
        }
        if self.is_subset(b, a) {
            return a;
        }
        self.apply(Op::Or, &[a, b])
    }

    pub fn xor(&mut self, a: Value, b: Value) -> Value {
        let (a, b) = self.ordered(a, b);
        let is_inversion = self.as_constant(b) == Some(self[b].size.ones());
        match (self.as_binary(Op::Xor, a), self.as_slope(a)) {
            _ if self.as_constant(b) == Some(0) => a,
            _ if a == b => self.like(a, 0),
            (Some((inner, flipped)), _) if flipped == b => inner,
            (_, Some(_)) if is_inversion => self.sub(b, a),
            _ => self.apply(Op::Xor, &[a, b]),
        }
    }

    /// XOR with a constant, which for most operands is 0.
    #[inline]
    pub fn flipped(&mut self, a: Value, bits: u64) -> Value {
        match self.as_constant(a) {
            _ if bits == 0 => a,
            Some(own) => self.like(a, own ^ bits),
            None => self.with(Self::xor, a, bits),
        }
    }

    pub fn not(&mut self, a: Value) -> Value {
        self.with(Self::xor, a, u64::MAX)
    }

    pub fn as_not(&self, value: Value) -> Option<Value> {
        let (inner, flipped) = self.as_binary(Op::Xor, value)?;
        (self.as_constant(flipped) == Some(self[value].size.ones())).then_some(inner)
    }

    /// Whether every bit of `a` is known to be one of `b`.
    pub fn is_subset(&self, a: Value, b: Value) -> bool {
        self.is_subset_within(a, b, 5)
    }

    fn is_subset_within(&self, a: Value, b: Value, depth: u32) -> bool {
        let (possible, certain) = (self[a].possible, self.as_constant(b).unwrap_or(0));
        if a == b || possible & !certain == 0 {
            return true;
        }
        let within = |a, b| depth > 0 && self.is_subset_within(a, b, depth - 1);
        self.as_binary(Op::And, a)
            .is_some_and(|(x, y)| within(x, b) || within(y, b))
            || self
                .as_binary(Op::Or, b)
                .is_some_and(|(x, y)| within(a, x) || within(a, y))
            || [Op::Or, Op::Xor]
                .into_iter()
                .filter_map(|op| self.as_binary(op, a))
                .any(|(x, y)| within(x, b) && within(y, b))
    }

    /// The dword `amount`, modulo the bits of `a` and at its size.
    fn shift_amount(&mut self, a: Value, amount: Value) -> Value {
        let amount = self.with(Self::and, amount, self[a].size.bits() - 1);
        self.resize(amount, self[a].size, false)
    }

    pub fn shift_left(&mut self, a: Value, amount: Value) -> Value {
        let by = self.shift_amount(a, amount);
        match (self.as_slope(a), self.as_constant(by)) {
            (_, Some(0)) => a,
            (Some((first, stride)), Some(bits)) => {
                let first = self.shift_left(first, amount);
                self.ramp(first, stride << bits)
            }
            _ => self.apply(Op::ShiftLeft, &[a, by]),
        }
    }

    pub fn shift_right(&mut self, a: Value, amount: Value, signed: bool) -> Value {
        let (by, size) = (self.shift_amount(a, amount), self[a].size);
        let signed = signed && self[a].possible & size.sign() != 0;
        if self.as_constant(by) == Some(0) {
            return a;
        }
        let is_scalar = self[a].is_uniform() && self[by].is_uniform();
        if signed && size == Size::Quad && !is_scalar && self.vectors == Vectors::Avx2 {
            // AVX2 has no such shift.
            let sign = self.like(a, size.sign());
            let [shifted, sign] = [a, sign].map(|value| self.shift_right(value, amount, false));
            let flipped = self.xor(shifted, sign);
            return self.sub(flipped, sign);
        }
        self.apply(Op::ShiftRight { signed }, &[a, by])
    }

    pub fn shift_left_by(&mut self, a: Value, bits: u64) -> Value {
        let amount = self.constant(Size::Dword, bits);
        self.shift_left(a, amount)
    }

    pub fn shift_right_by(&mut self, a: Value, bits: u64, signed: bool) -> Value {
        let amount = self.constant(Size::Dword, bits);
        self.shift_right(a, amount, signed)
    }

    pub fn equal(&mut self, a: Value, b: Value) -> Value {
        let ((a, b), size) = (self.ordered(a, b), self[a].size);
        let Some(wanted) = self.as_constant(b) else {
            return if a == b {
                self.like(a, u64::MAX)
            } else {
                self.apply(Op::Equal, &[a, b])
            };
        };
        // A boolean that was made into a flag or a mask is tested as itself.
        let (tested, if_true) = match self.as_binary(Op::And, a) {
            Some((tested, bits)) if !self[a].is_boolean => (tested, self.as_constant(bits)),
            _ => (a, Some(size.ones())),
        };
        match if_true {
            _ if wanted & !self[a].possible != 0 => self.like(a, 0),
            Some(_) if self[tested].is_boolean && wanted == 0 => self.not(tested),
            Some(bits) if self[tested].is_boolean && wanted == bits => tested,
            _ => self.apply(Op::Equal, &[a, b]),
        }
    }

    pub fn less(&mut self, a: Value, b: Value, signed: bool) -> Value {
        let signed = signed && (self[a].possible | self[b].possible) & self[a].size.sign() != 0;
        match self.as_constant(b) {
            _ if a == b => self.like(a, 0),
            Some(0) if !signed => self.like(a, 0),
            Some(bound) if !signed && self[a].possible < bound => self.like(a, u64::MAX),
            _ => self.apply(Op::Less { signed }, &[a, b]),
        }
    }

    pub fn at_most(&mut self, a: Value, b: Value, signed: bool) -> Value {
        let above = self.less(b, a, signed);
        self.not(above)
    }

    /// Whether an index is from 0 to `greatest`, which is not negative.
    pub fn is_within(&mut self, index: Value, greatest: Value) -> Value {
        if self.vectors == Vectors::Avx512 {
            return self.at_most(index, greatest, false);
        }
        // AVX2 compares only signed numbers.
        let (spare, minus_one) = (self.sub(greatest, index), self.like(index, u64::MAX));
        let signs = self.or(spare, index);
        self.less(minus_one, signs, true)
    }

    /// `condition` is a boolean of either size.
    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        if let Some(opposite) = self.as_not(condition) {
            return self.select(opposite, if_false, if_true);
        }
        let size = self[if_true].size;
        let condition = self.resize(condition, size, true);
        let arms = [if_true, if_false].map(|arm| self.as_constant(arm));
        match (
            self.as_constant(condition),
            self.as_slope(if_true),
            self.as_slope(if_false),
        ) {
            (Some(0), ..) => if_false,
            (Some(_), ..) => if_true,
            _ if if_true == if_false => if_true,
            _ if arms[0].is_some() && arms[1] == Some(0) => self.and(condition, if_true),
            (_, Some((a, stride)), Some((b, other)))
                if stride == other && self[condition].is_uniform() =>
            {
                let first = self.select(condition, a, b);
                self.ramp(first, stride)
            }
            _ => self.apply(Op::Select, &[condition, if_true, if_false]),
        }
    }
}
