//! The memory that GPUs may use: buffers, and ranges that the process shares in place.

mod buffers;
mod file;
mod shared;

pub use buffers::{Buffers, Request};
pub use file::{DeviceFile, Node, View};
pub use shared::{Attributes, SharedRanges};
