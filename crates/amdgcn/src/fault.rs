//! Why a dispatch stopped.

use std::fmt;

/// The first thing that went wrong in a dispatch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    /// All zero for [`FaultKind::InvalidDispatch`] and [`FaultKind::Cancelled`].
    pub site: Site,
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
    /// Only when checking: the site loaded never-written memory, and the value was used.
    NeverWritten(Access),
    /// Only when checking: two waves touched the same LDS bytes with nothing to order them.
    LdsRace {
        access: Access,
        earlier: Access,
        earlier_site: Site,
    },
    /// The packet or the kernel descriptor cannot be run, for the reason given.
    InvalidDispatch(String),
    Cancelled,
}

impl From<FaultKind> for Fault {
    fn from(kind: FaultKind) -> Self {
        let site = Site::default();
        Self { kind, site }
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
            Self::LdsRace {
                access,
                earlier,
                earlier_site,
            } => write!(f, "LDS race: {access}, after {earlier} by {earlier_site}"),
            Self::InvalidDispatch(reason) => f.write_str(reason),
            Self::Cancelled => f.write_str("cancelled"),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            FaultKind::InvalidDispatch(_) | FaultKind::Cancelled => self.kind.fmt(f),
            _ => write!(f, "{} ({})", self.kind, self.site),
        }
    }
}

impl std::error::Error for Fault {}
