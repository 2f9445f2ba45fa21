//! Values that are the same in every lane, in general registers.

use iced_x86::Code::{self, *};
use iced_x86::OpKind;

use super::instruction::Operand::*;
use super::instruction::*;
use super::select::Selector;
use crate::jit::graph::{Layout, Op, Size, Value};

/// An operation's forms for each size: with a register or memory, a byte, and a dword.
pub type Forms = [[Code; 3]; 2];

const ADD: Forms = [
    [Add_r32_rm32, Add_rm32_imm8, Add_rm32_imm32],
    [Add_r64_rm64, Add_rm64_imm8, Add_rm64_imm32],
];
const SUB: Forms = [
    [Sub_r32_rm32, Sub_rm32_imm8, Sub_rm32_imm32],
    [Sub_r64_rm64, Sub_rm64_imm8, Sub_rm64_imm32],
];
pub const AND: Forms = [
    [And_r32_rm32, And_rm32_imm8, And_rm32_imm32],
    [And_r64_rm64, And_rm64_imm8, And_rm64_imm32],
];
pub const OR: Forms = [
    [Or_r32_rm32, Or_rm32_imm8, Or_rm32_imm32],
    [Or_r64_rm64, Or_rm64_imm8, Or_rm64_imm32],
];
const XOR: Forms = [
    [Xor_r32_rm32, Xor_rm32_imm8, Xor_rm32_imm32],
    [Xor_r64_rm64, Xor_rm64_imm8, Xor_rm64_imm32],
];
const COMPARE: Forms = [
    [Cmp_r32_rm32, Cmp_rm32_imm8, Cmp_rm32_imm32],
    [Cmp_r64_rm64, Cmp_rm64_imm8, Cmp_rm64_imm32],
];

pub fn byte(value: u8) -> Operand {
    Immediate(OpKind::Immediate8, value.into())
}

