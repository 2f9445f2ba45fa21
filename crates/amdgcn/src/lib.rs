//! Decodes and executes AMDGCN machine code.
//!
//! Wrap a loaded code object in a [`Program`], describe a launch with a [`Dispatch`], and hand it
//! to an [`Executor`]. The kernel reaches memory only through the caller's [`DeviceMemory`].
//!
//! Each module uses only those above it in this list, which a test checks.

#[cfg(not(target_arch = "x86_64"))]
compile_error!("the simulator maps the GPU's memory model to that of x86-64, and to no other");

mod lock;

pub mod isa;

mod machine;

mod step;

mod translate;

mod observe;

mod interpreter;

mod jit;

mod dispatch;

mod schedule;

pub use dispatch::{
    Compilation, Descriptor, Dispatch, MAX_WORKITEMS, Options, Program, Statistics,
    UnsupportedProcessor, check_limits, resident_groups,
};
pub use machine::memory::{
    DeviceMemory, PRIVATE_APERTURE, Region, SHARED_APERTURE, STACK_BASE, shadow,
};
pub use machine::{
    Access, AccessKind, Fault, FaultKind, Invalid, LongWait, Race, Racer, Remedy, Rival, Site,
    Vectors, Wait,
};
pub use observe::check::{Checks, RaceTracker, Reviewer, Verdict};
pub use observe::profile::{Counter, Counts, Estimate, Profile, Sampling, Stride};
pub use schedule::{Executor, Spawner};
