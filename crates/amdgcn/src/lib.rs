//! Decodes and executes AMDGCN machine code.
//!
//! Wrap a loaded code object in a [`Program`], describe a launch with a [`Dispatch`], and hand it
//! to an [`Executor`]. The kernel reaches memory only through the caller's [`DeviceMemory`].

mod access;
mod alu;
mod check;
mod cross_lane;
mod dispatch;
mod fault;
mod group;
mod interpret;
mod jit;
mod kernel;
mod memory;
mod program;
mod schedule;
mod slot;
mod step;
mod translate;
mod wave;

pub use dispatch::{Compilation, Dispatch, Options, Statistics};
pub use fault::{Access, AccessKind, Fault, FaultKind, Site};
pub use memory::{DeviceMemory, PRIVATE_APERTURE, Region, SHARED_APERTURE};
pub use program::{Program, UnsupportedProcessor};
pub use schedule::{Executor, Spawner};

pub mod isa;
