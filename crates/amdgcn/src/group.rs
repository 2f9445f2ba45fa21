//! What the waves of a work-group share.

use rustc_hash::FxHashMap;

use crate::access::Spaces;
use crate::check::Checker;
use crate::jit::{Resumption, Scratch};
use crate::kernel::Placement;
use crate::wave::Wave;
use crate::{Dispatch, Fault, FaultKind, Site};

#[derive(Default)]
pub struct Group {
    pub placement: Placement,
    pub spaces: Spaces,
    pub checker: Checker,
    pub scratch: Scratch,
    /// Where compiled code has gone on after a jump, by the link and the target, in this dispatch.
    pub jumps: FxHashMap<(Resumption, u64), Resumption>,
    /// How many instructions have been interpreted in the thread's current dispatch.
    pub interpreted: u64,
}

/// A fault, as the step that finds it knows it.
pub struct Failure {
    pub kind: FaultKind,
    pub lane: usize,
    /// The instruction to blame. Until the step has returned, only one other than its own.
    pub pc: Option<u64>,
}

pub type Fallible<T = ()> = Result<T, Box<Failure>>;

impl Failure {
    #[cold]
    pub fn new(kind: FaultKind, lane: usize) -> Box<Self> {
        let pc = None;
        Box::new(Self { kind, lane, pc })
    }

    /// A fault that is no more one lane's than another's.
    #[cold]
    pub fn of_wave(kind: FaultKind, wave: &Wave) -> Box<Self> {
        Self::new(kind, wave.first_active_lane())
    }

    #[cold]
    pub fn at(mut self: Box<Self>, pc: u64) -> Box<Self> {
        self.pc.get_or_insert(pc);
        self
    }
}

impl Group {
    /// Sets up for a dispatch whose work-groups' waves have `lanes` lanes in all.
    pub fn attach(&mut self, dispatch: &Dispatch, lanes: usize) {
        self.spaces.attach(dispatch, lanes);
        self.jumps.clear();
        self.interpreted = 0;
    }

    pub fn site(&self, pc: u64, workitem: usize) -> Site {
        Site {
            pc,
            workgroup: self.placement.id,
            workitem: self.placement.workitem(workitem),
        }
    }

    #[cold]
    pub fn fault(&self, wave: &Wave, Failure { kind, lane, pc }: Failure) -> Fault {
        let site = self.site(pc.unwrap_or(wave.pc), wave.first_workitem as usize + lane);
        Fault { kind, site }
    }
}
