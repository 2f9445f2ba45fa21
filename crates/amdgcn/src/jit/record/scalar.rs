//! Scalar arithmetic.

use super::{Lowered, Recorder, Refusal};
use crate::isa::{Logic, ScalarBinary as B, ScalarOp, ScalarUnary as U};
use crate::jit::graph::{Graph, Size, Value};
use crate::machine::Reg;
use crate::step::alu::{Computation, Formula, Width};

impl Recorder<'_> {
    pub(super) fn scalar(&mut self, computation: &Computation) -> Lowered {
        let (op, inputs) = (computation.op, computation.inputs);
        // What EXEC was does not matter much to an instruction that enables lanes again.
        let restores = matches!(
            computation.formula,
            Formula::Scalar(ScalarOp::Binary(B::Logic(Logic::Or), _))
        );
        if !restores && inputs.iter().any(|input| input.reg == Reg::EXEC) {
            self.expect_full_exec();
        }
        let sources: [Value; 4] = std::array::from_fn(|source| match op.sources[source] {
            Width::Absent => self.graph.constant(Size::Dword, 0),
            Width::Bit => {
                let scc = self.read_scalar(Reg::SCC);
                self.is_set(scc)
            }
            width => self.scalar_input(inputs[source], Size::holding(4 * width.dwords())),
        });
        let (value, flag) = match (self.fold(op, sources), computation.formula) {
            (Some(folded), _) => folded,
            (None, Formula::Scalar(formula)) => self.scalar_formula(formula, sources)?,
            // Floats, which the scalar unit computes as a lane would.
            (None, _) => self.vector_formula(computation, sources)?,
        };
        if op.result.dwords() != 0 {
            self.write_scalar(computation.dst, value);
        }
        if self.is_wanted(computation) {
            let flag = self.graph.resize(flag, Size::Dword, true);
            let scc = self.graph.with(Graph::and, flag, 1);
            self.write_scalar(Reg::SCC, scc);
        }
        Ok(())
    }

    pub(super) fn is_set(&mut self, value: Value) -> Value {
        let is_zero = self.graph.with(Graph::equal, value, 0);
        self.graph.not(is_zero)
    }

    /// Gives the result, and the boolean for SCC.
    fn scalar_formula(
        &mut self,
        formula: ScalarOp,
        [a, b, scc, _]: [Value; 4],
    ) -> Lowered<(Value, Value)> {
        let value = match formula {
            ScalarOp::Compare(predicate, ty) => {
                return Ok((a, self.compare(predicate, a, b, ty.is_signed_integer())));
            }
            ScalarOp::TestBit(wanted, _) => {
                let bit = self.extract(a, b, 1, false);
                return Ok((a, self.graph.with(Graph::equal, bit, wanted.into())));
            }
            ScalarOp::Unary(op, ty) => match op {
                U::Move => a,
                U::Not => self.graph.not(a),
                U::ReverseBits => self.reverse_bits(a),
                U::Abs => {
                    let zero = self.graph.like(a, 0);
                    let negated = self.graph.sub(zero, a);
                    self.extreme(a, negated, true, true)
                }
                U::CountBits(true) => self.count_ones(a),
                U::FindLowest(true) => self.count_trailing(a),
                U::CountLeading => self.count_leading(a, ty.is_signed_integer()),
                U::SignExtend(width) => self.narrow(a, width.into(), true),
                _ => return Err(Refusal::Interpret),
            },
            ScalarOp::Binary(op, ty) => {
                let signed = ty.is_signed_integer();
                match op {
                    B::Add | B::Sub if signed => return Ok(self.overflowing(a, b, op == B::Sub)),
                    // Without a carry in, `scc` is the constant zero.
                    B::Add | B::AddCarry => return Ok(self.with_carry([a, b], scc, false)),
                    B::Sub | B::SubBorrow => return Ok(self.with_carry([a, b], scc, true)),
                    B::Min | B::Max => {
                        let (lesser, greater) = if op == B::Min { (a, b) } else { (b, a) };
                        let takes_a = self.graph.less(lesser, greater, signed);
                        return Ok((self.graph.select(takes_a, a, b), takes_a));
                    }
                    B::WrappingAdd => self.graph.add(a, b),
                    B::WrappingSub => self.graph.sub(a, b),
                    B::Mul => self.graph.mul(a, b),
                    B::MulHigh => self.mul_high(a, b, signed),
                    B::Select => self.graph.select(scc, a, b),
                    B::Logic(logic) => self.logic(logic, a, b),
                    B::ShiftLeft => self.graph.shift_left(a, b),
                    B::ShiftRight => self.graph.shift_right(a, b, signed),
                    B::ExtractBits => {
                        let field = self.pin_scalar(b)?;
                        let offset = self.graph.like(b, field);
                        self.extract(a, offset, field >> 16 & 0x7f, signed)
                    }
                    B::SetBit(value) => {
                        let one = self.graph.like(a, 1);
                        let bit = self.graph.shift_left(one, b);
                        self.logic(if value { Logic::Or } else { Logic::AndNot }, a, bit)
                    }
                    B::ShiftAdd(amount) => {
                        let [a, b] = [a, b].map(|half| self.graph.extend(half, false));
                        let shifted = self.graph.shift_left_by(a, amount.into());
                        let exact = self.graph.add(shifted, b);
                        let excess = self.graph.high(exact);
                        return Ok((self.graph.low(exact), self.is_set(excess)));
                    }
                    _ => return Err(Refusal::Interpret),
                }
            }
            _ => return Err(Refusal::Interpret),
        };
        Ok((value, self.is_set(value)))
    }

    /// A signed sum or difference, and whether it overflows.
    pub(super) fn overflowing(&mut self, a: Value, b: Value, subtracts: bool) -> (Value, Value) {
        let graph = &mut self.graph;
        let (result, zero) = (
            if subtracts {
                graph.sub(a, b)
            } else {
                graph.add(a, b)
            },
            graph.like(a, 0),
        );
        let should_fall = if subtracts {
            graph.less(zero, b, true)
        } else {
            graph.less(b, zero, true)
        };
        let falls = graph.less(result, a, true);
        (result, graph.xor(should_fall, falls))
    }
}
