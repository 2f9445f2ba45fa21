//! Compiles a [`Trace`] to x86-64 code with AVX2 or AVX-512.
//!
//! Vector work is done a *chunk* of 8 or 16 lanes at a time, so that intermediate values stay in
//! registers. Chunks that are treated alike share a loop, which skips those with no active lane.

mod allocate;
mod assemble;
mod enter;
mod evex;
mod float;
mod instruction;
mod load;
mod permute;
mod plan;
mod predicate;
mod scalar;
mod schedule;
mod select;
mod store;
mod vector;

pub use assemble::{Exit, Exits, Machine};
pub use enter::{enter, return_at_once};

use super::trace::Trace;

/// `None` if the trace needs too much scratch space, or the system grants no executable memory.
pub fn compile(trace: &mut Trace, exits: &Exits) -> Option<Machine> {
    let plan = plan::Plan::of(trace);
    let mut listing = select::select(trace, &plan);
    schedule::remove_unused(&mut listing);
    schedule::delay_outputs(&mut listing, &trace.outputs.spare);
    assemble::assemble(&listing, exits, trace.length)
}
