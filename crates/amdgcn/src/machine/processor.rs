//! What the host's processor can do.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

/// The host's vector instructions. The value is the number of dwords in a register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Vectors {
    /// With the rest of x86-64-v3.
    #[default]
    Avx2 = 8,
    /// With the rest of x86-64-v4.
    Avx512 = 16,
}

const UNKNOWN: u8 = u8::MAX;

/// The lanes of the vectors in use, or 0 if there are none.
static LANES: AtomicU8 = AtomicU8::new(UNKNOWN);

macro_rules! has {
    ($($feature:tt)+) => {
        $(is_x86_feature_detected!($feature))&&+
    };
}

impl Vectors {
    /// The widest that the processor has, within any [`limit`](Self::limit).
    #[inline(always)]
    pub fn of_host() -> Option<Self> {
        match LANES.load(Relaxed) {
            16 => Some(Self::Avx512),
            8 => Some(Self::Avx2),
            0 => None,
            _ => Self::Avx512.limit(),
        }
    }

    /// Uses none wider than these from now on. Gives those that are used.
    #[cold]
    pub fn limit(self) -> Option<Self> {
        let widest = Self::supported().filter(|&vectors| vectors <= self).last();
        LANES.fetch_min(widest.map_or(0, |widest| widest as u8), Relaxed);
        Self::of_host()
    }

    /// All that the processor has, the narrowest first.
    pub fn supported() -> impl Iterator<Item = Self> {
        let v3 = has!("avx2" "fma" "bmi1" "bmi2" "lzcnt" "popcnt");
        let v4 = v3 && has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl");
        (v3.then_some(Self::Avx2).into_iter()).chain(v4.then_some(Self::Avx512))
    }

    pub const fn lanes(self) -> usize {
        self as usize
    }

    pub const fn bytes(self) -> usize {
        4 * self.lanes()
    }
}

#[inline(always)]
pub fn has_avx2() -> bool {
    Vectors::of_host().is_some()
}
