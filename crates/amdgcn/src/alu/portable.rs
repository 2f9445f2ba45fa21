//! Runs a vector operation one lane at a time: rare operations, and all on other processors.

use super::lane::{Lane, Outcome, Width};
use crate::step::{Flow, Group, Step};
use crate::wave::{Lanes, Shape, Wave};

pub fn run(wave: &mut Wave, step: &Step, _: &mut Group) -> Flow {
    let (op, exec) = (step.lane_op(), wave.exec());
    let is_uniform = |source: usize| {
        let shapes = &wave.shapes[step.slots[source].index()..][..op.sources[source].dwords()];
        op.sources[source] != Width::Bit && shapes.iter().all(|shape| shape.is_uniform())
    };
    if exec != wave.all_lanes || !(0..4).all(is_uniform) {
        return finish(wave, step, exec, 0);
    }
    let Outcome { value, flag, .. } = (op.apply)(sources(wave, step, op.sources, 0));
    for dword in 0..op.result.dwords() {
        wave.shapes[step.dst.index() + dword] = Shape::uniform((value >> (32 * dword)) as u32);
    }
    step.write_mask(wave, u64::from(flag).wrapping_neg(), exec);
    Flow::Next
}

/// Runs the step in `lanes`, the other active ones having given `flags`.
#[inline(never)]
pub fn finish(wave: &mut Wave, step: &Step, lanes: u64, mut flags: u64) -> Flow {
    let (op, dst) = (step.lane_op(), step.dst.index());
    for dword in 0..op.result.dwords() {
        wave.open_row(dst + dword, 0);
    }
    for lane in Lanes(lanes) {
        let Outcome { value, flag, .. } = (op.apply)(sources(wave, step, op.sources, lane));
        for dword in 0..op.result.dwords() {
            wave.rows[dst + dword].0[lane] = (value >> (32 * dword)) as u32;
        }
        flags |= u64::from(flag) << lane;
    }
    step.write_mask(wave, flags, wave.exec());
    Flow::Next
}

#[inline(always)]
pub fn sources(wave: &Wave, step: &Step, widths: [Width; 4], lane: usize) -> [u64; 4] {
    std::array::from_fn(|source| {
        let input = step.input(source);
        let dword = |dword| u64::from(wave.lane(input.slot.plus(dword), lane));
        match widths[source] {
            Width::Absent => 0,
            Width::Word | Width::Dword => dword(0) ^ input.constant,
            Width::Pair => (dword(0) | dword(1) << 32) ^ input.constant,
            Width::Bit => (input.scalar_pair(wave) >> lane & 1 != 0).bits(),
        }
    })
}