impl Selector<'_> {
    pub fn scalar(&mut self, value: Value) -> Id {
        self.scalars[value.index()].unwrap_or_else(|| {
            let id = self.before_loop(|s| s.compute_scalar(value));
            *self.scalars[value.index()].insert(id)
        })
    }

    pub fn immediate(&mut self, size: Size, bits: u64) -> Id {
        self.at_home(size.into(), Home::Immediate(bits & size.ones()))
    }

    /// The form of an instruction that takes this second operand.
    fn form(&mut self, forms: Forms, size: Size, operand: Id) -> (Code, Operand) {
        let [plain, short, long] = forms[size as usize];
        let kinds = [
            [OpKind::Immediate8to32, OpKind::Immediate32],
            [OpKind::Immediate8to64, OpKind::Immediate32to64],
        ][size as usize];
        match self.listing.definitions[operand.index()].home {
            Some(Home::Immediate(bits)) if i8::try_from(size.signed(bits)).is_ok() => {
                (short, Immediate(kinds[0], size.signed(bits)))
            }
            Some(Home::Immediate(bits)) if i32::try_from(size.signed(bits)).is_ok() => {
                (long, Immediate(kinds[1], size.signed(bits)))
            }
            _ => (plain, RegisterOrMemory(operand, size.into())),
        }
    }

    pub fn arithmetic(&mut self, forms: Forms, size: Size, a: Id, b: Id) -> Id {
        let (code, b) = self.form(forms, size, b);
        // This needs no copy of an operand that is used again.
        if let (true, Immediate(_, offset), None) =
            (forms == ADD, b, self.listing.definitions[a.index()].home)
        {
            let sum = Address {
                base: Base::Value(a),
                index: None,
                offset,
            };
            return self.emit(
                [Lea_r32_m, Lea_r64_m][size as usize],
                size.into(),
                &[Memory(sum)],
            );
        }
        self.emit(code, size.into(), &[Tied(a, size.into()), b])
    }

    pub fn shift(&mut self, op: Op, size: Size, a: Id, amount: Id) -> Id {
        let forms = match op {
            Op::ShiftLeft => [
                [Shl_rm32_imm8, VEX_Shlx_r32_rm32_r32],
                [Shl_rm64_imm8, VEX_Shlx_r64_rm64_r64],
            ],
            Op::ShiftRight { signed: false } => [
                [Shr_rm32_imm8, VEX_Shrx_r32_rm32_r32],
                [Shr_rm64_imm8, VEX_Shrx_r64_rm64_r64],
            ],
            _ => [
                [Sar_rm32_imm8, VEX_Sarx_r32_rm32_r32],
                [Sar_rm64_imm8, VEX_Sarx_r64_rm64_r64],
            ],
        };
        let ([fixed, variable], view) = (forms[size as usize], size.into());
        match (self.listing.definitions.get(amount.index())).and_then(|known| known.home) {
            Some(Home::Immediate(bits)) => {
                self.emit(fixed, view, &[Tied(a, view), byte(bits as u8)])
            }
            _ => self.emit(
                variable,
                view,
                &[RegisterOrMemory(a, view), Register(amount, view)],
            ),
        }
    }

    fn choose(&mut self, size: Size, condition: Value, [if_true, if_false]: [Id; 2]) -> Id {
        let (holds, view) = (self.condition(condition), size.into());
        self.emit(
            holds.conditional_move(size),
            view,
            &[Tied(if_false, view), RegisterOrMemory(if_true, view)],
        )
    }

    fn compute_scalar(&mut self, value: Value) -> Id {
        let node = &self.graph[value];
        let (size, view, args) = (node.size, View::from(node.size), &node.args[..]);
        let forms = match node.op {
            Op::Constant(bits) => return self.immediate(size, bits),
            Op::Field(record, offset) => {
                return self.at_home(view, Home::Memory(Address::within(record, offset)));
            }
            Op::Load(load) => {
                debug_assert!(load.layout == Layout::Strided(0));
                self.test(load.guard, 0);
                let address = self.address(args[0]);
                return self.load_scalar(address, load.bytes, load.signed);
            }
            Op::Equal | Op::Less { .. } => {
                let arms = [u64::MAX, 0].map(|bits| self.immediate(size, bits));
                return self.choose(size, value, arms);
            }
            Op::Select | Op::Merge(_) => {
                let arms = [1, 2].map(|arm| self.scalar(args[arm]));
                return self.choose(size, args[0], arms);
            }
            Op::Bits(_) => return self.mask(value),
            Op::Lane => return self.dynamic_lane(args[0], args[1]),
            Op::Float(_) => {
                let vector = self.vector(value, 0)[0];
                let code = [VEX_Vmovd_rm32_xmm, VEX_Vmovq_rm64_xmm][size as usize];
                return self.emit(code, view, &[Register(vector, View::Xmm)]);
            }
            Op::And if self.is_flag(args) => {
                let arms = [self.scalar(args[1]), self.immediate(size, 0)];
                return self.choose(size, args[0], arms);
            }
            Op::Add => ADD,
            Op::Sub => SUB,
            Op::And => AND,
            Op::Or => OR,
            Op::Xor => XOR,
            op => return self.compute_other(op, size, args),
        };
        let [a, b] = [0, 1].map(|arg| self.scalar(args[arg]));
        self.arithmetic(forms, size, a, b)
    }

    /// Whether these are the operands of an AND that makes a number of a comparison.
    fn is_flag(&self, args: &[Value]) -> bool {
        self.graph[args[0]].is_boolean && self.graph[args[1]].is_constant()
    }

    fn compute_other(&mut self, op: Op, size: Size, args: &[Value]) -> Id {
        let (a, view) = (self.scalar(args[0]), View::from(size));
        let b = args.get(1).map_or(a, |&b| self.scalar(b));
        let upper_half = self.immediate(Size::Quad, 32);
        let factor = (args.get(1).and_then(|&b| self.graph.as_constant(b)))
            .and_then(|bits| i32::try_from(size.signed(bits)).ok());
        match op {
            Op::Mul if let Some(factor) = factor => {
                let (code, kind) = [
                    (Imul_r32_rm32_imm32, OpKind::Immediate32),
                    (Imul_r64_rm64_imm32, OpKind::Immediate32to64),
                ][size as usize];
                self.emit(
                    code,
                    view,
                    &[RegisterOrMemory(a, view), Immediate(kind, factor.into())],
                )
            }
            Op::Mul => self.emit(
                [Imul_r32_rm32, Imul_r64_rm64][size as usize],
                view,
                &[Tied(a, view), RegisterOrMemory(b, view)],
            ),
            Op::ShiftLeft | Op::ShiftRight { .. } => self.shift(op, size, a, b),
            Op::CountOnes => self.emit(
                [Popcnt_r32_rm32, Popcnt_r64_rm64][size as usize],
                view,
                &[RegisterOrMemory(a, view)],
            ),
            Op::Low => self.emit(Mov_r32_rm32, view, &[RegisterOrMemory(a, view)]),
            Op::High => self.shift(Op::ShiftRight { signed: false }, Size::Quad, a, upper_half),
            Op::Extend { signed: true } => {
                self.emit(Movsxd_r64_rm32, view, &[RegisterOrMemory(a, View::Dword)])
            }
            Op::Extend { signed: false } => self.zero_extended(a),
            Op::Join => {
                let (low, high) = (
                    self.zero_extended(a),
                    self.shift(Op::ShiftLeft, size, b, upper_half),
                );
                self.arithmetic(OR, size, high, low)
            }
            _ => unreachable!("{op:?} is never a scalar"),
        }
    }

    /// A dword that can be read as a quadword, from memory too.
    fn zero_extended(&mut self, id: Id) -> Id {
        match self.listing.definitions[id.index()].home {
            Some(Home::Immediate(bits)) => self.immediate(Size::Quad, bits),
            Some(Home::Memory(_)) => self.emit(
                Mov_r32_rm32,
                View::Dword,
                &[RegisterOrMemory(id, View::Dword)],
            ),
            None => id,
        }
    }

    fn is_field_beside_variable(&self, args: &[Value]) -> bool {
        matches!(self.graph[args[0]].op, Op::Field(..)) && !self.graph[args[1]].is_constant()
    }

    /// Sets the flags from a boolean, and says when they mean that it holds.
    pub fn condition(&mut self, boolean: Value) -> Condition {
        let node = &self.graph[boolean];
        if let Some(opposite) = self.graph.as_not(boolean) {
            return self.condition(opposite).not();
        }
        let (a, b, condition) = match node.op {
            Op::Low | Op::Extend { .. } if self.graph[node.args[0]].is_boolean => {
                return self.condition(node.args[0]);
            }
            Op::Equal => (node.args[0], Some(node.args[1]), Condition::EQUAL),
            // The second operand may be a constant, or be in memory.
            Op::Less { signed }
                if self.graph[node.args[0]].is_constant()
                    || self.is_field_beside_variable(&node.args) =>
            {
                (
                    node.args[1],
                    Some(node.args[0]),
                    if signed {
                        Condition::GREATER
                    } else {
                        Condition::ABOVE
                    },
                )
            }
            Op::Less { signed } => (
                node.args[0],
                Some(node.args[1]),
                if signed {
                    Condition::LESS
                } else {
                    Condition::BELOW
                },
            ),
            _ => (boolean, None, Condition::EQUAL.not()),
        };
        let (size, a) = (self.graph[a].size, self.scalar(a));
        let b = match b {
            Some(b) => self.scalar(b),
            None => self.immediate(size, 0),
        };
        let (code, b) = self.form(COMPARE, size, b);
        let a = if matches!(b, Immediate(..)) {
            RegisterOrMemory(a, size.into())
        } else {
            Register(a, size.into())
        };
        self.push(code, &[a, b]);
        condition
    }

    /// Computes a boolean for [`test_held`](Self::test_held): as a value, and whether that is zero if it holds.
    pub fn hold(&mut self, boolean: Value) -> (Id, Size, bool) {
        if let Some(opposite) = self.graph.as_not(boolean) {
            let (id, size, if_zero) = self.hold(opposite);
            return (id, size, !if_zero);
        }
        let (value, if_zero) = match self.graph.as_binary(Op::Equal, boolean) {
            Some((value, other)) if self.graph.as_constant(other) == Some(0) => (value, true),
            _ => (boolean, false),
        };
        let id = self.scalar(value);
        (self.away_from_wave(id), self.graph[value].size, if_zero)
    }

    /// Sets the flags in one instruction that does not read the wave.
    pub fn test_held(&mut self, (id, size, if_zero): (Id, Size, bool)) -> Condition {
        let zero = self.immediate(size, 0);
        let (code, zero) = self.form(COMPARE, size, zero);
        self.push(code, &[RegisterOrMemory(id, size.into()), zero]);
        if if_zero {
            Condition::EQUAL
        } else {
            Condition::EQUAL.not()
        }
    }

    /// A bit for each dword of a vector.
    pub fn signs(&mut self, vector: Id) -> Id {
        self.emit(
            VEX_Vmovmskps_r32_ymm,
            View::Dword,
            &[Register(vector, View::Vector)],
        )
    }

    /// A bit for each lane of a chunk in which a boolean holds.
    fn chunk_bits(&mut self, boolean: Value, chunk: usize) -> Id {
        if self.has_predicates() {
            let predicate = Register(self.predicate(boolean, chunk), View::Predicate);
            return self.emit(VEX_Kmovw_r32_kr, View::Dword, &[predicate]);
        }
        let parts = self.vector(boolean, chunk);
        let dwords = match self.part_count(boolean) {
            2 => self.half(parts, false),
            _ => parts[0],
        };
        self.signs(dwords)
    }

    /// Adds a chunk's bits to the mask of a boolean, unless that has been done.
    pub fn add_to_mask(&mut self, mask: Value, chunk: usize) {
        let (node, chunks) = (&self.graph[mask], self.chunks(chunk));
        let (done, bits) = self.partial_masks.get(&mask).copied().unwrap_or_default();
        if done >> chunk & 1 != 0 || node.possible & self.vectors.lanes_of(&chunks) == 0 {
            return;
        }
        let mut signs = self.chunk_bits(node.args[0], chunk);
        let bits = if self.open_loop.is_some() {
            let start = bits.unwrap_or_else(|| self.immediate(Size::Quad, 0));
            let start = [RegisterOrMemory(start, View::Quad)];
            let sum = self.before_loop(|s| s.emit(Mov_r64_rm64, View::Quad, &start));
            let operands = [signs, Id::LANE].map(|id| Register(id, View::Quad));
            signs = self.emit(VEX_Shlx_r64_rm64_r64, View::Quad, &operands);
            self.push(
                Or_rm64_r64,
                &[Accumulator(sum), Register(signs, View::Quad)],
            );
            sum
        } else {
            if chunk != 0 {
                let place = self.immediate(node.size, (self.vectors.lanes() * chunk) as u64);
                signs = self.shift(Op::ShiftLeft, node.size, signs, place);
            }
            bits.map_or(signs, |bits| self.arithmetic(OR, node.size, bits, signs))
        };
        let done = chunks.fold(done, |done, chunk| done | 1 << chunk);
        self.partial_masks.insert(mask, (done, Some(bits)));
    }

    fn mask(&mut self, mask: Value) -> Id {
        (0..self.graph.lanes / self.vectors.lanes())
            .for_each(|chunk| self.add_to_mask(mask, chunk));
        let (node, bits) = (&self.graph[mask], self.partial_masks.get(&mask));
        let bits = (bits.and_then(|known| known.1)).unwrap_or_else(|| self.immediate(node.size, 0));
        if node.possible == self.graph.all_lanes() {
            return bits;
        }
        let wanted = self.immediate(node.size, node.possible);
        self.arithmetic(AND, node.size, bits, wanted)
    }
}
