//! The packet processor of a queue, or a copy engine: its waiting work, and the orders in which HSA lets that run.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::Work;
use crate::Agent;

/// A packet or a copy.
pub trait Task: Send {
    /// Whether its dependencies are met.
    fn is_ready(&self) -> bool;

    /// Whether it starts only after the tasks before it have ended.
    fn waits_for_earlier(&self) -> bool;

    /// Whether the tasks after it start only once it has ended.
    fn holds_back_later(&self) -> bool;
}

/// Set once a queue processes nothing more. It also stops a running kernel.
#[derive(Clone, Default)]
pub struct StopFlag(pub(crate) Arc<AtomicBool>);

impl StopFlag {
    #[inline]
    pub fn is_set(&self) -> bool {
        self.0.load(SeqCst)
    }
}

pub struct Engine<W: Work> {
    pub agent: &'static Agent,
    /// `None` for a copy engine that is handed its tasks.
    pub queue: Option<Arc<W::Queue>>,
    pub waiting: VecDeque<W::Task>,
    /// Whether a worker has been asked to run one of its tasks.
    pub busy: bool,
}

impl<W: Work> Engine<W> {
    pub(super) fn new(agent: &'static Agent, queue: Option<Arc<W::Queue>>) -> Self {
        Self {
            agent,
            queue,
            waiting: VecDeque::new(),
            busy: false,
        }
    }

    pub(super) fn stop(&mut self) {
        if let Some(queue) = &self.queue {
            W::stop_flag(queue).0.store(true, SeqCst);
        }
        self.waiting.clear();
    }

    /// The positions of the tasks that may run now. Without `reorder`, only the oldest may.
    pub(super) fn runnable(&self, reorder: bool) -> impl Iterator<Item = usize> {
        let window = if reorder { 16 } else { 1 };
        let mut blocked = false;
        let tasks = self.waiting.iter().take(window).enumerate();
        let launched = tasks.take_while(move |(position, task)| {
            let launches = !blocked && (*position == 0 || !task.waits_for_earlier());
            blocked = task.holds_back_later();
            launches
        });
        launched
            .filter(|(_, task)| task.is_ready())
            .map(|(position, _)| position)
    }
}
