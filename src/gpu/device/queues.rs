//! A device's few hardware queues, made on first need and shared out among its streams.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;

use super::Device;
use crate::Result;
use crate::gpu::hsa::Queue;
use crate::sync::lock;

/// Kinds of work that do not share a queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct QueueKind {
    /// Timing is chosen when a queue is made, since older ROCm may not notice a later change.
    pub timed: bool,
    /// Such a kernel costs its queue the scratch memory that other kernels would use again.
    pub large_scratch: bool,
}

impl QueueKind {
    pub const COUNT: usize = 4;

    #[inline]
    pub fn index(self) -> usize {
        usize::from(self.timed) << 1 | usize::from(self.large_scratch)
    }
}

pub(crate) struct SharedQueue {
    pub hardware: Queue,
    /// The most scratch memory that a kernel on it has needed.
    pub largest_scratch: AtomicU64,
}

#[derive(Default)]
pub(crate) struct Queues([Mutex<RoundRobin>; QueueKind::COUNT]);

#[derive(Default)]
struct RoundRobin {
    queues: Vec<&'static SharedQueue>,
    turns: usize,
}

impl Device {
    pub(crate) fn new_queue(&'static self, packets: u32, timed: bool) -> Result<Queue> {
        let attributes = self.agent.attributes();
        let size = packets
            .max(attributes.queue_min_size()?)
            .min(attributes.queue_max_size()?)
            .next_power_of_two();
        Queue::new(self.agent, size, timed, self)
    }
}

impl Queues {
    #[cold]
    pub fn assign(&self, device: &'static Device, kind: QueueKind) -> Result<&'static SharedQueue> {
        let mut of_kind = lock(&self.0[kind.index()]);
        let (settings, attributes) = (&device.platform.settings, device.agent.attributes());
        let turn =
            of_kind.turns % settings.max_queues.min(attributes.max_queues()?).max(1) as usize;
        if turn == of_kind.queues.len() {
            let queue = SharedQueue {
                hardware: device.new_queue(settings.queue_size, kind.timed)?,
                largest_scratch: AtomicU64::new(0),
            };
            of_kind.queues.push(Box::leak(Box::new(queue)));
        }
        of_kind.turns += 1;
        Ok(of_kind.queues[turn])
    }
}
