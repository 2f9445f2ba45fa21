//! Hands queues and copy engines that have runnable work to worker threads.
//!
//! A lane runs one task at a time, and every runnable lane gets a thread, so work that waits for
//! other work never starves it. Idle workers sleep.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroUsize;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use amdgcn::Executor;

use super::lane::{Lane, Task, Work};
use super::packet::Kind;
use super::{Failure, fences, kernel};
use crate::config::Config;
use crate::queue::{self, Queue};
use crate::runtime::{self, Runtime, timestamp};
use crate::signal::Held;
use crate::status::{Result, Status, require};
use crate::topology::Agent;
use crate::{lock, report, thread};

pub struct Scheduler {
    state: Mutex<State>,
    work_arrived: Condvar,
    lane_stopped: Condvar,
    executor: OnceLock<Executor>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum LaneId {
    /// By the queue's address.
    Queue(u64),
    /// By the agent's index, and whether it copies into a GPU.
    Engine(usize, bool),
}

#[derive(Default)]
struct State {
    lanes: BTreeMap<LaneId, Lane>,
    /// Lanes that wait for a worker.
    ready: VecDeque<LaneId>,
    /// Workers without a lane, and those of them that sleep.
    free_workers: usize,
    sleeping_workers: usize,
    /// The agents that a memory fault has stopped.
    faulted: u64,
    /// Draws delays and orders, under `OMPRTL_SIM_SEED`.
    random: Option<fastrand::Rng>,
}

type Guard<'a> = MutexGuard<'a, State>;

impl Scheduler {
    pub fn new(config: &Config) -> Self {
        Self {
            state: Mutex::new(State {
                random: config.seed.map(fastrand::Rng::with_seed),
                ..State::default()
            }),
            work_arrived: Condvar::new(),
            lane_stopped: Condvar::new(),
            executor: OnceLock::new(),
        }
    }

    pub fn executor(&self, config: &Config) -> &Executor {
        self.executor.get_or_init(|| {
            let threads = config
                .threads
                .or_else(|| std::thread::available_parallelism().ok());
            Executor::with_spawner(threads.unwrap_or(NonZeroUsize::MIN), |body| {
                thread::try_spawn(c"sim-kernel", body)
            })
        })
    }

    /// Registers the queue that `make` returns, if `agent` has room for another.
    pub fn add_queue(
        &self,
        agent: &'static Agent,
        make: impl FnOnce() -> Result<Arc<Queue>>,
    ) -> Result<u64> {
        let mut state = lock(&self.state);
        let queues = state
            .lanes
            .values()
            .filter(|lane| lane.queue.is_some() && lane.agent.index == agent.index);
        require(
            queues.count() < queue::MAX_PER_AGENT as usize,
            Status::OUT_OF_RESOURCES,
        )?;
        let queue = make()?;
        if state.faulted & agent.bit() != 0 {
            queue.stop();
        }
        let address = queue.address();
        state
            .lanes
            .insert(LaneId::Queue(address), Lane::new(agent, Some(queue)));
        Ok(address)
    }

    pub fn queue(&self, address: u64) -> Result<Arc<Queue>> {
        let state = lock(&self.state);
        let lane = state.lanes.get(&LaneId::Queue(address));
        lane.and_then(|lane| lane.queue.clone())
            .ok_or(Status::INVALID_QUEUE)
    }

    /// Drops the queue's waiting packets and ends its running kernel. Their signals never complete.
    pub fn stop_queue(&self, queue: &Queue) {
        let id = LaneId::Queue(queue.address());
        let mut state = lock(&self.state);
        state.lanes.get_mut(&id).into_iter().for_each(stop);
        let busy = |state: &mut State| state.lanes.get(&id).is_some_and(|lane| lane.busy);
        drop(self.lane_stopped.wait_while(state, busy));
    }

    pub fn remove_queue(&self, queue: &Queue) -> Result {
        self.stop_queue(queue);
        let lane = lock(&self.state)
            .lanes
            .remove(&LaneId::Queue(queue.address()));
        lane.ok_or(Status::INVALID_QUEUE)?;
        queue.doorbell.destroy()
    }

    /// Reads the packets of a queue whose doorbell was rung.
    #[inline(never)]
    pub fn take_over(&self, runtime: &'static Runtime, queue: &Queue) {
        if runtime::refuse_if_forked("ringing a doorbell").is_err() {
            std::process::abort();
        }
        let mut state = lock(&self.state);
        queue.reader().set_scheduled(true);
        if let Some(lane) = state.lanes.get_mut(&LaneId::Queue(queue.address())) {
            lane.fetch(runtime);
        }
        self.start_work(runtime, state);
    }

    /// Each direction has an engine, which like a real one works in order.
    pub fn submit_copy(
        &self,
        runtime: &'static Runtime,
        agent: &'static Agent,
        inbound: bool,
        task: Task,
    ) {
        let mut state = lock(&self.state);
        if state.faulted & agent.bit() == 0 {
            let lane = state.lanes.entry(LaneId::Engine(agent.index, inbound));
            lane.or_insert_with(|| Lane::new(agent, None))
                .waiting
                .push_back(task);
            self.start_work(runtime, state);
        }
    }

    /// A signal that work depends on has changed.
    pub fn reconsider(&self, runtime: &'static Runtime) {
        self.start_work(runtime, lock(&self.state));
    }

