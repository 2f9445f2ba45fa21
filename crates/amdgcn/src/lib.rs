//! Decodes and executes AMDGCN machine code.
//!
//! Wrap a loaded code object in a [`Program`], describe a launch with a [`Dispatch`], and hand it
//! to an [`Executor`]. The kernel reaches memory only through the caller's [`DeviceMemory`].

mod access;
mod alu;
mod chain;
mod check;
mod dispatch;
mod fault;
mod gang;
mod kernel;
mod memory;
mod program;
mod schedule;
mod step;
mod translate;

pub use dispatch::{Dispatch, Options, Statistics};
pub use fault::{Access, AccessKind, Fault, FaultKind, Site};
pub use memory::{DeviceMemory, PRIVATE_APERTURE, Region, SHARED_APERTURE};
pub use program::{Program, UnsupportedProcessor};
pub use schedule::{Executor, Spawner};

pub mod isa;
