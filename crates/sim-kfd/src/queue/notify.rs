//! How a GPU gets ROCr's attention: it changes a signal, and sets that signal's event.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use sim_gpu::aql::SignalRecord;
use sim_gpu::memory::Span;
use sim_gpu::{Failure, FrontEnd, QueueError};

use super::{AqlQueue, Queue, Resident};
use crate::driver::Driver;

pub fn change_signal(driver: &Driver, signal: &SignalRecord, change: impl FnOnce(&AtomicI64)) {
    // First, as whoever sees the new value may destroy the signal.
    let event = (signal.mailbox.load(Relaxed) != 0).then(|| signal.event.load(Relaxed));
    change(&signal.value);
    if let Some(event) = event {
        // For the same reason, the event may be gone.
        _ = driver.events.set(event);
    }
}

/// Stores `code` in the signal through which a queue calls on ROCr, and returns that signal.
pub fn call_runtime(
    queue: &Queue,
    ring: &AqlQueue,
    code: i64,
) -> Result<Resident<SignalRecord>, Failure> {
    let handle = ring.record.inactive_signal.load(Relaxed);
    let signal = queue.access::<SignalRecord>(handle, "its queue's signal")?;
    change_signal(queue.driver, &signal, |value| value.store(code, SeqCst));
    Ok(signal)
}

pub fn queue_error(queue: &Queue, ring: &AqlQueue, error: QueueError) {
    // The driver's `kfd_dbg_trap_exception_code`, and the code that firmware stores for ROCm 5.2.
    let (exception, code): (u32, i64) = match error {
        QueueError::Fatal => (1, 1 << 31),
        QueueError::Trap => (2, 1 << 31),
        QueueError::IllegalInstruction => (4, 1 << 30),
        QueueError::ApertureViolation => (6, 1 << 29),
        QueueError::Dimensions => (16, 2),
        QueueError::LdsSize => (17, 4),
        QueueError::KernelObject => (18, 8),
        QueueError::PacketFormat | QueueError::StackSize => (20, 32),
        QueueError::WorkGroupSize => (21, 64),
    };
    let delivered = match exception_target(queue, ring) {
        Some((word, event)) => {
            word.fetch_or(1 << (exception - 1), SeqCst);
            queue.driver.events.set(event).is_ok()
        }
        None => call_runtime(queue, ring, code).is_ok(),
    };
    if !delivered {
        queue.driver.abort();
    }
}

/// The word and the event that the header of the queue's save area names, if it does.
fn exception_target(queue: &Queue, ring: &AqlQueue) -> Option<(Resident<AtomicI64>, u32)> {
    let span = Span::new(queue.driver, queue.agent, ring.save_area, 40, false)?;
    // SAFETY: the span is this long, and ROCr writes the header only as it makes the queue.
    let [.., word, event] = unsafe { span.host.cast::<[u64; 5]>().read_unaligned() };
    let word = Resident::new(queue.driver, queue.agent, word, 1).ok()?;
    Some((word, event as u32))
}
