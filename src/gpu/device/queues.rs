//! A device's few hardware queues, made on first need and shared out among its streams.

use std::sync::Mutex;

use super::Device;
use crate::Result;
use crate::gpu::hsa::Queue;
use crate::sync::lock;

/// Timing is chosen when a queue is made, since older ROCm may not notice a later change.
#[derive(Default)]
pub(crate) struct Queues {
    plain: Mutex<Rota>,
    timed: Mutex<Rota>,
}

#[derive(Default)]
struct Rota {
    queues: Vec<&'static Queue>,
    turns: usize,
}

impl Queues {
    #[cold]
    pub fn assign(&self, device: &'static Device, timed: bool) -> Result<&'static Queue> {
        let mut rota = lock(if timed { &self.timed } else { &self.plain });
        let (settings, attributes) = (&device.platform.settings, device.agent.attributes());
        let turn = rota.turns % settings.max_queues.min(attributes.max_queues()?).max(1) as usize;
        if turn == rota.queues.len() {
            let size = settings
                .queue_size
                .max(attributes.queue_min_size()?)
                .min(attributes.queue_max_size()?)
                .next_power_of_two();
            let queue = Queue::new(device.agent, size, timed, device)?;
            rota.queues.push(Box::leak(Box::new(queue)));
        }
        rota.turns += 1;
        Ok(rota.queues[turn])
    }
}
