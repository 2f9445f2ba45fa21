//! Vector arithmetic: operands, and the operations on integers.

use super::{Lowered, Recorder, Refusal};
use crate::isa::{Binary as B, Logic, Ternary as T, Type, Unary as U, VectorOp};
use crate::jit::graph::{Graph, Size, Value};
use crate::machine::Reg;
use crate::step::Input;
use crate::step::alu::{Computation, Formula, LaneOp, Width};

impl Recorder<'_> {
    pub(super) fn vector(&mut self, computation: &Computation) -> Lowered {
        self.settle_exec()?;
        let (op, exec) = (computation.op, self.exec());
        let mut flags = exec;
        if self.graph.as_constant(exec) != Some(0) {
            // These pass on the upper half of a ramp, for a later instruction to join it again.
            let keeps_halves = matches!(
                computation.formula,
                Formula::Vector(
                    VectorOp::Unary(U::Move, _) | VectorOp::AddCarry | VectorOp::SubBorrow
                )
            );
            let sources = std::array::from_fn(|source| {
                let value = self.vector_input(computation.inputs[source], op.sources[source]);
                if keeps_halves {
                    value
                } else {
                    self.settle(value)
                }
            });
            let (value, flag) = match self.fold(op, sources) {
                Some(folded) => folded,
                None => self.vector_formula(computation, sources)?,
            };
            if op.result.dwords() != 0 {
                self.write(computation.dst, value);
            }
            if self.is_wanted(computation) {
                flags = self.graph.bits(flag, exec);
            }
        }
        if op.has_flag {
            self.write_scalar(computation.flag, flags);
        }
        Ok(())
    }

    /// Whether an operation has a flag that may be read. A later step of the instruction may read any.
    pub(super) fn is_wanted(&self, computation: &Computation) -> bool {
        let is_live = |reg: Reg| self.live.in_any_lane(reg);
        computation.op.has_flag && (!self.is_last_step || computation.flag.run(2).any(is_live))
    }

    fn vector_input(&mut self, input: Input, width: Width) -> Value {
        let value = match width {
            Width::Absent => return self.graph.constant(Size::Dword, 0),
            Width::Bit => {
                let (mask, exec) = (self.read_mask(input), self.exec());
                return self.graph.expand_within(mask, exec);
            }
            Width::Word | Width::Dword => self.read(input.reg),
            Width::Pair => self.read_sized(input.reg, Size::Quad),
        };
        self.graph.flipped(value, input.constant)
    }

    /// The result and the flag, as the interpreter gives them, if all the sources are constant.
    pub(super) fn fold(&mut self, op: &LaneOp, sources: [Value; 4]) -> Option<(Value, Value)> {
        let graph = &mut self.graph;
        sources
            .iter()
            .all(|&source| graph[source].is_constant())
            .then_some(())?;
        let size = Size::holding(4 * op.result.dwords());
        let outcome = |lane| (op.apply)(sources.map(|source| graph.at(source, lane)));
        let boolean = |flag: bool| u64::from(flag).wrapping_neg();
        if sources.iter().all(|&source| graph[source].is_uniform()) {
            let outcome = outcome(0);
            return Some((
                graph.constant(size, outcome.value),
                graph.constant(Size::Dword, boolean(outcome.flag)),
            ));
        }
        let outcomes: Vec<_> = (0..graph.lanes).map(outcome).collect();
        Some((
            graph.table(size, |lane| outcomes[lane].value),
            graph.table(Size::Dword, |lane| boolean(outcomes[lane].flag)),
        ))
    }

    /// Gives the result, and the boolean for the lane mask if there is one.
    pub(super) fn vector_formula(
        &mut self,
        computation: &Computation,
        sources: [Value; 4],
    ) -> Lowered<(Value, Value)> {
        use VectorOp::*;
        let (op, [a, b, c, d]) = (computation.op, sources);
        let value = match computation.formula {
            // Integer division starts like this, and a divisor is often a size that never changes.
            Formula::Vector(Convert {
                to: Type::F32,
                from: Type::U32,
            }) => {
                let a = self.fix_until_it_changes(a);
                self.convert(Type::F32, Type::U32, a)?
            }
            Formula::Vector(Convert { to, from }) => self.convert(to, from, a)?,
            Formula::Vector(AddCarry) => return Ok(self.with_carry([a, b], c, false)),
            Formula::Vector(SubBorrow) => return Ok(self.with_carry([a, b], c, true)),
            Formula::Vector(Select(_)) => self.graph.select(c, b, a),
            Formula::Vector(MulAddWide(ty)) => {
                return Ok(self.mul_add_wide([a, b, c], ty.is_signed_integer()));
            }
            formula if op.is_float[0] => {
                return match op.sources[0] {
                    Width::Dword => self.float::<f32>(formula, sources),
                    Width::Pair => self.float::<f64>(formula, sources),
                    _ => Err(Refusal::Interpret),
                };
            }
            Formula::Vector(
                formula @ (Unary(_, ty) | Binary(_, ty) | Ternary(_, ty) | Compare(_, ty)),
            ) => {
                let (signed, mut sources) = (ty.is_signed_integer(), [a, b, c]);
                for (source, _) in sources
                    .iter_mut()
                    .zip(op.sources)
                    .filter(|(_, width)| *width == Width::Word)
                {
                    *source = self.narrow(*source, 16, signed);
                }
                if ty.bits() == 16 && matches!(formula, Binary(B::ShiftLeft | B::ShiftRight, _)) {
                    sources[1] = self.graph.with(Graph::and, b, 15);
                }
                let value = self.integer(formula, ty, sources)?;
                if op.result == Width::Word {
                    self.narrow(value, 16, false)
                } else {
                    value
                }
            }
            Formula::Saturating(Binary(kind @ (B::Add | B::Sub), ty)) if ty.bits() <= 32 => {
                let (bits, signed) = (ty.bits().into(), ty.is_signed_integer());
                let terms = [a, b].map(|term| self.narrow(term, bits, signed));
                let value = self.saturating(terms, ty, kind == B::Sub);
                self.narrow(value, bits, false)
            }
            Formula::Saturating(kind @ (AddCarry | SubBorrow)) => {
                let (value, carry) = self.with_carry([a, b], c, kind == SubBorrow);
                let end = self
                    .graph
                    .like(a, if kind == SubBorrow { 0 } else { u64::MAX });
                return Ok((self.graph.select(carry, end, value), carry));
            }
            Formula::ChangeSign => {
                let kept = self.graph.and(a, b);
                self.graph.xor(kept, c)
            }
            Formula::Insert => {
                let shifted = self.graph.shift_left(a, d);
                self.insert_bits(c, shifted, b)
            }
            _ => return Err(Refusal::Interpret),
        };
        Ok((value, value))
    }

    fn mul_add_wide(&mut self, [a, b, c]: [Value; 3], signed: bool) -> (Value, Value) {
        let product = self.mul_wide(a, b, signed);
        let graph = &mut self.graph;
        let sum = graph.add(product, c);
        let mut top_bit = graph.less(sum, c, false);
        for term in [product, c].into_iter().filter(|_| signed) {
            let zero = graph.like(term, 0);
            let is_negative = graph.less(term, zero, true);
            top_bit = graph.xor(top_bit, is_negative);
        }
        (sum, top_bit)
    }

    /// `a` where `mask` is set, and else `b`.
    pub(super) fn insert_bits(&mut self, mask: Value, a: Value, b: Value) -> Value {
        let (taken, kept) = (
            self.logic(Logic::And, mask, a),
            self.logic(Logic::NotAnd, mask, b),
        );
        self.graph.or(taken, kept)
    }

    /// Swaps the halves, then the halves of each half, and so on.
    pub(super) fn reverse_bits(&mut self, mut value: Value) -> Value {
        let graph = &mut self.graph;
        let levels = if graph[value].size == Size::Quad {
            6
        } else {
            5
        };
        for width in (0..levels).rev().map(|level| 1 << level) {
            let lower_halves = u64::MAX / ((1 << width) + 1);
            let lower = graph.with(Graph::and, value, lower_halves);
            let upper = graph.shift_right_by(value, width, false);
            let (raised, lowered) = (
                graph.shift_left_by(lower, width),
                graph.with(Graph::and, upper, lower_halves),
            );
            value = graph.or(raised, lowered);
        }
        value
    }

    /// The function of `sources` whose table has an entry for each choice of their bits.
    fn truth_table(&mut self, table: u8, sources: &[Value]) -> Value {
        let [first, ref rest @ ..] = *sources else {
            return self.graph.constant(
                Size::Dword,
                if table & 1 != 0 { u32::MAX.into() } else { 0 },
            );
        };
        let entries = 1 << rest.len();
        let all = (1 << entries) - 1;
        let (set, clear) = (table >> entries & all, table & all);
        let (logic, other) = match (set, clear) {
            _ if set == clear => return self.truth_table(set, rest),
            _ if set == clear ^ all => (Logic::Xor, clear),
            (0, _) => (Logic::NotAnd, clear),
            (_, 0) => (Logic::And, set),
            _ if set == all => (Logic::Or, clear),
            _ => {
                let [set, clear] = [set, clear].map(|half| self.truth_table(half, rest));
                return self.insert_bits(first, set, clear);
            }
        };
        let other = self.truth_table(other, rest);
        self.logic(logic, first, other)
    }

    fn integer(&mut self, formula: VectorOp, ty: Type, [a, b, c]: [Value; 3]) -> Lowered<Value> {
        Ok(match formula {
            VectorOp::Compare(predicate, _) => {
                self.compare(predicate, a, b, ty.is_signed_integer())
            }
            VectorOp::Unary(U::Move, _) => a,
            VectorOp::Unary(U::Not, _) => self.graph.not(a),
            VectorOp::Unary(U::ReverseBits, _) => self.reverse_bits(a),
            VectorOp::Unary(U::CountLeading, _) => self.count_leading(a, ty.is_signed_integer()),
            VectorOp::Unary(U::CountTrailing, _) => self.count_trailing(a),
            VectorOp::Unary(U::ByteToFloat(_), _) => {
                let byte = self.extract(a, b, 8, false);
                self.convert(Type::F32, Type::I32, byte)?
            }
            VectorOp::Binary(op, _) => self.binary(op, ty, [a, b, c])?,
            VectorOp::Ternary(op, _) => self.ternary(op, ty, [a, b, c])?,
            _ => return Err(Refusal::Interpret),
        })
    }

    fn binary(&mut self, op: B, ty: Type, [a, b, lane]: [Value; 3]) -> Lowered<Value> {
        let signed = ty.is_signed_integer();
        Ok(match op {
            B::Add => self.graph.add(a, b),
            B::Sub => self.graph.sub(a, b),
            B::Mul => self.mul(a, b),
            B::MulHigh => self.mul_high(a, b, signed),
            B::Mul24 | B::MulHigh24 => {
                let [a, b] = [a, b].map(|factor| self.narrow(factor, 24, signed));
                if op == B::Mul24 {
                    self.graph.mul(a, b)
                } else {
                    self.mul_high(a, b, signed)
                }
            }
            B::Min | B::Max => self.extreme(a, b, signed, op == B::Max),
            B::Logic(logic) => self.logic(logic, a, b),
            B::ShiftLeft => self.shift_left(a, b),
            B::ShiftRight => self.shift_right(a, b, signed),
            B::CountBits => {
                let count = self.count_ones(a);
                self.graph.add(count, b)
            }
            B::CountLowLanes | B::CountHighLanes => {
                let skipped = if op == B::CountLowLanes { 0 } else { 32 };
                let lanes: Vec<_> = (0..self.graph.lanes)
                    .map(|index| self.graph.at(lane, index))
                    .collect();
                let below = self
                    .graph
                    .table(Size::Dword, |index| ((1 << lanes[index]) - 1) >> skipped);
                let counted = self.graph.and(a, below);
                self.binary(B::CountBits, ty, [counted, b, lane])?
            }
            _ => return Err(Refusal::Interpret),
        })
    }

    fn ternary(&mut self, op: T, ty: Type, [a, b, c]: [Value; 3]) -> Lowered<Value> {
        let [first, second] = match op {
            T::MulAdd => [B::Mul, B::Add],
            T::MulAdd24 => [B::Mul24, B::Add],
            T::Min3 => [B::Min, B::Min],
            T::Max3 => [B::Max, B::Max],
            T::MinMax => [B::Min, B::Max],
            T::MaxMin => [B::Max, B::Min],
            T::Add3 => [B::Add, B::Add],
            T::Or3 => [B::Logic(Logic::Or); 2],
            T::Xor3 => [B::Logic(Logic::Xor); 2],
            T::AndOr => [B::Logic(Logic::And), B::Logic(Logic::Or)],
            T::XorAdd => [B::Logic(Logic::Xor), B::Add],
            T::AddShift => [B::Add, B::ShiftLeft],
            T::ShiftOr => [B::ShiftLeft, B::Logic(Logic::Or)],
            T::ShiftAdd if ty.dwords() == 2 => {
                let amount = self.graph.with(Graph::and, b, 7);
                let shifted = self.shift_left(a, amount);
                return Ok(self.graph.add(shifted, c));
            }
            T::ShiftAdd => [B::ShiftLeft, B::Add],
            T::Median => {
                let [lesser, greater] = [B::Min, B::Max].map(|op| self.binary(op, ty, [a, b, c]));
                return self.ternary(T::MinMax, ty, [greater?, c, lesser?]);
            }
            T::TruthTable(table) => return Ok(self.truth_table(table, &[a, b, c])),
            T::InsertBits => return Ok(self.insert_bits(a, b, c)),
            T::ExtractBits => {
                let width = self.pin_scalar(c)? % 32;
                return Ok(self.extract(a, b, width, ty.is_signed_integer()));
            }
            T::AlignBits => {
                let graph = &mut self.graph;
                let (low, doubled, rest) = (
                    graph.shift_right(b, c, false),
                    graph.shift_left_by(a, 1),
                    graph.not(c),
                );
                let high = graph.shift_left(doubled, rest);
                return Ok(graph.or(low, high));
            }
            T::PermuteBytes => return self.permute_bytes(a, b, c),
            _ => return Err(Refusal::Interpret),
        };
        let inner = self.binary(first, ty, [a, b, c])?;
        self.binary(second, ty, [inner, c, c])
    }

    fn permute_bytes(&mut self, high: Value, low: Value, selectors: Value) -> Lowered<Value> {
        let selectors = self.pin_scalar(selectors)?;
        let graph = &mut self.graph;
        let mut result = graph.like(low, 0);
        for at in [0, 8, 16, 24] {
            let byte = match selectors >> at & 0xff {
                byte @ 0..8 => {
                    graph.shift_right_by(if byte < 4 { low } else { high }, 8 * (byte % 4), false)
                }
                8..12 => return Err(Refusal::Interpret),
                fill => graph.like(low, if fill == 12 { 0 } else { 0xff }),
            };
            let byte = graph.with(Graph::and, byte, 0xff);
            let placed = graph.shift_left_by(byte, at);
            result = graph.or(result, placed);
        }
        Ok(result)
    }
}
