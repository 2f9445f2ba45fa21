//! A computation in the form that the interpreter runs: its code chosen, and its operands resolved.

use super::computation::Computation;
use super::lane::{LaneFn, LaneOp, Outcome, Output, Width};
use crate::machine::{Bits, Reg, Wave};
use crate::step::Input;
use crate::step::simd::Unit;

/// The XOR of rows, scalar registers and a constant, which serves every kind of operand without a branch.
#[derive(Clone, Copy)]
pub(super) struct Source {
    pub rows: Reg,
    /// Named one by one, since a load of both would wait long for two stores.
    scalars: [Reg; 2],
    constant: [u32; 2],
}

impl Source {
    #[inline(always)]
    fn of(Input { reg, constant }: Input) -> Self {
        let (rows, scalar) = match reg.is_vector() {
            true => (reg, Reg::ZERO),
            false => (Reg::ZERO_ROWS, reg),
        };
        Self {
            rows,
            scalars: [scalar, scalar.plus(1)],
            constant: [constant as u32, (constant >> 32) as u32],
        }
    }

    /// The part of a dword that all lanes share.
    #[inline(always)]
    pub fn shared(&self, wave: &Wave, dword: usize) -> u32 {
        wave.scalar(self.scalars[dword]) ^ self.constant[dword]
    }

    #[inline(always)]
    pub fn shared_pair(&self, wave: &Wave) -> u64 {
        u64::from(self.shared(wave, 0)) | u64::from(self.shared(wave, 1)) << 32
    }

    #[inline(always)]
    fn in_lane(&self, width: Width, wave: &Wave, lane: usize) -> u64 {
        let shared = self.shared_pair(wave);
        match width {
            Width::Bit => shared >> lane & 1,
            _ => wave.lane_pair(self.rows, lane) ^ shared,
        }
    }
}

/// It may need features of the processor.
pub type Run = unsafe fn(&Prepared, &mut Wave);

#[derive(Clone, Copy)]
pub struct Prepared {
    run: Run,
    op: &'static LaneOp,
    pub(super) sources: [Source; 4],
    pub(super) dst: Reg,
    pub(super) flag: Reg,
}

impl Prepared {
    #[inline(always)]
    pub fn vector(computation: &Computation, unit: Unit) -> Self {
        let run = match (unit, computation.op.in_chunks) {
            (Unit::Avx2(_), Some(code)) => code.avx2,
            (Unit::Avx512(_), Some(code)) => code.avx512,
            _ => run_lane_by_lane,
        };
        Self::new(computation, run)
    }

    #[inline(always)]
    pub fn scalar(computation: &Computation) -> Self {
        Self::new(computation, computation.op.once.unwrap_or(run_any_once))
    }

    #[inline(always)]
    fn new(computation: &Computation, run: Run) -> Self {
        let [a, b, c, d] = computation.inputs;
        Self {
            run,
            op: computation.op,
            sources: [Source::of(a), Source::of(b), Source::of(c), Source::of(d)],
            dst: computation.dst,
            flag: computation.flag,
        }
    }

    #[inline(always)]
    pub fn run(&self, wave: &mut Wave) {
        // SAFETY: a unit, which is proof of its features, chose any code that needs them.
        unsafe { (self.run)(self, wave) }
    }

    #[inline(always)]
    fn shared_operands(&self, wave: &Wave) -> [u64; 4] {
        let [a, b, c, d] = &self.sources;
        [
            a.shared_pair(wave),
            b.shared_pair(wave),
            c.shared_pair(wave),
            d.shared_pair(wave),
        ]
    }

    #[inline(always)]
    fn set_scalars(&self, wave: &mut Wave, result: Width, has_flag: bool, outcome: Outcome) {
        wave.set_scalars(self.dst, result.dwords(), outcome.value);
        if has_flag {
            wave.set_scalar(self.flag, outcome.flag.into());
        }
    }
}

pub fn run_once<A, F: LaneFn<A>>(prepared: &Prepared, wave: &mut Wave) {
    let outcome = F::apply(prepared.shared_operands(wave));
    prepared.set_scalars(wave, F::Result::WIDTH, F::Result::HAS_FLAG, outcome);
}

fn run_any_once(prepared: &Prepared, wave: &mut Wave) {
    let outcome = (prepared.op.apply)(prepared.shared_operands(wave));
    prepared.set_scalars(wave, prepared.op.result, prepared.op.has_flag, outcome);
}

fn run_lane_by_lane(prepared: &Prepared, wave: &mut Wave) {
    let (op, mut flags) = (prepared.op, 0);
    for lane in Bits(wave.exec()) {
        let operand =
            |source: usize| prepared.sources[source].in_lane(op.sources[source], wave, lane);
        let outcome = (op.apply)(std::array::from_fn(operand));
        wave.set_lane(prepared.dst, op.result.dwords(), lane, outcome.value);
        flags |= u64::from(outcome.flag) << lane;
    }
    if op.has_flag {
        wave.set_mask(prepared.flag, flags);
    }
}
