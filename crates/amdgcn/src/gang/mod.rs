//! The registers of a gang: the waves that hold up to 256 work-items of one work-group.
//!
//! Waves of a group mostly run the same instructions on the same scalars. So those of a gang that
//! are at one address run each instruction together, as if they were one wide wave, which is an
//! order that hardware could have chosen too. Waves that branch away are parked until the others
//! reach them or give way.

mod active;
mod mask;
mod scalars;
mod shape;
mod slot;
mod waves;

use active::Active;
pub use mask::{Bits, Mask, non_zero};
pub use shape::Shape;
pub use slot::Slot;
pub use waves::Waves;

use crate::isa::WaveSize;

/// The lanes that one dword of a mask covers.
pub const BLOCK: usize = 32;
pub const BLOCKS: usize = 8;
pub const MAX_LANES: usize = BLOCK * BLOCKS;
pub const MAX_WAVES: usize = BLOCKS;
/// With room for a wide operand's later dwords, which then need no bounds check.
const REGISTERS: usize = slot::SLOTS + 16;

/// A value for each wave.
pub type Scalars = [u32; MAX_WAVES];

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Row(
    pub [u32; MAX_LANES],
    /// Spreads the same lanes of different registers over the cache's sets.
    [u32; 16],
);

impl Row {
    #[inline(always)]
    pub fn block(&self, block: usize) -> &[u32; BLOCK] {
        &self.0.as_chunks().0[block % BLOCKS]
    }

    #[inline(always)]
    pub fn block_mut(&mut self, block: usize) -> &mut [u32; BLOCK] {
        &mut self.0.as_chunks_mut().0[block % BLOCKS]
    }
}

#[repr(C)]
pub struct Gang {
    pub active: Active,
    pub waves: Waves,
    /// All ones in wave64, where a lane mask has a second dword.
    pub upper_half: u32,
    /// As `upper_half`, but zero while the gang is [half a wave](Self::halve).
    pub upper_lanes: u32,
    pub last_lane: u32,
    /// The number, within the work-group, of the work-item in lane 0.
    pub first_workitem: u32,
    pub shapes: [Shape; REGISTERS],
    per_wave: [Mask; Slot::V0.index()],
    pub rows: [Row; REGISTERS],
}

impl Gang {
    pub fn new() -> Box<Self> {
        // SAFETY: every field is made of integers, for which zero is a value.
        unsafe { Box::new_zeroed().assume_init() }
    }

    /// Makes this a gang of `waves` waves, about to start at `pc`.
    pub fn reset(&mut self, size: WaveSize, waves: usize, pc: u64) {
        let upper_half = if size == WaveSize::Wave64 {
            u32::MAX
        } else {
            0
        };
        if self.upper_half != upper_half || self.last_lane == 0 {
            self.upper_half = upper_half;
            self.rows[Slot::LANE.index()].0 =
                std::array::from_fn(|lane| (lane % size.lanes()) as u32);
            self.shapes[Slot::LANE.index()] = Shape::IN_FIRST_WAVE;
        }
        self.last_lane = (waves * size.lanes()) as u32 - 1;
        self.upper_lanes = upper_half;
        self.waves = Waves::new(waves, pc);
    }

    #[inline(always)]
    pub fn lanes(&self) -> usize {
        self.last_lane as usize % MAX_LANES + 1
    }

    /// The lanes of one wave.
    #[inline(always)]
    pub fn wave_size(&self) -> usize {
        BLOCK << (self.upper_half & 1)
    }

    #[inline(always)]
    pub fn wave_of(&self, lane: usize) -> usize {
        ((lane / BLOCK) >> (self.upper_half & 1)) % MAX_WAVES
    }

