//! Keeps the host's floating-point settings from reaching a kernel.
//!
//! A program linked with `-ffast-math` flushes denormals, and its threads pass that on to ours.

/// The MXCSR that masks all exceptions, rounds to nearest, and keeps denormals.
const DEFAULT: u32 = 0x1f80;

/// Gives the thread the default settings, and restores its own when dropped.
pub struct DefaultFloatMode(u32);

impl DefaultFloatMode {
    pub fn new() -> Self {
        Self(replace(DEFAULT))
    }
}

impl Drop for DefaultFloatMode {
    fn drop(&mut self) {
        replace(self.0);
    }
}

fn replace(mode: u32) -> u32 {
    let mut old = mode;
    // SAFETY: the mode is the one that Rust assumes, or the one that the thread had.
    unsafe {
        std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &raw const mode, options(nostack));
    }
    old
}
