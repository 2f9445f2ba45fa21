//! Scalar registers, which are kept once while all the waves of a gang agree on them.

use std::array::from_fn;

use super::{Bits, Gang, MAX_WAVES, Mask, Scalars, Shape, Slot, non_zero};

/// For each set of waves, all ones for its members.
static MEMBERS: [Mask; 256] = {
    let (mut members, mut index) = ([Mask::NONE; 256], 0);
    while index < 256 * MAX_WAVES {
        let (set, wave) = (index / MAX_WAVES, index % MAX_WAVES);
        members[set].0[wave] = ((set >> wave & 1) as u32).wrapping_neg();
        index += 1;
    }
    members
};

impl Mask {
    /// All the lanes of a set of blocks.
    #[inline(always)]
    pub fn of_blocks(blocks: u8) -> Self {
        MEMBERS[usize::from(blocks)]
    }
}

impl Gang {
    #[inline(always)]
    fn per_wave(&self, slot: Slot) -> &Scalars {
        &self.per_wave[slot.index() % self.per_wave.len()].0
    }

    #[inline(always)]
    pub fn scalars(&self, slot: Slot) -> Scalars {
        match self.shapes[slot.index()] {
            Shape { first, code: 0 } => [first; MAX_WAVES],
            _ => *self.per_wave(slot),
        }
    }

    #[inline(always)]
    pub fn scalar_in(&self, slot: Slot, wave: usize) -> u32 {
        match self.shapes[slot.index()] {
            Shape { first, code: 0 } => first,
            _ => self.per_wave(slot)[wave % MAX_WAVES],
        }
    }

    /// The value in the first active wave.
    #[inline(always)]
    pub fn scalar(&self, slot: Slot) -> u32 {
        self.scalar_in(slot, self.waves.first())
    }

    #[inline(always)]
    pub fn scalar_pair(&self, slot: Slot) -> u64 {
        u64::from(self.scalar(slot)) | u64::from(self.scalar(slot.plus(1))) << 32
    }

    /// Whether the active waves all have one value in this register.
    #[inline(always)]
    pub fn agrees_on(&self, slot: Slot) -> bool {
        self.shapes[slot.index()].is_uniform() || agree(*self.per_wave(slot), self.waves.active)
    }

    /// Writes the active waves' values.
    #[inline(always)]
    pub fn set_scalars(&mut self, slot: Slot, values: Scalars) {
        let (active, live) = (MEMBERS[usize::from(self.waves.active)], self.waves.live);
        let values = Mask(values) & active | Mask(self.scalars(slot)) & !active;
        let stored = &mut self.per_wave[slot.index() % Slot::V0.index()];
        *stored = values;
        let first = stored.0[live.trailing_zeros() as usize % MAX_WAVES];
        let differences = Mask(values.0.map(|value| value ^ first)) & MEMBERS[usize::from(live)];
        self.shapes[slot.index()] = match differences.0.iter().fold(0, |any, bits| any | bits) {
            0 => Shape::uniform(first),
            _ => Shape::PER_WAVE,
        };
    }

    #[inline(always)]
    pub fn set_scalar(&mut self, slot: Slot, value: u32) {
        if self.waves.are_together() {
            self.shapes[slot.index()] = Shape::uniform(value);
        } else {
            self.set_scalar_apart(slot, value);
        }
    }

    #[inline(never)]
    fn set_scalar_apart(&mut self, slot: Slot, value: u32) {
        self.set_scalars(slot, [value; MAX_WAVES]);
    }

    #[inline(always)]
    pub fn set_scalar_pair(&mut self, slot: Slot, value: u64) {
        self.set_scalar(slot, value as u32);
        self.set_scalar(slot.plus(1), (value >> 32) as u32);
    }

    /// The waves' lane masks in this register, side by side.
    #[inline(always)]
    pub fn mask(&self, slot: Slot) -> Mask {
        let low = self.scalars(slot);
        if self.upper_half == 0 {
            return Mask(low);
        }
        let high = self.scalars(slot.plus(1));
        Mask([
            low[0], high[0], low[1], high[1], low[2], high[2], low[3], high[3],
        ])
    }

    #[inline(always)]
    pub fn set_mask(&mut self, slot: Slot, Mask(blocks): Mask) {
        if self.upper_half == 0 {
            return self.set_scalars(slot, blocks);
        }
        self.set_scalars(slot, from_fn(|wave| blocks[2 * wave % MAX_WAVES]));
        self.set_scalars(
            slot.plus(1),
            from_fn(|wave| blocks[(2 * wave + 1) % MAX_WAVES]),
        );
    }

    /// All the lanes of a set of waves.
    #[inline(always)]
    pub fn lanes_of(&self, waves: u8) -> Mask {
        // Doubles each of four bits.
        let spread = (waves | waves << 2) & 0x33;
        let doubled = ((spread | spread << 1) & 0x55).wrapping_mul(3);
        Mask::of_blocks(if self.upper_half == 0 { waves } else { doubled })
    }

    /// The waves in which a register, or a lane mask if `is_mask`, is not zero.
    #[inline(always)]
    pub fn waves_with_bits(&self, slot: Slot, is_mask: bool) -> u8 {
        let upper = if is_mask { self.upper_half } else { 0 };
        let (low, high) = (self.shapes[slot.index()], self.shapes[slot.index() + 1]);
        if low.code as u32 | high.code as u32 & upper == 0 {
            return u8::from(low.first | high.first & upper != 0).wrapping_neg();
        }
        let (low, high) = (self.scalars(slot), self.scalars(slot.plus(1)));
        non_zero(from_fn(|wave| low[wave] | high[wave] & upper))
    }

    /// Runs `action` with the scalars of inactive waves set aside, so that the active ones are
    /// together. It must not activate any other.
    #[inline(never)]
    pub fn in_isolation<R>(&mut self, action: impl FnOnce(&mut Self) -> R) -> R {
        const KEPT: usize = Slot::SCC.index() + 2;
        let slot = |index: usize| {
            if index == KEPT - 1 {
                Slot::MODE
            } else {
                Slot::scalar(index as u8)
            }
        };
        let (live, inside) = (self.waves.live, self.waves.active);
        let saved: [Scalars; KEPT] = from_fn(|index| self.scalars(slot(index)));
        self.waves.live = inside;
        for (index, values) in saved.iter().enumerate() {
            if !self.shapes[slot(index).index()].is_uniform() {
                self.set_scalars(slot(index), *values);
            }
        }
        let result = action(self);
        let active = self.waves.active;
        (self.waves.live, self.waves.active) = (live, live & !inside);
        for (index, values) in saved.iter().enumerate() {
            self.set_scalars(slot(index), *values);
        }
        self.waves.active = active;
        result
    }

    /// Runs `action` with one wave active at a time, until it fails.
    pub fn for_each_wave<E>(
        &mut self,
        mut action: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let active = self.waves.active;
        for wave in Bits(active.into()) {
            self.waves.active = 1 << wave;
            action(self)?;
        }
        self.waves.active = active;
        Ok(())
    }
}

#[inline(always)]
fn agree(values: Scalars, waves: u8) -> bool {
    let first = values[waves.trailing_zeros() as usize % MAX_WAVES];
    non_zero(values.map(|value| value ^ first)) & waves == 0
}
