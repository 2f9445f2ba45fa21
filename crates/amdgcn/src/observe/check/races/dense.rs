//! Records an access by a row of lanes to a row of cells, four cells at a time.

use std::arch::x86_64::*;

use super::history::Cell;
use super::stamp::{Horizon, Stamp, THREAD_BITS, WORKITEM_SHIFT};
use crate::machine::has_avx2;
use crate::machine::memory::host;

/// Records up to `count` cells, of which each lane has 1, 2 or 4. `first` is the first lane's stamp.
/// Stops before four that need a closer look, and returns how many it has done.
#[inline(always)]
pub fn record(
    cell: Cell,
    count: usize,
    cells_per_lane: usize,
    first: Stamp,
    horizon: &Horizon,
) -> usize {
    match has_avx2() && cells_per_lane.is_power_of_two() && cells_per_lane <= 4 {
        // SAFETY: the processor has AVX2.
        true => unsafe { with_avx2(cell, count, cells_per_lane.ilog2(), first, horizon) },
        false => 0,
    }
}

#[target_feature(enable = "avx2")]
fn with_avx2(cell: Cell, count: usize, lane_shift: u32, first: Stamp, horizon: &Horizon) -> usize {
    let all = |bits: u64| _mm256_set1_epi64x(bits as i64);
    let after = |cells: u64| (cells >> lane_shift << WORKITEM_SHIFT) as i64;
    let mut own = _mm256_add_epi64(
        all(first.0),
        _mm256_setr_epi64x(0, after(1), after(2), after(3)),
    );
    let (floor, own_start, own_end) = (
        all(horizon.floor),
        all(horizon.own_start),
        all(horizon.own_end),
    );
    // As `Horizon::hides`.
    let is_hidden = |earlier, own| {
        let is_before_barrier = _mm256_andnot_si256(
            _mm256_cmpgt_epi64(own_start, earlier),
            _mm256_cmpgt_epi64(own_end, earlier),
        );
        let other_thread = _mm256_and_si256(_mm256_xor_si256(earlier, own), all(THREAD_BITS));
        let is_own = _mm256_cmpeq_epi64(other_thread, _mm256_setzero_si256());
        _mm256_or_si256(
            _mm256_or_si256(_mm256_cmpgt_epi64(floor, earlier), is_before_barrier),
            is_own,
        )
    };
    let ([writes, reads], is_read) = (cell.stamps(count), first.kind().is_read());
    let mut done = 0;
    while done + 4 <= count {
        let [write, read] = [writes, reads].map(|stamps| stamps.wrapping_add(done).cast::<u8>());
        // SAFETY: `stamps` has made sure of room for `count` cells, and these four are among them.
        unsafe {
            let (last_read, mut is_clear) =
                (host::load_256(read), is_hidden(host::load_256(write), own));
            if !is_read {
                is_clear = _mm256_and_si256(is_clear, is_hidden(last_read, own));
            }
            if _mm256_movemask_epi8(is_clear) != -1 {
                break;
            }
            match is_read {
                true if !cell.keeps_reads() => {}
                true => host::store_256(
                    read,
                    _mm256_blendv_epi8(last_read, own, is_hidden(last_read, own)),
                ),
                false => host::store_256(write, own),
            }
        }
        own = _mm256_add_epi64(own, _mm256_set1_epi64x(after(4)));
        done += 4;
    }
    done
}
