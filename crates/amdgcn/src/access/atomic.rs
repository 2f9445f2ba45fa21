//! Atomic operations, done with the host's own so that they hold between threads.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

/// Replaces a dword, or two if `wide`, by `change` of it. Returns the old value.
///
/// # Safety
///
/// `host` is aligned and writable.
#[inline(always)]
pub unsafe fn update(host: *mut u8, wide: bool, change: impl Fn(u64) -> u64) -> u64 {
    macro_rules! update {
        ($cell:ty, $ty:ty) => {{
            // A failed compare-and-swap, as in a spin, need not take the cache line.
            let changed = |old: $ty| Some(change(old.into()) as $ty).filter(|new| *new != old);
            // SAFETY: the caller's promise.
            let cell = unsafe { <$cell>::from_ptr(host.cast()) };
            cell.fetch_update(SeqCst, SeqCst, changed)
                .unwrap_or_else(|old| old)
                .into()
        }};
    }
    match wide {
        true => update!(AtomicU64, u64),
        false => update!(AtomicU32, u32),
    }
}

/// Returns the old value.
///
/// # Safety
///
/// As for [`update`].
#[inline(always)]
pub unsafe fn add(host: *mut u8, wide: bool, addend: u64) -> u64 {
    // SAFETY: the caller's promise.
    unsafe {
        match wide {
            true => AtomicU64::from_ptr(host.cast()).fetch_add(addend, SeqCst),
            false => AtomicU32::from_ptr(host.cast())
                .fetch_add(addend as u32, SeqCst)
                .into(),
        }
    }
}
