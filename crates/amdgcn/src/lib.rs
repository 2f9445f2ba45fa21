//! Decodes and executes AMDGCN machine code.
//!
//! Wrap a loaded code object in a [`Program`], describe a launch with a [`Dispatch`], and hand it
//! to an [`Executor`]. The kernel reaches memory only through the caller's [`DeviceMemory`].

mod dispatch;
mod executor;
mod fault;
mod memory;
mod program;

pub use dispatch::{Dispatch, Options, Statistics};
pub use executor::Executor;
pub use fault::{Access, AccessKind, Fault, FaultKind, Site};
pub use memory::{DeviceMemory, PRIVATE_APERTURE, Region, SHARED_APERTURE};
pub use program::{Program, UnsupportedProcessor};

pub mod isa;
