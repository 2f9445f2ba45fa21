//! Loads, stores and atomics.
//!
//! Every kind of address is first made a flat one, with LDS and the stack in their apertures.

mod atomic;
pub mod buffer;
mod pointer;
mod scalar;
mod shortcuts;
mod spaces;
mod sums;
mod transfer;
mod window;

pub use buffer::BufferAddress;
pub use pointer::Pointer;
pub use scalar::ScalarLoad;
pub use shortcuts::{Purpose, Shortcut, Shortcuts};
pub use spaces::Spaces;
pub use sums::can_gather;
pub use transfer::{Direction, Transfer};
pub use window::{Space, Window};
