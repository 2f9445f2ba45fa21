//! Why an agent cannot access an address.

use super::{Mapping, PAGE, State, run_at};
use crate::{Agent, FaultReason, FrontEnd, MemoryFault};

pub struct Denial {
    pub kind: DenialKind,
    /// Completes "the address is ...".
    pub explanation: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DenialKind {
    Null,
    Unmapped,
    /// The process's ordinary memory.
    Pageable,
    /// The host address of locked memory.
    LockedElsewhere,
    ReadOnly,
    Freed,
    NoAccess,
    /// With the first address that is at fault, which for an access that straddles an end is that end.
    OutOfBounds(u64),
}

impl Denial {
    pub fn find(front: &impl FrontEnd, agent: &Agent, address: u64) -> Self {
        let new = |kind, explanation| Self { kind, explanation };
        let unmapped = || {
            let explanation = "in no allocation of the host or of a GPU".to_owned();
            new(DenialKind::Unmapped, explanation)
        };
        let here = front.mapping_at(address);
        let holds_it = |mapping: &Mapping| {
            mapping.is_live() && address.wrapping_sub(mapping.start()) < mapping.size()
        };
        // A little below an allocation is unused, or the unused end of the mapping before it.
        let above = front.mapping_at(address.saturating_add(PAGE / 2));
        if let Some(above) = above.filter(|above| above.is_live() && above.start() > address)
            && !here.is_some_and(holds_it)
        {
            return new(DenialKind::OutOfBounds(address), above.locate(address));
        }
        match here {
            Some(mapping) if mapping.state() == State::Unused => unmapped(),
            Some(mapping) if mapping.state() == State::Freed => Self::freed(mapping, address),
            Some(mapping) if !mapping.admits(agent) => new(
                DenialKind::NoAccess,
                format!("{}, to which {agent} was not given access", mapping.locate(address)),
            ),
            Some(mapping) if !mapping.is_writable() => new(
                DenialKind::ReadOnly,
                format!("{}, which are read-only", mapping.locate(address)),
            ),
            Some(mapping) => Self::out_of_bounds(mapping, address),
            None if address < 1 << 16 => new(
                DenialKind::Null,
                format!(
                    "{address} bytes from null; OpenMP passes null for a pointer whose data is not mapped"
                ),
            ),
            None => match (run_at(address), front.shared_range(agent, address)) {
                (Some(_), Some(_)) => new(
                    DenialKind::ReadOnly,
                    "in read-only host memory, or at the very end of a host mapping".to_owned(),
                ),
                (run, _) => front.explain_unmapped(address).unwrap_or_else(|| match run {
                    Some(_) => new(
                        DenialKind::Pageable,
                        format!(
                            "in host memory that was neither mapped to {agent} nor pinned, and xnack is off"
                        ),
                    ),
                    None => unmapped(),
                }),
            },
        }
    }

    pub fn out_of_bounds(mapping: &Mapping, address: u64) -> Self {
        let first = match address >= mapping.start() {
            true => address.max(mapping.start() + mapping.size()),
            false => address,
        };
        Self {
            kind: DenialKind::OutOfBounds(first),
            explanation: mapping.locate(address),
        }
    }

    pub fn freed(mapping: &Mapping, address: u64) -> Self {
        Self {
            kind: DenialKind::Freed,
            explanation: format!("{} and since freed", mapping.locate(address)),
        }
    }

    pub fn locked_elsewhere() -> Self {
        Self {
            kind: DenialKind::LockedElsewhere,
            explanation: "in locked host memory, which a GPU sees only at the address that \
                          hsa_amd_memory_lock returned"
                .to_owned(),
        }
    }

    pub fn title(&self) -> &'static str {
        match self.kind {
            DenialKind::Null => "null pointer",
            DenialKind::Unmapped => "wild pointer",
            DenialKind::Pageable | DenialKind::LockedElsewhere => "access to host memory",
            DenialKind::ReadOnly => "write to read-only memory",
            DenialKind::Freed => "use after free",
            DenialKind::NoAccess => "access without permission",
            DenialKind::OutOfBounds(_) => "out of bounds",
        }
    }

    /// The fault that an access at `address` causes.
    pub fn fault(&self, address: u64) -> MemoryFault {
        let (address, reason) = match self.kind {
            DenialKind::OutOfBounds(first) => (first, FaultReason::NotPresent),
            DenialKind::ReadOnly => (address, FaultReason::ReadOnly),
            _ => (address, FaultReason::NotPresent),
        };
        MemoryFault { address, reason }
    }
}
