//! Every access that Rust code makes to device memory and its shadow.
//!
//! Kernels may race, with accesses of any size and alignment. That is undefined for Rust's pointers,
//! and for its atomics too. So these are the processor's own instructions, as in compiled code: they
//! keep x86-64's total store order, and an aligned one never tears.

use std::arch::asm;
use std::arch::x86_64::{__m128i, __m256i, __m512i};

/// Reads 1, 2, 4 or 8 bytes, zero-extended.
///
/// # Safety
///
/// `host` is readable for that many.
#[inline(always)]
pub unsafe fn load(host: *const u8, bytes: usize) -> u64 {
    let value: u64;
    macro_rules! load {
        ($text:literal) => {
            // SAFETY: the instruction reads `bytes` bytes at `host`, which the caller vouches for.
            unsafe { asm!($text, lateout(reg) value, in(reg) host, options(nostack, preserves_flags)) }
        };
    }
    match bytes {
        1 => load!("movzx {0:e}, byte ptr [{1}]"),
        2 => load!("movzx {0:e}, word ptr [{1}]"),
        4 => load!("mov {0:e}, [{1}]"),
        _ => load!("mov {0}, [{1}]"),
    }
    value
}

/// Writes the low 1, 2, 4 or 8 bytes of `value`.
///
/// # Safety
///
/// `host` is writable for that many.
#[inline(always)]
pub unsafe fn store(host: *mut u8, bytes: usize, value: u64) {
    macro_rules! store {
        ($text:literal) => {
            // SAFETY: the instruction writes `bytes` bytes at `host`, which the caller vouches for.
            unsafe { asm!($text, in(reg) value, in(reg) host, options(nostack, preserves_flags)) }
        };
    }
    match bytes {
        1 => store!("mov [{1}], {0:l}"),
        2 => store!("mov [{1}], {0:x}"),
        4 => store!("mov [{1}], {0:e}"),
        _ => store!("mov [{1}], {0}"),
    }
}

macro_rules! vector_moves {
    ($($load:ident, $store:ident: $ty:ty, $class:ident, $feature:literal, $move:literal;)*) => {$(
        /// # Safety
        ///
        /// `host` is readable for as many bits as the name says.
        #[inline]
        #[target_feature(enable = $feature)]
        pub unsafe fn $load(host: *const u8) -> $ty {
            let value;
            // SAFETY: the instruction reads the bytes that the caller vouches for.
            unsafe {
                asm!(concat!($move, " {}, [{}]"), lateout($class) value, in(reg) host, options(nostack, preserves_flags))
            };
            value
        }

        /// # Safety
        ///
        /// `host` is writable for as many bits as the name says.
        #[inline]
        #[target_feature(enable = $feature)]
        pub unsafe fn $store(host: *mut u8, value: $ty) {
            // SAFETY: the instruction writes the bytes that the caller vouches for.
            unsafe {
                asm!(concat!($move, " [{}], {}"), in(reg) host, in($class) value, options(nostack, preserves_flags))
            };
        }
    )*};
}

vector_moves! {
    load_64, store_64: __m128i, xmm_reg, "avx", "vmovq";
    load_128, store_128: __m128i, xmm_reg, "avx", "vmovdqu";
    load_256, store_256: __m256i, ymm_reg, "avx", "vmovdqu";
    load_512, store_512: __m512i, zmm_reg, "avx512f", "vmovdqu32";
}

/// The offsets and sizes of the fewest loads or stores that cover `bytes` bytes.
#[inline(always)]
pub fn pieces(bytes: usize) -> impl Iterator<Item = (usize, usize)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let size = 1 << (bytes - offset).min(8).checked_ilog2()?;
        offset += size;
        Some((offset - size, size))
    })
}

/// Fills the first `bytes` bytes of `dwords`, and clears the rest.
///
/// # Safety
///
/// `host` is readable for that many.
pub unsafe fn load_dwords(host: *const u8, bytes: usize, dwords: &mut [u32]) {
    dwords.fill(0);
    for (offset, size) in pieces(bytes) {
        // SAFETY: the piece lies within the bytes that the caller vouches for.
        let value = unsafe { load(host.add(offset), size) } << (8 * (offset % 4));
        dwords[offset / 4] |= value as u32;
        if size == 8 {
            dwords[offset / 4 + 1] = (value >> 32) as u32;
        }
    }
}

/// Atomically replaces 4 or 8 bytes by `change` of them. Returns the old value and the new.
///
/// # Safety
///
/// `host` is aligned, and writable for that many.
#[inline(always)]
pub unsafe fn update(host: *mut u8, bytes: usize, change: impl Fn(u64) -> u64) -> (u64, u64) {
    // SAFETY: what the caller may write, it may read.
    let mut old = unsafe { load(host, bytes) };
    loop {
        let (new, mut found) = (change(old) & u64::MAX >> (64 - 8 * bytes), old);
        macro_rules! exchange {
            ($text:literal) => {
                // SAFETY: the instruction writes `bytes` bytes at `host`, which the caller vouches for.
                unsafe { asm!($text, in(reg) new, in(reg) host, inout("rax") found, options(nostack)) }
            };
        }
        match bytes {
            // A failed compare-and-swap, as in a spin, need not take the cache line.
            _ if new == old => {}
            4 => exchange!("lock cmpxchg [{1}], {0:e}"),
            _ => exchange!("lock cmpxchg [{1}], {0}"),
        }
        if std::mem::replace(&mut old, found) == found {
            return (old, new);
        }
    }
}

/// Atomically adds to 4 or 8 bytes. Returns the old value.
///
/// # Safety
///
/// As for [`update`].
#[inline(always)]
pub unsafe fn add(host: *mut u8, bytes: usize, mut value: u64) -> u64 {
    macro_rules! add {
        ($text:literal) => {
            // SAFETY: the instruction writes `bytes` bytes at `host`, which the caller vouches for.
            unsafe { asm!($text, inout(reg) value, in(reg) host, options(nostack)) }
        };
    }
    match bytes {
        4 => add!("lock xadd [{1}], {0:e}"),
        _ => add!("lock xadd [{1}], {0}"),
    }
    value
}
