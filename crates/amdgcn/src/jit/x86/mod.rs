//! Compiles a [`Trace`] to x86-64 code with AVX2.
//!
//! The code has no loops. Each vector operation is repeated for every *chunk* of eight lanes, and
//! the work is ordered chunk by chunk, so that intermediate values stay in registers.

mod allocate;
mod assemble;
mod enter;
mod float;
mod instruction;
mod memory;
mod permute;
mod scalar;
mod schedule;
mod select;
mod vector;

pub use assemble::{Exit, Exits, Machine};
pub use enter::{enter, return_at_once};

use super::trace::Trace;

/// `None` if the trace needs too much scratch space, or the system grants no executable memory.
pub fn compile(trace: &Trace, exits: &Exits) -> Option<Machine> {
    let mut listing = select::select(trace);
    schedule::remove_unused(&mut listing);
    schedule::delay_outputs(&mut listing);
    assemble::assemble(&listing, exits, trace.length)
}
