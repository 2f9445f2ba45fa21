//! OpenMP offload to AMD GPUs: one core behind the plugin ABI, the C API and the drop-in runtime.
//!
//! [`Runtime`] finds the [`Device`]s. A device allocates memory, loads [`Module`]s that hold
//! [`Kernel`]s, and lends out [`Stream`]s, on which copies and launches run in order.

// The front ends.
mod capi;
/// cbindgen:ignore
mod plugin;

// The layers, each of which uses only those after it.
/// cbindgen:ignore
pub mod openmp;

pub mod gpu;

pub mod image;

// What every layer may use.
mod error;
/// cbindgen:ignore
pub mod events;
pub mod grid_values;
mod hash_index;
pub use kernel_name;
mod loaded_object;
pub mod log;
pub mod settings;
/// cbindgen:ignore
pub mod source;
pub mod sync;
mod thread_slot;

pub use error::{Error, ErrorKind, Result, catch_panic};
pub use gpu::{
    Device, DeviceInfo, Event, Global, Grid, Kernel, MemoryKind, Module, PooledStream, Runtime,
    STASH_LIMIT, Stream, Timestamp,
};
pub use image::abi::{Clauses, ExecutionMode};
pub use loaded_object::LoadedObject;
pub use openmp::{Declarations, Program, TargetKernel};
pub use thread_slot::ThreadSlot;
