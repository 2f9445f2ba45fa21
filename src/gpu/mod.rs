//! The GPU layer: HSA, devices, memory, streams and modules.

pub mod device;
pub(crate) mod hsa;
pub(crate) mod launch;
pub(crate) mod memory;
pub(crate) mod module;
pub(crate) mod runtime;
pub(crate) mod stream;

pub use device::{Device, DeviceInfo};
pub use launch::Grid;
pub use memory::MemoryKind;
pub use module::{Global, Kernel, Module};
pub use runtime::Runtime;
pub use stream::{Event, PooledStream, STASH_LIMIT, Stream, Timestamp};
