//! Runs a vector operation eight lanes at a time.
//!
//! Moving operands in and out is written with intrinsics. The operation itself is its closure,
//! applied to each lane, which the compiler turns into the matching vector instructions.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::lane::{LaneFn, Output, Width};
use super::portable;
use super::shape::{self, Rule};
use crate::gang::{BLOCK, Gang, MAX_LANES, Mask, Row, Shape, Slot};
use crate::step::{Flow, Group, Handler, Step};

const CHUNK: usize = 8;
const CHUNKS: usize = MAX_LANES / CHUNK;

/// The handler for `F`, if this processor can run it.
pub fn handler<A, F: LaneFn<A>, R: Rule>() -> Option<Handler> {
    // SAFETY: the processor has the features that the function is compiled with.
    is_supported().then(|| unsafe { enabled_handler::<A, F, R>() })
}

fn is_supported() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
}

#[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt")]
fn enabled_handler<A, F: LaneFn<A>, R: Rule>() -> Handler {
    |gang, step, group| {
        if shape::try_run::<A, F, R>(gang, step) {
            return Flow::Next;
        }
        run_lanes::<A, F>(gang, step, group)
    }
}

#[inline(always)]
fn load(row: &Row, chunk: usize) -> __m256i {
    // SAFETY: both types are 32 plain bytes.
    unsafe { transmute(row.0.as_chunks::<CHUNK>().0[chunk % CHUNKS]) }
}

#[inline(always)]
fn store(row: &mut Row, chunk: usize, value: __m256i) {
    row.0.as_chunks_mut().0[chunk % CHUNKS] = cast::<_, [u32; CHUNK]>(value);
}

#[inline(always)]
fn cast<From: Copy, To: Copy>(value: From) -> To {
    const { assert!(size_of::<From>() == 32 && size_of::<To>() == 32) };
    // SAFETY: this module casts only between vectors and integer arrays of one size.
    unsafe { std::mem::transmute_copy(&value) }
}

/// Where a source's chunks are read.
#[derive(Clone, Copy)]
struct Source {
    row: usize,
    /// Zero if every chunk is the first.
    chunk_mask: usize,
    /// The bits to flip in a float.
    bits: u64,
    mask: Mask,
}

/// The results of eight lanes. Flags are in the sign bits.
struct Chunk {
    halves: [__m256i; 2],
    flags: __m256i,
    valid: __m256i,
}

#[inline]
#[target_feature(enable = "avx2")]
fn prepare<A, F: LaneFn<A>, const I: usize>(gang: &mut Gang, step: &Step) -> Source {
    let (row, constant) = (step.slots[I].index(), step.constants[I]);
    let dwords = F::SOURCES[I].dwords();
    let mut source = Source {
        row,
        chunk_mask: CHUNKS - 1,
        bits: constant,
        mask: Mask::NONE,
    };
    if F::SOURCES[I] == Width::Bit {
        source.mask = gang.mask(step.slots[I]);
    } else if dwords == 0 {
    } else if gang.shapes[row].is_uniform() && gang.shapes[row + dwords - 1].is_uniform() {
        source.row = Slot::BROADCAST.index() + 2 * I;
        source.chunk_mask = 0;
        let flipped = if F::IS_FLOAT[I] { 0 } else { constant };
        for dword in 0..dwords {
            let value = gang.shapes[row + dword].first ^ (flipped >> (32 * dword)) as u32;
            let row = &mut gang.rows[source.row + dword];
            store(row, 0, _mm256_set1_epi32(value as i32));
        }
    } else {
        for dword in 0..dwords {
            gang.fill_row(row + dword);
        }
    }
    source
}

/// Puts a chunk's bits of a lane mask in the signs of its lanes.
#[inline]
#[target_feature(enable = "avx2")]
fn expand(block: u32, chunk: usize) -> __m256i {
    let shifts = _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24);
    _mm256_sllv_epi32(
        _mm256_set1_epi32((block >> (CHUNK * chunk % BLOCK)) as i32),
        shifts,
    )
}

#[inline]
#[target_feature(enable = "avx2")]
fn signs(lanes: __m256i) -> u32 {
    _mm256_movemask_ps(cast(lanes)) as u32
}

/// A source's chunk: eight dwords or, if `wide`, two sets of four quadwords.
#[inline]
#[target_feature(enable = "avx2")]
fn fetch<A, F: LaneFn<A>, const I: usize>(
    gang: &Gang,
    source: &Source,
    chunk: usize,
    wide: bool,
) -> [__m256i; 2] {
    let zero = _mm256_setzero_si256();
    let dword = |dword: usize| load(&gang.rows[source.row + dword], chunk & source.chunk_mask);
    let (mut low, mut high) = match F::SOURCES[I] {
        Width::Absent => (zero, zero),
        Width::Bit => (
            expand(source.mask.0[chunk % CHUNKS * CHUNK / BLOCK], chunk),
            zero,
        ),
        Width::Word | Width::Dword => (dword(0), zero),
        Width::Pair => (dword(0), dword(1)),
    };
    if F::IS_FLOAT[I] && F::SOURCES[I] != Width::Pair {
        low = _mm256_xor_si256(low, _mm256_set1_epi32(source.bits as i32));
    }
    if !wide {
        return [low, zero];
    }
    (low, high) = (
        _mm256_unpacklo_epi32(low, high),
        _mm256_unpackhi_epi32(low, high),
    );
    if F::IS_FLOAT[I] && F::SOURCES[I] == Width::Pair {
        let flipped = _mm256_set1_epi64x(source.bits as i64);
        (low, high) = (
            _mm256_xor_si256(low, flipped),
            _mm256_xor_si256(high, flipped),
        );
    }
    [low, high]
}

