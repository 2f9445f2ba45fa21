//! Memory as a wave sees it: one flat address space, with LDS and the stack in their apertures.

mod combining;
pub mod host;
mod inline_cache;
mod local;
mod polls;
mod region;
pub mod shadow;
mod space;
mod window;

pub use combining::{Landings, can_combine};
pub use inline_cache::{InlineCache, InlineCaches, Purpose};
pub use local::{LocalMemory, LocalSizes, reserve};
pub use polls::{Poll, Tally};
pub use region::{DeviceMemory, PRIVATE_APERTURE, Region, SHARED_APERTURE, STACK_BASE};
pub use space::AddressSpace;
pub use window::{STACK_PITCH, STACKS_IN_BLOCK, Space, Window};
