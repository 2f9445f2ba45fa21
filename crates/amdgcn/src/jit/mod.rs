//! Compiles the paths that a kernel's waves take to host code.
//!
//! [`record`] follows a wave from a [`Place`](link::Place) and gives a [`unit`] of [`graph`]
//! expressions, [`x86`] makes machine code of that, and [`link`]s join units to each other.
//! Whatever a unit cannot do is left to the interpreter, one instruction at a time.

mod compiler;
mod context;
mod footprint;
mod graph;
mod link;
mod liveness;
mod record;
mod run;
#[cfg(test)]
mod tests;
mod unit;
mod x86;

pub use compiler::Jit;
pub use context::{Context, Form};
pub use link::Resumption;
pub use run::{Round, enter, leave, run};
pub use x86::is_supported;

/// Memory that means nothing between units.
#[repr(C, align(64))]
pub struct Scratch([u8; Self::BYTES]);

impl Scratch {
    const BYTES: usize = 96 << 10;
    /// Holds the address for which a shortcut had no window.
    const WANTED: usize = 0;
    /// Takes a quadword from each inactive lane of a store.
    const SINK: usize = 64;
    /// From here on, space is for values that find no register.
    const FREE: usize = Self::SINK + 8 * crate::wave::MAX_LANES;

    fn wanted(&self) -> u64 {
        u64::from_le_bytes(self.0[Self::WANTED..].as_chunks().0[0])
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self([0; _])
    }
}
