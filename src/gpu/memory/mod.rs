//! Device memory and pinned host memory.

mod heap;
mod host;

pub(crate) use heap::Heap;
pub(crate) use host::{CopyPin, HostMemory};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// On the GPU, out of the CPU's reach.
    Device,
    /// On the host, copied from and to without staging.
    Pinned,
    /// Coherent between the CPU and all GPUs, at one address.
    Shared,
}
