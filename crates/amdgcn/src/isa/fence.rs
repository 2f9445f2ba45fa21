//! How machine code orders its accesses to memory. Compilers build every acquire and release from
//! these, as LLVM's AMDGPUUsage lists under "Memory Model".

/// The work-items with which an access or a cache operation is coherent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Wave,
    Workgroup,
    /// The whole GPU. Most targets have no bit that tells this from `System`.
    Agent,
    System,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fence {
    /// `s_waitcnt`: the wave waits for earlier accesses of these kinds.
    Wait(Counters),
    /// The wave's earlier writes leave the caches that are private to less than the scope.
    WriteBack(Scope),
    /// Later loads miss the caches that are private to less than the scope.
    Invalidate(Scope),
}

/// The kinds of access that a wait is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub loads: bool,
    /// Atomics that return nothing count as stores. On gfx9, loads and stores share one counter.
    pub stores: bool,
    /// Scalar loads share this counter.
    pub lds: bool,
}
