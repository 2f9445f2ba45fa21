//! Loads, stores and atomics.
//!
//! Every kind of address is first made a flat one, with LDS and the stack in their apertures.

pub mod atomic;
pub mod buffer;
mod lanes;
mod pointer;
pub mod scalar;
mod spaces;
mod sums;
pub mod transfer;
#[cfg(target_arch = "x86_64")]
mod transpose;

pub use pointer::{Addresses, Pointer};
pub use spaces::{Space, Spaces, Window};
