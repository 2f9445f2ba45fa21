//! Runs a vector operation in constant time, where its sources' shapes decide its result's.

use super::lane::{LaneFn, Output, Width};
use crate::gang::{Gang, Shape};
use crate::step::Step;

/// How a result moves from lane to lane.
pub enum Trend {
    Unknown,
    /// By the same amount each time, apart from wrapping.
    Linear,
    /// Never back, so that it is uniform if the first and last lanes agree.
    Monotone,
}

impl Trend {
    #[inline(always)]
    fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::Unknown }
    }
}

/// An operation's sources in lane 0, and what each lane adds to them.
pub struct Sources {
    first: [u64; 4],
    strides: [i64; 4],
    last_lane: u32,
}

impl Sources {
    #[inline(always)]
    fn at(&self, lane: u32) -> [u64; 4] {
        let at =
            |i: usize| self.first[i].wrapping_add_signed(self.strides[i].wrapping_mul(lane.into()));
        [at(0), at(1), at(2), at(3)]
    }

    #[inline(always)]
    fn is_uniform(&self, source: usize) -> bool {
        self.strides[source] == 0
    }
}

/// What an operation does to sources of which some are strided.
pub trait Rule: 'static {
    /// Whether this is integer arithmetic of the kind that computes addresses.
    const KEEPS_SHAPES: bool = true;
    /// Whether lanes that differ often give one result, as in extending the sign of an index.
    const OFTEN_LEVELS: bool = false;

    fn trend(sources: &Sources) -> Trend;
}

macro_rules! rules {
    ($($(#[$doc:meta])* $name:ident $(<$parameter:ident>)?, $($flag:ident = $value:literal,)? |$sources:pat_param| $trend:expr;)*) => {$(
        $(#[$doc])*
        pub struct $name$(<const $parameter: usize>)?;

        impl$(<const $parameter: usize>)? Rule for $name$(<$parameter>)? {
            $(const $flag: bool = $value;)?

            #[inline(always)]
            fn trend($sources: &Sources) -> Trend {
                $trend
            }
        }
    )*};
}

rules! {
    /// Nothing is known.
    Opaque, KEEPS_SHAPES = false, |_| Trend::Unknown;
    /// Moves, sums and differences.
    Sum, |_| Trend::Linear;
    /// A sum with a left shift by source `AMOUNT`.
    Shifted<AMOUNT>, |s| Trend::Linear.when(s.is_uniform(AMOUNT));
    /// The low part of the first two sources' product, plus any third.
    Product, |s| Trend::Linear.when(s.is_uniform(0) || s.is_uniform(1));
    HighProduct, |s| Trend::Monotone.when(s.is_uniform(0) || s.is_uniform(1));
    /// Less than: the difference of two strided values changes sign once at most.
    Order, |_| Trend::Monotone;
    Equality, |s| {
        let (first, last) = (s.first, s.at(s.last_lane));
        Trend::Monotone.when(first[0].cmp(&first[1]) == last[0].cmp(&last[1]))
    };
    /// Linear if the bits that are shifted out never change.
    RightShift, OFTEN_LEVELS = true, |s| {
        if !s.is_uniform(1) {
            Trend::Unknown
        } else if s.strides[0].trailing_zeros() >= s.first[1] as u32 {
            Trend::Linear
        } else {
            Trend::Monotone
        }
    };
    /// Linear if a uniform source treats all the bits that change in the other alike.
    Bitwise, |s| {
        let last = s.at(s.last_lane);
        let changed = (s.first[0] ^ last[0]) | (s.first[1] ^ last[1]);
        let changing = u64::MAX >> (changed | 1).leading_zeros();
        let fixed = if s.is_uniform(0) { s.first[0] } else { s.first[1] } & changing;
        Trend::Linear.when((s.is_uniform(0) || s.is_uniform(1)) && (fixed == 0 || fixed == changing))
    };
}

/// Runs the step if all lanes are active and the result has a shape. Returns whether it did.
#[inline(always)]
pub fn try_run<A, F: LaneFn<A>, R: Rule>(gang: &mut Gang, step: &Step) -> bool {
    if !gang.is_full() {
        return false;
    }
    let mut sources = Sources {
        first: [0; 4],
        strides: [0; 4],
        last_lane: gang.last_lane,
    };
    let mut codes = 0;
    let mut read = |i: usize| {
        let index = step.slots[i].index();
        let (low, high) = (gang.shapes[index], gang.shapes[index + 1]);
        match F::SOURCES[i] {
            Width::Absent => {}
            Width::Word | Width::Dword => {
                sources.first[i] = (low.first ^ step.constants[i] as u32).into();
                sources.strides[i] = low.stride().into();
                // The low half of a strided register may wrap.
                codes |= low.code | i32::from(F::SOURCES[i] == Width::Word && low.code != 0);
            }
            Width::Pair => {
                sources.first[i] = step.input(i).uniform_pair(gang);
                sources.strides[i] = i64::from(low.stride()) + (i64::from(high.stride()) << 32);
                codes |= low.code | high.code;
            }
            Width::Bit => {
                let bit = gang.uniform_bit(step.slots[i]);
                sources.first[i] = low.first.into();
                codes |= i32::from(bit.is_none());
            }
        }
    };
    read(0);
    read(1);
    read(2);
    read(3);
    if codes & 1 != 0 {
        return false;
    }

    let result = F::apply(sources.first);
    let mut low = Shape::uniform(result.value as u32);
    if codes != 0 {
        match R::trend(&sources) {
            Trend::Unknown => return false,
            Trend::Monotone if F::apply(sources.at(sources.last_lane)) != result => return false,
            Trend::Monotone => {}
            // A result that does not wrap also has one carry, and one upper dword, in all lanes.
            Trend::Linear => {
                let stride = F::apply(sources.at(1)).value.wrapping_sub(result.value);
                match Shape::strided(low.first, stride as i64, sources.last_lane) {
                    Some(shape) => low = shape,
                    None => return false,
                }
            }
        }
    }
    if !result.valid {
        return false;
    }
    let dst = step.dst.index();
    if F::Result::WIDTH.dwords() > 0 {
        gang.shapes[dst] = low;
    }
    if F::Result::WIDTH.dwords() > 1 {
        gang.shapes[dst + 1] = Shape::uniform((result.value >> 32) as u32);
    }
    if F::Result::HAS_FLAG {
        step.write_uniform_mask(gang, result.flag);
    }
    true
}
