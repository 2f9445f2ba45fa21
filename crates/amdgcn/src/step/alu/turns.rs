//! The lanes of an atomic operation, taking their turns on copies of the values in memory.

use crate::machine::{Bits, MAX_LANES, Row};
use crate::step::simd::WideRow;

/// What an operation found and left in each active lane.
pub struct Updated {
    pub old: WideRow,
    pub new: WideRow,
}

impl Default for Updated {
    #[inline(always)]
    fn default() -> Self {
        let (old, new) = ([0; _], [0; _]);
        Self { old, new }
    }
}

pub struct Turns<'a> {
    pub lanes: u64,
    /// Which of the copies each lane updates, modulo their number.
    pub places: &'a Row,
    pub copies: &'a mut WideRow,
    /// The bits that a value has.
    pub kept: u64,
    pub updated: &'a mut Updated,
}

impl Turns<'_> {
    /// Replaces each lane's value by `change` of the lane's number and that value.
    #[inline(always)]
    pub fn take(&mut self, change: impl Fn(usize, u64) -> u64) {
        let (places, kept, Updated { old, new }) = (self.places, self.kept, &mut *self.updated);
        let copies = &mut *self.copies;
        for lane in Bits(self.lanes).map(|lane| lane % MAX_LANES) {
            let copy = &mut copies[places[lane] as usize % MAX_LANES];
            let (found, left) = (*copy, change(lane, *copy) & kept);
            (old[lane], new[lane], *copy) = (found, left, left);
        }
    }
}
