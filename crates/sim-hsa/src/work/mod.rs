//! What the GPUs do: packets and copies, and the threads that carry them out.

mod copy;
mod diagnosis;
mod fences;
mod kernel;
mod kernel_memory;
mod lane;
mod packet;
mod packet_log;
mod scheduler;

pub use copy::{Rectangle, Strides, Transfer};
pub use fences::Fences;
pub use packet::Packet;
pub use packet_log::PacketLog;
pub use scheduler::Scheduler;

use crate::events::MemoryFault;
use crate::status::Status;

/// How the program hears that work failed, once the report has been printed.
pub enum Failure {
    /// Through its system event handlers. The whole GPU stops.
    Memory(MemoryFault),
    /// Through the queue's error callback. That queue stops.
    Queue(Status),
}
