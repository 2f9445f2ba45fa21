//! The lanes that vector instructions act on, worked out once for a run of them.

use super::{BLOCK, BLOCKS, Gang, Mask, Shape, Slot, non_zero};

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
        let (low, is_whole) = (self.shapes[Slot::EXEC.index()], self.waves.active == all);
        let high = if self.upper_half == 0 { low } else { high };
        if !is_whole || low.code | high.code != 0 {
            let lanes = self.exec();
            self.active = Active {
                lanes,
                blocks: non_zero(lanes.0),
                is_full: 0,
                repeats: 0,
            };
            return;
        }
        let present = u8::MAX >> (BLOCKS - self.lanes() / BLOCK);
        let (even, odd) = (low.first, high.first);
        let has_lanes = if even == 0 { 0 } else { 0x55 } | if odd == 0 { 0 } else { 0xaa };
        self.active = Active {
            lanes: Mask([even, odd, even, odd, even, odd, even, odd]) & Mask::of_blocks(present),
            blocks: present & has_lanes,
            is_full: (even & (odd | !self.upper_lanes) == u32::MAX).into(),
            repeats: all >> 1,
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
