//! Moves values between the lanes of a wave, or between registers chosen at run time.

use crate::isa::Dpp;
use crate::isa::register::VECTOR_COUNT;
use crate::machine::Reg;
use crate::machine::{Bits, MAX_LANES, Wave};
use crate::step::simd::{Simd, Unit, with_simd};
use crate::step::{Input, Step};

/// A move in which each lane names another by a byte address, within its own group of `span`.
#[derive(Clone, Copy)]
pub struct Permutation {
    pub dst: Reg,
    pub src: Reg,
    pub address: Reg,
    pub offset: u16,
    pub span: u8,
}

impl Permutation {
    /// The bits of a lane's number that its address gives.
    pub fn chosen_bits(&self, wave_size: usize) -> u32 {
        u32::from(self.span).min(wave_size as u32) - 1
    }

    fn named_lanes(&self, wave: &Wave) -> [usize; MAX_LANES] {
        let chosen = self.chosen_bits(wave.size()) as usize;
        let named = |lane| {
            wave.lane(self.address, lane)
                .wrapping_add(self.offset.into())
                / 4
        };
        std::array::from_fn(|lane| lane & !chosen | named(lane) as usize & chosen)
    }

    pub fn gather(&self, unit: Unit, wave: &mut Wave) {
        with_simd!(unit, |simd| self.gather_chunks(simd, wave), else {
            let named = self.named_lanes(wave);
            gather(wave, self.dst, self.src, |lane| named[lane]);
        })
    }

    #[inline(always)]
    fn gather_chunks<S: Simd>(&self, simd: S, wave: &mut Wave) {
        let (exec, chosen) = (wave.exec(), self.chosen_bits(wave.size()));
        let (mut offered, mut named) = (wave.read(self.src), wave.read(self.address));
        for (lane, named) in (0..).zip(&mut named) {
            *named = lane & !chosen | (named.wrapping_add(self.offset.into()) / 4) & chosen;
        }
        for (chunk, mask) in simd.chunks(!exec) {
            simd.write(&mut offered, chunk, mask, simd.splat(0));
        }
        for (chunk, mask) in simd.chunks(exec) {
            let picked = simd.pick(&offered, simd.read(&named, chunk));
            simd.write(&mut wave.rows[self.dst.index()], chunk, mask, picked);
        }
    }

    /// Sends each active lane's value to the lane that it names. Others get 0.
    pub fn scatter(&self, wave: &mut Wave) {
        let (named, mut received) = (self.named_lanes(wave), [0; MAX_LANES]);
        Bits(wave.exec()).for_each(|lane| received[named[lane]] = wave.lane(self.src, lane));
        wave.write(self.dst, |lane| received[lane]);
    }
}

/// Gives each active lane the value in the lane that it names, or 0 if that is inactive.
pub fn gather(wave: &mut Wave, dst: Reg, src: Reg, named: impl Fn(usize) -> usize) {
    let (row, exec) = (wave.read(src), wave.exec());
    wave.write(dst, |lane| {
        row[named(lane)] * (exec >> named(lane) & 1) as u32
    });
}

/// The operands of [`dpp`].
#[derive(Clone, Copy)]
pub struct DppMove {
    pub dpp: Dpp,
    pub dst: Reg,
    pub src: Input,
    pub dwords: usize,
}

/// Moves `src` to `dst` as `dpp` says, saves EXEC, and narrows it to the lanes to be written.
pub fn dpp(dpp: Dpp, dst: Reg, src: Input, dwords: usize) -> Step {
    let mut step = Step::on_registers(src.reg.run(dwords), move |wave| {
        let (exec, size) = (wave.exec(), wave.size());
        let source = |lane: usize| {
            let from = dpp.source_lane(lane).filter(|&from| from < size)?;
            (dpp.fetch_inactive || exec >> from & 1 != 0).then_some(from)
        };
        for dword in 0..dwords {
            let constant = (src.constant >> (32 * dword)) as u32;
            let row = wave.read(src.reg.plus(dword));
            wave.write(dst.plus(dword), |lane| {
                source(lane).map_or(0, |from| row[from] ^ constant)
            });
        }
        let is_written =
            |&lane: &usize| dpp.enables(lane) && (dpp.zero_invalid || source(lane).is_some());
        let written = Bits(exec).filter(is_written).map(|lane| 1 << lane).sum();
        wave.set_mask(Reg::SAVED_EXEC, exec);
        wave.set_mask(Reg::EXEC, written);
    });
    if let Step::Routine(routine) = &mut step {
        routine.dpp = Some(DppMove {
            dpp,
            dst,
            src,
            dwords,
        });
    }
    step
}

/// A move that adds `M0 & index_mask` to its destination, its source, or both.
#[derive(Clone, Copy)]
pub struct RelativeMove {
    pub dst: Reg,
    pub src: Input,
    pub is_relative: [bool; 2],
    pub index_mask: u32,
}

impl RelativeMove {
    /// The destination and the source, for a value of M0.
    pub fn operands(&self, m0: u32) -> (Reg, Input) {
        let shift = |reg: Reg, is_relative: bool| {
            if !is_relative {
                return Some(reg);
            }
            let number =
                ((reg.index() - Reg::V0.index()) as u32).wrapping_add(m0 & self.index_mask);
            (number < VECTOR_COUNT as u32).then(|| Reg::vector(number as u16))
        };
        // Out of range, hardware reads v0 and writes nothing.
        let reg = shift(self.src.reg, self.is_relative[1]).unwrap_or(Reg::V0);
        (
            shift(self.dst, self.is_relative[0]).unwrap_or(Reg::DISCARD),
            Input { reg, ..self.src },
        )
    }

    pub fn run(&self, wave: &mut Wave) {
        let (dst, src) = self.operands(wave.scalar(Reg::M0));
        let row = wave.read(src.reg);
        wave.write(dst, |lane| row[lane] ^ src.constant as u32);
    }
}
