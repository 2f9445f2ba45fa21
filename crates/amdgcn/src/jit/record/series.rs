//! `exp2` and `log2` of an f32, in the steps of [`series`](crate::step::alu::series).

use crate::isa::Predicate;
use crate::jit::graph::{FloatOp, Graph, Op, Size, Value};
use crate::step::alu::series::{EXP2_REACH, EXP2_TERMS, LEAST_MANTISSA, LOG2_TERMS, SHIFTER};

impl Graph {
    fn with_double(&mut self, op: FloatOp, a: Value, b: f64) -> Value {
        let b = self.number::<f64>(b);
        self.float(op, &[a, b])
    }

    fn converted(&mut self, a: Value, size: Size) -> Value {
        self.node(Op::Float(FloatOp::Convert), size, &[a])
    }

    fn polynomial(&mut self, terms: &[f64], x: Value) -> Value {
        let first = self.number::<f64>(terms[0]);
        terms[1..].iter().fold(first, |sum, &term| {
            let term = self.number::<f64>(term);
            self.float(FloatOp::Fma, &[sum, x, term])
        })
    }

    pub(super) fn exp2(&mut self, a: Value) -> Value {
        // With the number second, a NaN stays one.
        let [least, most] = [-EXP2_REACH, EXP2_REACH].map(|end| self.number::<f32>(end));
        let raised = self.float(FloatOp::Greater, &[least, a]);
        let clamped = self.float(FloatOp::Lesser, &[most, raised]);
        let x = self.converted(clamped, Size::Quad);
        let shifted = self.with_double(FloatOp::Add, x, SHIFTER);
        let exponent = self.shift_left_by(shifted, 52);
        let power = self.with(Self::add, exponent, 1f64.to_bits());
        let whole = self.with_double(FloatOp::Sub, shifted, SHIFTER);
        let fraction = self.float(FloatOp::Sub, &[x, whole]);
        let mantissa = self.polynomial(&EXP2_TERMS, fraction);
        let product = self.float(FloatOp::Mul, &[mantissa, power]);
        self.converted(product, Size::Dword)
    }

    /// `a` is no denormal.
    pub(super) fn log2(&mut self, a: Value) -> Value {
        let x = self.converted(a, Size::Quad);
        let above = self.with(Self::sub, x, LEAST_MANTISSA);
        let scale = self.with(Self::and, above, u64::MAX << 52);
        let mantissa = self.sub(x, scale);
        // The exponent, with its sign bit flipped so that it is not negative.
        let unsigned = self.with(Self::xor, above, 1 << 63);
        let biased = self.shift_right_by(unsigned, 52, false);
        let shifted = self.with(Self::or, biased, SHIFTER.to_bits());
        let exponent = self.with_double(FloatOp::Sub, shifted, SHIFTER + 2048.0);
        let [below, beyond] =
            [FloatOp::Sub, FloatOp::Add].map(|op| self.with_double(op, mantissa, 1.0));
        let s = self.float(FloatOp::Div, &[below, beyond]);
        let square = self.float(FloatOp::Mul, &[s, s]);
        let ratio = self.polynomial(&LOG2_TERMS, square);
        let sum = self.float(FloatOp::Fma, &[ratio, s, exponent]);
        let ordinary = self.converted(sum, Size::Dword);
        let cases = [
            (Predicate::Eq, 0.0, f64::NEG_INFINITY),
            (Predicate::Eq, f64::INFINITY, f64::INFINITY),
            (Predicate::NotGe, 0.0, -f64::NAN),
        ];
        cases
            .into_iter()
            .fold(ordinary, |result, (predicate, operand, special)| {
                let (is_special, special) = (
                    self.test::<f32>(predicate, a, operand),
                    self.number::<f32>(special),
                );
                self.select(is_special, special, result)
            })
    }
}
