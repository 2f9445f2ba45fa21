//! Operations on f32 and f64. Those with special cases are compiled for ordinary operands, behind a
//! guard.

use super::{Lowered, Recorder, Refusal};
use crate::isa::{Binary as B, Predicate as P, Ternary as T, Type, Unary as U, VectorOp};
use crate::jit::graph::{FloatOp, Graph, Op, Rounding, Size, Value};
use crate::machine::Vectors;
use crate::step::alu::number::Float;
use crate::step::alu::series::SHIFTER;
use crate::step::alu::{Formula, divide, two_over_pi_segment};

impl Graph {
    pub(super) fn number<F: Float>(&mut self, value: f64) -> Value {
        self.constant(Size::holding(size_of::<F>()), F::round(value).bits())
    }

    pub(super) fn test<F: Float>(&mut self, predicate: P, a: Value, b: f64) -> Value {
        let b = self.number::<F>(b);
        self.float(FloatOp::Compare(predicate), &[a, b])
    }

    fn magnitude<F: Float>(&mut self, a: Value) -> Value {
        self.with(Self::and, a, !F::SIGN)
    }

    /// Whether the magnitude is that of a zero or a denormal.
    fn is_tiny<F: Float>(&mut self, a: Value) -> Value {
        let exponent = self.with(Self::and, a, (F::TOP_EXPONENT as u64) << F::FRACTION_BITS);
        self.with(Self::equal, exponent, 0)
    }

    fn flushed<F: Float>(&mut self, a: Value) -> Value {
        let (is_tiny, sign) = (self.is_tiny::<F>(a), self.with(Self::and, a, F::SIGN));
        self.select(is_tiny, sign, a)
    }

    /// The biased exponent as a dword, left in its place. Gives its first bit too.
    fn exponent_field<F: Float>(&mut self, a: Value) -> (Value, u64) {
        let top = if self[a].size == Size::Quad {
            self.high(a)
        } else {
            a
        };
        let at = u64::from(F::FRACTION_BITS % 32);
        (
            self.with(Self::and, top, (F::TOP_EXPONENT as u64) << at),
            at,
        )
    }

    /// A dword boolean: whether the unbiased exponent is from `least` to `most`.
    fn has_exponent_in<F: Float>(&mut self, a: Value, least: i32, most: i32) -> Value {
        let (field, at) = self.exponent_field::<F>(a);
        self.is_in_range(
            field,
            i64::from(F::BIAS + least) << at,
            i64::from(F::BIAS + most) << at,
        )
    }

    /// Of a dword, in one signed comparison.
    fn is_in_range(&mut self, a: Value, least: i64, most: i64) -> Value {
        let bottom = i64::from(i32::MIN);
        let moved = self.with(Self::add, a, (bottom - least) as u64);
        let bound = self.like(a, (bottom + most - least + 1) as u64);
        self.less(moved, bound, true)
    }

    /// A boolean under which a value is a NaN, because one was chosen for it a few products ago.
    fn nan_choice<F: Float>(&self, a: Value, depth: u32) -> Option<Value> {
        let args = &self[a].args;
        match self[a].op {
            Op::Select => {
                let chosen = F::from_bits(self.as_constant(args[1])?);
                chosen.wide().is_nan().then_some(args[0])
            }
            Op::Float(FloatOp::Mul | FloatOp::Fma) if depth != 0 => args
                .iter()
                .find_map(|&arg| self.nan_choice::<F>(arg, depth - 1)),
            _ => None,
        }
    }

    fn is_moderate<F: Float>(&mut self, a: Value) -> Value {
        let reach = divide::moderate_exponent::<F>();
        self.has_exponent_in::<F>(a, -reach, reach)
    }

