//! What a host thread needs to run compiled code, which finds all of it through one register.

use rustc_hash::FxHashMap;

use super::link::Resumption;
use crate::interpreter::Interpreter;

#[derive(Default)]
pub struct Frame {
    /// Compiled code shares its memory, and leaves some instructions to it.
    pub interpreter: Interpreter,
    /// Whether a compare-and-swap loop may take fewer rounds than on a card, since nobody counts or watches them.
    pub may_skip_retries: bool,
    pub(super) scratch: Scratch,
    /// Where compiled code has gone on after a jump, by the link and the target.
    pub(super) jumps: FxHashMap<(Resumption, u64), Resumption>,
}

impl Frame {
    /// Must come before the frame is used with another program.
    pub fn forget_code(&mut self) {
        self.jumps.clear();
    }
}

/// Memory that means nothing between traces.
#[repr(C, align(64))]
pub struct Scratch([u8; Self::BYTES]);

impl Scratch {
    pub const BYTES: usize = 96 << 10;
    /// Holds the address for which an inline cache had no window.
    pub const WANTED: usize = 0;
    /// From here on, space is for values that find no register.
    pub const FREE: usize = 64;

    pub fn wanted(&self) -> u64 {
        u64::from_le_bytes(self.0[Self::WANTED..].as_chunks().0[0])
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self([0; _])
    }
}
