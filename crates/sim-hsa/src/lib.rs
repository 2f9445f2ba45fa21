//! An HSA runtime library whose GPUs are simulated.
//!
//! It follows ROCr's headers and source, and refuses with a report what ROCr forbids or mishandles.
//! The only interface is the C one, in `api`. The GPUs themselves are those of `sim-gpu`.

mod api;
mod events;
mod fork_lock;
mod front_end;
mod loader;
mod memory;
mod queue;
mod report;
mod runtime;
mod settings;
mod signal;
mod stats;
mod status;
mod topology;
mod work;

use sim_gpu::lock;

#[global_allocator]
static ALLOCATOR: sim_gpu::leaks::Allocator = sim_gpu::leaks::Allocator::new();