    fn is_in_classes<F: Float>(&mut self, a: Value, classes: u64) -> Option<Value> {
        let mut result = match classes & 3 {
            0 => self.like(a, 0),
            3 => self.float(FloatOp::Compare(P::Unordered), &[a, a]),
            _ => return None,
        };
        let (least, normal) = (F::from_bits(1).wide(), F::power_of_two(1 - F::BIAS).wide());
        let greatest = F::from_bits(F::round(f64::INFINITY).bits() - 1).wide();
        let greatest_denormal = normal - least;
        // Zeros, denormals, normals and infinities.
        let ranges = [
            (0.0, 0.0),
            (least, greatest_denormal),
            (normal, greatest),
            (f64::INFINITY, f64::INFINITY),
        ];
        for (rank, (from, to)) in ranges.into_iter().enumerate() {
            let tested = match (
                classes >> (6 + rank) & 1 != 0,
                classes >> (5 - rank) & 1 != 0,
            ) {
                (false, false) => continue,
                (true, true) if rank == 0 => a,
                (true, true) => self.magnitude::<F>(a),
                (is_positive, _) if rank == 0 => {
                    let is_member =
                        self.with(Self::equal, a, if is_positive { 0 } else { F::SIGN });
                    result = self.or(result, is_member);
                    continue;
                }
                (true, false) => a,
                (false, true) => self.with(Self::xor, a, F::SIGN),
            };
            let is_member = if from == to {
                self.test::<F>(P::Eq, tested, from)
            } else {
                let (above, below) = (
                    self.test::<F>(P::Ge, tested, from),
                    self.test::<F>(P::Le, tested, to),
                );
                self.and(above, below)
            };
            result = self.or(result, is_member);
        }
        Some(result)
    }
}

