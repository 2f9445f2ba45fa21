//! The lanes that vector instructions act on, worked out once for a run of them.

use super::{BLOCK, Gang, Mask, Shape, Slot, non_zero};

#[repr(C)]
pub struct Active {
    pub lanes: Mask,
    /// A bit for each block with an active lane.
    pub blocks: u8,
    pub(super) is_full: u8,
    /// Not zero if there are several waves, all active and with one EXEC.
    repeats: u8,
}

impl Active {
    #[inline(always)]
    pub fn repeats_in_each_wave(&self) -> bool {
        self.repeats != 0
    }
}

impl Gang {
    /// Brings [`Gang::active`] up to date with EXEC and the set of active waves.
    #[inline(always)]
    pub fn refresh(&mut self) {
        let (all, high) = (self.waves.all, self.shapes[Slot::EXEC.index() + 1]);
        if self.upper_lanes != self.upper_half && high != Shape::uniform(0) {
            self.make_whole();
        }
        let is_whole = self.waves.active == all;
        if is_whole && self.uniform_bit(Slot::EXEC) == Some(true) {
            let blocks = u8::MAX >> (8 - self.lanes() / BLOCK);
            self.active = Active {
                lanes: Mask::of_blocks(blocks),
                blocks,
                is_full: 1,
                repeats: all >> 1,
            };
            return;
        }
        let lanes = self.exec();
        let codes = self.shapes[Slot::EXEC.index()].code | high.code & self.upper_half as i32;
        self.active = Active {
            lanes,
            blocks: non_zero(lanes.0),
            is_full: 0,
            repeats: if is_whole && codes == 0 { all >> 1 } else { 0 },
        };
    }

    /// Leaves out the upper half of a wave64 that has work-items only in the lower, so that the
    /// gang can be full. Nothing is lost: those lanes are undefined until something enables them.
    pub fn halve(&mut self) {
        (self.last_lane, self.upper_lanes) = (BLOCK as u32 - 1, 0);
    }

    /// Undoes any [`halve`](Self::halve).
    #[inline(never)]
    pub fn make_whole(&mut self) {
        if self.upper_lanes == self.upper_half {
            return;
        }
        // Strided lanes could wrap in the upper half.
        for index in Slot::V0.index()..Slot::VECTOR_TEMPORARIES.index() {
            if !self.shapes[index].is_uniform() {
                self.open_row(index);
            }
        }
        (self.last_lane, self.upper_lanes) = (2 * BLOCK as u32 - 1, self.upper_half);
        self.active.is_full = 0;
    }
}