    fn start_work(&self, runtime: &'static Runtime, mut guard: Guard<'_>) {
        let state = &mut *guard;
        for (&id, lane) in &mut state.lanes {
            if !lane.busy && lane.runnable(state.random.is_some()).next().is_some() {
                lane.busy = true;
                state.ready.push_back(id);
            }
        }
        let missing = state.ready.len().saturating_sub(state.free_workers);
        state.free_workers += missing;
        let to_wake = state
            .ready
            .len()
            .saturating_sub(state.free_workers - state.sleeping_workers);
        drop(guard);
        for _ in 0..missing {
            thread::spawn(c"sim-worker", move || runtime.scheduler.work(runtime));
        }
        for _ in 0..to_wake {
            self.work_arrived.notify_one();
        }
    }

    fn work(&self, runtime: &'static Runtime) {
        loop {
            let (id, queue, task) = self.next_task();
            let outcome = task.map_or(Ok(None), |task| run(runtime, task, queue.as_ref()));

            let mut state = lock(&self.state);
            state.free_workers += 1;
            let lane = state
                .lanes
                .get_mut(&id)
                .expect("a busy lane is not removed");
            lane.busy = false;
            let agent = lane.agent;
            let mut completed = None;
            match outcome {
                // Under the lock, so that this worker is the one to take what comes next.
                Ok(completion) => {
                    completed = completion.map(Held::complete_quietly);
                    lane.fetch(runtime);
                }
                Err(Failure::Queue(status)) => {
                    stop(lane);
                    queue
                        .clone()
                        .into_iter()
                        .for_each(|queue| queue.raise(runtime, status));
                }
                Err(Failure::Memory(fault)) => {
                    // ROCr stops listening after the first fault of the process.
                    let first = state.faulted == 0;
                    state.faulted |= agent.bit();
                    state
                        .lanes
                        .values_mut()
                        .filter(|lane| lane.agent.index == agent.index)
                        .for_each(stop);
                    if first {
                        runtime.events.raise(fault);
                    }
                }
            }
            self.start_work(runtime, state);
            if queue.is_some_and(|queue| queue.is_stopped()) {
                self.lane_stopped.notify_all();
            }
            if let Some(signal) = completed {
                signal.wake_host();
            }
        }
    }

    /// Sleeps until a lane is ready. It has no task if it was stopped meanwhile.
    fn next_task(&self) -> (LaneId, Option<Arc<Queue>>, Option<Task>) {
        let mut guard = lock(&self.state);
        let id = loop {
            if let Some(id) = guard.ready.pop_front() {
                break id;
            }
            guard.sleeping_workers += 1;
            guard = self
                .work_arrived
                .wait(guard)
                .unwrap_or_else(PoisonError::into_inner);
            guard.sleeping_workers -= 1;
        };
        guard.free_workers -= 1;
        if let Some(delay) = guard.random.as_mut().map(draw_delay) {
            drop(guard);
            std::thread::sleep(delay);
            guard = lock(&self.state);
        }
        let state = &mut *guard;
        let lane = state
            .lanes
            .get_mut(&id)
            .expect("a busy lane is not removed");
        let position = match &mut state.random {
            Some(random) => random.choice(lane.runnable(true).collect::<Vec<_>>()),
            None => lane.runnable(false).next(),
        };
        let task = position.and_then(|position| lane.waiting.remove(position));
        (id, lane.queue.clone(), task)
    }
}

/// Mostly short, with enough long ones for other work to overtake.
fn draw_delay(random: &mut fastrand::Rng) -> Duration {
    let longest = if random.u8(..8) == 0 { 2000 } else { 50 };
    Duration::from_micros(random.u64(..longest))
}

fn stop(lane: &mut Lane) {
    lane.queue.iter().for_each(|queue| queue.stop());
    lane.waiting.clear();
}

/// Returns the signal to complete, having let go of everything else that the task used.
fn run(
    runtime: &'static Runtime,
    task: Task,
    queue: Option<&Arc<Queue>>,
) -> std::result::Result<Option<Held>, Failure> {
    let Task {
        work,
        dependencies,
        completion,
        leases: _leases,
        profiled,
    } = task;
    drop(dependencies);
    let start = profiled.then(timestamp);
    match (work, queue) {
        (Work::Copy(copy), _) => {
            fences::before_copy(runtime, &copy);
            copy.run();
        }
        (Work::Packet { index, packet }, Some(queue)) => {
            queue.release_through(index);
            packet.record(runtime, queue);
            queue.agent.fences.acquire(&packet);
            if packet.kind() == Some(Kind::Dispatch) && !runtime.config.instant {
                kernel::run(runtime, queue, index, &packet)?;
            }
            queue.agent.fences.release(&packet);
            if queue.is_stopped() {
                return Ok(None);
            }
        }
        (Work::Malformed(reason), Some(queue)) => {
            report::error(format_args!(
                "malformed packet on {}: {reason}",
                queue.agent
            ));
            return Err(Failure::Queue(Status::INVALID_PACKET_FORMAT));
        }
        (_, None) => unreachable!("packets come from queues"),
    }
    if let (Some(start), Some(signal)) = (start, &completion) {
        signal.set_times(start, timestamp());
    }
    Ok(completion)
}