impl Recorder<'_> {
    /// Gives the result, and the boolean for the lane mask if there is one.
    pub(super) fn float<F: Float>(
        &mut self,
        formula: Formula,
        [a, b, c, d]: [Value; 4],
    ) -> Lowered<(Value, Value)> {
        let value = match formula {
            Formula::Vector(VectorOp::Unary(op, _)) => self.float_unary::<F>(op, a)?,
            Formula::Vector(VectorOp::Binary(op, _)) => self.float_binary::<F>(op, a, b)?,
            Formula::Vector(VectorOp::Ternary(op, _)) => self.float_ternary::<F>(op, [a, b, c])?,
            // Those are compiled behind a guard against NaNs, which are all that differs.
            Formula::Vector(VectorOp::Extremum(extremum, _, ty)) => {
                return self.float::<F>(Formula::Vector(extremum.ordinary(ty)), [a, b, c, d]);
            }
            Formula::Vector(VectorOp::Compare(predicate, _)) => {
                self.graph.float(FloatOp::Compare(predicate), &[a, b])
            }
            Formula::Vector(VectorOp::Class(_)) => {
                let classes = self.pin_scalar(b)?;
                self.graph
                    .is_in_classes::<F>(a, classes)
                    .ok_or(Refusal::Interpret)?
            }
            Formula::Vector(VectorOp::DivScale(_)) => {
                let (is_zero, nan) = (
                    self.expect_plain_division::<F>(b, c)?,
                    self.graph.number::<F>(f64::NAN),
                );
                return Ok((self.graph.select(is_zero, nan, a), is_zero));
            }
            Formula::Vector(VectorOp::DivFmas(_)) => {
                // A zero numerator asks for scaling too, of a quotient that is a NaN by now.
                let is_nan = (self.graph.nan_choice::<F>(c, 3))
                    .unwrap_or_else(|| self.graph.float(FloatOp::Compare(P::Unordered), &[c, c]));
                let is_implied = self.graph.resize(is_nan, Size::Dword, true) == d;
                let is_unscaled = self.graph.not(d);
                let is_unscaled = self.graph.resize(is_unscaled, self.graph[c].size, true);
                let is_plain = self.graph.or(is_unscaled, is_nan);
                if !is_implied {
                    self.expect(is_plain)?;
                }
                self.graph.float(FloatOp::Fma, &[a, b, c])
            }
            Formula::Clamp => {
                let [zero, one] = [0.0, 1.0].map(|end| self.graph.number::<F>(end));
                let raised = self.graph.float(FloatOp::Greater, &[a, zero]);
                self.graph.float(FloatOp::Lesser, &[raised, one])
            }
            Formula::Flush => {
                let kept = self.graph.and(b, c);
                if self.pin_scalar(kept)? == 0 {
                    self.graph.flushed::<F>(a)
                } else {
                    a
                }
            }
            _ => return Err(Refusal::Interpret),
        };
        Ok((value, value))
    }

    /// Guards that a division needs no scaling. Gives whether its numerator is zero.
    fn expect_plain_division<F: Float>(
        &mut self,
        denominator: Value,
        numerator: Value,
    ) -> Lowered<Value> {
        let graph = &mut self.graph;
        let is_zero = graph.test::<F>(P::Eq, numerator, 0.0);
        let [plain_denominator, is_moderate] =
            [denominator, numerator].map(|a| graph.is_moderate::<F>(a));
        let is_exempt = graph.resize(is_zero, Size::Dword, true);
        let plain_numerator = graph.or(is_moderate, is_exempt);
        self.expect(plain_denominator)?;
        self.expect(plain_numerator)?;
        Ok(is_zero)
    }

    fn float_unary<F: Float>(&mut self, op: U, a: Value) -> Lowered<Value> {
        let graph = &mut self.graph;
        Ok(match op {
            U::Trunc => graph.float(FloatOp::Round(Rounding::TowardZero), &[a]),
            U::Ceil => graph.float(FloatOp::Round(Rounding::Up), &[a]),
            U::Floor => graph.float(FloatOp::Round(Rounding::Down), &[a]),
            U::RoundEven => graph.float(FloatOp::Round(Rounding::Nearest), &[a]),
            U::Fract => {
                let whole = graph.float(FloatOp::Round(Rounding::Down), &[a]);
                let fraction = graph.float(FloatOp::Sub, &[a, whole]);
                let is_one = graph.test::<F>(P::Eq, fraction, 1.0);
                graph.add(fraction, is_one)
            }
            U::Reciprocal | U::ReciprocalSqrt | U::Sqrt => {
                // Neither an integer nor its reciprocal is a denormal.
                let is_integer = matches!(graph[a].op, Op::Float(FloatOp::FromInteger { .. }));
                let flushes = size_of::<F>() == 4 && !is_integer;
                let mut value = if flushes { graph.flushed::<F>(a) } else { a };
                if op != U::Reciprocal {
                    value = graph.float(FloatOp::Sqrt, &[value]);
                }
                if op != U::Sqrt {
                    let one = graph.number::<F>(1.0);
                    value = graph.float(FloatOp::Div, &[one, value]);
                }
                if flushes && op == U::Reciprocal {
                    graph.flushed::<F>(value)
                } else {
                    value
                }
            }
            U::Exp2 | U::Log2 if size_of::<F>() == 4 => {
                let function = if op == U::Exp2 {
                    Graph::exp2
                } else {
                    Graph::log2
                };
                let flushed = graph.flushed::<F>(a);
                let value = function(graph, flushed);
                graph.flushed::<F>(value)
            }
            U::FrexpMantissa | U::FrexpExponent => {
                let is_normal = graph.has_exponent_in::<F>(a, 1 - F::BIAS, F::BIAS);
                let is_zero = graph.test::<F>(P::Eq, a, 0.0);
                let (for_normal, for_zero) = if op == U::FrexpMantissa {
                    let rest = graph.with(
                        Graph::and,
                        a,
                        !((F::TOP_EXPONENT as u64) << F::FRACTION_BITS),
                    );
                    (graph.with(Graph::or, rest, F::power_of_two(-1).bits()), a)
                } else {
                    let (field, at) = graph.exponent_field::<F>(a);
                    let biased = graph.shift_right_by(field, at, false);
                    (
                        graph.with(Graph::sub, biased, F::BIAS as u64 - 1),
                        graph.like(biased, 0),
                    )
                };
                let result = graph.select(is_zero, for_zero, for_normal);
                let is_zero = graph.resize(is_zero, Size::Dword, true);
                let is_plain = graph.or(is_normal, is_zero);
                self.expect(is_plain)?;
                result
            }
            _ => return Err(Refusal::Interpret),
        })
    }

    fn float_binary<F: Float>(&mut self, op: B, a: Value, b: Value) -> Lowered<Value> {
        let graph = &mut self.graph;
        let (result, is_plain) = match op {
            B::Add => return Ok(graph.float(FloatOp::Add, &[a, b])),
            B::Sub => return Ok(graph.float(FloatOp::Sub, &[a, b])),
            B::Mul => return Ok(graph.float(FloatOp::Mul, &[a, b])),
            B::Min | B::Max => {
                // Taking it both ways round settles zeros of different signs.
                let pick = if op == B::Min {
                    FloatOp::Lesser
                } else {
                    FloatOp::Greater
                };
                let [x, y] = [[a, b], [b, a]].map(|args| graph.float(pick, &args));
                let result = if op == B::Min {
                    graph.or(x, y)
                } else {
                    graph.and(x, y)
                };
                (
                    if a == b { a } else { result },
                    graph.float(FloatOp::Compare(P::Ordered), &[a, b]),
                )
            }
            B::TrigPreop => {
                // Below 2^55, the segments of 2/pi do not depend on the number.
                let is_plain = graph.has_exponent_in::<F>(a, -F::BIAS, 54);
                let segment = two_over_pi_segment(1.0, self.pin_scalar(b)? as u32);
                (self.graph.number::<F>(segment), is_plain)
            }
            B::Ldexp => {
                let biased = graph.with(Graph::add, b, F::BIAS as u64);
                let mut power = graph.shift_left_by(biased, (F::FRACTION_BITS % 32).into());
                if size_of::<F>() == 8 {
                    let zero = graph.like(power, 0);
                    power = graph.join(zero, power);
                }
                let in_range = graph.is_in_range(b, (1 - F::BIAS).into(), F::BIAS.into());
                (graph.float(FloatOp::Mul, &[a, power]), in_range)
            }
            _ => return Err(Refusal::Interpret),
        };
        self.expect(is_plain)?;
        Ok(result)
    }

    fn float_ternary<F: Float>(&mut self, op: T, [a, b, c]: [Value; 3]) -> Lowered<Value> {
        let [first, second] = match op {
            T::Fma => return Ok(self.graph.float(FloatOp::Fma, &[a, b, c])),
            T::MulAdd => {
                let graph = &mut self.graph;
                let [a, b, c] = [a, b, c].map(|value| graph.flushed::<F>(value));
                let product = graph.float(FloatOp::Mul, &[a, b]);
                let product = graph.flushed::<F>(product);
                let sum = graph.float(FloatOp::Add, &[product, c]);
                return Ok(graph.flushed::<F>(sum));
            }
            T::DivFixup => return self.fix_up::<F>([a, b, c]),
            T::Min3 => [B::Min, B::Min],
            T::Max3 => [B::Max, B::Max],
            T::MinMax => [B::Min, B::Max],
            T::MaxMin => [B::Max, B::Min],
            T::Median => {
                let [lesser, greater] = [B::Min, B::Max].map(|op| self.float_binary::<F>(op, a, b));
                return self.float_ternary::<F>(T::MinMax, [greater?, c, lesser?]);
            }
            _ => return Err(Refusal::Interpret),
        };
        let inner = self.float_binary::<F>(first, a, b)?;
        self.float_binary::<F>(second, inner, c)
    }

    /// What the instructions that compilers emit for a division give before the last, if they need no scaling.
    fn iterated_quotient<F: Float>(
        &mut self,
        denominator: Value,
        numerator: Value,
        is_zero: Value,
    ) -> Lowered<Value> {
        let nan = self.graph.number::<F>(f64::NAN);
        let [d, n] =
            [denominator, numerator].map(|operand| self.graph.select(is_zero, nan, operand));
        let mut reciprocal = self.float_unary::<F>(U::Reciprocal, d)?;
        let graph = &mut self.graph;
        let (negated, one) = (graph.with(Graph::xor, d, F::SIGN), graph.number::<F>(1.0));
        // One round of Newton's method for `wanted / d`.
        let refine = |graph: &mut Graph, estimate: Value, wanted: Value, reciprocal: Value| {
            let rest = graph.float(FloatOp::Fma, &[negated, estimate, wanted]);
            graph.float(FloatOp::Fma, &[rest, reciprocal, estimate])
        };
        let rounds = if size_of::<F>() == 8 { [2, 1] } else { [1, 2] };
        for _ in 0..rounds[0] {
            reciprocal = refine(graph, reciprocal, one, reciprocal);
        }
        let first = graph.float(FloatOp::Mul, &[n, reciprocal]);
        Ok((0..rounds[1]).fold(first, |quotient, _| refine(graph, quotient, n, reciprocal)))
    }

    fn fix_up<F: Float>(
        &mut self,
        [quotient, denominator, numerator]: [Value; 3],
    ) -> Lowered<Value> {
        let is_zero = self.expect_plain_division::<F>(denominator, numerator)?;
        // From a correctly rounded reciprocal, as ours is, the iteration gives the correctly rounded quotient.
        if quotient == self.iterated_quotient::<F>(denominator, numerator, is_zero)? {
            return Ok(self.graph.float(FloatOp::Div, &[numerator, denominator]));
        }
        let graph = &mut self.graph;
        let (magnitude, zero) = (graph.magnitude::<F>(quotient), graph.like(quotient, 0));
        let infinity = graph.number::<F>(f64::INFINITY);
        // A NaN means that the iteration overflowed.
        let magnitude = graph.float(FloatOp::Lesser, &[magnitude, infinity]);
        let magnitude = graph.select(is_zero, zero, magnitude);
        let signs = graph.xor(denominator, numerator);
        let sign = graph.with(Graph::and, signs, F::SIGN);
        Ok(graph.or(magnitude, sign))
    }

    pub(super) fn convert(&mut self, to: Type, from: Type, a: Value) -> Lowered<Value> {
        use Type::*;
        let graph = &mut self.graph;
        let has_unsigned = graph.vectors == Vectors::Avx512;
        Ok(match (to, from) {
            (F32, F64) => graph.node(Op::Float(FloatOp::Convert), Size::Dword, &[a]),
            (F64, F32) => graph.node(Op::Float(FloatOp::Convert), Size::Quad, &[a]),
            (F32, I32 | U32) if from == I32 || graph[a].possible >> 31 == 0 => {
                graph.float(FloatOp::FromInteger { signed: true }, &[a])
            }
            (F32, U32) if has_unsigned => graph.float(FloatOp::FromInteger { signed: false }, &[a]),
            (U32, F32) if has_unsigned => {
                let zero = graph.like(a, 0);
                let raised = graph.float(FloatOp::Greater, &[a, zero]);
                graph.float(FloatOp::ToInteger { signed: false }, &[raised])
            }
            (I32, F32) => {
                let whole = graph.float(FloatOp::ToInteger { signed: true }, &[a]);
                let is_above = graph.test::<f32>(P::Ge, a, -f64::from(i32::MIN));
                let is_number = graph.float(FloatOp::Compare(P::Ordered), &[a, a]);
                let saturated = graph.xor(whole, is_above);
                graph.and(saturated, is_number)
            }
            (F64, U32 | I32) => {
                let bias = if from == I32 { 1 << 31 } else { 0 };
                let (low, high) = (
                    graph.with(Graph::xor, a, bias),
                    graph.like(a, SHIFTER.to_bits() >> 32),
                );
                let (shifted, origin) = (
                    graph.join(low, high),
                    graph.number::<f64>(SHIFTER + bias as f64),
                );
                graph.float(FloatOp::Sub, &[shifted, origin])
            }
            (U32 | I32, F64) => {
                let ends = if to == U32 {
                    [0.0, u32::MAX.into()]
                } else {
                    [i32::MIN.into(), i32::MAX.into()]
                };
                let [least, most, shifter] =
                    [ends[0], ends[1], SHIFTER].map(|value| graph.number::<f64>(value));
                let mut value = graph.float(FloatOp::Round(Rounding::TowardZero), &[a]);
                if to == I32 {
                    let is_number = graph.float(FloatOp::Compare(P::Ordered), &[a, a]);
                    value = graph.and(value, is_number);
                }
                for (op, operand) in [
                    (FloatOp::Greater, least),
                    (FloatOp::Lesser, most),
                    (FloatOp::Add, shifter),
                ] {
                    value = graph.float(op, &[value, operand]);
                }
                graph.low(value)
            }
            (F32, U32) | (U32, F32) => {
                let exact = self.convert(F64, from, a)?;
                self.convert(to, F64, exact)?
            }
            _ => return Err(Refusal::Interpret),
        })
    }
}
