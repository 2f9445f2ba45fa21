//! The registers of a wave.

use std::io;

use memmap2::MmapMut;

use super::memory::reserve;
use super::{REGS, Reg};
use crate::isa::WaveSize;

pub const MAX_LANES: usize = 64;
/// In a work-group.
pub const MAX_WAVES: usize = 32;
/// With room for a wide operand's later dwords, which then need no bounds check.
const REGISTERS: usize = REGS + 16;

pub type Row = [u32; MAX_LANES];

#[repr(C, align(64))]
pub struct Wave {
    pub pc: u64,
    /// A bit for each of the wave's lanes.
    pub all_lanes: u64,
    /// The number, within the work-group, of the work-item in lane 0.
    pub first_workitem: u32,
    _alignment: [u32; 11],
    pub scalars: [u32; REGISTERS],
    pub rows: [Row; REGISTERS],
    /// Puts the same register of different waves in different sets of the cache.
    _stagger: [u8; 512],
}

const _: () = assert!(std::mem::offset_of!(Wave, rows).is_multiple_of(64));

/// Room for the waves of a work-group, which takes memory only where they use it.
#[derive(Default)]
pub struct Waves {
    memory: Option<MmapMut>,
    count: usize,
}

impl Waves {
    /// Makes this many waves available. Their registers hold whatever was there.
    pub fn resize(&mut self, count: usize) -> io::Result<()> {
        let bytes = count * size_of::<Wave>();
        if self
            .memory
            .as_ref()
            .is_some_and(|memory| memory.len() >= bytes)
        {
            self.count = count;
            return Ok(());
        }
        (self.memory, self.count) = (Some(reserve(bytes)?), count);
        for wave in self.as_mut() {
            wave.rows[Reg::LANE.index()] = std::array::from_fn(|lane| lane as u32);
        }
        Ok(())
    }
}

impl AsMut<[Wave]> for Waves {
    #[inline(always)]
    fn as_mut(&mut self) -> &mut [Wave] {
        let Some(memory) = &mut self.memory else {
            return &mut [];
        };
        // SAFETY: the memory holds `count` waves, and is aligned to a page. It started as zeros,
        // which are values of a wave's fields, since those are all integers.
        unsafe { std::slice::from_raw_parts_mut(memory.as_mut_ptr().cast(), self.count) }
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
    pub fn scalar(&self, reg: Reg) -> u32 {
        self.scalars[reg.index()]
    }

    #[inline(always)]
    pub fn scalar_pair(&self, reg: Reg) -> u64 {
        u64::from(self.scalar(reg)) | u64::from(self.scalars[reg.index() + 1]) << 32
    }

    #[inline(always)]
    pub fn set_scalar(&mut self, reg: Reg, value: u32) {
        self.scalars[reg.index()] = value;
    }

    /// Writes none, one or two dwords of `value`.
    #[inline(always)]
    pub fn set_scalars(&mut self, reg: Reg, dwords: usize, value: u64) {
        for dword in 0..dwords {
            self.scalars[reg.index() + dword] = (value >> (32 * dword)) as u32;
        }
    }

    /// The lane mask in one scalar register or two.
    #[inline(always)]
    pub fn mask(&self, reg: Reg) -> u64 {
        self.scalar_pair(reg) & self.all_lanes
    }

    #[inline(always)]
    pub fn set_mask(&mut self, reg: Reg, lanes: u64) {
        self.set_scalars(reg, self.size() / 32, lanes);
    }

    /// The lanes that take part in a vector instruction.
    #[inline(always)]
    pub fn exec(&self) -> u64 {
        self.mask(Reg::EXEC)
    }

    /// Lane 0 if none is active.
    pub fn first_active_lane(&self) -> usize {
        Bits(self.exec()).next().unwrap_or(0)
    }

    /// What a lane reads from a register of either kind.
    #[inline(always)]
    pub fn lane(&self, reg: Reg, lane: usize) -> u32 {
        match reg.is_vector() {
            true => self.rows[reg.index()][lane % MAX_LANES],
            false => self.scalar(reg),
        }
    }

    #[inline(always)]
    pub fn lane_pair(&self, reg: Reg, lane: usize) -> u64 {
        u64::from(self.lane(reg, lane)) | u64::from(self.lane(reg.plus(1), lane)) << 32
    }

    /// Writes none, one or two dwords of `value`.
    #[inline(always)]
    pub fn set_lane(&mut self, reg: Reg, dwords: usize, lane: usize, value: u64) {
        for dword in 0..dwords {
            self.rows[reg.index() + dword][lane % MAX_LANES] = (value >> (32 * dword)) as u32;
        }
    }

    #[inline(always)]
    pub fn read(&self, reg: Reg) -> Row {
        match reg.is_vector() {
            true => self.rows[reg.index()],
            false => [self.scalar(reg); _],
        }
    }

    /// Writes the active lanes.
    pub fn write(&mut self, reg: Reg, mut value: impl FnMut(usize) -> u32) {
        for lane in Bits(self.exec()) {
            self.rows[reg.index()][lane] = value(lane);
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
