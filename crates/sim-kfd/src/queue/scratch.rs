//! The exchange in which a queue gets memory for its kernels' stacks from ROCr, and gives it back.
//!
//! Simulated waves keep their stacks elsewhere, but ROCr allocates, and can run out, as on a card.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Instant;

use sim_gpu::Failure;
use sim_gpu::aql::{Kind, Packet};
use sim_gpu::kernel::{self, descriptor_at};

use super::{AqlQueue, Queue, notify};
use crate::stats::DriverCounter;

/// What the queue stores in its signal.
const NEEDED_FOR_WAVE64: i64 = 1;
const NEEDED_FOR_WAVE32: i64 = 0x401;
const FINISHED: i64 = 512;

/// The bit of a queue's properties with which ROCr lends scratch memory for one dispatch.
const USE_ONCE: u32 = 16;

pub fn is_used_by(packet: &Packet) -> bool {
    packet.kind() == Some(Kind::Dispatch) && packet.private_segment_size() != 0
}

/// Returns false if the queue was stopped instead, as ROCr does when it has no memory left.
pub fn acquire(queue: &Queue, ring: &AqlQueue, packet: &Packet) -> Result<bool, Failure> {
    let kernel = is_used_by(packet).then(|| descriptor_at(queue.driver, packet.kernel_object()));
    let Some(wave_size) = kernel
        .flatten()
        .map(|kernel| kernel.wave_size().lanes() as u32)
    else {
        return Ok(true);
    };
    while bytes_per_wave(queue, ring)
        < u64::from(packet.private_segment_size()) * u64::from(wave_size)
    {
        // ROCr trusts the packet, and would divide by its sizes.
        kernel::admit(queue.driver, queue.agent, packet)?;
        queue.driver.counters.add(DriverCounter::ScratchRequests, 1);
        let code = if wave_size == 32 {
            NEEDED_FOR_WAVE32
        } else {
            NEEDED_FOR_WAVE64
        };
        let signal = notify::call_runtime(queue, ring, code)?;
        if !await_runtime(queue, || signal.value.load(Acquire) == 0) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Call it after a dispatch that used scratch memory.
pub fn release(queue: &Queue, ring: &AqlQueue) -> Result<(), Failure> {
    let is_lent = || ring.record.properties.load(Acquire) & USE_ONCE != 0;
    if is_lent() {
        notify::call_runtime(queue, ring, FINISHED)?;
        await_runtime(queue, || !is_lent());
    }
    Ok(())
}

fn bytes_per_wave(queue: &Queue, ring: &AqlQueue) -> u64 {
    let unit = (queue.agent.gpu.as_ref()).map_or(0, |gpu| gpu.model.target.set.scratch_granule);
    u64::from(ring.record.scratch_size.load(Relaxed) >> 12) * u64::from(unit)
}

/// ROCr answers with plain stores. Returns false if the queue was stopped first.
fn await_runtime(queue: &Queue, has_answered: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !has_answered() {
        if queue.stop.is_set() {
            return false;
        }
        std::thread::sleep(crate::poller::pause_after(start.elapsed()));
    }
    true
}
