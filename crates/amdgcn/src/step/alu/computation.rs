//! An operation with its operands, and how the interpreter runs it.

use super::Formula;
use super::lane::{Lane, LaneFn, LaneOp, Output, Width};
use crate::machine::Reg;
use crate::machine::{Bits, Wave};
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
        (self.op.run_in_lanes)(self, wave);
    }

    /// What a vector operation takes in one lane.
    pub fn operands_in(&self, wave: &Wave, lane: usize) -> [u64; 4] {
        std::array::from_fn(|source| {
            operand(self.inputs[source], self.op.sources[source], wave, lane)
        })
    }

    /// Runs a scalar operation.
    pub fn run_once(&self, wave: &mut Wave) {
        let outcome = (self.op.apply)(std::array::from_fn(|source| {
            let bits = self.inputs[source].scalar_pair(wave);
            match self.op.sources[source] {
                Width::Bit => (bits != 0).bits(),
                _ => bits,
            }
        }));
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

pub fn run_in_lanes<A, F: LaneFn<A>>(computation: &Computation, wave: &mut Wave) {
    let (Computation { dst, inputs, .. }, mut flags) = (*computation, 0);
    for lane in Bits(wave.exec()) {
        let source = |source: usize| operand(inputs[source], F::SOURCES[source], wave, lane);
        let outcome = F::apply([source(0), source(1), source(2), source(3)]);
        wave.set_lane(dst, F::Result::WIDTH.dwords(), lane, outcome.value);
        flags |= u64::from(outcome.flag) << lane;
    }
    if F::Result::HAS_FLAG {
        wave.set_mask(computation.flag, flags);
    }
}
