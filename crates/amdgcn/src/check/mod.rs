//! The optional checks. Each is a step that checked code has before an instruction's own, so that
//! unchecked code pays nothing.

mod accesses;
mod dataflow;
mod deferred;
mod marks;
mod races;
mod unwritten;

pub use accesses::Observed;
use dataflow::Dataflow;
pub use deferred::Deferred;
use races::Races;
use unwritten::Taints;

use crate::access::ScalarLoad;
use crate::group::{Fallible, Group};
use crate::isa::Operation;
use crate::wave::Wave;

/// What the checks know of one work-group.
#[derive(Default)]
pub struct Checker {
    races: Races,
    taints: Taints,
}

impl Checker {
    pub fn start_group(&mut self) {
        self.races.start_group();
        self.taints.clear();
    }

    pub fn release_barrier(&mut self) {
        self.races.release_barrier();
    }

    /// Notes an atomic operation.
    fn synchronize(&mut self, wave: &Wave) {
        self.races.synchronize(wave.number());
    }

    /// Whether any of the wave's registers came from never-written memory.
    #[inline(always)]
    pub fn is_tainted(&self, wave: &Wave) -> bool {
        self.taints.any_in(wave)
    }
}

pub enum Check {
    /// Does nothing unless the wave [is tainted](Checker::is_tainted).
    FollowValues(Box<Dataflow>),
    Transfer(Observed),
    ScalarLoad(ScalarLoad),
}

impl Check {
    pub fn run(&self, pc: u64, wave: &Wave, group: &mut Group) -> Fallible {
        match self {
            Self::FollowValues(flow) => group.checker.taints.follow(flow, wave),
            Self::Transfer(observed) => observed.check(pc, wave, group),
            Self::ScalarLoad(load) => {
                accesses::check_scalar_load(load, pc, wave, group);
                Ok(())
            }
        }
    }
}

/// The check that moves taints as `operation` moves values.
pub fn follow_values(operation: &Operation, mask_dwords: u32) -> Option<Check> {
    Some(Check::FollowValues(Box::new(Dataflow::of(
        operation,
        mask_dwords,
    )?)))
}
