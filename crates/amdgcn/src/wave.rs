//! The registers of one wave.
//!
//! Most values in a kernel are the same in every lane, or rise evenly from lane to lane: indices
//! and addresses. Such a register is kept as a [`Shape`], which instructions update in constant
//! time, and its lanes are written out only when an instruction needs them.

use crate::isa::{WaveSize, register};

pub const MAX_LANES: usize = 64;
const SLOTS: usize = 1024;
/// So that a wide operand's later dwords need no bounds check.
const SLACK: usize = 16;

/// The place of a register. Scalar, vector and internal registers share one numbering.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(u16);

impl Slot {
    pub const VCC: Self = Self::scalar(register::VCC);
    pub const M0: Self = Self::scalar(register::M0);
    pub const EXEC: Self = Self::scalar(register::EXEC);
    /// Two dwords, the second always zero.
    pub const SCC: Self = Self(128);
    pub const MODE: Self = Self(131);
    /// Each lane's own number.
    pub const LANE: Self = Self(130);
    /// Two dwords that hold EXEC while an instruction narrows it.
    pub const SAVED_EXEC: Self = Self(132);
    /// Sixteen dwords that read as zero.
    pub const ZERO: Self = Self(144);
    /// Sixteen dwords that nothing reads.
    pub const DISCARD: Self = Self(160);
    /// Two rows for each source, where a scalar is repeated to fill a SIMD register.
    pub const BROADCAST: Self = Self(176);
    pub const SCALAR_TEMPORARIES: Self = Self(192);
    pub const V0: Self = Self(256);
    pub const VECTOR_TEMPORARIES: Self = Self::vector(register::VECTOR_COUNT as u16);

    pub const fn scalar(number: u8) -> Self {
        Self(number as u16)
    }

    pub const fn vector(number: u16) -> Self {
        Self(Self::V0.0 + number)
    }

    pub const fn plus(self, dwords: usize) -> Self {
        Self(self.0 + dwords as u16)
    }

    /// A place in the register arrays, with room for a wide operand after it.
    #[inline(always)]
    pub const fn index(self) -> usize {
        self.0 as usize % SLOTS
    }
}

/// What is known of a register's lanes: lane `i` holds `first + i * stride`, or they are irregular
/// and stand in the register's row. Regular lanes never wrap, as signed or as unsigned numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C, align(8))]
pub struct Shape {
    pub first: u32,
    /// Twice the stride, or 1 if irregular, so that one OR classifies all of an instruction's
    /// sources.
    pub code: i32,
}

impl Shape {
    pub const IRREGULAR: Self = Self { first: 0, code: 1 };

    #[inline(always)]
    pub const fn uniform(first: u32) -> Self {
        Self { first, code: 0 }
    }

    /// `first`, `first + 1` and so on, for a small `first`.
    pub const fn counting(first: u32) -> Self {
        Self { first, code: 2 }
    }

    /// `None` if the lanes up to `last_lane` would wrap.
    #[inline(always)]
    pub fn strided(first: u32, stride: i64, last_lane: u32) -> Option<Self> {
        let small = i32::try_from(stride).ok()?;
        let last = i64::from(first) + stride * i64::from(last_lane);
        let code = small.wrapping_mul(2);
        ((last ^ i64::from(first)) >> 31 == 0).then_some(Self { first, code })
    }

    #[inline(always)]
    pub const fn is_uniform(self) -> bool {
        self.code == 0
    }

    #[inline(always)]
    pub const fn is_irregular(self) -> bool {
        self.code & 1 != 0
    }

    #[inline(always)]
    pub const fn stride(self) -> i32 {
        self.code >> 1
    }

    #[inline(always)]
    pub const fn at(self, lane: usize) -> u32 {
        let rise = (self.stride() as u32).wrapping_mul(lane as u32);
        self.first.wrapping_add(rise)
    }
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Row(pub [u32; MAX_LANES]);

#[repr(C)]
pub struct Wave {
    /// A mask of all the wave's lanes.
    pub all_lanes: u64,
    pub last_lane: u32,
    /// The number, within the work-group, of the work-item in lane 0.
    pub first_workitem: u32,
    /// Where the wave resumes.
    pub pc: u64,
    pub shapes: [Shape; SLOTS + SLACK],
    pub rows: [Row; SLOTS + SLACK],
}

impl Wave {
    pub fn new() -> Box<Self> {
        // SAFETY: every field is made of integers, for which zero is a value.
        unsafe { Box::new_zeroed().assume_init() }
    }

