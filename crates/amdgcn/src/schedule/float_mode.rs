//! Keeps the host's floating-point settings from reaching a kernel.
//!
//! A program linked with `-ffast-math` flushes denormals, and its threads pass that on to ours.

/// Gives the thread the default settings, and restores its own when dropped.
pub struct DefaultFloatMode(u32);

impl DefaultFloatMode {
    /// All exceptions masked, rounding to nearest, and denormals kept.
    #[cfg(target_arch = "x86_64")]
    const DEFAULT: u32 = 0x1f80;
    #[cfg(not(target_arch = "x86_64"))]
    const DEFAULT: u32 = 0;

    pub fn new() -> Self {
        Self(replace(Self::DEFAULT))
    }
}

impl Drop for DefaultFloatMode {
    fn drop(&mut self) {
        replace(self.0);
    }
}

#[cfg(target_arch = "x86_64")]
fn replace(mode: u32) -> u32 {
    let mut old = 0;
    // SAFETY: the mode is the one that Rust assumes, or the one that the thread had.
    unsafe {
        std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &raw const mode, options(nostack))
    };
    old
}

#[cfg(target_arch = "aarch64")]
fn replace(mode: u32) -> u32 {
    let old: u64;
    // SAFETY: the mode is the one that Rust assumes, or the one that the thread had.
    unsafe {
        std::arch::asm!("mrs {}, fpcr", "msr fpcr, {}", out(reg) old, in(reg) u64::from(mode), options(nostack))
    };
    old as u32
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn replace(mode: u32) -> u32 {
    mode
}
