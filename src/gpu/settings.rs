//! The GPU layer's settings, which docs/plugin.md describes.

use crate::settings::{number, positive, size};

pub(crate) struct Settings {
    /// For each thread of a kernel whose stack the compiler could not bound.
    pub stack_bytes: u32,
    pub largest_cached_allocation: usize,
    pub largest_staged_copy: usize,
    pub max_queues: u32,
    pub queue_size: u32,
    /// How long a wait spins before it sleeps, on HSA's clock.
    pub spin_ticks: u64,
}

impl Settings {
    pub fn from_environment() -> Self {
        Self {
            stack_bytes: size("LIBOMPTARGET_STACK_SIZE").unwrap_or(16 << 10),
            largest_cached_allocation: size("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD")
                .unwrap_or(256 << 20),
            largest_staged_copy: size("LIBOMPTARGET_AMDGPU_MAX_ASYNC_COPY_BYTES")
                .unwrap_or(1usize << 20)
                .saturating_sub(1),
            max_queues: positive("LIBOMPTARGET_AMDGPU_NUM_HSA_QUEUES").unwrap_or(4),
            queue_size: positive("LIBOMPTARGET_AMDGPU_HSA_QUEUE_SIZE").unwrap_or(512),
            spin_ticks: number("LIBOMPTARGET_AMDGPU_STREAM_BUSYWAIT").unwrap_or(2_000_000),
        }
    }
}
