//! The form in which instructions run: a handler, and operands that need no more decoding.

use crate::access::Spaces;
use crate::alu::LaneOp;
use crate::check::Checker;
use crate::kernel::Placement;
use crate::wave::{Slot, Wave};
use crate::{FaultKind, Site};

/// What the waves of a work-group share.
#[derive(Default)]
pub struct Group {
    pub placement: Placement,
    pub spaces: Spaces,
    pub checker: Checker,
    /// Set along with [`Flow::Fault`]: what went wrong, and in which lane.
    pub fault: Option<(FaultKind, usize)>,
    /// The instruction to blame for the fault, if not the one that found it.
    pub blamed_pc: Option<u64>,
}

impl Group {
    pub fn site(&self, pc: u64, workitem: usize) -> Site {
        Site {
            pc,
            workgroup: self.placement.id,
            workitem: self.placement.workitem(workitem),
        }
    }

    #[cold]
    pub fn fail(&mut self, kind: FaultKind, lane: usize) -> Flow {
        self.fault = Some((kind, lane));
        Flow::Fault
    }
}

/// What follows a step. From `Jump` to `Sleep`, the wave resumes at its `pc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Jump,
    Barrier,
    Sleep,
    End,
    Fault,
}

pub type Handler = fn(&mut Wave, &Step, &mut Group) -> Flow;
type Routine = dyn Fn(&mut Wave, &mut Group) -> Flow + Send + Sync;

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

    pub fn scalar(self, wave: &Wave) -> u32 {
        wave.scalar(self.slot) ^ self.constant as u32
    }

    pub fn scalar_pair(self, wave: &Wave) -> u64 {
        wave.scalar_pair(self.slot) ^ self.constant
    }
}

impl From<Slot> for Input {
    fn from(slot: Slot) -> Self {
        Self { slot, constant: 0 }
    }
}

/// An instruction, or part of one.
#[repr(C)]
pub struct Step {
    pub run: Handler,
    pub slots: [Slot; 4],
    pub dst: Slot,
    /// Where the low and high halves of a lane mask go.
    pub mask_dst: [Slot; 2],
    /// How many instructions of the block have run once this one has.
    pub executed: u16,
    /// A jump's target, a memory offset, or the bits to flip in a lane mask.
    pub immediate: u64,
    pub constants: [u64; 4],
    pub pc: u64,
    pub detail: Detail,
}

/// What only slower handlers need.
pub enum Detail {
    None,
    Lane(&'static LaneOp),
    Routine(Box<Routine>),
}

impl Step {
    pub fn new(run: Handler, dst: Slot, inputs: &[Input]) -> Self {
        let input = |index| inputs.get(index).copied().unwrap_or(Input::ZERO);
        Self {
            run,
            slots: std::array::from_fn(|index| input(index).slot),
            dst,
            mask_dst: [Slot::DISCARD; 2],
            executed: 0,
            immediate: 0,
            constants: std::array::from_fn(|index| input(index).constant),
            pc: 0,
            detail: Detail::None,
        }
    }

    /// A step for something rare, whose operands the closure holds.
    pub fn routine(
        routine: impl Fn(&mut Wave, &mut Group) -> Flow + Send + Sync + 'static,
    ) -> Self {
        let run: Handler = |wave, step, group| step.run_routine(wave, group);
        Self {
            detail: Detail::Routine(Box::new(routine)),
            ..Self::new(run, Slot::DISCARD, &[])
        }
    }

    #[inline(always)]
    pub fn run_routine(&self, wave: &mut Wave, group: &mut Group) -> Flow {
        match &self.detail {
            Detail::Routine(routine) => routine(wave, group),
            _ => unreachable!("a routine's step holds it"),
        }
    }

    /// A routine that only touches registers.
    pub fn on_registers(routine: impl Fn(&mut Wave) + Send + Sync + 'static) -> Self {
        Self::routine(move |wave, _| {
            routine(wave);
            Flow::Next
        })
    }

    pub fn failing(kind: FaultKind) -> Self {
        Self::routine(move |wave, group| group.fail(kind.clone(), wave.first_active_lane()))
    }

    pub fn with_immediate(self, immediate: u64) -> Self {
        Self { immediate, ..self }
    }

    #[inline(always)]
    pub fn input(&self, index: usize) -> Input {
        Input {
            slot: self.slots[index],
            constant: self.constants[index],
        }
    }

    pub fn lane_op(&self) -> &'static LaneOp {
        match self.detail {
            Detail::Lane(op) => op,
            _ => unreachable!("an arithmetic step holds its operation"),
        }
    }

    /// Stores a comparison's or a carry's bits, of which only the `active` ones count.
    #[inline(always)]
    pub fn write_mask(&self, wave: &mut Wave, bits: u64, active: u64) {
        let bits = (bits ^ self.immediate) & active;
        wave.set_scalar(self.mask_dst[0], bits as u32);
        wave.set_scalar(self.mask_dst[1], (bits >> 32) as u32);
    }
}
