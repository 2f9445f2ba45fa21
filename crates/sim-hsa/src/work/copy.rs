//! Asynchronous copies.

use std::sync::atomic::Ordering::Relaxed;

use super::lane::{Task, Work};
use crate::memory::{Denial, Span};
use crate::report;
use crate::runtime::{Runtime, timestamp};
use crate::signal::{Signal, Use};
use crate::stats::{Counter, Tally};
use crate::status::{Result, Status};
use crate::topology::Agent;

pub struct Copy {
    /// The agent whose engine does the work.
    pub engine: &'static Agent,
    pub destination: Span,
    pub source: Span,
    size: usize,
}

impl Copy {
    /// # Safety
    ///
    /// An end that is in ordinary host memory must stay valid until the copy has run.
    #[inline(always)]
    pub unsafe fn new(
        runtime: &Runtime,
        engine: &'static Agent,
        destination: u64,
        source: u64,
        size: u64,
    ) -> Result<Self> {
        let (to, from) = (
            Span::new(engine, destination, size),
            Span::new(engine, source, size),
        );
        let copy = Self {
            engine,
            destination: to
                .ok_or_else(|| refuse(runtime, engine, "destination", destination, size))?,
            source: from.ok_or_else(|| refuse(runtime, engine, "source", source, size))?,
            size: size as usize,
        };
        if (copy.destination.host as u64).abs_diff(copy.source.host as u64) < size {
            let message = "hsa_amd_memory_async_copy: the source and the destination overlap";
            return Err(report::refuse(Status::INVALID_ARGUMENT, message));
        }
        Ok(copy)
    }

    /// The handles in `dependencies` must have been checked.
    #[inline(always)]
    pub fn submit(
        self,
        runtime: &'static Runtime,
        dependencies: &[u64],
        completion: &'static Signal,
    ) {
        let dependencies = dependencies.iter().flat_map(|&handle| Signal::find(handle));
        let profiled = runtime.profile_copies.load(Relaxed);
        if runtime.config.instant && dependencies.clone().all(|signal| signal.load() == 0) {
            let start = profiled.then(timestamp);
            self.run();
            if let Some(start) = start {
                completion.set_times(start, timestamp());
            }
            completion.complete();
        } else {
            self.schedule(runtime, dependencies, completion, profiled);
        }
    }

    #[inline(never)]
    fn schedule(
        self,
        runtime: &'static Runtime,
        dependencies: impl Iterator<Item = &'static Signal>,
        completion: &'static Signal,
        profiled: bool,
    ) {
        let engine = self.engine;
        let inbound = self
            .destination
            .slot
            .is_some_and(|slot| !slot.pool(&runtime.topology).is_on_host());
        let task = Task {
            dependencies: dependencies
                .map(|signal| signal.hold(Use::Dependency))
                .collect(),
            completion: Some(completion.hold(Use::Completion)),
            leases: [self.destination, self.source]
                .iter()
                .filter_map(|span| Some(span.slot?.lease()))
                .collect(),
            profiled,
            work: Work::Copy(self),
        };
        runtime
            .scheduler
            .submit_copy(runtime, engine, inbound, task);
    }

    #[inline(always)]
    pub fn run(&self) {
        // SAFETY: the spans are this long. Slots are never unmapped, and `new` covers the rest.
        unsafe { self.destination.copy_from(self.source, self.size) };
        let tally = Tally::mine();
        tally.add(Counter::Copies, 1);
        tally.add(Counter::CopiedBytes, self.size as u64);
    }
}

#[cold]
fn refuse(runtime: &Runtime, engine: &Agent, role: &str, address: u64, size: u64) -> Status {
    let denial = Denial::find(runtime, engine, address);
    let message = format!(
        "hsa_amd_memory_async_copy: {}: the {role} of a copy of {size} bytes by {engine} is {}",
        denial.title(),
        denial.explain(runtime, engine, address)
    );
    report::refuse(Status::INVALID_ARGUMENT, message)
}
