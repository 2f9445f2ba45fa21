//! Runs of instructions that only compute, which the interpreter takes in one go.

use crate::isa::Condition;
use crate::step::access::VectorAccess;
use crate::step::alu::Prepared;
use crate::step::ordering::{self, HostOrder};
use crate::step::simd::Unit;
use crate::step::{Step, Translated};

/// Each way into a run has its own copy of the rest, so this bounds the memory that they take.
const MOST_INSTRUCTIONS: u32 = 64;

/// The instructions from some address up to the first that does more than compute. There may be none.
pub struct Stretch {
    pub computations: Box<[Prepared]>,
    pub instructions: u32,
    /// The address of the instruction that follows, which exists.
    pub end: u64,
    pub ending: Ending,
}

/// The instruction that follows a stretch, if it is of a common kind and leads only to others.
pub enum Ending {
    Branch {
        condition: Condition,
        target: u64,
        next: u64,
    },
    /// One that does not synchronise.
    Access {
        access: VectorAccess,
        next: u64,
    },
    Other,
}

impl Stretch {
    pub(super) fn starting_at<'a>(
        mut current: &'a Translated,
        instruction_at: impl Fn(u64) -> Option<&'a Translated>,
        is_code: impl Fn(u64) -> bool,
    ) -> Self {
        let only_computes = |step: &Step| match *step {
            Step::Vector(_) | Step::Scalar(_) => true,
            Step::Fence(fence) => ordering::of_fence(fence) != HostOrder::Fence,
            _ => false,
        };
        let (unit, mut computations, mut instructions) = (Unit::of_host(), Vec::new(), 0);
        while instructions < MOST_INSTRUCTIONS
            && current.steps.iter().all(only_computes)
            && let Some(next) = instruction_at(current.next)
        {
            computations.extend(current.steps.iter().filter_map(|step| match step {
                Step::Vector(computation) => Some(Prepared::vector(computation, unit)),
                Step::Scalar(computation) => Some(Prepared::scalar(computation)),
                _ => None,
            }));
            (current, instructions) = (next, instructions + 1);
        }
        let next = current.next;
        let ending = match *current.steps {
            _ if !is_code(next) => Ending::Other,
            [Step::Branch { condition, target }] if is_code(target) => Ending::Branch {
                condition,
                target,
                next,
            },
            [Step::VectorAccess(access)] if !current.synchronises() => {
                Ending::Access { access, next }
            }
            _ => Ending::Other,
        };
        Self {
            ending,
            computations: computations.into(),
            instructions,
            end: current.pc,
        }
    }
}
