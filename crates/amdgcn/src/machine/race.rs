//! The description of a race.

use super::{Access, AccessKind, Site};

/// Two accesses to the same bytes, of which at least one writes, with nothing to order them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Race {
    /// The access at the fault's site.
    pub own: Racer,
    pub rival: Rival,
    /// If so, the addresses are offsets in it.
    pub is_in_lds: bool,
    /// Whether the machine code would be the same if both accesses were atomic, as they may well be.
    pub is_doubtful: bool,
    pub remedy: Remedy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Racer {
    pub access: Access,
    /// Whether the machine code shows that it is.
    pub is_atomic: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rival {
    Thread {
        racer: Racer,
        /// Its `pc` is 0 if that is not known.
        site: Site,
        /// Set if it is in another dispatch.
        kernel_object: Option<u64>,
    },
    Copy(AccessKind),
}

/// What the program most likely lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Threads update one variable.
    Reduction,
    /// Threads update the same element of an array.
    Atomic,
    /// Threads each store a value of their own in one variable.
    Private,
    /// Threads store to the same element of an array.
    OneWriter,
    Barrier,
    /// No barrier reaches across work-groups.
    SeparateKernels,
    /// Nothing orders the dispatch after the other, or after the copy.
    Depend,
}
