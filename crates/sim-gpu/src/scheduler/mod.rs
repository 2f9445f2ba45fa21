//! Hands the engines that have runnable work to worker threads.
//!
//! An engine runs one task at a time, and every runnable engine gets a thread, so work that waits for
//! other work never starves it. Idle workers sleep.

mod engine;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use engine::{Engine, StopFlag, Task};

use crate::config::Config;
use crate::{Agent, Failure, FrontEnd, MemoryFault, QueueError, lock, thread};

/// Where a front end's tasks come from, and how they run and end.
pub trait Work: FrontEnd {
    type Queue: Send + Sync;
    type Task: Task;
    /// What is left to do once a task has run.
    type Completion;
    /// Whoever must be woken after that.
    type Waiters;

    fn scheduler(&self) -> &Scheduler<Self>;

    fn stop_flag(queue: &Self::Queue) -> &StopFlag;

    /// Takes in the tasks that the engine's queue has been given. The scheduler's lock is held.
    fn fetch(&self, engine: &mut Engine<Self>);

    fn run(
        &'static self,
        queue: Option<&Self::Queue>,
        task: Self::Task,
    ) -> Result<Option<Self::Completion>, Failure>;

    /// Lets the program see that a task has ended. The scheduler's lock is held, so that the same
    /// worker is the one to take whatever the program sends next.
    fn complete(&self, completion: Self::Completion) -> Self::Waiters;

    fn wake(&self, waiters: Self::Waiters);

