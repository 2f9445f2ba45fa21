//! The GPU layer: HSA, devices, memory, streams and modules. It knows nothing of OpenMP.
//!
//! Its locks are leaves: none is held while another is taken or a GPU is waited for, except that
//! the dynamic loader's lock and then that on starting HSA come before all others, and a stream's held-back copies before the
//! device's list of sleeping threads.

pub mod device;
pub(crate) mod hsa;
pub(crate) mod launch;
/// cbindgen:ignore
mod loader_lock;
pub mod machine;
pub(crate) mod memory;
pub(crate) mod module;
mod platform;
pub(crate) mod runtime;
mod settings;
pub(crate) mod stream;
mod thread;

pub use device::{Device, DeviceInfo};
pub use launch::Grid;
pub use loader_lock::under_loader_lock;
pub use memory::MemoryKind;
pub use module::{Global, Kernel, Module};
pub use runtime::{Allocation, Runtime};
pub use stream::{
    Barrier, Event, ForeignQueue, KeptPins, PooledStream, STASH_LIMIT, Stream, Timestamp,
};
pub use thread::{Thread, spawn};
