//! Turns four lanes' values into four lanes of each register, and back.
//!
//! Left to itself, the compiler moves wide values a dword at a time.

use std::array::from_fn;

#[inline(always)]
pub fn to_rows<const N: usize>(lanes: [[u32; N]; 4]) -> [[u32; 4]; N] {
    #[cfg(target_arch = "x86_64")]
    if let Some(rows) = sse::transpose(&lanes, true) {
        return rows;
    }
    from_fn(|dword| from_fn(|lane| lanes[lane][dword]))
}

#[inline(always)]
pub fn to_lanes<const N: usize>(rows: [[u32; 4]; N]) -> [[u32; N]; 4] {
    #[cfg(target_arch = "x86_64")]
    if let Some(lanes) = sse::transpose(&rows, false) {
        return lanes;
    }
    from_fn(|lane| from_fn(|dword| rows[dword][lane]))
}

#[cfg(target_arch = "x86_64")]
mod sse {
    use std::arch::x86_64::{
        __m128, _mm_shuffle_ps, _mm_unpackhi_ps as high, _mm_unpacklo_ps as low,
    };
    use std::mem::transmute_copy;

    /// Handles 4 by 2 (if `to_rows`), 2 by 4 and 4 by 4.
    #[inline(always)]
    pub fn transpose<const A: usize, const B: usize>(
        matrix: &[[u32; A]; B],
        to_rows: bool,
    ) -> Option<[[u32; B]; A]> {
        // SAFETY: each cast is between plain arrays of one size, and every x86-64 has SSE.
        unsafe {
            if A * B == 8 {
                let [a, b]: [__m128; 2] = transmute_copy(matrix);
                let shuffled = [_mm_shuffle_ps::<0x88>(a, b), _mm_shuffle_ps::<0xdd>(a, b)];
                return Some(transmute_copy(&if to_rows {
                    shuffled
                } else {
                    [low(a, b), high(a, b)]
                }));
            }
            let interleave =
                |[a, b, c, d]: [__m128; 4]| [low(a, c), high(a, c), low(b, d), high(b, d)];
            (A * B == 16).then(|| transmute_copy(&interleave(interleave(transmute_copy(matrix)))))
        }
    }
}
