//! For loom: a device that is as late as it may be. Work runs only when some thread waits for it,
//! so a missing wait shows as a wrong result, and a needless wait for a kernel as a deadlock.

use std::collections::VecDeque;
use std::sync::Arc;

use loom::sync::Mutex;

type Work = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct HostStream {
    /// The work that has not run, behind a lock of its own for each piece.
    unfinished: VecDeque<Arc<Mutex<Option<Work>>>>,
}

#[derive(Clone)]
pub struct HostCompletion(VecDeque<Arc<Mutex<Option<Work>>>>);

impl HostStream {
    pub fn run(&mut self, work: impl FnOnce() + Send + 'static) {
        self.unfinished
            .push_back(Arc::new(Mutex::new(Some(Box::new(work)))));
    }

    pub fn completion(&self) -> HostCompletion {
        HostCompletion(self.unfinished.clone())
    }

    pub fn synchronize(&mut self) {
        HostCompletion(std::mem::take(&mut self.unfinished)).wait();
    }
}

impl HostCompletion {
    pub fn wait(&self) {
        for piece in &self.0 {
            // Held meanwhile, so that a second waiter returns only once the piece has run.
            let mut piece = piece.lock().unwrap();
            if let Some(work) = piece.take() {
                work();
            }
        }
    }
}
