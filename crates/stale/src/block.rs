//! Memory in aligned blocks of 64 bytes. A set of a block's bytes is a word with a bit for each.

use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8};
use std::ops::Range;

pub const BLOCK: usize = 64;

pub type Bytes = [u8; BLOCK];

/// The address of each block that a range touches, and its bytes that lie in the range.
pub fn covering(range: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    let end = if range.is_empty() { 0 } else { range.end };
    (range.start / BLOCK * BLOCK..end)
        .step_by(BLOCK)
        .map(move |block| {
            let before = range.start.saturating_sub(block);
            let after = (block + BLOCK).saturating_sub(end);
            (block, u64::MAX << before & u64::MAX >> after)
        })
}

/// The position of each byte in a set.
pub fn each(mut bytes: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (bytes != 0).then(|| bytes.trailing_zeros() as usize);
        bytes &= bytes.wrapping_sub(1);
        position
    })
}

/// The address of the first byte in a set.
pub fn first(block: usize, bytes: u64) -> Option<usize> {
    each(bytes).next().map(|position| block + position)
}

#[inline]
pub fn equal(a: &Bytes, b: &Bytes) -> u64 {
    (0..BLOCK).step_by(16).fold(0, |bytes, at| {
        // SAFETY: each has 16 bytes there, and every x86-64 processor has SSE2.
        let part = unsafe {
            let [a, b] = [a, b].map(|side| _mm_loadu_si128(side.as_ptr().add(at).cast()));
            _mm_movemask_epi8(_mm_cmpeq_epi8(a, b))
        };
        bytes | (part as u64) << at
    })
}

#[inline]
pub fn holding(block: &Bytes, value: u8) -> u64 {
    equal(block, &[value; BLOCK])
}

#[inline]
pub fn copy(to: &mut Bytes, from: &Bytes, bytes: u64) {
    match bytes {
        u64::MAX => *to = *from,
        _ => each(bytes).for_each(|position| to[position] = from[position]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn covers_a_range_to_its_edges() {
        let all = |range| covering(range).collect::<Vec<_>>();
        assert_eq!(all(65..67), [(64, 0b110)]);
        assert_eq!(all(63..129), [(0, 1 << 63), (64, u64::MAX), (128, 1)]);
        assert_eq!(all(70..70), []);
    }

    #[test]
    fn finds_bytes_by_value() {
        let mut block = [0; BLOCK];
        copy(&mut block, &[7; BLOCK], 1 << 63 | 1 << 17 | 1);
        assert_eq!(each(holding(&block, 7)).collect::<Vec<_>>(), [0, 17, 63]);
    }
}