    /// Tells the program why a queue has stopped.
    fn raise_queue_error(&'static self, queue: Arc<Self::Queue>, error: QueueError);

    /// Tells the program why a GPU has stopped.
    fn raise_memory_fault(&'static self, agent: &Agent, fault: MemoryFault);
}

pub struct Scheduler<W: Work> {
    state: Mutex<State<W>>,
    work_arrived: Condvar,
    engine_stopped: Condvar,
}

/// Chosen by the front end.
pub type EngineId = u64;

/// An engine that a worker has taken, its queue and its next task.
type Turn<W> = (
    EngineId,
    Option<Arc<<W as Work>::Queue>>,
    Option<<W as Work>::Task>,
);

struct State<W: Work> {
    engines: BTreeMap<EngineId, Engine<W>>,
    /// Engines that wait for a worker.
    ready: VecDeque<EngineId>,
    /// Workers without an engine, and those of them that sleep.
    free_workers: usize,
    sleeping_workers: usize,
    /// The agents that a memory fault has stopped.
    faulted: u64,
    /// Draws delays and orders, under `OMPRTL_SIM_SEED`.
    random: Option<fastrand::Rng>,
}

impl<W: Work> Scheduler<W> {
    pub fn new(config: &Config) -> Self {
        Self {
            state: Mutex::new(State {
                engines: BTreeMap::new(),
                ready: VecDeque::new(),
                free_workers: 0,
                sleeping_workers: 0,
                faulted: 0,
                random: config.seed.map(fastrand::Rng::with_seed),
            }),
            work_arrived: Condvar::new(),
            engine_stopped: Condvar::new(),
        }
    }

    /// Registers the queue that `make` returns. It is told how many `agent` has already.
    pub fn add_queue<E>(
        &self,
        agent: &'static Agent,
        make: impl FnOnce(usize) -> Result<(EngineId, Arc<W::Queue>), E>,
    ) -> Result<EngineId, E> {
        let mut state = lock(&self.state);
        let queues = state
            .engines
            .values()
            .filter(|engine| engine.queue.is_some() && engine.agent.index == agent.index);
        let (id, queue) = make(queues.count())?;
        let mut engine = Engine::new(agent, Some(queue));
        if state.faulted & agent.bit() != 0 {
            engine.stop();
        }
        state.engines.insert(id, engine);
        Ok(id)
    }

    pub fn queue(&self, id: EngineId) -> Option<Arc<W::Queue>> {
        lock(&self.state).engines.get(&id)?.queue.clone()
    }

    /// Drops the queue's waiting packets and ends its running kernel. Their signals never complete.
    pub fn stop_queue(&self, id: EngineId) {
        let mut state = lock(&self.state);
        state
            .engines
            .get_mut(&id)
            .into_iter()
            .for_each(Engine::stop);
        let busy = |state: &mut State<W>| state.engines.get(&id).is_some_and(|engine| engine.busy);
        drop(self.engine_stopped.wait_while(state, busy));
    }

    pub fn remove_queue(&self, id: EngineId) -> Option<Arc<W::Queue>> {
        self.stop_queue(id);
        lock(&self.state).engines.remove(&id)?.queue
    }

    /// Reads a queue whose doorbell was rung, after calling `prepare` under the scheduler's lock.
    pub fn read_queue(&self, work: &'static W, id: EngineId, prepare: impl FnOnce()) {
        let mut state = lock(&self.state);
        prepare();
        if let Some(engine) = state.engines.get_mut(&id) {
            work.fetch(engine);
        }
        self.start_work(work, state);
    }

    /// Reads every queue, and looks at every dependency. Returns whether any work could start.
    pub fn poll(&self, work: &'static W) -> bool {
        let mut state = lock(&self.state);
        state
            .engines
            .values_mut()
            .for_each(|engine| work.fetch(engine));
        self.start_work(work, state)
    }

    /// Gives a task to a copy engine, which like a real one works in order.
    pub fn submit(&self, work: &'static W, agent: &'static Agent, id: EngineId, task: W::Task) {
        let mut state = lock(&self.state);
        if state.faulted & agent.bit() == 0 {
            let engine = state.engines.entry(id);
            engine
                .or_insert_with(|| Engine::new(agent, None))
                .waiting
                .push_back(task);
            self.start_work(work, state);
        }
    }

    /// A signal that work depends on has changed.
    pub fn reconsider(&self, work: &'static W) {
        self.start_work(work, lock(&self.state));
    }

    /// Returns whether an engine became ready.
    fn start_work(&self, work: &'static W, mut guard: MutexGuard<'_, State<W>>) -> bool {
        let state = &mut *guard;
        let ready_before = state.ready.len();
        for (&id, engine) in &mut state.engines {
            if !engine.busy && engine.runnable(state.random.is_some()).next().is_some() {
                engine.busy = true;
                state.ready.push_back(id);
            }
        }
        let started = state.ready.len() > ready_before;
        let missing = state.ready.len().saturating_sub(state.free_workers);
        state.free_workers += missing;
        let to_wake = state
            .ready
            .len()
            .saturating_sub(state.free_workers - state.sleeping_workers);
        drop(guard);
        for _ in 0..missing {
            thread::spawn(c"sim-worker", move || work.scheduler().serve(work));
        }
        for _ in 0..to_wake {
            self.work_arrived.notify_one();
        }
        started
    }

    fn serve(&self, work: &'static W) {
        loop {
            let (id, queue, task) = self.next_task();
            let outcome = task.map_or(Ok(None), |task| work.run(queue.as_deref(), task));

            let mut state = lock(&self.state);
            state.free_workers += 1;
            let engine = state
                .engines
                .get_mut(&id)
                .expect("a busy engine is not removed");
            engine.busy = false;
            let agent = engine.agent;
            let mut waiters = None;
            match outcome {
                Ok(completion) => {
                    waiters = completion.map(|completion| work.complete(completion));
                    work.fetch(engine);
                }
                Err(Failure::Queue(error)) => {
                    engine.stop();
                    if let Some(queue) = queue.clone() {
                        work.raise_queue_error(queue, error);
                    }
                }
                Err(Failure::Memory(fault)) => {
                    // ROCr stops listening after the first fault of the process.
                    let first = state.faulted == 0;
                    state.faulted |= agent.bit();
                    state
                        .engines
                        .values_mut()
                        .filter(|engine| engine.agent.index == agent.index)
                        .for_each(Engine::stop);
                    if first {
                        work.raise_memory_fault(agent, fault);
                    }
                }
            }
            self.start_work(work, state);
            if queue.is_some_and(|queue| W::stop_flag(&queue).is_set()) {
                self.engine_stopped.notify_all();
            }
            if let Some(waiters) = waiters {
                work.wake(waiters);
            }
        }
    }

    /// Sleeps until an engine is ready. It has no task if it was stopped meanwhile.
    fn next_task(&self) -> Turn<W> {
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
        let engine = state
            .engines
            .get_mut(&id)
            .expect("a busy engine is not removed");
        let position = match &mut state.random {
            Some(random) => random.choice(engine.runnable(true).collect::<Vec<_>>()),
            None => engine.runnable(false).next(),
        };
        let task = position.and_then(|position| engine.waiting.remove(position));
        (id, engine.queue.clone(), task)
    }
}

/// Mostly short, with enough long ones for other work to overtake.
fn draw_delay(random: &mut fastrand::Rng) -> Duration {
    let longest = if random.u8(..8) == 0 { 2000 } else { 50 };
    Duration::from_micros(random.u64(..longest))
}
