//! The float operations that are not simply one instruction on two vectors.

use iced_x86::Code::*;

use super::instruction::Id;
use super::instruction::Operand::*;
use super::instruction::View::{Half, Vector};
use super::scalar::byte;
use super::select::{Parts, Selector};
use crate::jit::graph::{FloatOp, Size, Value};
use crate::machine::Vectors;

/// The immediate of `vcmpps` for each [`Predicate`](crate::isa::Predicate).
pub const PREDICATES: [u8; 16] = [
    0x0b, 0x11, 0x00, 0x12, 0x1e, 0x0c, 0x1d, 0x07, 0x03, 0x19, 0x08, 0x1a, 0x16, 0x04, 0x15, 0x0f,
];
/// Swaps the middle quadwords, which puts dwords in the order of AVX2's quadwords, and back.
const SWAP_MIDDLE: u8 = 0b11_01_10_00;

impl Selector<'_> {
    pub fn float(&mut self, value: Value, op: FloatOp, chunk: usize) -> Parts {
        let node = &self.graph[value];
        let size = node.size as usize;
        if op == FloatOp::Fma {
            return self.fused(value, chunk);
        }
        let [a, b] = [0, node.args.len() - 1].map(|arg| self.vector(node.args[arg], chunk));
        if op == FloatOp::Convert {
            return self.convert(value, a);
        }
        self.each_part(value, |s, part| {
            let source = RegisterOrMemory(a[part], Vector);
            match op {
                FloatOp::Sqrt => s.emit(
                    [VEX_Vsqrtps_ymm_ymmm256, VEX_Vsqrtpd_ymm_ymmm256][size],
                    Vector,
                    &[source],
                ),
                FloatOp::FromInteger { signed } => {
                    let codes = [
                        EVEX_Vcvtudq2ps_zmm_k1z_zmmm512b32_er,
                        VEX_Vcvtdq2ps_ymm_ymmm256,
                    ];
                    s.emit(codes[usize::from(signed)], Vector, &[source])
                }
                FloatOp::ToInteger { signed } => {
                    let codes = [
                        EVEX_Vcvttps2udq_zmm_k1z_zmmm512b32_sae,
                        VEX_Vcvttps2dq_ymm_ymmm256,
                    ];
                    s.emit(codes[usize::from(signed)], Vector, &[source])
                }
                FloatOp::Round(mode) => {
                    let code = [VEX_Vroundps_ymm_ymmm256_imm8, VEX_Vroundpd_ymm_ymmm256_imm8][size];
                    s.emit(code, Vector, &[source, byte(mode as u8)])
                }
                FloatOp::Compare(predicate) => {
                    let code = [
                        VEX_Vcmpps_ymm_ymm_ymmm256_imm8,
                        VEX_Vcmppd_ymm_ymm_ymmm256_imm8,
                    ][size];
                    s.binary_with(code, a[part], b[part], PREDICATES[predicate as usize])
                }
                _ => unreachable!("{op:?} has been dealt with"),
            }
        })
    }

    fn fused(&mut self, value: Value, chunk: usize) -> Parts {
        let node = &self.graph[value];
        let mut is_negated = false;
        let [a, b] = [0, 1].map(|arg| {
            let negated = self.as_negated(node.args[arg]);
            is_negated ^= negated.is_some();
            negated.unwrap_or(node.args[arg])
        });
        // A scalar is needed again for the next chunk, so the result goes over something else.
        let (a, b) = self.graph.scalar_last(a, b);
        let (c, keeps_addend) = (node.args[2], self.graph[node.args[2]].is_uniform());
        let code = match (keeps_addend, is_negated) {
            (false, false) => [
                VEX_Vfmadd231ps_ymm_ymm_ymmm256,
                VEX_Vfmadd231pd_ymm_ymm_ymmm256,
            ],
            (false, true) => [
                VEX_Vfnmadd231ps_ymm_ymm_ymmm256,
                VEX_Vfnmadd231pd_ymm_ymm_ymmm256,
            ],
            (true, false) => [
                VEX_Vfmadd213ps_ymm_ymm_ymmm256,
                VEX_Vfmadd213pd_ymm_ymm_ymmm256,
            ],
            (true, true) => [
                VEX_Vfnmadd213ps_ymm_ymm_ymmm256,
                VEX_Vfnmadd213pd_ymm_ymm_ymmm256,
            ],
        }[node.size as usize];
        let [a, b, c] = [a, b, c].map(|arg| self.vector(arg, chunk));
        let [tied, middle, last] = if keeps_addend { [a, b, c] } else { [c, a, b] };
        self.each_part(value, |s, part| {
            s.emit(
                code,
                Vector,
                &[
                    Tied(tied[part], Vector),
                    Register(middle[part], Vector),
                    RegisterOrMemory(last[part], Vector),
                ],
            )
        })
    }

    fn convert(&mut self, value: Value, from: Parts) -> Parts {
        let node = &self.graph[value];
        let swap_middle =
            |s: &mut Self, id: Id| match node.is_uniform() || s.vectors == Vectors::Avx512 {
                true => id,
                false => s.emit(
                    VEX_Vpermq_ymm_ymmm256_imm8,
                    Vector,
                    &[RegisterOrMemory(id, Vector), byte(SWAP_MIDDLE)],
                ),
            };
        if node.size == Size::Quad {
            let ordered = swap_middle(self, from[0]);
            return self.each_part(value, |s, part| {
                let singles = s.half_vector((ordered, part == 1));
                s.emit(
                    VEX_Vcvtps2pd_ymm_xmmm128,
                    Vector,
                    &[RegisterOrMemory(singles, Half)],
                )
            });
        }
        let singles = self.each_part(node.args[0], |s, part| {
            s.emit(
                VEX_Vcvtpd2ps_xmm_ymmm256,
                Half,
                &[RegisterOrMemory(from[part], Vector)],
            )
        });
        let joined = self.concatenate(singles.map(|id| (id, false)));
        [swap_middle(self, joined); 2]
    }
}
