//! AQL, the packets through which programs give a GPU work.

mod log;
mod packet;
mod queue;
mod signal;

pub(crate) use log::PacketLog;
pub(crate) use packet::SCOPE_SYSTEM;
pub use packet::{Kind, Packet};
pub use queue::{QueueRecord, Ring, Slot};
pub use signal::{Condition, SignalRecord};

use crate::kernel::{self, Launch};
use crate::stats::Counter;
use crate::{Agent, Failure, FrontEnd, QueueError};

/// Counts and logs a dispatch or barrier packet that is starting.
#[inline]
pub fn record(front: &impl FrontEnd, agent: &Agent, packet: &Packet) {
    match packet.kind() {
        Some(Kind::Dispatch) => {
            front.count_dispatch(agent);
            front.machine().note_dispatch();
        }
        _ => front.count(Counter::Barriers, 1),
    }
    if let Some(log) = &front.machine().packet_log {
        log.write(front, agent, packet);
    }
}

/// Carries out a packet whose dependencies are met: its fences, and its kernel if it has one.
pub fn execute(front: &'static impl FrontEnd, launch: &Launch<'_>) -> Result<(), Failure> {
    let Launch { agent, packet, .. } = launch;
    agent.fences.acquire(packet);
    // Copies must happen even in instant mode.
    let runs_kernel = launch.is_blit || !front.machine().config.instant;
    if packet.kind() == Some(Kind::Dispatch) && runs_kernel {
        kernel::run(front, launch)?;
    }
    agent.fences.release(packet);
    Ok(())
}

/// Reports a packet that cannot be processed.
pub fn refuse(front: &impl FrontEnd, agent: &Agent, reason: &str) -> Failure {
    front.report(format_args!("malformed packet on {agent}: {reason}"));
    Failure::Queue(QueueError::PacketFormat)
}
