//! An operation with its operands.

use super::Formula;
use super::lane::{Lane, LaneOp, Width};
use crate::machine::{Reg, Wave};
use crate::step::Input;

#[derive(Clone, Copy)]
pub struct Computation {
    pub op: &'static LaneOp,
    pub formula: Formula,
    pub dst: Reg,
    /// Where the lane mask of a comparison or a carry goes, or SCC.
    pub flag: Reg,
    pub inputs: [Input; 4],
}

impl Computation {
    /// What a vector operation takes in one lane.
    pub fn operands_in(&self, wave: &Wave, lane: usize) -> [u64; 4] {
        std::array::from_fn(|source| {
            operand(self.inputs[source], self.op.sources[source], wave, lane)
        })
    }
}

#[inline(always)]
fn operand(input: Input, width: Width, wave: &Wave, lane: usize) -> u64 {
    match width {
        Width::Absent => 0,
        Width::Word | Width::Dword => u64::from(wave.lane(input.reg, lane)) ^ input.constant,
        Width::Pair => wave.lane_pair(input.reg, lane) ^ input.constant,
        Width::Bit => (input.scalar_pair(wave) >> lane & 1 != 0).bits(),
    }
}