/// Applies `F` to each `$ty` of four vectors, giving vectors of values, flags and validity.
macro_rules! apply_to_each {
    ($ty:ty, $count:literal, $sources:expr) => {{
        let [a, b, c, d]: [__m256i; 4] = $sources;
        let (a, b, c, d): ([$ty; $count], [$ty; $count], [$ty; $count], [$ty; $count]) =
            (cast(a), cast(b), cast(c), cast(d));
        let (mut values, mut flags, mut valid) = ([0; $count], [0; $count], [0; $count]);
        for lane in 0..$count {
            let outcome = F::apply([
                a[lane].into(),
                b[lane].into(),
                c[lane].into(),
                d[lane].into(),
            ]);
            values[lane] = outcome.value as $ty;
            flags[lane] = <$ty>::from(outcome.flag).wrapping_neg();
            valid[lane] = <$ty>::from(outcome.valid).wrapping_neg();
        }
        [cast(values), cast(flags), cast(valid)]
    }};
}

#[inline]
#[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt")]
fn compute<A, F: LaneFn<A>>(gang: &Gang, sources: &[Source; 4], chunk: usize) -> Chunk {
    let wide = const {
        F::Result::WIDTH.dwords() == 2 || F::SOURCES[0].dwords() == 2 || F::SOURCES[1].dwords() == 2
    };
    let a = fetch::<A, F, 0>(gang, &sources[0], chunk, wide);
    let b = fetch::<A, F, 1>(gang, &sources[1], chunk, wide);
    let c = fetch::<A, F, 2>(gang, &sources[2], chunk, wide);
    let d = fetch::<A, F, 3>(gang, &sources[3], chunk, wide);
    if !wide {
        let [values, flags, valid] = apply_to_each!(u32, 8, [a[0], b[0], c[0], d[0]]);
        let halves = [values; 2];
        return Chunk {
            halves,
            flags,
            valid,
        };
    }
    let x: [__m256; 3] = apply_to_each!(u64, 4, [a[0], b[0], c[0], d[0]]);
    let y: [__m256; 3] = apply_to_each!(u64, 4, [a[1], b[1], c[1], d[1]]);
    let low = |i: usize| cast(_mm256_shuffle_ps::<0b10_00_10_00>(x[i], y[i]));
    let high = |i: usize| cast(_mm256_shuffle_ps::<0b11_01_11_01>(x[i], y[i]));
    Chunk {
        halves: [low(0), high(0)],
        flags: high(1),
        valid: high(2),
    }
}

#[inline(never)]
#[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt")]
fn run_lanes<A, F: LaneFn<A>>(gang: &mut Gang, step: &Step, _: &mut Group) -> Flow {
    let (dst, dwords) = (step.dst.index(), F::Result::WIDTH.dwords());
    let full = gang.is_full();
    let exec = if full {
        gang.lanes_of(gang.waves.all)
    } else {
        gang.exec()
    };
    if !full {
        (0..dwords).for_each(|dword| gang.open_row(dst + dword));
    } else if F::Result::IS_SHORT_CUT {
        // A source must survive under lanes that are left to `portable::finish`.
        let is_read = |row: &usize| {
            step.slots
                .iter()
                .any(|slot| row.wrapping_sub(slot.index()) < 2)
        };
        (dst..dst + dwords)
            .filter(is_read)
            .for_each(|row| gang.open_row(row));
    }
    let sources = [
        prepare::<A, F, 0>(gang, step),
        prepare::<A, F, 1>(gang, step),
        prepare::<A, F, 2>(gang, step),
        prepare::<A, F, 3>(gang, step),
    ];
    gang.shapes[dst..dst + dwords].fill(Shape::IN_ROW);
    let (mut flags, mut left) = (Mask::NONE, Mask::NONE);
    for (block, active) in exec.blocks() {
        (flags.0[block], left.0[block]) = match full {
            true => run_block::<A, F, false>(gang, &sources, dst, block, active),
            false => run_block::<A, F, true>(gang, &sources, dst, block, active),
        };
    }
    if F::Result::IS_SHORT_CUT && left != Mask::NONE {
        return portable::finish(gang, step, &left, flags);
    }
    if F::Result::HAS_FLAG {
        step.write_mask(gang, flags, exec);
    }
    Flow::Next
}

/// Returns the block's flags, and the active lanes that it left undone.
#[inline]
#[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt")]
fn run_block<A, F: LaneFn<A>, const BLENDS: bool>(
    gang: &mut Gang,
    sources: &[Source; 4],
    dst: usize,
    block: usize,
    active: u32,
) -> (u32, u32) {
    let (mut flags, mut left) = (0, 0);
    for within in 0..BLOCK / CHUNK {
        let (chunk, shift) = (block * (BLOCK / CHUNK) + within, within * CHUNK);
        let result = compute::<A, F>(gang, sources, chunk);
        if F::Result::IS_SHORT_CUT && (!signs(result.valid) & active >> shift) as u8 != 0 {
            left |= active & 0xff << shift;
            continue;
        }
        for dword in 0..F::Result::WIDTH.dwords() {
            let (row, mut value) = (&mut gang.rows[dst + dword], result.halves[dword]);
            if BLENDS {
                let (old, active) = (load(row, chunk), expand(active, chunk));
                value = cast(_mm256_blendv_ps(cast(old), cast(value), cast(active)));
            }
            store(row, chunk, value);
        }
        flags |= signs(result.flags) << shift;
    }
    (flags, left)
}
