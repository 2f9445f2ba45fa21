//! The AVX2 instructions that move operands, behind a proof that the processor has them.

use std::arch::x86_64::*;

use crate::gang::{BLOCK, Gang, Mask, Shape, Slot};
use crate::step::Step;

/// The dwords in a vector.
pub const CHUNK: usize = 8;

#[inline(always)]
pub fn cast<From: Copy, To: Copy>(value: From) -> To {
    const { assert!(size_of::<From>() == 32 && size_of::<To>() == 32) };
    // SAFETY: casts are only between vectors and integer arrays, here of one size.
    unsafe { std::mem::transmute_copy(&value) }
}

/// Exists only where AVX2 does. Unlike functions with a target feature, its methods can be forced
/// inline.
#[derive(Clone, Copy)]
pub struct Avx2(());

macro_rules! methods {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $ty:ty),*) -> $result:ty $body:block)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name(self, $($argument: $ty),*) -> $result {
            // SAFETY: `self` shows that the processor has AVX2.
            unsafe { $body }
        }
    )*};
}

impl Avx2 {
    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn new() -> Self {
        Self(())
    }

    methods! {
        fn splat(value: u32) -> __m256i {
            _mm256_set1_epi32(value as i32)
        }

        fn xor(a: __m256i, b: __m256i) -> __m256i {
            _mm256_xor_si256(a, b)
        }

        /// `new` where `choice` is negative, else `old`.
        fn blend(old: __m256i, new: __m256i, choice: __m256i) -> __m256i {
            cast(_mm256_blendv_ps(cast(old), cast(new), cast(choice)))
        }

        /// Puts a chunk's bits of a block's mask in the signs of its lanes.
        fn expand(mask: u32, chunk: usize) -> __m256i {
            let shifts = _mm256_setr_epi32(7, 6, 5, 4, 3, 2, 1, 0);
            let staggered = _mm256_sllv_epi32(_mm256_set1_epi32(mask as i32), shifts);
            _mm256_sll_epi32(staggered, _mm_cvtsi32_si128((24 - CHUNK * chunk) as i32))
        }

        fn signs(lanes: __m256i) -> u32 {
            _mm256_movemask_ps(cast(lanes)) as u32
        }

        /// A load that the compiler cannot fuse with a blend and a store into a masked store, which
        /// is microcoded on AMD processors.
        fn load_for_blend(lanes: &[u32; CHUNK]) -> __m256i {
            let lanes = std::ptr::from_ref(lanes).cast::<__m256i>();
            assert!(lanes.is_aligned());
            lanes.read_volatile()
        }

        /// Makes quadwords of low and high dwords, in an order that only `split` undoes.
        fn join(halves: [__m256i; 2]) -> [__m256i; 2] {
            let [low, high] = halves;
            [_mm256_unpacklo_epi32(low, high), _mm256_unpackhi_epi32(low, high)]
        }

        fn split(quadwords: [__m256i; 2]) -> [__m256i; 2] {
            let (a, b) = (cast(quadwords[0]), cast(quadwords[1]));
            [cast(_mm256_shuffle_ps::<0x88>(a, b)), cast(_mm256_shuffle_ps::<0xdd>(a, b))]
        }
    }
}

/// Work that all operations share, compiled once.
macro_rules! shared {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $ty:ty),*) $(-> $result:ty)? $body:block)*) => {
        impl Avx2 {$(
            $(#[$doc])*
            #[inline(always)]
            pub fn $name(self, $($argument: $ty),*) $(-> $result)? {
                #[inline(never)]
                #[target_feature(enable = "avx2")]
                fn enabled($($argument: $ty),*) $(-> $result)? $body
                // SAFETY: `self` shows that the processor has AVX2.
                unsafe { enabled($($argument),*) }
            }
        )*}
    };
}

shared! {
    fn mask(gang: &Gang, slot: Slot) -> Mask {
        gang.mask(slot)
    }

    /// Stores the step's flags. If `once`, those of the first wave are those of all.
    fn write_mask(gang: &mut Gang, step: &Step, flags: &Mask, once: bool) {
        if !once {
            return step.write_mask(gang, *flags, gang.active.lanes);
        }
        for (half, slot) in step.mask_dst.into_iter().enumerate() {
            let bits = (flags.0[half] ^ step.immediate as u32) & gang.active.lanes.0[half];
            gang.shapes[slot.index()] = Shape::uniform(bits);
        }
    }

    /// Gives a row its shape back if all its lanes are equal, as the upper half of an address is.
    fn recognise_uniform(gang: &mut Gang, index: usize) {
        let row = &gang.rows[index];
        let (first, blocks) = (row.0[0], gang.lanes() / BLOCK);
        let differences = |block| row.block(block).iter().fold(0, |any, lane| any | lane ^ first);
        if row.0[gang.lanes() - 1] == first && (0..blocks).all(|block| differences(block) == 0) {
            gang.shapes[index] = Shape::uniform(first);
        }
    }
}
