//! Booleans in AVX-512's mask registers. A *predicate* has a bit for each lane of a chunk, whatever
//! the boolean's size.

use iced_x86::Code::{self, *};

use super::float::PREDICATES;
use super::instruction::Operand::*;
use super::instruction::View::{Predicate, Vector};
use super::instruction::*;
use super::scalar::byte;
use super::select::{Parts, Selector};
use crate::jit::graph::{FloatOp, Op, Size, Value};
use crate::machine::Vectors;

/// A comparison's instruction for each size, and its immediate if it is to hold and if it is to fail.
fn comparison(op: Op) -> Option<([Code; 2], [u8; 2])> {
    let signed = [
        EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8,
        EVEX_Vpcmpq_kr_k1_zmm_zmmm512b64_imm8,
    ];
    let unsigned = [
        EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8,
        EVEX_Vpcmpuq_kr_k1_zmm_zmmm512b64_imm8,
    ];
    let float = [
        EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae,
        EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae,
    ];
    Some(match op {
        Op::Equal => (signed, [0, 4]),
        Op::Less { signed: true } => (signed, [1, 5]),
        Op::Less { signed: false } => (unsigned, [1, 5]),
        Op::Float(FloatOp::Compare(wanted)) => (
            float,
            [0, 15].map(|flip| PREDICATES[wanted as usize ^ flip]),
        ),
        _ => return None,
    })
}

