//! The form in which instructions are interpreted and compiled: steps whose operands need no more
//! decoding, and have no modifiers.

use crate::access::{BufferAddress, ScalarLoad, Transfer};
use crate::alu::Computation;
use crate::check::Check;
use crate::cross_lane::{Permutation, RelativeMove};
use crate::group::{Fallible, Group};
use crate::isa::Condition;
use crate::slot::Slot;
use crate::wave::Wave;

/// A translated instruction.
pub struct Translated {
    pub steps: Box<[Step]>,
    pub pc: u64,
    pub next: u64,
}

/// An instruction, or part of one.
pub enum Step {
    Vector(Computation),
    Scalar(Computation),
    Transfer(Transfer),
    ScalarLoad(ScalarLoad),
    BufferAddress(BufferAddress),
    /// Reads the first active lane, unless one is named.
    ReadLane {
        dst: Slot,
        src: Input,
        lane: Option<Input>,
    },
    WriteLane {
        dst: Slot,
        src: Input,
        lane: Input,
    },
    Permute(Permutation),
    MoveRelative(RelativeMove),
    Branch {
        condition: Condition,
        target: u64,
    },
    /// To the address in a pair of registers, after which `link` gets the next instruction's.
    Jump {
        address: Input,
        link: Slot,
    },
    Stop(Stop),
    Fence,
    Check(Check),
    Routine(Routine),
}

/// Why a wave gives way to the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Yield,
    Barrier,
    End,
}

type Action = dyn Fn(&mut Wave, &mut Group) -> Fallible + Send + Sync;

/// Something rare, which compiled code leaves to the interpreter.
pub struct Routine {
    pub run: Box<Action>,
    /// The vector registers that it may read or write. It may use any scalar one.
    pub touches: Vec<Slot>,
}

impl Step {
    /// A routine that uses no vector register.
    pub fn routine(
        run: impl Fn(&mut Wave, &mut Group) -> Fallible + Send + Sync + 'static,
    ) -> Self {
        Self::Routine(Routine {
            run: Box::new(run),
            touches: Vec::new(),
        })
    }

    /// A routine that only touches registers, and of the vector ones only these.
    pub fn on_registers(
        touches: impl IntoIterator<Item = Slot>,
        run: impl Fn(&mut Wave) + Send + Sync + 'static,
    ) -> Self {
        Self::Routine(Routine {
            run: Box::new(move |wave, _| {
                run(wave);
                Ok(())
            }),
            touches: touches.into_iter().collect(),
        })
    }
}

/// A source: the bits of a register, XORed with a constant. That covers constants, which name the
/// zero register, and negation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Input {
    pub slot: Slot,
    pub constant: u64,
}

impl Input {
    pub const ZERO: Self = Self::constant(0);

    pub const fn constant(constant: u64) -> Self {
        let slot = Slot::ZERO;
        Self { slot, constant }
    }

    #[inline(always)]
    pub fn scalar(self, wave: &Wave) -> u32 {
        wave.scalar(self.slot) ^ self.constant as u32
    }

    #[inline(always)]
    pub fn scalar_pair(self, wave: &Wave) -> u64 {
        wave.scalar_pair(self.slot) ^ self.constant
    }

    #[inline(always)]
    pub fn lane(self, wave: &Wave, lane: usize) -> u32 {
        wave.lane(self.slot, lane) ^ self.constant as u32
    }
}

impl From<Slot> for Input {
    fn from(slot: Slot) -> Self {
        Self { slot, constant: 0 }
    }
}
