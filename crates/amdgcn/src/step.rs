//! The form in which instructions run: a handler, and operands that need no more decoding.

use crate::access::Spaces;
use crate::alu::LaneOp;
use crate::check::Checker;
use crate::gang::{Gang, Mask, Shape, Slot};
use crate::kernel::Placement;
use crate::{Fault, FaultKind, Site};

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

    /// The fault of the instruction at `pc`, in the gang that starts with `first_workitem`.
    #[cold]
    pub fn take_fault(&mut self, pc: u64, first_workitem: usize) -> Fault {
        let (kind, lane) = self.fault.take().expect("a step that fails says why");
        let pc = self.blamed_pc.take().unwrap_or(pc);
        let site = self.site(pc, first_workitem + lane);
        Fault { kind, site }
    }

    #[cold]
    pub fn fail(&mut self, kind: FaultKind, lane: usize) -> Flow {
        self.fault = Some((kind, lane));
        Flow::Fault
    }
}

/// What follows a step. From `Jump` to `Sleep`, the active waves resume at their `pc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Jump,
    Barrier,
    Sleep,
    End,
    Fault,
}

pub type Handler = fn(&mut Gang, &Step, &mut Group) -> Flow;
type Routine = dyn Fn(&mut Gang, &mut Group) -> Flow + Send + Sync;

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
    pub fn scalar_in(self, gang: &Gang, wave: usize) -> u32 {
        gang.scalar_in(self.slot, wave) ^ self.constant as u32
    }

    #[inline(always)]
    pub fn pair_in(self, gang: &Gang, wave: usize) -> u64 {
        let dword = |dword| u64::from(gang.scalar_in(self.slot.plus(dword), wave));
        (dword(0) | dword(1) << 32) ^ self.constant
    }

    /// The value in the first active wave.
    pub fn scalar(self, gang: &Gang) -> u32 {
        self.scalar_in(gang, gang.waves.first())
    }

    /// Zero if both dwords are uniform.
    #[inline(always)]
    pub fn pair_code(self, gang: &Gang) -> i32 {
        gang.shapes[self.slot.index()].code | gang.shapes[self.slot.index() + 1].code
    }

    /// The value of two dwords in lane 0, as far as they are regular.
    #[inline(always)]
    pub fn uniform_pair(self, gang: &Gang) -> u64 {
        let dword = |dword: usize| u64::from(gang.shapes[self.slot.index() + dword].first);
        (dword(0) | dword(1) << 32) ^ self.constant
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
        routine: impl Fn(&mut Gang, &mut Group) -> Flow + Send + Sync + 'static,
    ) -> Self {
        let run: Handler = |gang, step, group| step.run_routine(gang, group);
        Self {
            detail: Detail::Routine(Box::new(routine)),
            ..Self::new(run, Slot::DISCARD, &[])
        }
    }

    #[inline(always)]
    pub fn run_routine(&self, gang: &mut Gang, group: &mut Group) -> Flow {
        match &self.detail {
            Detail::Routine(routine) => routine(gang, group),
            _ => unreachable!("a routine's step holds it"),
        }
    }

    /// A routine that only touches registers.
    pub fn on_registers(routine: impl Fn(&mut Gang) + Send + Sync + 'static) -> Self {
        Self::routine(move |gang, _| {
            routine(gang);
            Flow::Next
        })
    }

    /// As [`on_registers`](Self::on_registers), for code that takes each scalar to have one value.
    pub fn on_each_wave(routine: impl Fn(&mut Gang) + Send + Sync + 'static) -> Self {
        Self::on_registers(move |gang| {
            let Ok(()) = gang.for_each_wave(|gang| {
                routine(gang);
                Ok::<_, std::convert::Infallible>(())
            });
        })
    }

    pub fn failing(kind: FaultKind) -> Self {
        Self::routine(move |gang, group| group.fail(kind.clone(), gang.first_active_lane()))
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
    pub fn write_mask(&self, gang: &mut Gang, bits: Mask, active: Mask) {
        if self.mask_dst[0] != Slot::DISCARD {
            let flipped = Mask(bits.0.map(|bits| bits ^ self.immediate as u32));
            gang.set_mask(self.mask_dst[0], flipped & active);
        }
    }

    /// Stores a bit that all lanes of a full gang share.
    #[inline(always)]
    pub fn write_uniform_mask(&self, gang: &mut Gang, bit: bool) {
        let bits = u32::from(bit).wrapping_neg() ^ self.immediate as u32;
        gang.shapes[self.mask_dst[0].index()] = Shape::uniform(bits);
        gang.shapes[self.mask_dst[1].index()] = Shape::uniform(bits & gang.upper_lanes);
    }
}
