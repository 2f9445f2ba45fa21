//! Packets and copies as tasks for the GPUs' scheduler, with the signals and memory that they hold.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use sim_gpu::aql::{self, Kind, Packet};
use sim_gpu::copy::Transfer;
use sim_gpu::kernel::Launch;
use sim_gpu::memory::Lease;
use sim_gpu::scheduler::{self, Engine, Scheduler, StopFlag, Work};
use sim_gpu::{Agent, Failure, FaultReason, MemoryFault, QueueError, fences, timestamp};

use crate::events::FaultEvent;
use crate::memory::Slot;
use crate::queue::Queue;
use crate::runtime::Runtime;
use crate::signal::{Held, Signal, Use};
use crate::status::Status;
use crate::topology::agent_handle;

pub struct Task {
    action: Action,
    dependencies: Vec<Held>,
    completion: Option<Held>,
    leases: Vec<Lease>,
    profiled: bool,
}

enum Action {
    Copy(Transfer),
    Packet {
        index: u64,
        packet: Packet,
    },
    /// A packet that stops its queue, for this reason.
    Malformed(String),
}

impl Task {
    fn from_packet(queue: &Queue, index: u64, packet: Packet) -> Result<Self, String> {
        let kind = packet.validate()?;
        let hold = |handle, purpose, role| match Signal::find(handle) {
            Ok(signal) => Ok(signal.hold(purpose)),
            Err(_) => Err(format!("its {role} signal does not exist")),
        };
        let purpose = if kind == Kind::BarrierOr {
            Use::Alternative
        } else {
            Use::Dependency
        };
        let dependencies = packet
            .dependencies()
            .map(|handle| hold(handle, purpose, "dependency"));
        let used = [packet.kernel_object(), packet.kernarg_address()]
            .into_iter()
            .filter(|_| kind == Kind::Dispatch);
        Ok(Self {
            action: Action::Packet { index, packet },
            dependencies: dependencies.collect::<Result<_, _>>()?,
            completion: packet
                .completion()
                .map(|handle| hold(handle, Use::Completion, "completion"))
                .transpose()?,
            leases: used
                .filter_map(Slot::at)
                .filter(|slot| slot.is_live())
                .map(|slot| slot.lease())
                .collect(),
            profiled: queue.profiling.load(Relaxed),
        })
    }

    fn malformed(reason: String) -> Self {
        Self {
            action: Action::Malformed(reason),
            dependencies: Vec::new(),
            completion: None,
            leases: Vec::new(),
            profiled: false,
        }
    }

    fn packet(&self) -> Option<&Packet> {
        match &self.action {
            Action::Packet { packet, .. } => Some(packet),
            _ => None,
        }
    }
}

impl scheduler::Task for Task {
    fn is_ready(&self) -> bool {
        let mut met = self.dependencies.iter().map(|signal| signal.load() == 0);
        match self.packet() {
            Some(packet) => packet.is_released_by(met),
            None => met.all(|met| met),
        }
    }

    fn waits_for_earlier(&self) -> bool {
        self.packet().is_some_and(Packet::has_barrier_bit)
    }

    fn holds_back_later(&self) -> bool {
        self.packet().is_some_and(Packet::holds_back_later)
    }
}

/// Has `engine` make a copy. The handles in `dependencies` must have been checked.
#[inline(always)]
pub fn submit_copy(
    runtime: &'static Runtime,
    engine: &'static Agent,
    copy: Transfer,
    dependencies: &[u64],
    completion: &'static Signal,
) {
    let dependencies = dependencies.iter().flat_map(|&handle| Signal::find(handle));
    let profiled = runtime.profile_copies.load(Relaxed);
    if runtime.is_instant() && dependencies.clone().all(|signal| signal.load() == 0) {
        let start = profiled.then(timestamp);
        copy.run(runtime);
        if let Some(start) = start {
            completion.set_times(start, timestamp());
        }
        completion.complete();
    } else {
        schedule_copy(runtime, engine, copy, dependencies, completion, profiled);
    }
}

