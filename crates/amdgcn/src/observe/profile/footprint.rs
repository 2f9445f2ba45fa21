//! What the addresses of one access by a wave ask of memory.

use crate::machine::{Bits, MAX_LANES};

const BANKS: usize = 32;
const BANK_BYTES: u64 = 4;

/// The addresses of an access, by lane.
pub struct Footprint {
    pub addresses: [u64; MAX_LANES],
    pub lanes: u64,
    /// In each lane.
    pub size: u64,
}

impl Footprint {
    /// The addresses of some lanes, in ascending order.
    pub fn sort_into(&self, lanes: u64, sorted: &mut Vec<u64>) {
        sorted.clear();
        sorted.extend(Bits(self.lanes & lanes).map(|lane| self.addresses[lane]));
        sorted.sort_unstable();
    }

    /// How many bytes, and how many aligned segments, the `sorted` addresses touch.
    pub fn bytes_and_segments(&self, sorted: &[u64], segment_bytes: u64) -> (u64, u64) {
        let count = |unit: u64| {
            self.units(sorted, unit)
                .map(|run| run.end - run.start)
                .sum()
        };
        (count(1), count(segment_bytes))
    }

    /// The numbers of the aligned units that are touched, each once. `unit` is a power of two.
    fn units(&self, sorted: &[u64], unit: u64) -> impl Iterator<Item = std::ops::Range<u64>> {
        let (shift, last_byte, mut next) = (unit.trailing_zeros(), self.size - 1, 0);
        sorted.iter().map(move |&address| {
            let first = (address >> shift).max(next);
            next = (address.saturating_add(last_byte) >> shift).saturating_add(1);
            first..next
        })
    }

    /// The passes over LDS's banks that the access takes, and would take without conflicts. A pass
    /// serves the neighbouring lanes that would fill the banks, and one dword of each bank.
    pub fn lds_passes(&self, sorted: &mut Vec<u64>) -> (u64, u64) {
        let width = BANKS / self.size.div_ceil(BANK_BYTES).next_power_of_two() as usize;
        let (mut passes, mut fewest) = (0, 0);
        for first in (0..MAX_LANES).step_by(width) {
            self.sort_into(((1 << width) - 1) << first, sorted);
            let mut dwords_in_bank = [0; BANKS];
            for dword in self.units(sorted, BANK_BYTES).flatten() {
                dwords_in_bank[dword as usize % BANKS] += 1;
            }
            passes += dwords_in_bank.into_iter().max().unwrap_or(0);
            fewest += u64::from(!sorted.is_empty());
        }
        (passes, fewest)
    }

    /// The distance from one active lane's address to the next's, if it is mostly the same.
    pub fn stride(&self) -> Option<i64> {
        let mut distances: Vec<_> = (Bits(self.lanes).zip(Bits(self.lanes).skip(1)))
            .map(|(lane, next)| self.addresses[next].wrapping_sub(self.addresses[lane]) as i64)
            .collect();
        distances.sort_unstable();
        let median = *distances.get(distances.len() / 2)?;
        let same = distances.iter().filter(|&&distance| distance == median);
        (4 * same.count() >= 3 * distances.len()).then_some(median)
    }
}

/// How many of the `sorted` addresses repeat an earlier one, or are among the sorted `others`.
pub fn collisions(sorted: &[u64], others: &[u64]) -> u64 {
    let runs = sorted.chunk_by(|a, b| a == b);
    runs.map(|run| run.len() as u64 - u64::from(others.binary_search(&run[0]).is_err()))
        .sum()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn strided(first: u64, stride: u64, size: u64) -> Footprint {
        Footprint {
            addresses: std::array::from_fn(|lane| first + stride * lane as u64),
            lanes: u64::MAX,
            size,
        }
    }

    #[test]
    fn bytes_and_segments_agree_with_a_set_of_every_byte() {
        let (mut random, mut sorted) = (fastrand::Rng::with_seed(1), Vec::new());
        for _ in 0..500 {
            let spread = 1 << random.u32(..14);
            let footprint = Footprint {
                addresses: std::array::from_fn(|_| random.u64(..spread)),
                lanes: random.u64(..) & random.u64(..),
                size: [1, 2, 4, 8, 12, 16][random.usize(..6)],
            };
            let bytes: BTreeSet<_> = Bits(footprint.lanes)
                .map(|lane| footprint.addresses[lane])
                .flat_map(|address| address..address + footprint.size)
                .collect();
            let segments: BTreeSet<_> = bytes.iter().map(|byte| byte / 64).collect();
            footprint.sort_into(u64::MAX, &mut sorted);
            assert_eq!(
                footprint.bytes_and_segments(&sorted, 64),
                (bytes.len() as u64, segments.len() as u64)
            );
        }
    }

    #[test]
    fn lanes_conflict_on_different_dwords_of_a_bank() {
        for (stride, size, expected) in [
            (4, 4, (2, 2)),
            (0, 4, (2, 2)),
            (1, 1, (2, 2)),
            (8, 4, (4, 2)),
            (128, 4, (64, 2)),
            (132, 4, (2, 2)),
            (8, 8, (4, 4)),
            (256, 8, (64, 4)),
            (264, 8, (4, 4)),
            (12, 12, (8, 8)),
            (16, 16, (8, 8)),
        ] {
            let passes = strided(256, stride, size).lds_passes(&mut Vec::new());
            assert_eq!(passes, expected, "{size} bytes, {stride} apart");
        }
    }

    #[test]
    fn a_stride_survives_the_end_of_a_row() {
        let mut footprint = strided(0, 4096, 8);
        footprint.addresses[40..]
            .iter_mut()
            .for_each(|a| *a -= 9999);
        assert_eq!(footprint.stride(), Some(4096));
        footprint.addresses = std::array::from_fn(|lane| (lane * lane) as u64);
        assert_eq!(footprint.stride(), None);
    }

    #[test]
    fn the_first_on_an_address_collides_only_with_another_wave() {
        assert_eq!(collisions(&[4, 4, 4, 8], &[]), 2);
        assert_eq!(collisions(&[4, 4, 4, 8], &[0, 8]), 3);
    }
}
