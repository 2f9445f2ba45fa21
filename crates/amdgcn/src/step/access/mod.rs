//! Loads, stores and atomics. Every kind of address is first made a flat one.

pub mod buffer;
mod plain;
mod pointer;
mod reach;
mod scalar;
mod stack;
#[cfg(test)]
mod tests;
pub mod update;
mod vector;

pub use buffer::BufferAddress;
pub use pointer::Pointer;
pub use scalar::ScalarLoad;
pub use vector::{Direction, VectorAccess};
