//! Queues, whose rings ROCr fills in its own memory, as work for the GPUs' scheduler.

mod aql;
mod doorbells;
mod notify;
mod scratch;
mod sdma;

use std::sync::Arc;

pub use aql::AqlQueue;
pub use doorbells::{Doorbell, Doorbells};
pub use sdma::SdmaQueue;
use sim_gpu::memory::{Lease, Span};
use sim_gpu::scheduler::{self, Engine, Scheduler, StopFlag, Work};
use sim_gpu::{Agent, Failure, FaultReason, FrontEnd, MemoryFault, QueueError};

use crate::driver::{Driver, gpu_id};
use crate::{BAD_ADDRESS, Result, require};

pub struct Queue {
    pub driver: &'static Driver,
    pub agent: &'static Agent,
    pub doorbell: Doorbell,
    pub stop: StopFlag,
    pub format: Format,
}

pub enum Format {
    Aql(AqlQueue),
    Sdma(SdmaQueue),
}

pub enum Task {
    Packet(aql::Task),
    Commands(sdma::Task),
}

/// Values in a buffer, which is kept for as long as this is.
struct Resident<T> {
    first: *const T,
    count: usize,
    buffer: Lease,
}

// SAFETY: the address means the same in every thread, and only shared references are made of it.
unsafe impl<T: Sync> Send for Resident<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Resident<T> {}

impl<T> Resident<T> {
    /// `T` must be valid whatever its bytes are, and hold in atomics whatever ROCr goes on changing.
    fn new(driver: &Driver, agent: &Agent, address: u64, count: usize) -> Result<Self> {
        let buffer = driver.mapping_at(address).ok_or(BAD_ADDRESS)?.lease();
        let span = Span::within(buffer.0, address, (count * size_of::<T>()) as u64);
        let first = span.ok_or(BAD_ADDRESS)?.host.cast::<T>();
        require(
            count != 0 && first.is_aligned() && buffer.0.admits(agent),
            BAD_ADDRESS,
        )?;
        Ok(Self {
            first,
            count,
            buffer,
        })
    }

    /// False once ROCr has freed the buffer, as it does under any work that is left when it shuts
    /// down. If the pages were the process's own, they may then be gone.
    fn is_live(&self) -> bool {
        self.buffer.0.is_live()
    }

    fn all(&self) -> &[T] {
        // SAFETY: `new` checked the place and its alignment, and the lease keeps it.
        unsafe { std::slice::from_raw_parts(self.first, self.count) }
    }
}

impl<T> std::ops::Deref for Resident<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.all()[0]
    }
}

impl Queue {
    /// The value at a GPU address, or a reported fault. `role` names it.
    fn access<T>(&self, address: u64, role: &str) -> std::result::Result<Resident<T>, Failure> {
        let (driver, agent) = (self.driver, self.agent);
        Resident::new(driver, agent, address, 1).map_err(|_| {
            let denial = sim_gpu::memory::Denial::find(driver, agent, address);
            driver.report(format_args!(
                "{}: {agent} cannot use {role} at {address:#x}, which is {}",
                denial.title(),
                denial.explanation
            ));
            Failure::Memory(denial.fault(address))
        })
    }
}

impl scheduler::Task for Task {
    fn is_ready(&self) -> bool {
        match self {
            Self::Packet(task) => task.is_ready(),
            Self::Commands(task) => task.is_ready(),
        }
    }

    fn waits_for_earlier(&self) -> bool {
        !matches!(self, Self::Packet(task) if !task.waits_for_earlier())
    }

    fn holds_back_later(&self) -> bool {
        !matches!(self, Self::Packet(task) if !task.holds_back_later())
    }
}

impl Work for Driver {
    type Queue = Queue;
    type Task = Task;
    /// Tasks change their signals themselves, as packets do on a card.
    type Completion = ();
    type Waiters = ();

    fn scheduler(&self) -> &Scheduler<Self> {
        &self.scheduler
    }

    fn stop_flag(queue: &Queue) -> &StopFlag {
        &queue.stop
    }

    fn fetch(&self, engine: &mut Engine<Self>) {
        let Some(queue) = engine.queue.as_ref().filter(|queue| !queue.stop.is_set()) else {
            return;
        };
        match &queue.format {
            Format::Aql(ring) => engine.waiting.extend(ring.fetch(queue).map(Task::Packet)),
            Format::Sdma(ring) => engine.waiting.extend(ring.fetch(queue).map(Task::Commands)),
        }
    }

    fn run(
        &'static self,
        queue: Option<&Queue>,
        task: Task,
    ) -> std::result::Result<Option<()>, Failure> {
        let queue = queue.expect("every engine has a queue");
        match (&queue.format, task) {
            (Format::Aql(ring), Task::Packet(task)) => ring.run(queue, task)?,
            (Format::Sdma(ring), Task::Commands(task)) => ring.run(queue, task)?,
            _ => unreachable!("a queue's tasks are of its own format"),
        }
        Ok(Some(()))
    }

    fn complete(&self, (): ()) {}

    fn wake(&self, (): ()) {
        self.poller.note_activity();
    }

    fn raise_queue_error(&'static self, queue: Arc<Queue>, error: QueueError) {
        match &queue.format {
            Format::Aql(ring) => notify::queue_error(&queue, ring, error),
            // A copy engine has no way to report one: a card would be reset.
            Format::Sdma(_) => self.abort(),
        }
    }

    fn raise_memory_fault(&'static self, agent: &Agent, fault: MemoryFault) {
        // `kfd_hsa_memory_exception_data` starts with flags of 32 bits: not present, then read-only.
        let reason = match fault.reason {
            FaultReason::NeverWritten => 0,
            FaultReason::NotPresent => 1,
            FaultReason::ReadOnly => 1 << 32,
        };
        (self.events).raise_memory_fault([reason, 0, fault.page(), gpu_id(agent).into()]);
    }
}
