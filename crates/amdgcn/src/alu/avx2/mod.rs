//! Runs a vector operation eight lanes at a time.
//!
//! Moving operands in and out is written with intrinsics. The operation itself is its closure,
//! applied to each lane, which the compiler turns into the matching vector instructions.

mod vectors;

use std::arch::x86_64::__m256i;

use vectors::{Avx2, CHUNK, cast};

use super::lane::{LaneFn, Output, Width};
use super::portable;
use super::shape::{self, Rule};
use crate::gang::{BLOCK, BLOCKS, Bits, Gang, Mask, Shape, Slot};
use crate::step::{Flow, Handler, Step};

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
    |gang, step, _| {
        if shape::try_run::<A, F, R>(gang, step) {
            return Flow::Next;
        }
        run_lanes::<A, F, R>(gang, step)
    }
}

#[inline(never)]
#[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt")]
fn run_lanes<A, F: LaneFn<A>, R: Rule>(gang: &mut Gang, step: &Step) -> Flow {
    let avx2 = Avx2::new();
    let (dst, dwords) = (step.dst.index(), F::Result::WIDTH.dwords());
    let full = gang.is_full();
    let once = gang.active.repeats_in_each_wave() && repeats::<A, F>(gang, step);
    if once {
        (0..dwords)
            .filter(|_| !full)
            .for_each(|dword| gang.open_first_wave(dst + dword));
    } else if !full {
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
        prepare::<A, F, 0>(avx2, gang, step, once),
        prepare::<A, F, 1>(avx2, gang, step, once),
        prepare::<A, F, 2>(avx2, gang, step, once),
        prepare::<A, F, 3>(avx2, gang, step, once),
    ];
    gang.shapes[dst..dst + dwords].fill(if once {
        Shape::IN_FIRST_WAVE
    } else {
        Shape::IN_ROW
    });
    let first_wave = gang.upper_half & 2 | 1;
    let blocks = u32::from(gang.active.blocks) & if once { first_wave } else { u32::MAX };
    let (mut flags, mut left, mut any_left) = (Mask::NONE, Mask::NONE, 0);
    for block in Bits(blocks).map(|block| block % BLOCKS) {
        let results = match full {
            true => run_block::<A, F, false>(avx2, gang, &sources, dst, block, u32::MAX),
            false => run_block::<A, F, true>(
                avx2,
                gang,
                &sources,
                dst,
                block,
                gang.active.lanes.0[block],
            ),
        };
        (flags.0[block], left.0[block]) = results;
        any_left |= results.1;
    }
    if any_left != 0 {
        return portable::finish(gang, step, left, flags);
    }
    if full && !once && dwords != 0 && (R::OFTEN_LEVELS || (dwords == 2 && R::KEEPS_SHAPES)) {
        avx2.recognise_uniform(gang, dst + dwords - 1);
    }
    if F::Result::HAS_FLAG && step.mask_dst[0] != Slot::DISCARD {
        avx2.write_mask(gang, step, &flags, once || gang.waves.all == 1);
    }
    Flow::Next
}

/// Whether all that the step reads is the same in each wave, so that the first can stand for all.
#[inline(always)]
fn repeats<A, F: LaneFn<A>>(gang: &Gang, step: &Step) -> bool {
    let repeats = |slot: Slot, width: Width| {
        let dwords = if width == Width::Bit {
            2
        } else {
            width.dwords()
        };
        gang.shapes[slot.index()..][..dwords]
            .iter()
            .all(|shape| shape.repeats_in_each_wave())
    };
    !F::Result::IS_SHORT_CUT
        && (0..4).all(|source| repeats(step.slots[source], F::SOURCES[source]))
        && (gang.is_full() || repeats(step.dst, F::Result::WIDTH))
}

/// Where a source's blocks are read.
struct Source {
    row: usize,
    /// Maps a block to the one that holds its lanes.
    block_mask: usize,
    /// The bits to flip in a float's top dword.
    flipped: u32,
    mask: Mask,
}

#[inline(always)]
fn prepare<A, F: LaneFn<A>, const I: usize>(
    avx2: Avx2,
    gang: &mut Gang,
    step: &Step,
    once: bool,
) -> Source {
    let (row, constant, dwords) = (
        step.slots[I].index(),
        step.constants[I],
        F::SOURCES[I].dwords(),
    );
    let mut source = Source {
        row,
        block_mask: BLOCKS - 1,
        flipped: 0,
        mask: Mask::NONE,
    };
    if dwords == 0 {
        if F::SOURCES[I] == Width::Bit {
            source.mask = avx2.mask(gang, step.slots[I]);
        }
    } else if gang.shapes[row].is_uniform() && gang.shapes[row + dwords - 1].is_uniform() {
        (source.row, source.block_mask) = (Slot::BROADCAST.index() + 2 * I, 0);
        for dword in 0..dwords {
            let value = gang.shapes[row + dword].first ^ (constant >> (32 * dword)) as u32;
            *gang.rows[source.row + dword].block_mut(0) = [value; BLOCK];
        }
    } else {
        source.flipped = (constant >> (32 * (dwords - 1))) as u32;
        // Later waves could not read the first's lanes from a row that the step overwrites.
        if gang.shapes[row..row + dwords]
            .iter()
            .all(|shape| shape.code == Shape::IN_FIRST_WAVE.code)
            && (once || row.abs_diff(step.dst.index()) > 1)
        {
            source.block_mask = gang.upper_half as usize & 1;
        } else {
            (0..dwords).for_each(|dword| gang.fill_row(row + dword));
        }
    }
    source
}