    /// Whether every lane of every wave takes part in the current vector instruction.
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.active.is_full != 0
    }

    /// The bit of a lane mask that is all zeros or all ones in every wave.
    #[inline(always)]
    pub fn uniform_bit(&self, mask: Slot) -> Option<bool> {
        let (low, high) = (self.shapes[mask.index()], self.shapes[mask.index() + 1]);
        let filled = (low.first as i32 >> 31) as u32;
        let differences = |half: Shape| (half.first ^ filled) | half.code as u32;
        (differences(low) | differences(high) & self.upper_lanes == 0).then_some(filled != 0)
    }

    /// The lanes that take part in a vector instruction.
    #[inline(always)]
    pub fn exec(&self) -> Mask {
        self.mask(Slot::EXEC) & self.lanes_of(self.waves.active)
    }

    /// The lowest active lane, or else the first lane of the first active wave.
    pub fn first_active_lane(&self) -> usize {
        let first_lane = self.waves.first() * self.wave_size();
        self.exec().lanes().next().unwrap_or(first_lane)
    }

    #[inline(always)]
    pub fn lane(&self, slot: Slot, lane: usize) -> u32 {
        match self.shapes[slot.index()] {
            shape if !shape.is_irregular() => shape.at(lane),
            Shape::PER_WAVE => self.scalar_in(slot, self.wave_of(lane)),
            Shape::IN_FIRST_WAVE => self.rows[slot.index()].0[lane & (self.wave_size() - 1)],
            _ => self.rows[slot.index()].0[lane % MAX_LANES],
        }
    }

    /// Makes the register's row hold its lanes, whatever its shape.
    #[inline(always)]
    pub fn fill_row(&mut self, index: usize) {
        if self.shapes[index].code != Shape::IN_ROW.code {
            self.write_out(index);
        }
    }

    #[inline(never)]
    fn write_out(&mut self, index: usize) {
        let (shape, blocks) = (self.shapes[index], self.lanes() / BLOCK);
        if shape == Shape::IN_FIRST_WAVE {
            for block in self.wave_size() / BLOCK..blocks {
                *self.rows[index].block_mut(block) =
                    *self.rows[index].block(block & self.upper_half as usize & 1);
            }
            return;
        }
        if shape.is_irregular() {
            let values = self.per_wave[index % Slot::V0.index()].0;
            for block in 0..blocks {
                *self.rows[index].block_mut(block) = [values[self.wave_of(block * BLOCK)]; BLOCK];
            }
            return;
        }
        let mut values: [u32; 8] = std::array::from_fn(|lane| shape.at(lane));
        let rise = (shape.stride() as u32).wrapping_mul(8);
        for block in 0..blocks {
            for chunk in self.rows[index].block_mut(block).as_chunks_mut().0 {
                *chunk = values;
                values = values.map(|value| value.wrapping_add(rise));
            }
        }
    }

    /// As [`open_row`](Self::open_row), for a register that is and will be the same in all waves.
    #[inline(always)]
    pub fn open_first_wave(&mut self, index: usize) {
        if let Shape { first, code: 0 } = self.shapes[index] {
            self.rows[index].0[..2 * BLOCK].fill(first);
        }
        self.shapes[index] = Shape::IN_FIRST_WAVE;
    }

    /// Moves a vector register's lanes to its row, so that some of them can be written.
    #[inline(always)]
    pub fn open_row(&mut self, index: usize) {
        self.fill_row(index);
        self.shapes[index] = Shape::IN_ROW;
    }

    pub fn read(&mut self, slot: Slot) -> [u32; MAX_LANES] {
        self.fill_row(slot.index());
        self.rows[slot.index()].0
    }

    #[inline(always)]
    pub fn write(&mut self, slot: Slot, lanes: &Mask, mut value: impl FnMut(usize) -> u32) {
        match *lanes == Mask::of_blocks(u8::MAX >> (BLOCKS - self.lanes() / BLOCK)) {
            true => self.shapes[slot.index()] = Shape::IN_ROW,
            false => self.open_row(slot.index()),
        }
        for (block, bits) in lanes.blocks() {
            let row = self.rows[slot.index()].block_mut(block);
            let write = |lane: usize| row[lane % BLOCK] = value(block * BLOCK + lane);
            match bits {
                u32::MAX => (0..BLOCK).for_each(write),
                _ => Bits(bits).for_each(write),
            }
        }
    }
}
