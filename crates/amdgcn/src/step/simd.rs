//! The host's vector instructions, behind one interface, so that the interpreter is written once for all widths.
//!
//! A *chunk* is as many lanes of a row as one vector holds. It is named by its first lane.

use std::arch::asm;
use std::arch::x86_64::*;
use std::convert::identity;
use std::mem::transmute;

use crate::machine::memory::host;
use crate::machine::{MAX_LANES, Reg, Row, Vectors, Wave};

pub type WideRow = [u64; MAX_LANES];

/// A value is proof that the processor has the instructions. Masks have a bit for each lane of a chunk, and
/// their other bits are ignored.
pub trait Simd: Copy {
    const LANES: usize;
    /// The mask of a whole chunk.
    const ALL: u64 = (1 << Self::LANES) - 1;

    type Vector: Copy;
    type Dwords: Copy + AsRef<[u32]> + AsMut<[u32]>;
    type Quadwords: Copy + AsRef<[u64]> + AsMut<[u64]>;

    /// Runs a closure, which must be `#[inline(always)]`, in a function that may use the instructions.
    fn enable<R>(self, work: impl FnOnce() -> R) -> R;

    fn dwords(self, vector: Self::Vector) -> Self::Dwords;
    fn of_dwords(self, dwords: Self::Dwords) -> Self::Vector;
    fn quadwords(self, vector: Self::Vector) -> Self::Quadwords;
    fn of_quadwords(self, quadwords: Self::Quadwords) -> Self::Vector;

    /// The quadwords of a chunk's lanes, in their order.
    fn read_wide(self, row: &WideRow, chunk: usize) -> [Self::Vector; 2];
    fn write_wide(self, row: &mut WideRow, chunk: usize, vectors: [Self::Vector; 2]);
    fn read(self, row: &Row, chunk: usize) -> Self::Vector;
    fn write_all(self, row: &mut Row, chunk: usize, vector: Self::Vector);

