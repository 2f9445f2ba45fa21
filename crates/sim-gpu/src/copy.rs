//! What copy engines do.

use std::ops::Range;

use crate::memory::{Denial, Lease, Span};
use crate::stats::Counter;
use crate::{Agent, FrontEnd, MemoryFault};

/// A copy that was refused, with a report. Unless its ends overlap, a card would have faulted.
pub struct Refused(pub Option<MemoryFault>);

pub struct Transfer {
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

/// One end of a copy or fill.
#[inline(always)]
pub fn span(
    front: &impl FrontEnd,
    engine: &Agent,
    address: u64,
    size: u64,
    writes: bool,
) -> Result<Span, Refused> {
    Span::new(front, engine, address, size, writes)
        .ok_or_else(|| refuse(front, engine, address, size, writes))
}

impl Transfer {
    /// # Safety
    ///
    /// An end that is in ordinary host memory must stay valid until the copy has run.
    #[inline(always)]
    pub unsafe fn linear(
        front: &impl FrontEnd,
        engine: &Agent,
        destination: u64,
        source: u64,
        size: u64,
    ) -> Result<Self, Refused> {
        let destination = span(front, engine, destination, size, true)?;
        let source = span(front, engine, source, size, false)?;
        if (destination.host as u64).abs_diff(source.host as u64) < size {
            front.report("cannot copy: the source and the destination overlap");
            return Err(Refused(None));
        }
        Ok(Self {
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
        front: &impl FrontEnd,
        engine: &Agent,
        destination: u64,
        source: u64,
        shape: Rectangle,
    ) -> Result<Self, Refused> {
        let extent = |strides: Strides| {
            strides
                .offset(shape.rows - 1, shape.layers - 1)
                .saturating_add(shape.width)
        };
        Ok(Self {
            destination: span(front, engine, destination, extent(shape.destination), true)?,
            source: span(front, engine, source, extent(shape.source), false)?,
            size: shape.width as usize,
            rectangle: Some(Box::new(shape)),
        })
    }

    /// Those by which a kernel reaches one end of a linear copy.
    fn addresses(&self, end: Span) -> Range<u64> {
        let shift = end.mapping.map_or(0, |mapping| {
            mapping.start().wrapping_sub(mapping.host() as u64)
        });
        let start = (end.host as u64).wrapping_add(shift);
        start..start + self.size as u64
    }

    /// Keeps both ends from being released.
    pub fn lease(&self) -> Vec<Lease> {
        let ends = [self.destination, self.source].into_iter();
        ends.filter_map(|span| Some(span.mapping?.lease()))
            .collect()
    }

    #[inline(always)]
    pub fn run(&self, front: &impl FrontEnd) {
        let rows = match &self.rectangle {
            Some(shape) => copy_rows(self.destination, self.source, shape),
            None => {
                // SAFETY: the spans are this long. Mappings in use stay valid, and whoever made the
                // copy vouched for other memory.
                let copy = || unsafe { self.destination.copy_from(self.source, self.size) };
                match &front.machine().checks {
                    Some(checks) => checks.tracker.during_copy(
                        self.addresses(self.source),
                        self.addresses(self.destination),
                        copy,
                    ),
                    None => copy(),
                }
                1
            }
        };
        front.count(Counter::Copies, 1);
        front.count(Counter::CopiedBytes, rows * self.size as u64);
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
            unsafe { to.copy_from(from, shape.width as usize) };
        }
    }
    shape.layers * shape.rows
}

#[cold]
fn refuse(front: &impl FrontEnd, engine: &Agent, address: u64, size: u64, writes: bool) -> Refused {
    let denial = Denial::find(front, engine, address);
    let role = if writes { "destination" } else { "source" };
    front.report(format_args!(
        "{}: {engine} cannot copy {size} bytes whose {role} is {}",
        denial.title(),
        denial.explanation
    ));
    Refused(Some(denial.fault(address)))
}
