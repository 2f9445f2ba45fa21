//! The steps of a stream that the host takes later, once the GPU has come far enough.
//!
//! A GPU has one ring of copies for each direction, which runs in order. A copy that waited there
//! for a kernel would stop every other stream's copies, so it waits here. So do the host's own
//! copies into and out of staging memory, where kernels could tell that they came early or late.
//!
//! The stream's user takes the steps while it waits or polls, which needs no system call. If
//! anything else depends on them, HSA's handler thread takes them.

use std::collections::VecDeque;
use std::sync::Mutex;

use super::Slot;
use super::engine::EngineCopy;
use super::progress::status;
use crate::gpu::hsa::Fault;
use crate::sync::lock;
use crate::{Device, Result};

pub(super) enum Step {
    /// Holds back the later steps until this operation has ended.
    Await(&'static Slot),
    HostCopy(HostCopy),
    Start(EngineCopy),
    /// Ends an operation that consists of the host copies before this step.
    Complete(&'static Slot),
}

/// A copy between the program's memory and staging memory.
#[derive(Clone, Copy)]
pub(super) struct HostCopy {
    pub destination: u64,
    pub source: u64,
    pub size: usize,
}

impl HostCopy {
    /// # Safety
    /// Both ranges are valid, and nothing else writes either.
    #[inline]
    pub unsafe fn run(self) {
        // SAFETY: the caller says that both are valid, and staging memory overlaps no other.
        unsafe {
            std::ptr::copy_nonoverlapping(
                self.source as *const u8,
                self.destination as *mut u8,
                self.size,
            )
        }
    }
}

pub(super) struct Backlog {
    device: &'static Device,
    state: Mutex<State>,
}

struct State {
    /// Whenever the lock is free, this is empty or starts with [`Step::Await`].
    steps: VecDeque<Step>,
    /// Whether HSA will call back to take the next steps.
    has_handler: bool,
}

impl Backlog {
    pub fn new(device: &'static Device) -> Self {
        Self {
            device,
            // Room for a usual region, whose first use of it may come late.
            state: Mutex::new(State {
                steps: VecDeque::with_capacity(8),
                has_handler: false,
            }),
        }
    }

    /// Adds steps, and takes those that need not wait.
    ///
    /// # Safety
    /// The memory and signals of the steps stay valid until the stream has been waited for.
    pub unsafe fn add(&self, steps: impl IntoIterator<Item = Step>) {
        let mut state = lock(&self.state);
        state.steps.extend(steps);
        self.take_steps(&mut state);
    }

    /// Takes the steps that need not wait. Gives the operation after which the caller has to call
    /// again, unless none are left or HSA's thread sees to them.
    pub fn advance(&self) -> Option<&'static Slot> {
        let mut state = lock(&self.state);
        self.take_steps(&mut state).filter(|_| !state.has_handler)
    }

    /// Lets HSA's thread take all steps, each as soon as it can be.
    pub fn hand_to_hsa(&'static self) {
        self.arrange_handler(&mut lock(&self.state));
    }

    fn arrange_handler(&'static self, state: &mut State) {
        let Some(awaited) = self.take_steps(state).filter(|_| !state.has_handler) else {
            return;
        };
        // The stream's user may get there first, and would then arm the signal again.
        let held = awaited.hold();
        let handler = move || {
            let mut state = lock(&self.state);
            state.has_handler = false;
            self.arrange_handler(&mut state);
            drop(held);
        };
        state.has_handler = self.succeeds(awaited.signal.when_ended(handler));
    }

    /// Gives the operation that the first remaining step waits for.
    fn take_steps(&self, state: &mut State) -> Option<&'static Slot> {
        while let Some(step) = state.steps.front() {
            // The program may free its buffers once it has heard of a failure.
            if self.device.has_failed() {
                state.steps.clear();
                break;
            }
            match *step {
                Step::Await(slot) => {
                    if status(self.device, slot.signal.value()).is_none() {
                        return Some(slot);
                    }
                }
                // SAFETY: whoever added the step keeps its memory valid until the stream's work ends.
                Step::HostCopy(copy) => unsafe { copy.run() },
                // SAFETY: as above, and its signals too.
                Step::Start(copy) => _ = self.succeeds(unsafe { copy.start_late() }),
                Step::Complete(slot) => slot.signal.complete(),
            }
            state.steps.pop_front();
        }
        None
    }

    /// The call that asked for this work has long returned, so an error breaks the device.
    fn succeeds(&self, outcome: Result<()>) -> bool {
        outcome
            .map_err(|cause| self.device.health.record(Fault::without_address(cause)))
            .is_ok()
    }
}