impl Selector<'_> {
    pub fn has_predicates(&self) -> bool {
        self.vectors == Vectors::Avx512
    }

    /// Whether a value is computed as a predicate, and becomes a vector only if it must.
    pub fn is_predicate(&self, value: Value) -> bool {
        let node = &self.graph[value];
        self.has_predicates()
            && match node.op {
                Op::Float(FloatOp::Compare(_)) => true,
                Op::Constant(_) | Op::Table(_) | Op::Select => false,
                _ => node.is_boolean && !node.is_uniform(),
            }
    }

    fn known_predicate(&self, boolean: Value, chunk: usize) -> Option<Id> {
        match &self.open_loop {
            Some(open) => open.predicates.get(&boolean).copied(),
            None => self.predicates.get(&(boolean, chunk)).copied(),
        }
    }

    pub fn predicate(&mut self, boolean: Value, chunk: usize) -> Id {
        if self.graph[boolean].is_uniform() && (self.open_loop.is_some() || chunk != 0) {
            return self.before_loop(|s| s.predicate(boolean, 0));
        }
        self.known_predicate(boolean, chunk).unwrap_or_else(|| {
            let id = self.compute_predicate(boolean, chunk);
            match &mut self.open_loop {
                Some(open) => open.predicates.insert(boolean, id),
                None => self.predicates.insert((boolean, chunk), id),
            };
            id
        })
    }

    fn compute_predicate(&mut self, boolean: Value, chunk: usize) -> Id {
        let node = &self.graph[boolean];
        let args = &node.args[..];
        match node.op {
            _ if self.staged.contains_key(&(boolean, chunk)) => self.signs_of(boolean, chunk),
            Op::Table(_) => {
                let bit = |lane: usize| (node.constant_at(lane) & 1) << lane;
                let mask = self.immediate(Size::Quad, (0..self.graph.lanes).map(bit).sum());
                self.chunk_of_mask(mask, Size::Quad, chunk)
            }
            _ if !self.is_predicate(boolean) && node.is_uniform() => {
                let bits = self.scalar(boolean);
                self.emit(VEX_Kmovw_kr_r32, Predicate, &[Register(bits, View::Dword)])
            }
            _ if !self.is_predicate(boolean) => self.signs_of(boolean, chunk),
            Op::Expand => {
                let mask = self.scalar(args[0]);
                self.chunk_of_mask(mask, self.graph[args[0]].size, chunk)
            }
            Op::Low | Op::High | Op::Extend { .. } => self.predicate(args[0], chunk),
            Op::Xor if let Some(opposite) = self.graph.as_not(boolean) => {
                match self.is_fresh_comparison(opposite, chunk) {
                    true => self.compare(opposite, chunk, true),
                    false => {
                        let opposite = Register(self.predicate(opposite, chunk), Predicate);
                        self.emit(VEX_Knotw_kr_kr, Predicate, &[opposite])
                    }
                }
            }
            op @ (Op::And | Op::Or | Op::Xor) => {
                let (code, args) = match (op, [0, 1].map(|arg| self.graph.as_not(args[arg]))) {
                    (Op::And, [Some(inverted), _]) => (VEX_Kandnw_kr_kr_kr, [inverted, args[1]]),
                    (Op::And, [_, Some(inverted)]) => (VEX_Kandnw_kr_kr_kr, [inverted, args[0]]),
                    (Op::And, _) => (VEX_Kandw_kr_kr_kr, [args[0], args[1]]),
                    (Op::Or, _) => (VEX_Korw_kr_kr_kr, [args[0], args[1]]),
                    _ => (VEX_Kxorw_kr_kr_kr, [args[0], args[1]]),
                };
                let [a, b] = args.map(|arg| self.predicate(arg, chunk));
                self.combine(code, a, b)
            }
            _ => self.compare(boolean, chunk, false),
        }
    }

    fn is_fresh_comparison(&self, boolean: Value, chunk: usize) -> bool {
        let node = &self.graph[boolean];
        comparison(node.op).is_some()
            && !node.is_uniform()
            && self.known_predicate(boolean, chunk).is_none()
            && !self.staged.contains_key(&(boolean, chunk))
    }

    fn compare(&mut self, boolean: Value, chunk: usize, is_inverted: bool) -> Id {
        let node = &self.graph[boolean];
        let (codes, kinds) = comparison(node.op).expect("other booleans have been dealt with");
        let [a, b] = [0, 1].map(|arg| self.vector(node.args[arg], chunk));
        let parts = self.each_part(boolean, |s, part| {
            let kind = byte(kinds[usize::from(is_inverted)]);
            let operands = [
                Register(a[part], Vector),
                RegisterOrMemory(b[part], Vector),
                kind,
            ];
            s.emit(codes[node.size as usize], Predicate, &operands)
        });
        self.joined(node.size, parts)
    }

    /// The predicate of a boolean that is computed as a vector.
    fn signs_of(&mut self, boolean: Value, chunk: usize) -> Id {
        let (size, vector) = (self.graph[boolean].size, self.vector(boolean, chunk));
        let code = [EVEX_Vpmovd2m_kr_zmm, EVEX_Vpmovq2m_kr_zmm][size as usize];
        let parts = self.each_part(boolean, |s, part| {
            s.emit(code, Predicate, &[Register(vector[part], Vector)])
        });
        self.joined(size, parts)
    }

    fn chunk_of_mask(&mut self, mut mask: Id, size: Size, chunk: usize) -> Id {
        let first = match self.open_loop {
            Some(_) => Some(Id::LANE),
            None => {
                (chunk != 0).then(|| self.immediate(size, (self.vectors.lanes() * chunk) as u64))
            }
        };
        if let Some(first) = first {
            mask = self.shift(Op::ShiftRight { signed: false }, size, mask, first);
        }
        self.emit(VEX_Kmovw_kr_r32, Predicate, &[Register(mask, View::Dword)])
    }

    fn combine(&mut self, code: Code, a: Id, b: Id) -> Id {
        self.emit(code, Predicate, &[a, b].map(|id| Register(id, Predicate)))
    }

    pub fn both(&mut self, a: Id, b: Id) -> Id {
        self.combine(VEX_Kandw_kr_kr_kr, a, b)
    }

    /// Sets the flags, and says when they mean that a predicate holds in every lane.
    pub fn test_all(&mut self, predicate: Id) -> Condition {
        self.push(VEX_Kortestw_kr_kr, &[Register(predicate, Predicate); 2]);
        Condition::BELOW
    }

    /// The predicate of a chunk, from those of its parts.
    fn joined(&mut self, size: Size, parts: Parts) -> Id {
        if size == Size::Dword {
            return parts[0];
        }
        let whole = self.combine(VEX_Kunpckbw_kr_kr_kr, parts[1], parts[0]);
        for (is_upper, part) in [false, true].into_iter().zip(parts) {
            self.remembered([(whole, is_upper); 2], |_| part);
        }
        whole
    }

    /// The predicate for one part of a chunk of this size.
    pub fn part_of(&mut self, predicate: Id, size: Size, part: usize) -> Id {
        if size == Size::Dword {
            return predicate;
        }
        self.remembered([(predicate, part == 1); 2], |s| match part {
            0 => predicate,
            _ => s.emit(
                VEX_Kshiftrw_kr_kr_imm8,
                Predicate,
                &[Register(predicate, Predicate), byte(8)],
            ),
        })
    }

    pub fn predicate_as_vector(&mut self, boolean: Value, chunk: usize) -> Parts {
        let (size, predicate) = (self.graph[boolean].size, self.predicate(boolean, chunk));
        let code = [EVEX_Vpmovm2d_zmm_kr, EVEX_Vpmovm2q_zmm_kr][size as usize];
        self.each_part(boolean, |s, part| {
            let own = s.part_of(predicate, size, part);
            s.emit(code, Vector, &[Register(own, Predicate)])
        })
    }

    /// A part of a chunk, which is `new` where the predicate holds, and elsewhere `old` or else zero.
    pub fn blend_by(
        &mut self,
        size: Size,
        (predicate, part): (Id, usize),
        new: Id,
        old: Option<Id>,
    ) -> Id {
        let (own, new) = (
            self.part_of(predicate, size, part),
            RegisterOrMemory(new, Vector),
        );
        let Some(old) = old else {
            let code = [EVEX_Vmovups_zmm_k1z_zmmm512, EVEX_Vmovupd_zmm_k1z_zmmm512][size as usize];
            return self.emit(code, Vector, &[new, Masked(own, true)]);
        };
        let code = [
            EVEX_Vpblendmd_zmm_k1z_zmm_zmmm512b32,
            EVEX_Vpblendmq_zmm_k1z_zmm_zmmm512b64,
        ];
        self.emit(
            code[size as usize],
            Vector,
            &[Register(old, Vector), new, Masked(own, false)],
        )
    }
}
