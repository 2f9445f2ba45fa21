//! Moves a block of adjacent 8- or 16-byte values between memory and the rows of their dwords.
//!
//! Left to itself, the compiler moves them a dword at a time.

use std::arch::x86_64::{
    __m128, _mm_loadu_ps, _mm_setzero_ps, _mm_shuffle_ps, _mm_storeu_ps, _mm_unpackhi_ps,
    _mm_unpacklo_ps,
};

use crate::gang::{BLOCK, Row};

pub const fn suits(bytes: usize) -> bool {
    bytes == 8 || bytes == 16
}

/// Interleaves the first half of the dwords with the second. Once transposes 2 by 4, and twice 4 by 4.
#[inline]
#[target_feature(enable = "sse")]
fn interleave<const N: usize>(vectors: [__m128; N]) -> [__m128; N] {
    let mut result = vectors;
    for pair in 0..N / 2 {
        result[2 * pair] = _mm_unpacklo_ps(vectors[pair], vectors[pair + N / 2]);
        result[2 * pair + 1] = _mm_unpackhi_ps(vectors[pair], vectors[pair + N / 2]);
    }
    result
}

/// # Safety
///
/// `host` is valid for reading a block of values of `N` dwords.
#[inline]
#[target_feature(enable = "sse")]
pub unsafe fn load<const N: usize>(host: *const u8, rows: &mut [Row; N], block: usize) {
    for quad in 0..BLOCK / 4 {
        let mut vectors = [_mm_setzero_ps(); N];
        for (index, vector) in vectors.iter_mut().enumerate() {
            // SAFETY: the caller's promise.
            *vector = unsafe { _mm_loadu_ps(host.add(16 * (N * quad + index)).cast()) };
        }
        if let [a, b] = &mut vectors[..] {
            (*a, *b) = (
                _mm_shuffle_ps::<0x88>(*a, *b),
                _mm_shuffle_ps::<0xdd>(*a, *b),
            );
        } else {
            vectors = interleave(interleave(vectors));
        }
        for (row, vector) in rows.iter_mut().zip(vectors) {
            // SAFETY: the slice has four dwords.
            unsafe {
                _mm_storeu_ps(
                    row.block_mut(block)[4 * quad..][..4].as_mut_ptr().cast(),
                    vector,
                )
            };
        }
    }
}

/// # Safety
///
/// `host` is valid for writing a block of values of `N` dwords.
#[inline]
#[target_feature(enable = "sse")]
pub unsafe fn store<const N: usize>(host: *mut u8, rows: &[Row; N], block: usize) {
    for quad in 0..BLOCK / 4 {
        let mut vectors = [_mm_setzero_ps(); N];
        for (vector, row) in vectors.iter_mut().zip(rows) {
            // SAFETY: the slice has four dwords.
            *vector = unsafe { _mm_loadu_ps(row.block(block)[4 * quad..][..4].as_ptr().cast()) };
        }
        for _ in 0..N / 2 {
            vectors = interleave(vectors);
        }
        for (index, vector) in vectors.into_iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe { _mm_storeu_ps(host.add(16 * (N * quad + index)).cast(), vector) };
        }
    }
}
