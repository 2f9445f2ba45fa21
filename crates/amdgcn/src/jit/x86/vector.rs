//! Chunks of values, in vector registers.

use iced_x86::Code::{self, *};

use super::instruction::Operand::*;
use super::instruction::View::{Vector, Xmm};
use super::instruction::*;
use super::scalar::byte;
use super::select::{Parts, Selector};
use crate::jit::graph::{FloatOp, Op, Size, Value};
use crate::machine::{Bits, MAX_LANES, Vectors};

/// The instruction for each size, of an operation on two vectors.
fn plain_codes(op: Op) -> Option<[Code; 2]> {
    Some(match op {
        Op::Add => [VEX_Vpaddd_ymm_ymm_ymmm256, VEX_Vpaddq_ymm_ymm_ymmm256],
        Op::Sub => [VEX_Vpsubd_ymm_ymm_ymmm256, VEX_Vpsubq_ymm_ymm_ymmm256],
        Op::Mul => [
            VEX_Vpmulld_ymm_ymm_ymmm256,
            EVEX_Vpmullq_zmm_k1z_zmm_zmmm512b64,
        ],
        Op::And => [VEX_Vpand_ymm_ymm_ymmm256; 2],
        Op::Or => [VEX_Vpor_ymm_ymm_ymmm256; 2],
        Op::Xor => [VEX_Vpxor_ymm_ymm_ymmm256; 2],
        Op::ShiftLeft => [VEX_Vpsllvd_ymm_ymm_ymmm256, VEX_Vpsllvq_ymm_ymm_ymmm256],
        Op::ShiftRight { signed: false } => {
            [VEX_Vpsrlvd_ymm_ymm_ymmm256, VEX_Vpsrlvq_ymm_ymm_ymmm256]
        }
        Op::ShiftRight { signed: true } => [
            VEX_Vpsravd_ymm_ymm_ymmm256,
            EVEX_Vpsravq_zmm_k1z_zmm_zmmm512b64,
        ],
        Op::Min { signed: false } => [VEX_Vpminud_ymm_ymm_ymmm256, INVALID],
        Op::Min { signed: true } => [VEX_Vpminsd_ymm_ymm_ymmm256, INVALID],
        Op::Max { signed: false } => [VEX_Vpmaxud_ymm_ymm_ymmm256, INVALID],
        Op::Max { signed: true } => [VEX_Vpmaxsd_ymm_ymm_ymmm256, INVALID],
        Op::Equal => [VEX_Vpcmpeqd_ymm_ymm_ymmm256, VEX_Vpcmpeqq_ymm_ymm_ymmm256],
        Op::Float(FloatOp::Add) => [VEX_Vaddps_ymm_ymm_ymmm256, VEX_Vaddpd_ymm_ymm_ymmm256],
        Op::Float(FloatOp::Sub) => [VEX_Vsubps_ymm_ymm_ymmm256, VEX_Vsubpd_ymm_ymm_ymmm256],
        Op::Float(FloatOp::Mul) => [VEX_Vmulps_ymm_ymm_ymmm256, VEX_Vmulpd_ymm_ymm_ymmm256],
        Op::Float(FloatOp::Div) => [VEX_Vdivps_ymm_ymm_ymmm256, VEX_Vdivpd_ymm_ymm_ymmm256],
        Op::Float(FloatOp::Lesser) => [VEX_Vminps_ymm_ymm_ymmm256, VEX_Vminpd_ymm_ymm_ymmm256],
        Op::Float(FloatOp::Greater) => [VEX_Vmaxps_ymm_ymm_ymmm256, VEX_Vmaxpd_ymm_ymm_ymmm256],
        _ => return None,
    })
}

