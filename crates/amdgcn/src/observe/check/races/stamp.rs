//! What is remembered of an access, and which pairs of accesses must be ordered.

use crate::machine::AccessKind;

/// What an access is, as far as machine code shows. An atomic store, and an atomic load from LDS, look
/// like plain ones there, but are seldom made by a row of lanes to a row of addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Read,
    /// By all of a wave's active lanes from one address. A compiler may have moved it out of a condition.
    UniformRead,
    /// By several lanes, of values of their own, to consecutive addresses.
    DenseStore,
    /// Of one value that is not the result of arithmetic.
    FlagStore,
    /// To one address, which the wave has just read.
    Update,
    OtherStore,
    /// An atomic operation whose result is unused.
    Accumulate,
    /// Any other atomic operation, or a load that is known to be atomic.
    Atomic,
}

/// What it means if two accesses, of which at least one writes, are not ordered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Conflict {
    Race,
    /// A race, unless the source says that both are atomic.
    Doubtful,
    /// No race within one kernel, and a hand-over if the read is a spin loop's.
    Excused,
    None,
}

impl Kind {
    const ALL: [Self; 8] = [
        Self::Read,
        Self::UniformRead,
        Self::DenseStore,
        Self::FlagStore,
        Self::Update,
        Self::OtherStore,
        Self::Accumulate,
        Self::Atomic,
    ];

    pub fn is_read(self) -> bool {
        self <= Self::UniformRead
    }

    pub fn is_atomic(self) -> bool {
        self >= Self::Accumulate
    }

    pub fn is_store(self) -> bool {
        !self.is_read() && !self.is_atomic()
    }

    pub fn access_kind(self) -> AccessKind {
        match self {
            _ if self.is_read() => AccessKind::Read,
            _ if self.is_atomic() => AccessKind::Atomic,
            _ => AccessKind::Write,
        }
    }

    pub fn conflict(self, other: Self, is_in_lds: bool) -> Conflict {
        use Kind::*;
        match (self.min(other), self.max(other)) {
            // A compare-and-swap loop starts with a plain load, and a lock may be freed by a store.
            (_, Atomic) | (Accumulate, _) => Conflict::None,
            // Many threads may raise one flag.
            (FlagStore, FlagStore) => Conflict::None,
            // Serial code beside a parallel region, and `if (thread == 0) sum += x` in a loop, become a load
            // by every thread and a store by one.
            (UniformRead, Update) => Conflict::Excused,
            (UniformRead, FlagStore | OtherStore | Accumulate) if is_in_lds => Conflict::Doubtful,
            (FlagStore | OtherStore, OtherStore | Accumulate) => Conflict::Doubtful,
            _ => Conflict::Race,
        }
    }
}

/// One access to a cell of memory. Zero is none. From the top, the fields are these, and then a bit
/// for each byte of a 4-byte cell that was touched; an 8-byte cell is always touched whole, and has none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp(pub u64);

/// Numbers work-groups across dispatches. In LDS, it numbers the intervals between barriers.
pub const SERIAL_SHIFT: u32 = 41;
/// The work-group's clock.
pub const TIME_SHIFT: u32 = 27;
pub const WORKITEM_SHIFT: u32 = 17;
/// Numbers the dispatch's instructions.
const SITE_SHIFT: u32 = 7;
const KIND_SHIFT: u32 = 4;

/// The top bit stays clear, so that stamps compare as signed numbers.
pub const SERIALS: u32 = 1 << (63 - SERIAL_SHIFT);
/// A clock that gets here stops.
pub const END_OF_TIME: u16 = (1 << (SERIAL_SHIFT - TIME_SHIFT)) - 1;
pub const SITES: usize = 1 << (WORKITEM_SHIFT - SITE_SHIFT);
/// The bits that say which work-item made the access.
pub const THREAD_BITS: u64 = u64::MAX << SERIAL_SHIFT | ((1 << TIME_SHIFT) - (1 << WORKITEM_SHIFT));

impl Stamp {
    #[inline(always)]
    pub fn new(serial: u32, time: u16, site: u16, kind: Kind) -> Self {
        Self(
            u64::from(serial) << SERIAL_SHIFT
                | u64::from(time) << TIME_SHIFT
                | u64::from(site) << SITE_SHIFT
                | (kind as u64) << KIND_SHIFT,
        )
    }

    #[inline(always)]
    pub fn by(self, workitem: usize, bytes: u8) -> Self {
        Self(self.0 | (workitem as u64) << WORKITEM_SHIFT | u64::from(bytes))
    }

    pub fn serial(self) -> u32 {
        (self.0 >> SERIAL_SHIFT) as u32
    }

    pub fn time(self) -> u16 {
        (self.0 >> TIME_SHIFT) as u16 & END_OF_TIME
    }

    pub fn workitem(self) -> usize {
        ((self.0 % (1 << TIME_SHIFT)) >> WORKITEM_SHIFT) as usize
    }

    pub fn site(self) -> usize {
        (self.0 >> SITE_SHIFT) as usize % SITES
    }

    pub fn kind(self) -> Kind {
        Kind::ALL[(self.0 >> KIND_SHIFT) as usize % 8]
    }

    pub fn bytes(self) -> u8 {
        self.0 as u8 % 16
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.bytes() & other.bytes() != 0 || self.bytes() | other.bytes() == 0
    }
}

/// Tells quickly of most stamps that they are ordered before an access.
#[derive(Clone, Copy)]
pub struct Horizon {
    /// Lower stamps are of dispatches that had ended, or of earlier intervals in LDS.
    pub floor: u64,
    /// The work-group's own stamps from before its last barrier.
    pub own_start: u64,
    pub own_end: u64,
}

impl Horizon {
    #[inline(always)]
    pub fn is_current_atomic(&self, earlier: Stamp) -> bool {
        earlier.kind().is_atomic() && earlier.0 >= self.floor
    }

    #[inline(always)]
    pub fn hides(&self, earlier: Stamp, own: Stamp) -> bool {
        earlier.0 < self.floor
            || (self.own_start..self.own_end).contains(&earlier.0)
            || (earlier.0 ^ own.0) & THREAD_BITS == 0
    }
}