/// Returns the block's flags, and the active lanes that it left undone.
#[inline(always)]
fn run_block<A, F: LaneFn<A>, const BLENDS: bool>(
    avx2: Avx2,
    gang: &mut Gang,
    sources: &[Source; 4],
    dst: usize,
    block: usize,
    active: u32,
) -> (u32, u32) {
    let (mut flags, mut left) = (0, 0);
    for chunk in 0..BLOCK / CHUNK {
        let (result, shift) = (
            compute::<A, F>(avx2, gang, sources, block, chunk),
            chunk * CHUNK,
        );
        if F::Result::IS_SHORT_CUT && (!avx2.signs(result.valid) & active >> shift) as u8 != 0 {
            left |= active & 0xff << shift;
            continue;
        }
        for dword in 0..F::Result::WIDTH.dwords() {
            let lanes = &mut gang.rows[dst + dword]
                .block_mut(block)
                .as_chunks_mut::<CHUNK>()
                .0[chunk];
            *lanes = cast(match BLENDS {
                true => avx2.blend(
                    avx2.load_for_blend(lanes),
                    result.halves[dword],
                    avx2.expand(active, chunk),
                ),
                false => result.halves[dword],
            });
        }
        flags |= avx2.signs(result.flags) << shift;
    }
    (flags, left)
}

/// A source's chunk: eight dwords or, if the operation is wide, two sets of four quadwords.
#[inline(always)]
fn fetch<A, F: LaneFn<A>, const I: usize>(
    avx2: Avx2,
    gang: &Gang,
    sources: &[Source; 4],
    block: usize,
    chunk: usize,
) -> [__m256i; 2] {
    let (source, mut halves) = (&sources[I], [avx2.splat(0); 2]);
    let dwords = F::SOURCES[I].dwords();
    for (dword, half) in halves.iter_mut().enumerate().take(dwords) {
        *half = cast(
            gang.rows[source.row + dword]
                .block(block & source.block_mask)
                .as_chunks::<CHUNK>()
                .0[chunk],
        );
        if F::IS_FLOAT[I] && dword + 1 == dwords {
            *half = avx2.xor(*half, avx2.splat(source.flipped));
        }
    }
    if F::SOURCES[I] == Width::Bit {
        halves[0] = avx2.expand(source.mask.0[block], chunk);
    }
    if const { is_wide::<A, F>() } {
        avx2.join(halves)
    } else {
        halves
    }
}

const fn is_wide<A, F: LaneFn<A>>() -> bool {
    F::Result::WIDTH.dwords() == 2 || F::SOURCES[0].dwords() == 2 || F::SOURCES[1].dwords() == 2
}

/// The results of eight lanes. Flags are in the sign bits.
struct Chunk {
    halves: [__m256i; 2],
    flags: __m256i,
    valid: __m256i,
}

/// Applies `F` to each `$ty` of four vectors, giving vectors of values, flags and validity.
macro_rules! apply_to_each {
    ($ty:ty, $count:literal, $($source:expr),*) => {{
        let [a, b, c, d]: [[$ty; $count]; 4] = [$(cast($source)),*];
        let (mut values, mut flags, mut valid) = ([0; $count], [0; $count], [0; $count]);
        let mut lane = 0;
        while lane < $count {
            let outcome = F::apply([a[lane] as _, b[lane] as _, c[lane] as _, d[lane] as _]);
            values[lane] = outcome.value as $ty;
            flags[lane] = (outcome.flag as $ty).wrapping_neg();
            valid[lane] = (outcome.valid as $ty).wrapping_neg();
            lane += 1;
        }
        [cast(values), cast(flags), cast(valid)]
    }};
}

#[inline(always)]
fn compute<A, F: LaneFn<A>>(
    avx2: Avx2,
    gang: &Gang,
    sources: &[Source; 4],
    block: usize,
    chunk: usize,
) -> Chunk {
    let a = fetch::<A, F, 0>(avx2, gang, sources, block, chunk);
    let b = fetch::<A, F, 1>(avx2, gang, sources, block, chunk);
    let c = fetch::<A, F, 2>(avx2, gang, sources, block, chunk);
    let d = fetch::<A, F, 3>(avx2, gang, sources, block, chunk);
    if const { !is_wide::<A, F>() } {
        let [values, flags, valid] = apply_to_each!(u32, 8, a[0], b[0], c[0], d[0]);
        let halves = [values; 2];
        return Chunk {
            halves,
            flags,
            valid,
        };
    }
    let x: [__m256i; 3] = apply_to_each!(u64, 4, a[0], b[0], c[0], d[0]);
    let y: [__m256i; 3] = apply_to_each!(u64, 4, a[1], b[1], c[1], d[1]);
    Chunk {
        halves: avx2.split([x[0], y[0]]),
        flags: avx2.split([x[1], y[1]])[1],
        valid: avx2.split([x[2], y[2]])[1],
    }
}
