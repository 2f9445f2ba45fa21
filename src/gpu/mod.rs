//! The GPU layer: HSA, devices, memory, streams and modules.

pub mod device;
pub(crate) mod hsa;
pub(crate) mod launch;
pub(crate) mod memory;
pub(crate) mod module;
pub(crate) mod runtime;
mod settings;
pub(crate) mod stream;
mod thread;

pub use device::{Device, DeviceInfo};
pub use launch::Grid;
pub use memory::MemoryKind;
pub use module::{Global, Kernel, Module};
pub use runtime::Runtime;
pub use stream::{Event, PooledStream, STASH_LIMIT, Stream, Timestamp};
pub use thread::spawn;
