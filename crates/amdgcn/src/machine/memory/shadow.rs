//! The states of a byte of device memory, as its byte of shadow memory holds them.

/// The bit of a byte that may be used.
pub const VALID: u8 = 1;
/// The bit of a byte that a kernel stored.
pub const BY_KERNEL: u8 = 2;

pub const NEVER_WRITTEN: u8 = 0;
/// By a copy or a fill.
pub const COPIED: u8 = VALID;
/// A kernel copied it from memory that was never written.
pub const COPIED_INVALID: u8 = BY_KERNEL;
pub const WRITTEN: u8 = BY_KERNEL | VALID;
/// The host has changed its own copy since it sent this one.
pub const STALE: u8 = 4;

/// A state in each of the low 1 to 8 bytes.
pub(crate) const fn in_each_byte(state: u8, bytes: usize) -> u64 {
    (u64::MAX / 255 * state as u64) >> (64 - 8 * bytes)
}