    pub fn set_size(&mut self, size: WaveSize) {
        self.last_lane = size.lanes() as u32 - 1;
        self.all_lanes = u64::MAX >> (63 - self.last_lane);
        self.shapes[Slot::LANE.index()] = Shape::counting(0);
    }

    #[inline(always)]
    pub fn lanes(&self) -> usize {
        self.last_lane as usize % MAX_LANES + 1
    }

    /// The wave's place in its work-group.
    #[inline(always)]
    pub fn number(&self) -> usize {
        self.first_workitem as usize >> self.last_lane.trailing_ones()
    }

    #[inline(always)]
    pub fn scalar(&self, slot: Slot) -> u32 {
        self.shapes[slot.index()].first
    }

    #[inline(always)]
    pub fn scalar_pair(&self, slot: Slot) -> u64 {
        u64::from(self.scalar(slot)) | u64::from(self.shapes[slot.index() + 1].first) << 32
    }

    /// Only for slots that are never given another shape.
    #[inline(always)]
    pub fn set_scalar(&mut self, slot: Slot, value: u32) {
        self.shapes[slot.index()].first = value;
    }

    #[inline(always)]
    pub fn set_scalar_pair(&mut self, slot: Slot, value: u64) {
        self.set_scalar(slot, value as u32);
        self.shapes[slot.index() + 1].first = (value >> 32) as u32;
    }

    #[inline(always)]
    pub fn mask(&self, slot: Slot) -> u64 {
        self.scalar_pair(slot) & self.all_lanes
    }

    #[inline(always)]
    pub fn exec(&self) -> u64 {
        self.mask(Slot::EXEC)
    }

    /// The lowest active lane, or lane 0 if there is none.
    pub fn first_active_lane(&self) -> usize {
        self.exec().trailing_zeros() as usize % MAX_LANES
    }

    #[inline(always)]
    pub fn lane(&self, slot: Slot, lane: usize) -> u32 {
        let shape = self.shapes[slot.index()];
        if shape.is_irregular() {
            self.rows[slot.index()].0[lane % MAX_LANES]
        } else {
            shape.at(lane)
        }
    }

    /// Makes the register's row hold its lanes, whatever its shape.
    #[inline(always)]
    pub fn fill_row(&mut self, index: usize) {
        let shape = self.shapes[index];
        if !shape.is_irregular() {
            let lanes = self.lanes();
            write_out(shape, &mut self.rows[index], lanes);
        }
    }

    /// Readies a register for writes to the `written` lanes of its row.
    #[inline(always)]
    pub fn open_row(&mut self, index: usize, written: u64) {
        if written != self.all_lanes {
            self.fill_row(index);
        }
        self.shapes[index] = Shape::IRREGULAR;
    }

    pub fn read(&mut self, slot: Slot) -> Row {
        self.fill_row(slot.index());
        self.rows[slot.index()]
    }

    pub fn write(&mut self, slot: Slot, lanes: u64, mut value: impl FnMut(usize) -> u32) {
        self.open_row(slot.index(), lanes);
        for lane in Lanes(lanes) {
            self.rows[slot.index()].0[lane] = value(lane);
        }
    }
}

#[inline(never)]
fn write_out(shape: Shape, row: &mut Row, lanes: usize) {
    let mut values: [u32; 8] = std::array::from_fn(|lane| shape.at(lane));
    let rise = (shape.stride() as u32).wrapping_mul(8);
    for half in row.0[..lanes].as_chunks_mut::<32>().0 {
        for chunk in half.as_chunks_mut().0 {
            *chunk = values;
            values = values.map(|value| value.wrapping_add(rise));
        }
    }
}

/// The lanes of a mask, in ascending order.
#[derive(Clone, Copy)]
pub struct Lanes(pub u64);

impl Iterator for Lanes {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let lane = std::num::NonZero::new(self.0)?.trailing_zeros();
        self.0 &= self.0 - 1;
        Some(lane as usize)
    }
}
