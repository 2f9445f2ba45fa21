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

pub struct Transfer {
    /// The agent whose engine does the work.
    engine: &'static Agent,
    pub destination: Span,
    pub source: Span,
    /// Of the whole, or of each row of `rectangle`.
    size: usize,
    rectangle: Option<Box<Rectangle>>,
}

/// Rows in layers. No count is 0.
pub struct Rectangle {
    pub width: u64,
    pub rows: u64,
    pub layers: u64,
    pub destination: Strides,
    pub source: Strides,
}

/// In bytes.
#[derive(Clone, Copy)]
pub struct Strides {
    pub row: u64,
    pub layer: u64,
}

impl Strides {
    pub fn offset(self, row: u64, layer: u64) -> u64 {
        row.saturating_mul(self.row)
            .saturating_add(layer.saturating_mul(self.layer))
    }
}

#[inline(always)]
fn span(runtime: &Runtime, engine: &Agent, role: &str, address: u64, size: u64) -> Result<Span> {
    Span::new(engine, address, size).ok_or_else(|| refuse(runtime, engine, role, address, size))
}

impl Transfer {
    /// # Safety
    ///
    /// An end that is in ordinary host memory must stay valid until the copy has run.
    #[inline(always)]
    pub unsafe fn linear(
        runtime: &Runtime,
        engine: &'static Agent,
        destination: u64,
        source: u64,
        size: u64,
    ) -> Result<Self> {
        let destination = span(runtime, engine, "destination", destination, size)?;
        let source = span(runtime, engine, "source", source, size)?;
        if (destination.host as u64).abs_diff(source.host as u64) < size {
            let message = "cannot copy: the source and the destination overlap";
            return Err(report::refuse(Status::INVALID_ARGUMENT, message));
        }
        Ok(Self {
            engine,
            destination,
            source,
            size: size as usize,
            rectangle: None,
        })
    }

    /// # Safety
    ///
    /// As for [`Transfer::linear`].
    pub unsafe fn rectangular(
        runtime: &Runtime,
        engine: &'static Agent,
        destination: u64,
        source: u64,
        shape: Rectangle,
    ) -> Result<Self> {
        let extent = |strides: Strides| {
            strides
                .offset(shape.rows - 1, shape.layers - 1)
                .saturating_add(shape.width)
        };
        Ok(Self {
            engine,
            destination: span(
                runtime,
                engine,
                "destination",
                destination,
                extent(shape.destination),
            )?,
            source: span(runtime, engine, "source", source, extent(shape.source))?,
            size: shape.width as usize,
            rectangle: Some(Box::new(shape)),
        })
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
        let rows = match &self.rectangle {
            Some(shape) => copy_rows(self.destination, self.source, shape),
            None => {
                // SAFETY: the spans are this long. Slots are never unmapped, and whoever made the
                // copy vouched for other memory.
                unsafe { self.destination.copy_from(self.source, self.size) };
                1
            }
        };
        let tally = Tally::mine();
        tally.add(Counter::Copies, 1);
        tally.add(Counter::CopiedBytes, rows * self.size as u64);
    }
}

/// Returns how many rows there were.
#[inline(never)]
fn copy_rows(destination: Span, source: Span, shape: &Rectangle) -> u64 {
    for layer in 0..shape.layers {
        for row in 0..shape.rows {
            let to = destination.advance(shape.destination.offset(row, layer));
            let from = source.advance(shape.source.offset(row, layer));
            // SAFETY: as for a linear copy, since the spans reach to the end of the last row.
            unsafe {
                // Single words are the commonest rows, and a constant size spares each a call.
                match shape.width {
                    4 => to.copy_from(from, 4),
                    8 => to.copy_from(from, 8),
                    width => to.copy_from(from, width as usize),
                }
            }
        }
    }
    shape.layers * shape.rows
}

#[cold]
fn refuse(runtime: &Runtime, engine: &Agent, role: &str, address: u64, size: u64) -> Status {
    let denial = Denial::find(runtime, engine, address);
    let message = format!(
        "{}: {engine} cannot copy {size} bytes whose {role} is {}",
        denial.title(),
        denial.explain(runtime, engine, address)
    );
    report::refuse(Status::INVALID_ARGUMENT, message)
}
