//! Why a dispatch stopped.

use std::fmt;

use super::{Race, Wave};

/// The first thing that went wrong in a dispatch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    /// All zero unless the kind [has one](FaultKind::has_site).
    pub site: Site,
    /// What the wave held where a call leaves its return address, which may be something else by now. Or 0.
    pub return_address: u64,
}

/// An instruction, and the work-item that executed it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Site {
    /// The instruction's device address.
    pub pc: u64,
    pub workgroup: [u32; 3],
    /// Within the work-group. For a scalar instruction, the wave's first active work-item.
    pub workitem: [u32; 3],
}

/// One work-item's access to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// A device address, or an offset into LDS or the stack, as the fault's kind says.
    pub address: u64,
    pub size: u32,
    pub kind: AccessKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Read,
    Write,
    Atomic,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The access lies in no region, runs past the end of one, or writes to a read-only one.
    Memory(Access),
    /// An atomic operation whose address is not a multiple of its size.
    MisalignedAtomic(Access),
    /// An access beyond the work-group's `limit` bytes of LDS.
    LdsOutOfBounds {
        access: Access,
        limit: u32,
    },
    /// An access beyond the work-item's `limit` bytes of stack.
    StackOverflow {
        access: Access,
        limit: u32,
    },
    /// Holds the instruction's mnemonic, or its encoding if it has none.
    UnknownInstruction(String),
    /// A jump to an address that is not in the program.
    InvalidJump {
        target: u64,
    },
    /// `s_trap`. Code 2 is `abort`, a failed assertion or `__builtin_trap`.
    Trap {
        code: u32,
    },
    /// The site waits at a barrier, which the wave at `absent` will never reach.
    BarrierDeadlock {
        absent: Site,
    },
    /// The site's work-group repeats itself exactly, and reads nothing that anyone else could change.
    EndlessLoop,
    /// Only when checking: the site loaded never-written memory, and the value was used.
    NeverWritten(Access),
    /// Only when checking: the same, of memory whose shadow says that it is stale.
    Stale(Access),
    /// Only when checking.
    Race(Box<Race>),
    /// Only on request: the site made a NaN or an infinity from finite values, and it was stored.
    NonFinite {
        is_nan: bool,
        store: Access,
        store_pc: u64,
    },
    /// The packet or the kernel descriptor cannot be run, for the reason given.
    InvalidDispatch(Invalid, String),
    /// The host refused memory for what is named.
    OutOfHostMemory(String),
    /// The simulator itself is at fault.
    Internal,
    Cancelled,
}

/// The part of a dispatch for which it is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalid {
    Grid,
    WorkgroupSize,
    Lds,
    Stack,
    Descriptor,
}

/// A dispatch whose resident work-groups have done nothing but poll for a long time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LongWait {
    /// One for each instruction at which waves stand.
    pub waits: Vec<Wait>,
    pub resident_groups: u64,
    /// Those for which the card has no room until a resident one ends.
    pub unstarted_groups: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait {
    /// The first wave that stands there.
    pub site: Site,
    pub is_at_barrier: bool,
    pub waves: u64,
}

impl FaultKind {
    /// Whether one work-item is to blame.
    pub fn has_site(&self) -> bool {
        !matches!(
            self,
            Self::InvalidDispatch(..) | Self::OutOfHostMemory(_) | Self::Internal | Self::Cancelled
        )
    }
}

/// A fault, as the step that finds it knows it.
#[derive(Clone)]
pub struct LaneFault {
    pub kind: FaultKind,
    pub lane: usize,
    /// The instruction to blame. Until the step has returned, only one other than its own.
    pub pc: Option<u64>,
}

pub type Fallible<T = ()> = Result<T, Box<LaneFault>>;

impl LaneFault {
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

impl From<FaultKind> for Fault {
    fn from(kind: FaultKind) -> Self {
        let site = Site::default();
        Self {
            kind,
            site,
            return_address: 0,
        }
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            AccessKind::Read => "read",
            AccessKind::Write => "write",
            AccessKind::Atomic => "atomic update",
        };
        write!(f, "{}-byte {kind} at {:#x}", self.size, self.address)
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "pc {:#x}, work-group {:?}, work-item {:?}",
            self.pc, self.workgroup, self.workitem
        )
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Memory(access) => write!(f, "invalid {access}"),
            Self::MisalignedAtomic(access) => write!(f, "misaligned {access}"),
            Self::LdsOutOfBounds { access, limit } => {
                write!(f, "{access} of LDS, which has {limit} bytes")
            }
            Self::StackOverflow { access, limit } => {
                write!(f, "stack overflow: {access} of a {limit}-byte stack")
            }
            Self::UnknownInstruction(name) => write!(f, "unsupported instruction {name}"),
            Self::InvalidJump { target } => write!(f, "jump to {target:#x}, which is not code"),
            Self::Trap { code } => write!(f, "trap {code}"),
            Self::BarrierDeadlock { absent } => {
                write!(f, "barrier that the wave at {absent} will never reach")
            }
            Self::NeverWritten(access) => write!(f, "{access} of memory that was never written"),
            Self::Stale(access) => write!(f, "{access} of stale memory"),
            Self::Race(race) => write!(f, "race of a {} with {:?}", race.own.access, race.rival),
            Self::NonFinite { is_nan: true, .. } => f.write_str("NaN made from finite values"),
            Self::NonFinite { .. } => f.write_str("infinity made from finite values"),
            Self::EndlessLoop => f.write_str("loop that can never end"),
            Self::InvalidDispatch(_, reason) => f.write_str(reason),
            Self::OutOfHostMemory(what) => write!(f, "the host has no memory for {what}"),
            Self::Internal => f.write_str("internal failure of the simulator"),
            Self::Cancelled => f.write_str("cancelled"),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind.has_site() {
            true => write!(f, "{} ({})", self.kind, self.site),
            false => self.kind.fmt(f),
        }
    }
}

impl std::error::Error for Fault {}
