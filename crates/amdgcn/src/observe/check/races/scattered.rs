//! Records an access whose lanes are all in one window, but not in a row of whole cells.

use super::history::{CHUNK_BYTES, Cell, Chunk};
use super::stamp::{Horizon, Kind, Stamp};
use super::{Races, Touch, is_lds};
use crate::machine::{Bits, Fallible, MAX_LANES, Wave};

/// Fewer are not worth the preparation.
const FEWEST_LANES: u32 = 4;

impl Races {
    /// Records those of `lanes` that meet nothing to judge. Returns the others.
    #[inline(always)]
    pub(super) fn record_scattered(
        &mut self,
        touch: Touch,
        lanes: u64,
        wave: &Wave,
    ) -> Fallible<u64> {
        match touch.kind {
            _ if !touch.event.is_in_one_window || lanes.count_ones() < FEWEST_LANES => Ok(lanes),
            Kind::Atomic => Ok(lanes),
            Kind::Accumulate => self.each_cell(touch, lanes, wave, accumulate),
            kind if kind.is_read() => self.each_cell(touch, lanes, wave, read),
            _ => self.each_cell(touch, lanes, wave, store),
        }
    }

    /// `record` returns false if the cell needs a closer look.
    #[inline(never)]
    fn each_cell(
        &mut self,
        touch: Touch,
        mut lanes: u64,
        wave: &Wave,
        record: impl Fn(Cell, Stamp, &Horizon) -> bool + Copy,
    ) -> Fallible<u64> {
        let (addresses, size) = (touch.event.all_addresses(wave), u64::from(touch.event.size));
        let first = addresses[touch.event.first_lane()];
        let ((serial, horizon), mut others) = (self.view(first), 0);
        let stamp = Stamp::new(serial, self.clock.time, touch.site, touch.kind);
        self.has_global_stamps |= !is_lds(first);
        while let Some(lane) = Bits(lanes).next() {
            let start = addresses[lane] / CHUNK_BYTES * CHUNK_BYTES;
            let chunk = self.chunk(start)?;
            let shift = chunk.shift_for(start, touch.event.size);
            let run = Run {
                chunk,
                start,
                addresses: &addresses,
                stamp,
                first_workitem: wave.first_workitem as usize,
                horizon,
            };
            // The same call three times, so that the usual ones are compiled for one whole cell.
            let is_stuck = match (size, shift) {
                (8, 3) => run.record(8, 3, &mut lanes, record),
                (4, 2) => run.record(4, 2, &mut lanes, record),
                _ => run.record(size, shift, &mut lanes, record),
            };
            if is_stuck {
                // Later lanes must not replace the stamps that this one will be judged by.
                if touch.kind != Kind::Accumulate {
                    return Ok(lanes);
                }
                others |= lanes & lanes.wrapping_neg();
                lanes &= lanes - 1;
            }
        }
        Ok(others)
    }
}

/// The lanes that follow each other in one chunk.
struct Run<'a> {
    chunk: &'a Chunk,
    start: u64,
    addresses: &'a [u64; MAX_LANES],
    stamp: Stamp,
    first_workitem: usize,
    horizon: Horizon,
}

impl Run<'_> {
    /// Takes what it records out of `lanes`. Returns true if it stopped at one that needs a closer look.
    #[inline(always)]
    fn record(
        &self,
        size: u64,
        shift: u32,
        lanes: &mut u64,
        record: impl Fn(Cell, Stamp, &Horizon) -> bool,
    ) -> bool {
        let (piece, cells) = (size.min(1 << shift), (size >> shift).max(1));
        let bytes = if shift == 2 { (1 << piece) - 1 } else { 0 };
        for lane in Bits(*lanes) {
            let offset = self.addresses[lane].wrapping_sub(self.start);
            if offset >= CHUNK_BYTES {
                break;
            }
            if offset & (piece - 1) != 0 || offset + size > CHUNK_BYTES {
                return true;
            }
            let own = (self.stamp).by(self.first_workitem + lane, bytes << (offset % 4));
            for cell in 0..cells {
                let cell = self.chunk.cell(offset + (cell << shift), shift);
                if !record(cell, own, &self.horizon) {
                    return true;
                }
            }
            *lanes &= *lanes - 1;
        }
        false
    }
}

#[inline(always)]
fn is_no_rival(earlier: Stamp, own: Stamp, horizon: &Horizon) -> bool {
    horizon.hides(earlier, own) || !earlier.overlaps(own)
}

#[inline(always)]
fn read(cell: Cell, own: Stamp, horizon: &Horizon) -> bool {
    let [write, read] = cell.get();
    let is_clear = is_no_rival(write, own, horizon);
    if is_clear && horizon.hides(read, own) {
        cell.set(true, own);
    }
    is_clear
}

#[inline(always)]
fn store(cell: Cell, own: Stamp, horizon: &Horizon) -> bool {
    let is_clear =
        |earlier| is_no_rival(earlier, own, horizon) && !horizon.is_current_atomic(earlier);
    let [write, read] = cell.get();
    let is_clear = is_clear(write) && is_clear(read);
    if is_clear {
        cell.set(false, own);
    }
    is_clear
}

#[inline(always)]
fn accumulate(cell: Cell, own: Stamp, horizon: &Horizon) -> bool {
    let [write, read] = cell.get();
    horizon.is_current_atomic(write) && horizon.hides(read, own)
}
