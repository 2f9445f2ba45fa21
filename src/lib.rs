//! OpenMP offload to AMD GPUs: one core behind the plugin ABI, the C API and the drop-in runtime.
//!
//! [`Runtime`] finds the [`Device`]s. A device allocates memory, loads [`Module`]s that hold
//! [`Kernel`]s, and lends out [`Stream`]s, on which copies and launches run in order.

mod capi;
pub mod code_object;
pub mod device;
mod error;
pub mod grid_values;
mod hsa;
mod launch;
mod loaded_object;
pub mod log;
mod memory;
mod module;
/// cbindgen:ignore
mod plugin;
mod runtime;
pub mod settings;
mod stream;
pub mod sync;
pub mod trace;

pub use device::{Device, DeviceInfo};
pub(crate) use error::error;
pub use error::{Error, ErrorKind, Result};
pub use launch::{Clauses, ExecutionMode, Grid};
pub use loaded_object::LoadedObject;
pub use memory::MemoryKind;
pub use module::{Global, Kernel, Module, OpenMpEnvironment};
pub use runtime::Runtime;
pub use stream::{Event, PooledStream, STASH_LIMIT, Stream, Timestamp};
