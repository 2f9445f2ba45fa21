//! An operation with its operands, and how the interpreter runs it.

use super::Formula;
use super::lane::{Lane, LaneOp, Width};
use crate::machine::{Bits, Reg, Wave, has_avx2};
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
    #[inline(always)]
    pub fn run_in_lanes(&self, wave: &mut Wave) {
        match has_avx2() {
            // SAFETY: the processor has the features.
            true => unsafe { (self.op.run_in_chunks)(self, wave) },
            false => self.run_lane_by_lane(wave),
        }
    }

    #[cold]
    pub fn run_lane_by_lane(&self, wave: &mut Wave) {
        let mut flags = 0;
        for lane in Bits(wave.exec()) {
            let outcome = (self.op.apply)(self.operands_in(wave, lane));
            wave.set_lane(self.dst, self.op.result.dwords(), lane, outcome.value);
            flags |= u64::from(outcome.flag) << lane;
        }
        if self.op.has_flag {
            wave.set_mask(self.flag, flags);
        }
    }

    /// What a vector operation takes in one lane.
    pub fn operands_in(&self, wave: &Wave, lane: usize) -> [u64; 4] {
        std::array::from_fn(|source| {
            operand(self.inputs[source], self.op.sources[source], wave, lane)
        })
    }

    /// Runs a scalar operation.
    #[inline(always)]
    pub fn run_once(&self, wave: &mut Wave) {
        let outcome = (self.op.apply)(self.inputs.map(|input| input.scalar_pair(wave)));
        wave.set_scalars(self.dst, self.op.result.dwords(), outcome.value);
        if self.op.has_flag {
            wave.set_scalar(self.flag, outcome.flag.into());
        }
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
