//! Runs a vector operation eight lanes at a time, in a form that the Rust compiler turns into AVX2 code.
//!
//! The inactive lanes of a chunk are computed too, and their results dropped.

use std::arch::x86_64::*;

use super::computation::Computation;
use super::lane::{LaneFn, Output, Width};
use crate::machine::{MAX_LANES, Reg, Wave};
use crate::step::Input;

const CHUNK: usize = 8;

type Chunk = [u32; CHUNK];

/// One dword of an operand: `row & keep ^ flip`, which serves scalars and constants without a branch.
#[derive(Clone, Copy)]
struct Source {
    row: Reg,
    keep: u32,
    flip: u32,
}

impl Source {
    #[inline(always)]
    fn of(input: Input, dword: usize, wave: &Wave) -> Self {
        let (reg, constant) = (input.reg.plus(dword), input.constant >> (32 * dword));
        let (row, keep, scalar) = match reg.is_vector() {
            true => (reg, u32::MAX, 0),
            false => (Reg::LANE, 0, wave.scalar(reg)),
        };
        let flip = scalar ^ constant as u32;
        Self { row, keep, flip }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn read(self, wave: &Wave, chunk: usize) -> Chunk {
        let row = vector(wave.rows[self.row.index()].as_chunks().0[chunk]);
        let kept = _mm256_and_si256(row, _mm256_set1_epi32(self.keep as i32));
        lanes(_mm256_xor_si256(kept, _mm256_set1_epi32(self.flip as i32)))
    }
}

#[inline(always)]
fn vector(lanes: Chunk) -> __m256i {
    // SAFETY: both are 32 bytes, of which any are valid.
    unsafe { std::mem::transmute(lanes) }
}

#[inline(always)]
fn lanes(vector: __m256i) -> Chunk {
    // SAFETY: both are 32 bytes, of which any are valid.
    unsafe { std::mem::transmute(vector) }
}

/// All ones in the lanes of a chunk that a wave's mask has.
#[inline]
#[target_feature(enable = "avx2")]
fn spread(mask: u64, chunk: usize) -> __m256i {
    let bits = _mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128);
    let own = _mm256_set1_epi32((mask >> (CHUNK * chunk)) as i32);
    _mm256_cmpeq_epi32(_mm256_and_si256(own, bits), bits)
}

#[inline]
#[target_feature(enable = "avx2")]
fn write(wave: &mut Wave, reg: Reg, chunk: usize, values: Chunk, exec: u64) {
    let old = &mut wave.rows[reg.index()].as_chunks_mut().0[chunk];
    *old = match (exec >> (CHUNK * chunk)) as u8 {
        u8::MAX => values,
        _ => lanes(_mm256_blendv_epi8(
            vector(*old),
            vector(values),
            spread(exec, chunk),
        )),
    };
}

#[target_feature(enable = "avx2,fma,bmi2")]
pub fn run<A, F: LaneFn<A>>(computation: &Computation, wave: &mut Wave) {
    let (dst, exec, mut flags) = (computation.dst, wave.exec(), 0);
    macro_rules! for_each_source {
        ($source:ident => $value:expr) => {
            for_each_source!($source => $value; 0 1 2 3)
        };
        ($source:ident => $value:expr; $($index:literal)*) => {
            [$({ const $source: usize = $index; $value }),*]
        };
    }
    let inputs = &computation.inputs;
    let masks = for_each_source!(S => inputs[S].scalar_pair(wave));
    let sources =
        for_each_source!(S => [Source::of(inputs[S], 0, wave), Source::of(inputs[S], 1, wave)]);
    let span = exec.trailing_zeros() as usize..MAX_LANES - exec.leading_zeros() as usize;
    for chunk in span.start / CHUNK..span.end.div_ceil(CHUNK).min(MAX_LANES / CHUNK) {
        if (exec >> (CHUNK * chunk)) as u8 == 0 {
            continue;
        }
        let operands = for_each_source!(S => match const { F::SOURCES[S] } {
            Width::Absent => [[0; CHUNK]; 2],
            Width::Bit => [lanes(spread(masks[S], chunk)), [0; CHUNK]],
            Width::Word | Width::Dword => [sources[S][0].read(wave, chunk), [0; CHUNK]],
            Width::Pair => [sources[S][0].read(wave, chunk), sources[S][1].read(wave, chunk)],
        });
        let [mut low, mut high, mut flag] = [[0; CHUNK]; 3];
        for lane in 0..CHUNK {
            let outcome = F::apply(for_each_source!(S =>
                u64::from(operands[S][0][lane]) | u64::from(operands[S][1][lane]) << 32));
            (low[lane], high[lane]) = (outcome.value as u32, (outcome.value >> 32) as u32);
            flag[lane] = u32::from(outcome.flag).wrapping_neg();
        }
        if const { F::Result::WIDTH.dwords() > 0 } {
            write(wave, dst, chunk, low, exec);
        }
        if const { F::Result::WIDTH.dwords() > 1 } {
            write(wave, dst.plus(1), chunk, high, exec);
        }
        if F::Result::HAS_FLAG {
            let signs = _mm256_movemask_ps(_mm256_castsi256_ps(vector(flag)));
            flags |= (signs as u64) << (CHUNK * chunk);
        }
    }
    if F::Result::HAS_FLAG {
        wave.set_mask(computation.flag, flags & exec);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::isa::{Binary, Predicate, Ternary, Type, VectorOp};
    use crate::machine::Waves;
    use crate::step::alu::Semantics;

    /// The latter is what a processor without AVX2 does.
    #[test]
    fn agrees_with_running_lane_by_lane() {
        let operations = [
            VectorOp::AddCarry,
            VectorOp::Select(Type::U32),
            VectorOp::MulAddWide(Type::U32),
            VectorOp::Binary(Binary::ShiftRight, Type::I64),
            VectorOp::Binary(Binary::Max, Type::I16),
            VectorOp::Ternary(Ternary::Median, Type::I32),
            VectorOp::Compare(Predicate::Lt, Type::F64),
        ];
        let (mut random, mut waves) = (fastrand::Rng::with_seed(1), Waves::default());
        waves.resize(2).unwrap();
        let [chunked, plain] = waves.as_mut() else {
            unreachable!()
        };
        for (round, op) in operations.into_iter().cycle().take(140).enumerate() {
            let rows = &mut chunked.rows[Reg::V0.index()..][..8];
            rows.as_flattened_mut().fill_with(|| random.u32(..));
            chunked.scalars[..8].fill_with(|| random.u32(..));
            chunked.all_lanes = u64::MAX >> (round % 2 * 32);
            chunked.set_mask(Reg::EXEC, random.u64(..) << random.u32(..64));
            (plain.all_lanes, plain.scalars, plain.rows) =
                (chunked.all_lanes, chunked.scalars, chunked.rows);
            let inputs = [0; 3].map(|_| Input {
                reg: [Reg::V0, Reg::scalar(0)][random.usize(..2)].plus(random.usize(..6)),
                constant: random.u64(..) * random.u64(..2),
            });
            let semantics = Semantics::of(op, false).unwrap();
            let computation = Computation {
                flag: Reg::scalar(2),
                ..semantics.on(Reg::vector(2), &inputs)
            };
            computation.run_in_lanes(chunked);
            computation.run_lane_by_lane(plain);
            assert!(chunked.rows == plain.rows, "{op:?}");
            assert_eq!(chunked.scalars[..8], plain.scalars[..8], "{op:?}");
        }
    }
}
