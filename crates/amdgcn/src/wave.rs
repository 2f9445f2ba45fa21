//! The registers of a wave.

use memmap2::MmapMut;

use crate::isa::WaveSize;
use crate::jit::Resumption;
use crate::slot::{SLOTS, Slot};

pub const MAX_LANES: usize = 64;
/// In a work-group.
pub const MAX_WAVES: usize = 32;
/// With room for a wide operand's later dwords, which then need no bounds check.
const REGISTERS: usize = SLOTS + 16;

pub type Row = [u32; MAX_LANES];

#[repr(C, align(64))]
pub struct Wave {
    pub pc: u64,
    /// Set while the wave is in compiled code, which keeps vector registers in forms of its own.
    pub resumption: Resumption,
    /// A bit for each of the wave's lanes.
    pub all_lanes: u64,
    /// The number, within the work-group, of the work-item in lane 0.
    pub first_workitem: u32,
    _alignment: [u32; 9],
    pub scalars: [u32; REGISTERS],
    pub rows: [Row; REGISTERS],
    /// Puts the same register of different waves in different sets of the cache.
    _stagger: [u8; 512],
}

const _: () = assert!(std::mem::offset_of!(Wave, rows).is_multiple_of(64));

/// Room for the waves of a work-group, which takes memory only where they use it.
pub struct Waves(MmapMut);

impl Default for Waves {
    fn default() -> Self {
        Self(MmapMut::map_anon(MAX_WAVES * size_of::<Wave>()).expect("the host has address space"))
    }
}

impl Waves {
    pub fn first(&mut self, count: usize) -> &mut [Wave] {
        // SAFETY: the memory is long enough, and aligned to a page. It started as zeros, which are
        // values of a wave's fields, since those are all integers.
        let all: &mut [Wave; MAX_WAVES] = unsafe { &mut *self.0.as_mut_ptr().cast() };
        for wave in &mut all[..count] {
            wave.rows[Slot::LANE.index()] = std::array::from_fn(|lane| lane as u32);
        }
        &mut all[..count]
    }
}

impl Wave {
    #[inline(always)]
    pub fn size(&self) -> usize {
        if self.all_lanes == u64::MAX { 64 } else { 32 }
    }

    /// The wave's place in its work-group.
    #[inline(always)]
    pub fn number(&self) -> usize {
        self.first_workitem as usize >> self.size().trailing_zeros()
    }

    #[inline(always)]
    pub fn scalar(&self, slot: Slot) -> u32 {
        self.scalars[slot.index()]
    }

    #[inline(always)]
    pub fn scalar_pair(&self, slot: Slot) -> u64 {
        u64::from(self.scalar(slot)) | u64::from(self.scalars[slot.index() + 1]) << 32
    }

    #[inline(always)]
    pub fn set_scalar(&mut self, slot: Slot, value: u32) {
        self.scalars[slot.index()] = value;
    }

    /// Writes none, one or two dwords of `value`.
    #[inline(always)]
    pub fn set_scalars(&mut self, slot: Slot, dwords: usize, value: u64) {
        for dword in 0..dwords {
            self.scalars[slot.index() + dword] = (value >> (32 * dword)) as u32;
        }
    }

    /// The lane mask in one scalar register or two.
    #[inline(always)]
    pub fn mask(&self, slot: Slot) -> u64 {
        self.scalar_pair(slot) & self.all_lanes
    }

    #[inline(always)]
    pub fn set_mask(&mut self, slot: Slot, lanes: u64) {
        self.set_scalars(slot, self.size() / 32, lanes);
    }

    /// The lanes that take part in a vector instruction.
    #[inline(always)]
    pub fn exec(&self) -> u64 {
        self.mask(Slot::EXEC)
    }

    /// Lane 0 if none is active.
    pub fn first_active_lane(&self) -> usize {
        Bits(self.exec()).next().unwrap_or(0)
    }

    /// What a lane reads from a register of either kind.
    #[inline(always)]
    pub fn lane(&self, slot: Slot, lane: usize) -> u32 {
        match slot.is_vector() {
            true => self.rows[slot.index()][lane % MAX_LANES],
            false => self.scalar(slot),
        }
    }

    #[inline(always)]
    pub fn lane_pair(&self, slot: Slot, lane: usize) -> u64 {
        u64::from(self.lane(slot, lane)) | u64::from(self.lane(slot.plus(1), lane)) << 32
    }

    /// Writes none, one or two dwords of `value`.
    #[inline(always)]
    pub fn set_lane(&mut self, slot: Slot, dwords: usize, lane: usize, value: u64) {
        for dword in 0..dwords {
            self.rows[slot.index() + dword][lane % MAX_LANES] = (value >> (32 * dword)) as u32;
        }
    }

    pub fn read(&self, slot: Slot) -> Row {
        std::array::from_fn(|lane| self.lane(slot, lane))
    }

    /// Writes the active lanes.
    pub fn write(&mut self, slot: Slot, mut value: impl FnMut(usize) -> u32) {
        for lane in Bits(self.exec()) {
            self.rows[slot.index()][lane] = value(lane);
        }
    }
}

pub const fn all_lanes(size: WaveSize) -> u64 {
    u64::MAX >> (MAX_LANES - size.lanes())
}

/// The numbers of the set bits, in ascending order.
#[derive(Clone, Copy)]
pub struct Bits(pub u64);

impl Iterator for Bits {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let bit = std::num::NonZero::new(self.0)?.trailing_zeros();
        self.0 &= self.0 - 1;
        Some(bit as usize)
    }
}
