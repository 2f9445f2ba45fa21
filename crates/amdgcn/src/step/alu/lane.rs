//! Lets a plain closure, such as `|a: f32, b: f32| a + b`, say what an operation does in one lane.
//! Its signature gives the operands' widths, from which the code that runs it is generated.

use super::chunks;
use super::computation::Computation;
use crate::machine::Wave;

/// How an operand is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    Absent,
    /// The low half of a register.
    Word,
    Dword,
    Pair,
    /// A bit of a lane mask.
    Bit,
}

impl Width {
    /// The registers that a lane's value takes.
    #[inline(always)]
    pub const fn dwords(self) -> usize {
        match self {
            Self::Absent | Self::Bit => 0,
            Self::Word | Self::Dword => 1,
            Self::Pair => 2,
        }
    }
}

/// The type of an operand.
pub trait Lane: Copy + 'static {
    const WIDTH: Width;
    const IS_FLOAT: bool = false;

    /// Ignores the bits beyond the type's width.
    fn from_bits(bits: u64) -> Self;
    /// Zero-extended.
    fn bits(self) -> u64;
}

impl Lane for () {
    const WIDTH: Width = Width::Absent;

    #[inline(always)]
    fn from_bits(_: u64) {}

    #[inline(always)]
    fn bits(self) -> u64 {
        0
    }
}

impl Lane for bool {
    const WIDTH: Width = Width::Bit;

    #[inline(always)]
    fn from_bits(bits: u64) -> Self {
        bits != 0
    }

    #[inline(always)]
    fn bits(self) -> u64 {
        self.into()
    }
}

/// One lane's results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub value: u64,
    /// The lane's bit of the result mask, or SCC.
    pub flag: bool,
}

/// What a closure may return: a value, a flag, or both.
pub trait Output {
    const WIDTH: Width;
    const HAS_FLAG: bool;

    fn outcome(self) -> Outcome;
}

impl<T: Lane> Output for T {
    const HAS_FLAG: bool = matches!(T::WIDTH, Width::Bit);
    const WIDTH: Width = T::WIDTH;

    #[inline(always)]
    fn outcome(self) -> Outcome {
        let (value, flag) = if Self::HAS_FLAG {
            (0, self.bits() != 0)
        } else {
            (self.bits(), false)
        };
        Outcome { value, flag }
    }
}

impl<T: Lane> Output for (T, bool) {
    const WIDTH: Width = T::WIDTH;
    const HAS_FLAG: bool = true;

    #[inline(always)]
    fn outcome(self) -> Outcome {
        let flag = self.1;
        Outcome {
            flag,
            ..self.0.outcome()
        }
    }
}

/// A closure of up to four [`Lane`]s that captures nothing.
pub trait LaneFn<Arguments>: Copy + 'static {
    type Result: Output;
    const SOURCES: [Width; 4];
    const IS_FLOAT: [bool; 4];

    fn apply(sources: [u64; 4]) -> Outcome;
}

/// The one value of a closure type without captures.
#[inline(always)]
fn conjure<F: Copy>() -> F {
    const { assert!(size_of::<F>() == 0, "an operation must capture nothing") };
    // SAFETY: the type has no bytes and is `Copy`, and the operation tables held a value of it.
    unsafe { std::mem::zeroed() }
}

macro_rules! lane_fn {
    ($($name:ident $index:tt),*; $($absent:ty),*) => {
        impl<F, R: Output, $($name: Lane),*> LaneFn<($($name,)*)> for F
        where
            F: Fn($($name),*) -> R + Copy + 'static,
        {
            type Result = R;
            const SOURCES: [Width; 4] = [$($name::WIDTH,)* $(<$absent as Lane>::WIDTH,)*];
            const IS_FLOAT: [bool; 4] = [$($name::IS_FLOAT,)* $(<$absent>::IS_FLOAT,)*];

            #[inline(always)]
            fn apply(sources: [u64; 4]) -> Outcome {
                conjure::<F>()($($name::from_bits(sources[$index])),*).outcome()
            }
        }
    };
}

lane_fn!(A 0; (), (), ());
lane_fn!(A 0, B 1; (), ());
lane_fn!(A 0, B 1, C 2; ());
lane_fn!(A 0, B 1, C 2, D 3;);

/// A [`LaneFn`] with its type erased.
pub struct LaneOp {
    pub apply: fn([u64; 4]) -> Outcome,
    /// Needs [AVX2](crate::machine::has_avx2).
    pub run_in_chunks: unsafe fn(&Computation, &mut Wave),
    pub sources: [Width; 4],
    pub is_float: [bool; 4],
    pub result: Width,
    pub has_flag: bool,
}

impl LaneOp {
    pub fn of<A, F: LaneFn<A>>(_: F) -> &'static Self {
        &const {
            Self {
                apply: F::apply,
                run_in_chunks: chunks::run::<A, F>,
                sources: F::SOURCES,
                is_float: F::IS_FLOAT,
                result: F::Result::WIDTH,
                has_flag: F::Result::HAS_FLAG,
            }
        }
    }
}
