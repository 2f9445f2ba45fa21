//! Which of a gang's waves run together, and where the others are.

use super::{Bits, MAX_WAVES};

/// Each set has a bit for each wave.
pub struct Waves {
    pub all: u8,
    /// Those that have not ended.
    pub live: u8,
    /// Those that run the current instruction.
    pub active: u8,
    /// Those that could run, but are elsewhere in the code. The rest wait at a barrier.
    pub parked: u8,
    /// Where the active waves go when they leave a block.
    pub pc: u64,
    /// Where each of the others resumes.
    pub pcs: [u64; MAX_WAVES],
    /// Wave instructions. Within a block, those of the active waves are yet to be added.
    pub executed: u64,
}

impl Waves {
    pub fn new(count: usize, pc: u64) -> Self {
        let all = u8::MAX >> (MAX_WAVES - count);
        Self {
            all,
            live: all,
            active: all,
            parked: 0,
            pc,
            pcs: [pc; MAX_WAVES],
            executed: 0,
        }
    }

    #[inline(always)]
    pub fn first(&self) -> usize {
        self.active.trailing_zeros() as usize % MAX_WAVES
    }

    /// Whether no wave has registers that the active ones must leave alone.
    #[inline(always)]
    pub fn are_together(&self) -> bool {
        self.active == self.live
    }

    /// Counts `instructions` for each of `waves`.
    #[inline(always)]
    pub fn count(&mut self, waves: u8, instructions: i64) {
        // A table, since the baseline x86-64 has no instruction for this.
        const ONES: u64 = 0x4332_3221_3221_2110;
        let ones = |nibble: u8| (ONES >> (4 * nibble) & 15) as i64;
        let total = (ones(waves & 15) + ones(waves >> 4)) * instructions;
        self.executed = self.executed.wrapping_add_signed(total);
    }

    /// Takes `waves` out of the active set, to resume at `pc`.
    pub fn leave(&mut self, waves: u8, pc: u64) {
        for (wave, place) in self.pcs.iter_mut().enumerate() {
            *place = if waves >> wave & 1 != 0 { pc } else { *place };
        }
        self.active &= !waves;
    }

    /// Parks `waves`, which have run `executed` instructions of the block, at `pc`.
    #[inline(never)]
    pub fn park(&mut self, waves: u8, pc: u64, executed: u16) {
        self.leave(waves, pc);
        self.parked |= waves;
        self.count(waves, executed.into());
    }

    /// Activates the waves parked at `pc`, which is `executed` instructions into the block.
    #[inline(never)]
    pub fn rejoin(&mut self, pc: u64, executed: u16) {
        let is_here = |wave: &usize| self.pcs[wave % MAX_WAVES] == pc;
        let here = Bits(self.parked.into())
            .filter(is_here)
            .fold(0, |set, wave| set | 1 << wave);
        self.parked &= !here;
        self.active |= here;
        self.count(here, -i64::from(executed));
    }
}