    /// Hides where a vector came from, since the Rust compiler would follow a shuffle's lanes into narrower code.
    fn opaque(self, vector: Self::Vector) -> Self::Vector;
    fn splat(self, value: u32) -> Self::Vector;
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn and(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn shift_right(self, vector: Self::Vector, amount: u32) -> Self::Vector;
    fn xor(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn equal(self, a: Self::Vector, b: Self::Vector) -> u64;
    /// Unsigned.
    fn at_most(self, a: Self::Vector, b: Self::Vector) -> u64;
    fn signs(self, vector: Self::Vector) -> u64;
    /// All ones in the lanes of the mask.
    fn spread(self, mask: u64) -> Self::Vector;
    fn select(self, mask: u64, set: Self::Vector, clear: Self::Vector) -> Self::Vector;
    /// Joins low and high dwords into quadwords, in whatever order is quickest.
    fn join(self, halves: [Self::Vector; 2]) -> [Self::Vector; 2];
    /// Undoes [`join`](Self::join).
    fn split(self, quadwords: [Self::Vector; 2]) -> [Self::Vector; 2];
    /// Takes dwords from each vector in turn.
    fn zip(self, vectors: [Self::Vector; 2]) -> [Self::Vector; 2];
    /// Undoes [`zip`](Self::zip).
    fn unzip(self, vectors: [Self::Vector; 2]) -> [Self::Vector; 2];
    /// Makes dwords of the first values of 1 or 2 bytes, with zeros.
    fn widen(self, vector: Self::Vector, bytes: usize) -> Self::Vector;
    /// Packs the low 1 or 2 bytes of each dword. The rest is undefined.
    fn narrow(self, vector: Self::Vector, bytes: usize) -> Self::Vector;
    /// The lanes of a row that the low six bits of `indices` name.
    fn pick(self, row: &Row, indices: Self::Vector) -> Self::Vector;

    /// Reads a whole vector from device memory, or a half or a quarter. The rest is undefined.
    ///
    /// # Safety
    ///
    /// `at` is readable for that many.
    unsafe fn load(self, at: *const u8, bytes: usize) -> Self::Vector;

    /// # Safety
    ///
    /// As for [`load`](Self::load), and writable.
    unsafe fn store(self, at: *mut u8, bytes: usize, vector: Self::Vector);

    #[inline(always)]
    fn tabulate(self, value: impl Fn(usize) -> u32) -> Self::Vector {
        let mut dwords = self.dwords(self.splat(0));
        for lane in 0..Self::LANES {
            dwords.as_mut()[lane] = value(lane);
        }
        self.of_dwords(dwords)
    }

    /// A chunk of a register of either kind.
    #[inline(always)]
    fn register(self, wave: &Wave, reg: Reg, chunk: usize) -> Self::Vector {
        match reg.is_vector() {
            true => self.read(&wave.rows[reg.index()], chunk),
            false => self.splat(wave.scalar(reg)),
        }
    }

    /// Writes the lanes of the mask.
    #[inline(always)]
    fn write(self, row: &mut Row, chunk: usize, mask: u64, mut vector: Self::Vector) {
        // Without mask registers, a blend costs more than a branch.
        if Self::LANES > 8 || mask & Self::ALL != Self::ALL {
            vector = self.select(mask, vector, self.read(row, chunk));
        }
        self.write_all(row, chunk, vector);
    }

    /// The chunks that have any of these lanes, each with its mask.
    #[inline(always)]
    fn chunks(self, lanes: u64) -> Chunks<Self> {
        Chunks(lanes, self)
    }
}

pub struct Chunks<S>(u64, S);

impl<S: Simd> Iterator for Chunks<S> {
    type Item = (usize, u64);

    #[inline(always)]
    fn next(&mut self) -> Option<(usize, u64)> {
        let lane = std::num::NonZero::new(self.0)?.trailing_zeros() as usize;
        let chunk = lane & (MAX_LANES - S::LANES);
        let mask = self.0 >> chunk & S::ALL;
        self.0 &= !S::ALL << chunk;
        Some((chunk, mask))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Avx2(());

#[derive(Clone, Copy, Debug)]
pub struct Avx512(());

/// The vector unit that runs a step.
#[derive(Clone, Copy, Debug)]
pub enum Unit {
    /// None: the lanes go one by one.
    Absent,
    Avx2(Avx2),
    Avx512(Avx512),
}

impl Unit {
    #[inline(always)]
    pub fn of_host() -> Self {
        Vectors::of_host().map_or(Self::Absent, Self::of)
    }

    #[cfg(test)]
    pub fn supported() -> impl Iterator<Item = Self> {
        Vectors::supported().map(Self::of)
    }

    #[inline(always)]
    fn of(supported: Vectors) -> Self {
        match supported {
            Vectors::Avx2 => Self::Avx2(Avx2(())),
            Vectors::Avx512 => Self::Avx512(Avx512(())),
        }
    }
}

/// Evaluates an expression with a [`Unit`]'s [`Simd`], or else the one after `else`.
macro_rules! with_simd {
    ($unit:expr, |$simd:ident| $work:expr, else $otherwise:expr) => {
        match $unit {
            Unit::Avx512($simd) => $simd.enable(
                #[inline(always)]
                || $work,
            ),
            Unit::Avx2($simd) => $simd.enable(
                #[inline(always)]
                || $work,
            ),
            Unit::Absent => $otherwise,
        }
    };
}
pub(crate) use with_simd;

macro_rules! simd {
    (
        $name:ident, $vector:ty, $class:ident, $lanes:literal, $features:literal;
        $(fn $method:ident($($argument:ident: $ty:ty),*) -> $result:ty $body:block)*
        unsafe: $($bytes:literal => $load:ident $widen:ident, $store:ident $narrow:ident;)*
    ) => {
        impl $name {
            #[inline]
            #[target_feature(enable = $features)]
            pub fn new() -> Self {
                Self(())
            }
        }

        impl Simd for $name {
            const LANES: usize = $lanes;

            type Vector = $vector;
            type Dwords = [u32; $lanes];
            type Quadwords = [u64; $lanes / 2];

            #[inline(always)]
            fn enable<R>(self, work: impl FnOnce() -> R) -> R {
                #[target_feature(enable = $features)]
                fn enabled<R>(work: impl FnOnce() -> R) -> R {
                    work()
                }
                // SAFETY: `self` is proof of the features.
                unsafe { enabled(work) }
            }

            simd!(@casts dwords: $vector => Self::Dwords, of_dwords: Self::Dwords => $vector,
                quadwords: $vector => Self::Quadwords, of_quadwords: Self::Quadwords => $vector);

            #[inline(always)]
            fn opaque(self, vector: $vector) -> $vector {
                #[inline]
                #[target_feature(enable = $features)]
                fn opaque(mut vector: $vector) -> $vector {
                    // SAFETY: there is no instruction.
                    unsafe { asm!("/* {} */", inout($class) vector, options(pure, nomem, nostack, preserves_flags)) };
                    vector
                }
                // SAFETY: `self` is proof of the features.
                unsafe { opaque(vector) }
            }

            #[inline(always)]
            fn read_wide(self, row: &WideRow, chunk: usize) -> [$vector; 2] {
                let (halves, first) = (row.as_chunks().0, chunk % MAX_LANES / $lanes * 2);
                [self.of_quadwords(halves[first]), self.of_quadwords(halves[first + 1])]
            }

            #[inline(always)]
            fn write_wide(self, row: &mut WideRow, chunk: usize, [a, b]: [$vector; 2]) {
                let (halves, first) = (row.as_chunks_mut().0, chunk % MAX_LANES / $lanes * 2);
                (halves[first], halves[first + 1]) = (self.quadwords(a), self.quadwords(b));
            }

            #[inline(always)]
            fn read(self, row: &Row, chunk: usize) -> $vector {
                self.of_dwords(row.as_chunks().0[chunk % MAX_LANES / $lanes])
            }

            #[inline(always)]
            fn write_all(self, row: &mut Row, chunk: usize, vector: $vector) {
                row.as_chunks_mut().0[chunk % MAX_LANES / $lanes] = self.dwords(vector);
            }

            $(#[inline(always)]
            fn $method(self, $($argument: $ty),*) -> $result {
                // SAFETY: `self` is proof of the features, and no instruction reads outside its operands.
                unsafe { $body }
            })*

            #[inline(always)]
            unsafe fn load(self, at: *const u8, bytes: usize) -> $vector {
                // SAFETY: `self` is proof of the features, and the caller vouches for the bytes.
                unsafe {
                    match bytes {
                        $($bytes => $widen(host::$load(at)),)*
                        _ => unreachable!("no vector has {bytes} bytes"),
                    }
                }
            }

            #[inline(always)]
            unsafe fn store(self, at: *mut u8, bytes: usize, vector: $vector) {
                // SAFETY: as for `load`.
                unsafe {
                    match bytes {
                        $($bytes => host::$store(at, $narrow(vector)),)*
                        _ => unreachable!("no vector has {bytes} bytes"),
                    }
                }
            }
        }
    };
    (@casts $($method:ident: $from:ty => $to:ty),*) => {
        $(#[inline(always)]
        fn $method(self, value: $from) -> $to {
            // SAFETY: the two have one size, and any bytes are valid in either.
            unsafe { transmute::<$from, $to>(value) }
        })*
    };
}

simd! {
    Avx2, __m256i, ymm_reg, 8, "avx2,fma,bmi1,bmi2,lzcnt,popcnt";

    fn splat(value: u32) -> __m256i { _mm256_set1_epi32(value as i32) }
    fn add(a: __m256i, b: __m256i) -> __m256i { _mm256_add_epi32(a, b) }
    fn and(a: __m256i, b: __m256i) -> __m256i { _mm256_and_si256(a, b) }
    fn shift_right(vector: __m256i, amount: u32) -> __m256i {
        _mm256_srlv_epi32(vector, _mm256_set1_epi32(amount as i32))
    }
    fn xor(a: __m256i, b: __m256i) -> __m256i { _mm256_xor_si256(a, b) }
    fn equal(a: __m256i, b: __m256i) -> u64 { Avx2(()).signs(_mm256_cmpeq_epi32(a, b)) }
    fn at_most(a: __m256i, b: __m256i) -> u64 { Avx2(()).equal(_mm256_min_epu32(a, b), a) }
    fn signs(vector: __m256i) -> u64 { _mm256_movemask_ps(_mm256_castsi256_ps(vector)) as u64 }
    fn spread(mask: u64) -> __m256i {
        let bits = _mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128);
        _mm256_cmpeq_epi32(_mm256_and_si256(_mm256_set1_epi32(mask as i32), bits), bits)
    }
    fn select(mask: u64, set: __m256i, clear: __m256i) -> __m256i {
        _mm256_blendv_epi8(clear, set, Avx2(()).spread(mask))
    }
    fn join(halves: [__m256i; 2]) -> [__m256i; 2] {
        let [low, high] = halves;
        [_mm256_unpacklo_epi32(low, high), _mm256_unpackhi_epi32(low, high)]
    }
    fn split(quadwords: [__m256i; 2]) -> [__m256i; 2] {
        let (a, b) = (_mm256_castsi256_ps(quadwords[0]), _mm256_castsi256_ps(quadwords[1]));
        let (low, high) = (_mm256_shuffle_ps::<0x88>(a, b), _mm256_shuffle_ps::<0xdd>(a, b));
        [_mm256_castps_si256(low), _mm256_castps_si256(high)]
    }
    fn zip(vectors: [__m256i; 2]) -> [__m256i; 2] {
        let [a, b] = Avx2(()).join(vectors);
        [_mm256_permute2x128_si256::<0x20>(a, b), _mm256_permute2x128_si256::<0x31>(a, b)]
    }
    fn unzip(vectors: [__m256i; 2]) -> [__m256i; 2] {
        let [even, odd] = Avx2(()).split(vectors);
        [_mm256_permute4x64_epi64::<0xd8>(even), _mm256_permute4x64_epi64::<0xd8>(odd)]
    }
    fn widen(vector: __m256i, bytes: usize) -> __m256i {
        match bytes {
            1 => _mm256_cvtepu8_epi32(_mm256_castsi256_si128(vector)),
            _ => _mm256_cvtepu16_epi32(_mm256_castsi256_si128(vector)),
        }
    }
    fn narrow(vector: __m256i, bytes: usize) -> __m256i {
        let kept = _mm256_and_si256(vector, _mm256_set1_epi32((1 << (8 * bytes)) - 1));
        let words = _mm256_permute4x64_epi64::<0xd8>(_mm256_packus_epi32(kept, kept));
        if bytes == 1 { _mm256_packus_epi16(words, words) } else { words }
    }
    fn pick(row: &Row, indices: __m256i) -> __m256i {
        let indices = _mm256_and_si256(indices, _mm256_set1_epi32(MAX_LANES as i32 - 1));
        _mm256_i32gather_epi32::<4>(row.as_ptr().cast(), indices)
    }

    unsafe:
    8 => load_64 _mm256_castsi128_si256, store_64 _mm256_castsi256_si128;
    16 => load_128 _mm256_castsi128_si256, store_128 _mm256_castsi256_si128;
    32 => load_256 identity, store_256 identity;
}

simd! {
    Avx512, __m512i, zmm_reg, 16, "avx512f,avx512bw,avx512cd,avx512dq,avx512vl,bmi1,bmi2,lzcnt,popcnt";

    fn splat(value: u32) -> __m512i { _mm512_set1_epi32(value as i32) }
    fn add(a: __m512i, b: __m512i) -> __m512i { _mm512_add_epi32(a, b) }
    fn and(a: __m512i, b: __m512i) -> __m512i { _mm512_and_si512(a, b) }
    fn shift_right(vector: __m512i, amount: u32) -> __m512i {
        _mm512_srlv_epi32(vector, _mm512_set1_epi32(amount as i32))
    }
    fn xor(a: __m512i, b: __m512i) -> __m512i { _mm512_xor_si512(a, b) }
    fn equal(a: __m512i, b: __m512i) -> u64 { _mm512_cmpeq_epi32_mask(a, b).into() }
    fn at_most(a: __m512i, b: __m512i) -> u64 { _mm512_cmple_epu32_mask(a, b).into() }
    fn signs(vector: __m512i) -> u64 { _mm512_movepi32_mask(vector).into() }
    fn spread(mask: u64) -> __m512i { _mm512_movm_epi32(mask as u16) }
    fn select(mask: u64, set: __m512i, clear: __m512i) -> __m512i {
        _mm512_mask_blend_epi32(mask as u16, clear, set)
    }
    fn join(halves: [__m512i; 2]) -> [__m512i; 2] {
        let [low, high] = halves;
        [_mm512_unpacklo_epi32(low, high), _mm512_unpackhi_epi32(low, high)]
    }
    fn split(quadwords: [__m512i; 2]) -> [__m512i; 2] {
        let (a, b) = (_mm512_castsi512_ps(quadwords[0]), _mm512_castsi512_ps(quadwords[1]));
        let (low, high) = (_mm512_shuffle_ps::<0x88>(a, b), _mm512_shuffle_ps::<0xdd>(a, b));
        [_mm512_castps_si512(low), _mm512_castps_si512(high)]
    }
    fn zip(vectors: [__m512i; 2]) -> [__m512i; 2] {
        let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        let ([a, b], high) = (vectors, _mm512_add_epi32(low, _mm512_set1_epi32(8)));
        [_mm512_permutex2var_epi32(a, low, b), _mm512_permutex2var_epi32(a, high, b)]
    }
    fn unzip(vectors: [__m512i; 2]) -> [__m512i; 2] {
        let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
        let ([a, b], odd) = (vectors, _mm512_add_epi32(even, _mm512_set1_epi32(1)));
        [_mm512_permutex2var_epi32(a, even, b), _mm512_permutex2var_epi32(a, odd, b)]
    }
    fn widen(vector: __m512i, bytes: usize) -> __m512i {
        match bytes {
            1 => _mm512_cvtepu8_epi32(_mm512_castsi512_si128(vector)),
            _ => _mm512_cvtepu16_epi32(_mm512_castsi512_si256(vector)),
        }
    }
    fn narrow(vector: __m512i, bytes: usize) -> __m512i {
        match bytes {
            1 => _mm512_castsi128_si512(_mm512_cvtepi32_epi8(vector)),
            _ => _mm512_castsi256_si512(_mm512_cvtepi32_epi16(vector)),
        }
    }
    fn pick(row: &Row, indices: __m512i) -> __m512i {
        let [a, b, c, d] = transmute::<Row, [__m512i; 4]>(*row);
        _mm512_mask_blend_epi32(
            _mm512_test_epi32_mask(indices, _mm512_set1_epi32(32)),
            _mm512_permutex2var_epi32(a, indices, b),
            _mm512_permutex2var_epi32(c, indices, d),
        )
    }

    unsafe:
    16 => load_128 _mm512_castsi128_si512, store_128 _mm512_castsi512_si128;
    32 => load_256 _mm512_castsi256_si512, store_256 _mm512_castsi512_si256;
    64 => load_512 identity, store_512 identity;
}
