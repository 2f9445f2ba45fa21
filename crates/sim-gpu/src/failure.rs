//! What a GPU tells the host when work fails. The report has been printed by then.

use crate::memory::PAGE;

pub enum Failure {
    /// The whole GPU stops.
    Memory(MemoryFault),
    /// That queue stops.
    Queue(QueueError),
}

#[derive(Clone, Copy)]
pub struct MemoryFault {
    pub address: u64,
    pub reason: FaultReason,
}

impl MemoryFault {
    /// All that a card's page tables know of the address.
    pub fn page(self) -> u64 {
        self.address - self.address % PAGE
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FaultReason {
    NotPresent,
    ReadOnly,
    /// Found only by checking: the page is present and writable.
    NeverWritten,
}

/// What a packet processor or a wave can find wrong.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum QueueError {
    PacketFormat,
    Dimensions,
    WorkGroupSize,
    LdsSize,
    StackSize,
    KernelObject,
    IllegalInstruction,
    ApertureViolation,
    Trap,
    /// Something that a card would not report, such as a deadlock or a race.
    Fatal,
}
