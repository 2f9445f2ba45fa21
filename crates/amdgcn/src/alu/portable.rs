//! Runs a vector operation one lane at a time: rare operations, and all on other processors.

use super::lane::{Lane, Outcome, Width};
use crate::gang::{BLOCK, Bits, Gang, MAX_LANES, Mask, Shape};
use crate::step::{Flow, Group, Step};

pub fn run(gang: &mut Gang, step: &Step, _: &mut Group) -> Flow {
    let op = step.lane_op();
    let is_uniform = |source: usize| {
        let shapes = &gang.shapes[step.slots[source].index()..][..op.sources[source].dwords()];
        op.sources[source] != Width::Bit && shapes.iter().all(|shape| shape.is_uniform())
    };
    if !gang.is_full() || !(0..4).all(is_uniform) {
        return finish(gang, step, gang.active.lanes, Mask::NONE);
    }
    let pair = |source: usize| step.input(source).uniform_pair(gang);
    let Outcome { value, flag, .. } = (op.apply)(std::array::from_fn(pair));
    for dword in 0..op.result.dwords() {
        gang.shapes[step.dst.index() + dword] = Shape::uniform((value >> (32 * dword)) as u32);
    }
    step.write_uniform_mask(gang, flag);
    Flow::Next
}

/// Runs the step in `lanes`, the other active ones having given `flags`.
#[inline(never)]
pub fn finish(gang: &mut Gang, step: &Step, lanes: Mask, mut flags: Mask) -> Flow {
    let (op, dst) = (step.lane_op(), step.dst.index());
    for dword in 0..op.result.dwords() {
        gang.open_row(dst + dword);
    }
    for (block, bits) in lanes.blocks() {
        let mut sources = [[0; 4]; BLOCK];
        for (source, width) in op.sources.into_iter().enumerate() {
            gather(gang, step, (source, width), (block, bits), &mut sources);
        }
        for within in Bits(bits) {
            let Outcome { value, flag, .. } = (op.apply)(sources[within % BLOCK]);
            let lane = (block * BLOCK + within) % MAX_LANES;
            for dword in 0..op.result.dwords() {
                gang.rows[dst + dword].0[lane] = (value >> (32 * dword)) as u32;
            }
            flags.insert_if(lane, flag);
        }
    }
    step.write_mask(gang, flags, gang.active.lanes);
    Flow::Next
}

/// Reads one source for the active lanes of a block.
#[inline(always)]
fn gather(
    gang: &Gang,
    step: &Step,
    (source, width): (usize, Width),
    (block, bits): (usize, u32),
    sources: &mut [[u64; 4]; BLOCK],
) {
    let input = step.input(source);
    let dword = |dword, lane| u64::from(gang.lane(input.slot.plus(dword), lane));
    let mut fill = |value: &dyn Fn(usize) -> u64| {
        Bits(bits).for_each(|lane| sources[lane % BLOCK][source] = value(block * BLOCK + lane));
    };
    match width {
        Width::Absent => {}
        Width::Word | Width::Dword => fill(&|lane| dword(0, lane) ^ input.constant),
        Width::Pair => fill(&|lane| (dword(0, lane) | dword(1, lane) << 32) ^ input.constant),
        Width::Bit => {
            let mask = gang.mask(input.slot);
            fill(&|lane| mask.has(lane).bits());
        }
    }
}
