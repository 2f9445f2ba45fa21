//! Records an access whose lanes are all in one window, but not in a row of whole cells.

use super::history::{CHUNK_BYTES, Cell};
use super::stamp::{Horizon, Kind, Stamp};
use super::{Races, Touch, is_lds};
use crate::machine::{Bits, Fallible, Wave};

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
        record: impl Fn(Cell, Stamp, &Horizon) -> bool,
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
            let (piece, cells) = (size.min(1 << shift), (size >> shift).max(1));
            let bytes = if shift == 2 { (1 << piece) - 1 } else { 0 };
            for lane in Bits(lanes) {
                let offset = addresses[lane].wrapping_sub(start);
                if offset >= CHUNK_BYTES {
                    break;
                }
                let own = stamp.by(wave.first_workitem as usize + lane, bytes << (offset % 4));
                let is_done = offset & (piece - 1) == 0
                    && offset + size <= CHUNK_BYTES
                    && (0..cells).all(|cell| {
                        record(chunk.cell(offset + (cell << shift), shift), own, &horizon)
                    });
                // Later lanes must not replace the stamps that this one will be judged by.
                if !is_done && touch.kind != Kind::Accumulate {
                    return Ok(lanes);
                }
                others |= u64::from(!is_done) << lane;
                lanes &= lanes - 1;
            }
        }
        Ok(others)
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
