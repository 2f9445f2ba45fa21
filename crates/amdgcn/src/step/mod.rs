//! The form in which instructions are interpreted and compiled: steps whose operands need no more
//! decoding, and have no modifiers.

pub mod access;
pub mod alu;
pub mod cross_lane;
pub mod matrix;
pub mod ordering;
pub mod simd;
mod usage;

use access::{BufferAddress, ScalarLoad, VectorAccess};
use alu::Computation;
use cross_lane::{DppMove, Permutation, RelativeMove};
pub use usage::Usage;

use crate::isa::{Condition, Fence};
use crate::machine::memory::AddressSpace;
use crate::machine::{Fallible, Reg, Wave};

/// A translated instruction.
pub struct Translated {
    pub steps: Box<[Step]>,
    pub pc: u64,
    pub next: u64,
}

impl Translated {
    /// Whether the instruction may take a lock. A wave can give way before it, since a loop that lets
    /// go of a lock need not jump before it takes it again.
    pub fn synchronises(&self) -> bool {
        let synchronises = |step: &Step| matches!(step, Step::VectorAccess(access) if ordering::synchronises(access));
        self.steps.iter().any(synchronises)
    }

    /// The addresses at which the wave may go on, or `None` if only running it can tell.
    pub fn successors(&self) -> Option<[Option<u64>; 2]> {
        Some(match self.steps.last() {
            Some(&Step::Branch { condition, target }) => [
                Some(target),
                (condition != Condition::Always).then_some(self.next),
            ],
            Some(Step::Jump { .. }) => return None,
            Some(Step::Stop(Stop::End)) => [None; 2],
            _ => [Some(self.next), None],
        })
    }
}

/// An instruction, or part of one.
pub enum Step {
    Vector(Computation),
    Scalar(Computation),
    VectorAccess(VectorAccess),
    ScalarLoad(ScalarLoad),
    BufferAddress(BufferAddress),
    /// Reads the first active lane, unless one is named.
    ReadLane {
        dst: Reg,
        src: Input,
        lane: Option<Input>,
    },
    WriteLane {
        dst: Reg,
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
        link: Reg,
    },
    Stop(Stop),
    Fence(Fence),
    Routine(Routine),
}

/// Why a wave gives way to the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Yield,
    Barrier,
    End,
}

/// The register that a branch tests, and whether it is taken if any bit is set or if none is.
pub const fn tested_by(condition: Condition) -> (Reg, bool) {
    match condition {
        Condition::Always => (Reg::ZERO, false),
        Condition::SccZero => (Reg::SCC, false),
        Condition::SccSet => (Reg::SCC, true),
        Condition::VccZero => (Reg::VCC, false),
        Condition::VccNonZero => (Reg::VCC, true),
        Condition::ExecZero => (Reg::EXEC, false),
        Condition::ExecNonZero => (Reg::EXEC, true),
    }
}

type Action = dyn Fn(&mut Wave, &mut AddressSpace) -> Fallible + Send + Sync;

/// Something rare, which compiled code mostly leaves to the interpreter.
pub struct Routine {
    pub run: Box<Action>,
    /// The vector registers that it may read or write. It may use any scalar one.
    pub touches: Vec<Reg>,
    /// Whether it depends on nothing but registers, and changes nothing else.
    pub is_pure: bool,
    /// What it does, if that is this, which compiled code can do too.
    pub dpp: Option<DppMove>,
}

impl Step {
    /// A routine that uses no vector register.
    pub fn routine(
        run: impl Fn(&mut Wave, &mut AddressSpace) -> Fallible + Send + Sync + 'static,
    ) -> Self {
        Self::Routine(Routine {
            run: Box::new(run),
            touches: Vec::new(),
            is_pure: false,
            dpp: None,
        })
    }

    /// A pure routine: it only touches registers, and of the vector ones only these.
    pub fn on_registers(
        touches: impl IntoIterator<Item = Reg>,
        run: impl Fn(&mut Wave) + Send + Sync + 'static,
    ) -> Self {
        Self::Routine(Routine {
            run: Box::new(move |wave, _| {
                run(wave);
                Ok(())
            }),
            touches: touches.into_iter().collect(),
            is_pure: true,
            dpp: None,
        })
    }
}

/// A source: the bits of a register, XORed with a constant. That covers constants, which name the
/// zero register, and negation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Input {
    pub reg: Reg,
    pub constant: u64,
}

impl Input {
    pub const ZERO: Self = Self::constant(0);

    pub const fn constant(constant: u64) -> Self {
        let reg = Reg::ZERO;
        Self { reg, constant }
    }

    #[inline(always)]
    pub fn scalar(self, wave: &Wave) -> u32 {
        wave.scalar(self.reg) ^ self.constant as u32
    }

    #[inline(always)]
    pub fn scalar_pair(self, wave: &Wave) -> u64 {
        wave.scalar_pair(self.reg) ^ self.constant
    }

    #[inline(always)]
    pub fn lane(self, wave: &Wave, lane: usize) -> u32 {
        wave.lane(self.reg, lane) ^ self.constant as u32
    }
}

impl From<Reg> for Input {
    fn from(reg: Reg) -> Self {
        Self { reg, constant: 0 }
    }
}
