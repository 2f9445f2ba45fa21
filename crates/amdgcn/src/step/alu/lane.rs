//! Lets a plain closure, such as `|a: f32, b: f32| a + b`, say what an operation does in one lane.
//! Its signature gives the operands' widths, from which the code that runs it is generated.

use super::chunks::InChunks;
use super::prepared::{self, Run};
use super::turns::Turns;
use crate::step::simd::WideRow;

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
    const IS_PARAMETER: bool = false;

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

/// A source that is always a constant, so that the work on it is done once for all lanes.
#[derive(Clone, Copy)]
pub struct Parameter(pub u32);

impl Lane for Parameter {
    const WIDTH: Width = Width::Dword;
    const IS_PARAMETER: bool = true;

    #[inline(always)]
    fn from_bits(bits: u64) -> Self {
        Self(bits as u32)
    }

    #[inline(always)]
    fn bits(self) -> u64 {
        self.0.into()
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
    const IS_PARAMETER: [bool; 4];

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
            const IS_PARAMETER: [bool; 4] = [$($name::IS_PARAMETER,)* $(<$absent>::IS_PARAMETER,)*];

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
    /// Code of its own, where it is mostly run in that way. Otherwise `apply` serves.
    pub(super) in_chunks: Option<InChunks>,
    pub(super) once: Option<Run>,
    pub in_turn: Option<fn(&mut Turns, &[WideRow; 2])>,
    pub sources: [Width; 4],
    pub is_float: [bool; 4],
    pub result: Width,
    pub has_flag: bool,
}

impl LaneOp {
    /// Of the old value and two operands.
    pub fn atomic<A, F: LaneFn<A>>(_: F) -> &'static Self {
        &const {
            Self {
                in_turn: Some(|turns, [x, y]| {
                    turns.take(|lane, old| F::apply([old, x[lane], y[lane], 0]).value)
                }),
                ..Self::new::<A, F>(None, None)
            }
        }
    }

    /// A vector operation with branches, which `quick` can stand in for wherever `is_usual` holds.
    pub fn with_shortcut<A, F, Usual, Quick>(_: F, _is_usual: Usual, _quick: Quick) -> &'static Self
    where
        F: LaneFn<A>,
        Usual: LaneFn<A, Result = bool>,
        Quick: LaneFn<A, Result = F::Result>,
    {
        &const { Self::new::<A, F>(Some(InChunks::with_shortcut::<A, F, Usual, Quick>()), None) }
    }

    pub fn vector<A, F: LaneFn<A>>(_: F) -> &'static Self {
        &const { Self::new::<A, F>(Some(InChunks::of::<A, F>()), None) }
    }

    pub fn scalar<A, F: LaneFn<A>>(_: F) -> &'static Self {
        &const { Self::new::<A, F>(None, Some(prepared::run_once::<A, F>)) }
    }

    const fn new<A, F: LaneFn<A>>(in_chunks: Option<InChunks>, once: Option<Run>) -> Self {
        Self {
            apply: F::apply,
            in_chunks,
            once,
            in_turn: None,
            sources: F::SOURCES,
            is_float: F::IS_FLOAT,
            result: F::Result::WIDTH,
            has_flag: F::Result::HAS_FLAG,
        }
    }
}