#[inline(never)]
fn schedule_copy(
    runtime: &'static Runtime,
    engine: &'static Agent,
    copy: Transfer,
    dependencies: impl Iterator<Item = &'static Signal>,
    completion: &'static Signal,
    profiled: bool,
) {
    // Each direction has an engine. No queue's address, which names its engine, is this high.
    let inbound = copy.destination.mapping.is_some_and(|to| !to.is_on_host());
    let id = 1 << 63 | (engine.index as u64) << 1 | u64::from(inbound);
    let task = Task {
        dependencies: dependencies
            .map(|signal| signal.hold(Use::Dependency))
            .collect(),
        completion: Some(completion.hold(Use::Completion)),
        leases: copy.lease(),
        profiled,
        action: Action::Copy(copy),
    };
    runtime.scheduler.submit(runtime, engine, id, task);
}

impl Work for Runtime {
    type Queue = Queue;
    type Task = Task;
    type Completion = Held;
    type Waiters = &'static Signal;

    fn scheduler(&self) -> &Scheduler<Self> {
        &self.scheduler
    }

    fn stop_flag(queue: &Queue) -> &StopFlag {
        &queue.stop
    }

    fn fetch(&self, engine: &mut Engine<Self>) {
        let Some(queue) = &engine.queue else { return };
        let reader = queue.reader();
        while let Some((index, packet)) = reader.fetch() {
            if !queue.stop.is_set() {
                let task = Task::from_packet(queue, index, packet);
                engine
                    .waiting
                    .push_back(task.unwrap_or_else(Task::malformed));
            }
        }
        if self.is_instant() && !engine.busy && engine.waiting.is_empty() && !queue.stop.is_set() {
            reader.set_scheduled(false);
        }
    }

    /// Returns the signal to complete, having let go of everything else that the task used.
    fn run(&'static self, queue: Option<&Queue>, task: Task) -> Result<Option<Held>, Failure> {
        let Task {
            action,
            dependencies,
            completion,
            leases: _leases,
            profiled,
        } = task;
        drop(dependencies);
        let start = profiled.then(timestamp);
        match (action, queue) {
            (Action::Copy(copy), _) => {
                fences::before_copy(self, &copy);
                copy.run(self);
            }
            (Action::Packet { index, packet }, Some(queue)) => {
                queue.ring().release_through(index);
                aql::record(self, queue.agent, &packet);
                let launch = Launch {
                    agent: queue.agent,
                    packet,
                    index,
                    queue_address: queue.address(),
                    stop: &queue.stop,
                    is_blit: false,
                };
                aql::execute(self, &launch)?;
                if queue.stop.is_set() {
                    return Ok(None);
                }
            }
            (Action::Malformed(reason), Some(queue)) => {
                return Err(aql::refuse(self, queue.agent, &reason));
            }
            (_, None) => unreachable!("packets come from queues"),
        }
        if let (Some(start), Some(signal)) = (start, &completion) {
            signal.set_times(start, timestamp());
        }
        Ok(completion)
    }

    fn complete(&self, completion: Held) -> &'static Signal {
        completion.complete_quietly()
    }

    fn wake(&self, signal: &'static Signal) {
        signal.wake_host();
    }

    fn raise_queue_error(&'static self, queue: Arc<Queue>, error: QueueError) {
        let status = match error {
            QueueError::PacketFormat => Status::INVALID_PACKET_FORMAT,
            QueueError::Dimensions => Status::INCOMPATIBLE_ARGUMENTS,
            QueueError::WorkGroupSize => Status::INVALID_ARGUMENT,
            QueueError::LdsSize => Status::INVALID_ALLOCATION,
            QueueError::StackSize => Status::OUT_OF_RESOURCES,
            QueueError::KernelObject => Status::INVALID_CODE_OBJECT,
            QueueError::IllegalInstruction => Status::ILLEGAL_INSTRUCTION,
            QueueError::ApertureViolation => Status::APERTURE_VIOLATION,
            QueueError::Trap => Status::EXCEPTION,
            QueueError::Fatal => Status::FATAL,
        };
        queue.raise(self, status);
    }

    fn raise_memory_fault(&'static self, agent: &Agent, fault: MemoryFault) {
        self.events.raise(FaultEvent {
            event_type: 0,
            agent: agent_handle(agent),
            address: fault.page(),
            // `hsa_amd_memory_fault_reason_t`.
            reasons: match fault.reason {
                FaultReason::NeverWritten => 0,
                FaultReason::NotPresent => 1,
                FaultReason::ReadOnly => 2,
            },
        });
    }
}
