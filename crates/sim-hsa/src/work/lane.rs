//! A queue or copy engine: its waiting work, and the orders in which HSA lets that run.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Transfer;
use super::packet::{Kind, Packet};
use crate::memory::{Lease, Slot};
use crate::queue::Queue;
use crate::runtime::Runtime;
use crate::signal::{Held, Signal, Use};
use crate::topology::Agent;

pub struct Task {
    pub work: Work,
    pub dependencies: Vec<Held>,
    pub completion: Option<Held>,
    pub leases: Vec<Lease>,
    pub profiled: bool,
}

pub enum Work {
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
        let header = packet.header();
        let kind = packet
            .kind()
            .ok_or_else(|| format!("its type is {}", header as u8))?;
        if packet.uses_reserved_bits() {
            return Err(format!(
                "a reserved field or fence scope is set (header {header:#06x})"
            ));
        }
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
        let dependencies: Vec<_> = dependencies.collect::<Result<_, _>>()?;
        if kind == Kind::BarrierOr && dependencies.is_empty() {
            return Err("a barrier-OR packet without dependencies never completes".to_owned());
        }
        let used = [packet.kernel_object(), packet.kernarg_address()]
            .into_iter()
            .filter(|_| kind == Kind::Dispatch);
        Ok(Self {
            work: Work::Packet { index, packet },
            dependencies,
            completion: packet
                .completion()
                .map(|handle| hold(handle, Use::Completion, "completion"))
                .transpose()?,
            leases: used
                .filter_map(Slot::at)
                .filter(|slot| slot.is_live())
                .map(Slot::lease)
                .collect(),
            profiled: queue.profiling.load(Relaxed),
        })
    }

    fn malformed(reason: String) -> Self {
        Self {
            work: Work::Malformed(reason),
            dependencies: Vec::new(),
            completion: None,
            leases: Vec::new(),
            profiled: false,
        }
    }

    fn packet(&self) -> Option<&Packet> {
        match &self.work {
            Work::Packet { packet, .. } => Some(packet),
            _ => None,
        }
    }

    fn is_ready(&self) -> bool {
        let mut met = self.dependencies.iter().map(|signal| signal.load() == 0);
        match self.packet().and_then(Packet::kind) {
            Some(Kind::BarrierOr) => met.any(|met| met),
            _ => met.all(|met| met),
        }
    }
}

pub struct Lane {
    pub agent: &'static Agent,
    /// `None` for a copy engine.
    pub queue: Option<Arc<Queue>>,
    pub waiting: VecDeque<Task>,
    /// Whether a worker has been asked to run one of its tasks.
    pub busy: bool,
}

impl Lane {
    pub fn new(agent: &'static Agent, queue: Option<Arc<Queue>>) -> Self {
        Self {
            agent,
            queue,
            waiting: VecDeque::new(),
            busy: false,
        }
    }

    /// Takes in the packets that have been rung.
    pub fn fetch(&mut self, runtime: &Runtime) {
        let Some(queue) = &self.queue else { return };
        let reader = queue.reader();
        while let Some((index, packet)) = reader.fetch() {
            if queue.is_stopped() {
                continue;
            }
            self.waiting
                .push_back(Task::from_packet(queue, index, packet).unwrap_or_else(Task::malformed));
        }
        if runtime.config.instant && !self.busy && self.waiting.is_empty() && !queue.is_stopped() {
            reader.set_scheduled(false);
        }
    }

    /// The positions of the tasks that may run now. Without `reorder`, only the oldest may.
    pub fn runnable(&self, reorder: bool) -> impl Iterator<Item = usize> {
        let window = if reorder { 16 } else { 1 };
        let mut blocked = false;
        let launched =
            self.waiting
                .iter()
                .take(window)
                .enumerate()
                .take_while(move |(position, task)| {
                    let packet = task.packet();
                    let waits_for_earlier =
                        *position > 0 && packet.is_some_and(Packet::has_barrier_bit);
                    let launches = !blocked && !waits_for_earlier;
                    // Nothing starts until a barrier packet before it has completed.
                    blocked = packet.is_some_and(|packet| packet.kind() != Some(Kind::Dispatch));
                    launches
                });
        launched
            .filter(|(_, task)| task.is_ready())
            .map(|(position, _)| position)
    }
}