impl Selector<'_> {
    pub fn vector(&mut self, value: Value, chunk: usize) -> Parts {
        if self.graph[value].is_uniform() && (self.open_loop.is_some() || chunk != 0) {
            return self.before_loop(|s| s.vector(value, 0));
        }
        let known = match &self.open_loop {
            Some(open) => open.computed.get(&value),
            None => self.computed.get(&(value, chunk)),
        };
        if let Some(&parts) = known {
            return parts;
        }
        let parts = match self.staged.get(&(value, chunk)) {
            Some(&parts) => parts.map(|address| self.at_home(Vector, Home::Memory(address))),
            None => self.compute_vector(value, chunk),
        };
        match &mut self.open_loop {
            Some(open) => open.computed.insert(value, parts),
            None => self.computed.insert((value, chunk), parts),
        };
        parts
    }

    pub fn binary(&mut self, code: Code, a: Id, b: Id) -> Id {
        self.emit(
            code,
            Vector,
            &[Register(a, Vector), RegisterOrMemory(b, Vector)],
        )
    }

    pub fn binary_with(&mut self, code: Code, a: Id, b: Id, immediate: u8) -> Id {
        self.emit(
            code,
            Vector,
            &[
                Register(a, Vector),
                RegisterOrMemory(b, Vector),
                byte(immediate),
            ],
        )
    }

    /// Makes each part of a value. The two of a scalar are the same.
    pub fn each_part(
        &mut self,
        value: Value,
        mut part: impl FnMut(&mut Self, usize) -> Id,
    ) -> Parts {
        let first = part(self, 0);
        let has_second = self.part_count(value) == 2 && !self.graph[value].is_uniform();
        [first, if has_second { part(self, 1) } else { first }]
    }

    /// `lane` counts from the start of the wave.
    pub fn constant_chunk(
        &mut self,
        size: Size,
        chunk: usize,
        lane: impl Fn(usize) -> u64,
    ) -> Parts {
        let (chunks, vectors) = (self.chunks(chunk), self.vectors);
        let lanes = vectors.lanes() * chunks.start..vectors.lanes() * chunks.end;
        let (bytes, mut parts) = (4 * lanes.start..4 * lanes.end, [[0; 4 * MAX_LANES]; 2]);
        for index in lanes {
            let (part, dword) = vectors.position(size, index);
            parts[part][4 * dword..][..size.bytes()]
                .copy_from_slice(&lane(index).to_le_bytes()[..size.bytes()]);
        }
        let first = self.pooled_by_chunk(&parts[0][bytes.clone()], chunk);
        match size {
            Size::Dword => [first; 2],
            Size::Quad => [first, self.pooled_by_chunk(&parts[1][bytes], chunk)],
        }
    }

    /// The low or the high dwords of a chunk of quadwords.
    pub fn half(&mut self, [a, b]: Parts, is_high: bool) -> Id {
        match self.vectors {
            Vectors::Avx2 => {
                let order = if is_high { 0xdd } else { 0x88 };
                self.binary_with(VEX_Vshufps_ymm_ymm_ymmm256_imm8, a, b, order)
            }
            Vectors::Avx512 => {
                self.pick(Size::Dword, [a, b], |lane| 2 * lane + usize::from(is_high))
            }
        }
    }

    fn interleave(&mut self, low: Id, high: Id) -> Parts {
        match self.vectors {
            Vectors::Avx2 => [
                VEX_Vpunpckldq_ymm_ymm_ymmm256,
                VEX_Vpunpckhdq_ymm_ymm_ymmm256,
            ]
            .map(|code| self.binary(code, low, high)),
            Vectors::Avx512 => [0, 8].map(|first| {
                self.pick(Size::Dword, [low, high], |at| first + at / 2 + at % 2 * 16)
            }),
        }
    }

    fn broadcast(&mut self, value: Value) -> Id {
        let (size, id) = (self.graph[value].size, self.scalar(value));
        if let Some(Home::Memory(_)) = self.listing.definitions[id.index()].home {
            return self.emit(
                [VEX_Vbroadcastss_ymm_m32, VEX_Vbroadcastsd_ymm_m64][size as usize],
                Vector,
                &[InMemory(id)],
            );
        }
        let code = [VEX_Vmovd_xmm_rm32, VEX_Vmovq_xmm_rm64][size as usize];
        let first = self.emit(code, Xmm, &[RegisterOrMemory(id, size.into())]);
        self.emit(
            [VEX_Vbroadcastss_ymm_xmm, VEX_Vbroadcastsd_ymm_xmm][size as usize],
            Vector,
            &[Register(first, Xmm)],
        )
    }

    fn compute_vector(&mut self, value: Value, chunk: usize) -> Parts {
        let node = &self.graph[value];
        let (size, args) = (node.size, &node.args[..]);
        match node.op {
            Op::Constant(_) | Op::Table(_) => {
                self.constant_chunk(size, chunk, |lane| node.constant_at(lane))
            }
            _ if self.is_predicate(value) => self.predicate_as_vector(value, chunk),
            Op::Float(op) if plain_codes(node.op).is_none() => self.float(value, op, chunk),
            op if node.is_uniform() && !matches!(op, Op::Float(_)) => [self.broadcast(value); 2],
            Op::Undefined => [self.undefined; 2],
            Op::Row(reg) => self.each_part(value, |s, part| {
                let address = s.row_address(reg, chunk, part);
                s.at_home(Vector, Home::Memory(address))
            }),
            Op::Ramp(stride) => {
                let (first, code) = (
                    self.vector(args[0], 0)[0],
                    [VEX_Vpaddd_ymm_ymm_ymmm256, VEX_Vpaddq_ymm_ymm_ymmm256][size as usize],
                );
                let rises = self
                    .constant_chunk(size, chunk, |lane| stride.wrapping_mul(lane as i64) as u64);
                self.each_part(value, |s, part| s.binary(code, first, rises[part]))
            }
            Op::Load(load) => self.load(load, args, chunk),
            Op::Permute => self.permute(args[0], args[1], chunk),
            Op::Expand => self.expand(args[0], chunk),
            Op::Select | Op::Merge(_) => self.blend(value, chunk),
            op @ (Op::Low | Op::High) => match self.vector(args[0], chunk) {
                parts if parts == [self.undefined; 2] => parts,
                parts => [self.half(parts, op == Op::High); 2],
            },
            Op::Join if let Some(joined) = self.join_in_place(args[0], Some(args[1]), chunk) => {
                joined
            }
            Op::Extend { signed: false }
                if let Some(joined) = self.join_in_place(args[0], None, chunk) =>
            {
                joined
            }
            Op::Join => {
                let [low, high] = [0, 1].map(|arg| self.vector(args[arg], chunk)[0]);
                if low == self.undefined && high == low {
                    [low; 2]
                } else {
                    self.interleave(low, high)
                }
            }
            Op::Extend { signed } => {
                let low = self.vector(args[0], chunk)[0];
                let high = match signed {
                    true if self.graph[args[0]].is_boolean => low,
                    true => self.emit(
                        VEX_Vpsrad_ymm_ymm_imm8,
                        Vector,
                        &[Register(low, Vector), byte(31)],
                    ),
                    false => self.zeros(),
                };
                self.interleave(low, high)
            }
            Op::MulWide { signed } => {
                let code = if signed {
                    VEX_Vpmuldq_ymm_ymm_ymmm256
                } else {
                    VEX_Vpmuludq_ymm_ymm_ymmm256
                };
                let [a, b] = [0, 1].map(|arg| self.in_halves(args[arg], Op::Low, chunk));
                self.each_part(value, |s, part| s.binary(code, a[part], b[part]))
            }
            Op::Less { signed } => {
                let [a, b] = [0, 1].map(|arg| self.as_signed(args[arg], signed, chunk));
                let code =
                    [VEX_Vpcmpgtd_ymm_ymm_ymmm256, VEX_Vpcmpgtq_ymm_ymm_ymmm256][size as usize];
                self.each_part(value, |s, part| s.binary(code, b[part], a[part]))
            }
            op => self.plain(value, op, chunk),
        }
    }

    fn plain(&mut self, value: Value, op: Op, chunk: usize) -> Parts {
        let node = &self.graph[value];
        let (size, mut args) = (node.size as usize, [node.args[0], node.args[1]]);
        let mut code = plain_codes(op).expect("every other operation has been dealt with")[size];
        let fixed_shift = match op {
            Op::ShiftLeft => Some([VEX_Vpslld_ymm_ymm_imm8, VEX_Vpsllq_ymm_ymm_imm8]),
            Op::ShiftRight { signed: false } => {
                Some([VEX_Vpsrld_ymm_ymm_imm8, VEX_Vpsrlq_ymm_ymm_imm8])
            }
            Op::ShiftRight { signed: true } => {
                Some([VEX_Vpsrad_ymm_ymm_imm8, EVEX_Vpsraq_zmm_k1z_zmmm512b64_imm8])
            }
            _ => None,
        };
        if let (Some(codes), Some(amount)) = (fixed_shift, self.graph.as_constant(args[1])) {
            let a = self.vector(args[0], chunk);
            return self.each_part(value, |s, part| {
                s.emit(
                    codes[size],
                    Vector,
                    &[Register(a[part], Vector), byte(amount as u8)],
                )
            });
        }
        match (
            op,
            args.map(|arg| self.graph.as_not(arg)),
            self.as_negated(args[1]),
        ) {
            (Op::And, [Some(inverted), _], _) => {
                (code, args) = (VEX_Vpandn_ymm_ymm_ymmm256, [inverted, args[1]])
            }
            (Op::And, [_, Some(inverted)], _) => {
                (code, args) = (VEX_Vpandn_ymm_ymm_ymmm256, [inverted, args[0]])
            }
            (Op::Float(FloatOp::Add), _, Some(negated)) => {
                (code, args[1]) = (
                    [VEX_Vsubps_ymm_ymm_ymmm256, VEX_Vsubpd_ymm_ymm_ymmm256][size],
                    negated,
                );
            }
            _ => {}
        }
        let [a, b] = args.map(|arg| self.vector(arg, chunk));
        self.each_part(value, |s, part| s.binary(code, a[part], b[part]))
    }

    pub fn as_negated(&self, value: Value) -> Option<Value> {
        let (negated, flipped) = self.graph.as_binary(Op::Xor, value)?;
        (self.graph.as_constant(flipped) == Some(self.graph[value].size.sign())).then_some(negated)
    }

    /// Joins dwords without moving any between lanes, if each is a scalar or half of a quadword. The high one is zero if absent.
    fn join_in_place(&mut self, low: Value, high: Option<Value>, chunk: usize) -> Option<Parts> {
        let graph = self.graph;
        let is_in_place = |half: Value| {
            graph[half].is_uniform()
                || matches!(graph[half].op, Op::Low | Op::High) && !graph[half].is_boolean
        };
        [low]
            .into_iter()
            .chain(high)
            .all(is_in_place)
            .then_some(())?;
        let low = self.in_halves(low, Op::Low, chunk);
        let lower = self.elements(Size::Quad, |_| u32::MAX as usize);
        let Some(high) = high.map(|high| self.in_halves(high, Op::High, chunk)) else {
            return Some(low.map(|low| self.binary(VEX_Vpand_ymm_ymm_ymmm256, low, lower)));
        };
        Some([0, 1].map(|part| match self.vectors {
            Vectors::Avx2 => self.binary_with(
                VEX_Vpblendd_ymm_ymm_ymmm256_imm8,
                low[part],
                high[part],
                0xaa,
            ),
            Vectors::Avx512 => {
                const FIRST_IF_THIRD: u8 = 0xe4;
                let operands = [
                    Tied(low[part], Vector),
                    Register(high[part], Vector),
                    RegisterOrMemory(lower, Vector),
                    byte(FIRST_IF_THIRD),
                ];
                self.emit(
                    EVEX_Vpternlogd_zmm_k1z_zmm_zmmm512b32_imm8,
                    Vector,
                    &operands,
                )
            }
        }))
    }

    /// Dwords, each in the `wanted` half of a quadword, whose other half may hold anything.
    fn in_halves(&mut self, value: Value, wanted: Op, chunk: usize) -> Parts {
        let node = &self.graph[value];
        if let (Op::Low | Op::High, false) = (node.op, node.is_uniform()) {
            let whole = self.vector(node.args[0], chunk);
            let swap = |id| {
                self.emit(
                    VEX_Vpshufd_ymm_ymmm256_imm8,
                    Vector,
                    &[RegisterOrMemory(id, Vector), byte(0xb1)],
                )
            };
            return if node.op == wanted {
                whole
            } else {
                whole.map(swap)
            };
        }
        let dwords = self.vector(value, chunk)[0];
        if self.graph[value].is_uniform() {
            [dwords; 2]
        } else {
            self.interleave(dwords, dwords)
        }
    }

    /// Values that compare as signed ones in the order that these do.
    fn as_signed(&mut self, value: Value, signed: bool, chunk: usize) -> Parts {
        let node = &self.graph[value];
        let flipped = if signed { 0 } else { node.size.sign() };
        if node.is_constant() {
            return self.constant_chunk(node.size, chunk, |lane| node.constant_at(lane) ^ flipped);
        }
        if node.is_uniform() && self.open_loop.is_some() {
            return self.before_loop(|s| s.as_signed(value, signed, 0));
        }
        let (parts, signs) = (
            self.vector(value, chunk),
            self.constant_chunk(node.size, chunk, |_| flipped)[0],
        );
        if signed {
            parts
        } else {
            self.each_part(value, |s, part| {
                s.binary(VEX_Vpxor_ymm_ymm_ymmm256, parts[part], signs)
            })
        }
    }

    fn expand(&mut self, mask: Value, chunk: usize) -> Parts {
        let bits = self.vector(mask, 0)[0];
        let byte = self.constant_chunk(Size::Dword, chunk, |lane| (lane / 8) as u64)[0];
        let dwords = self.binary(VEX_Vpshufb_ymm_ymm_ymmm256, bits, byte);
        let own = self.constant_chunk(Size::Dword, chunk, |lane| 1 << (lane % 8))[0];
        let masked = self.binary(VEX_Vpand_ymm_ymm_ymmm256, dwords, own);
        [self.binary(VEX_Vpcmpeqd_ymm_ymm_ymmm256, masked, own); 2]
    }

    fn blend(&mut self, value: Value, chunk: usize) -> Parts {
        let node = &self.graph[value];
        let [condition, mut new, mut old] = [0, 1, 2].map(|arg| node.args[arg]);
        let test = &self.graph[condition];
        let lanes = self.vectors.lanes_of(&self.chunks(chunk));
        let is_always = |holds| {
            test.is_constant() && Bits(lanes).all(|lane| (test.constant_at(lane) != 0) == holds)
        };
        if is_always(false)
            || matches!(node.op, Op::Merge(mask) if self.graph[mask].possible & lanes == 0)
        {
            return self.vector(old, chunk);
        }
        if is_always(true) || self.graph[old].op == Op::Undefined {
            return self.vector(new, chunk);
        }
        let condition = self
            .graph
            .as_not(condition)
            .inspect(|_| (new, old) = (old, new))
            .unwrap_or(condition);
        let is_zero = [new, old].map(|arm| self.graph.as_constant(arm) == Some(0));
        if self.has_predicates() {
            let condition = self.predicate(condition, chunk);
            let [new, old] = [new, old].map(|arg| self.vector(arg, chunk));
            return self.each_part(value, |s, part| {
                s.blend_by(
                    node.size,
                    (condition, part),
                    new[part],
                    (!is_zero[1]).then_some(old[part]),
                )
            });
        }
        let [condition, new, old] = [condition, new, old].map(|arg| self.vector(arg, chunk));
        self.each_part(value, |s, part| match is_zero {
            [_, true] => s.binary(VEX_Vpand_ymm_ymm_ymmm256, condition[part], new[part]),
            [true, _] => s.binary(VEX_Vpandn_ymm_ymm_ymmm256, condition[part], old[part]),
            _ => {
                let operands = [
                    Register(old[part], Vector),
                    RegisterOrMemory(new[part], Vector),
                    Register(condition[part], Vector),
                ];
                s.emit(VEX_Vblendvps_ymm_ymm_ymmm256_ymm, Vector, &operands)
            }
        })
    }
}
