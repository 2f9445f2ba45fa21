//! Registers in closed form.
//!
//! Most values in a kernel are the same in every lane, or rise evenly from lane to lane: indices
//! and addresses. Such a register is kept as a [`Shape`], which instructions update in constant
//! time, and its lanes are written out only when an instruction needs them.

/// What is known of a register's lanes: lane `i` holds `first + i * stride`, or they are
/// irregular. Regular lanes never wrap, as signed or as unsigned numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C, align(8))]
pub struct Shape {
    pub first: u32,
    /// Twice the stride, or odd if irregular, so that one OR classifies all of an instruction's
    /// sources.
    pub code: i32,
}

impl Shape {
    /// The lanes stand in the register's row.
    pub const IN_ROW: Self = Self { first: 0, code: 1 };
    /// A scalar register whose value differs between waves.
    pub const PER_WAVE: Self = Self { first: 0, code: 3 };

    #[inline(always)]
    pub const fn uniform(first: u32) -> Self {
        Self { first, code: 0 }
    }

    /// Every wave has the same lanes, as for values computed from the lane number. The row holds
    /// those of the first.
    pub const IN_FIRST_WAVE: Self = Self { first: 0, code: 5 };

    /// Whether every wave is known to have the same lanes.
    #[inline(always)]
    pub const fn repeats_in_each_wave(self) -> bool {
        self.is_uniform() || self.code == Self::IN_FIRST_WAVE.code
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
