//! Compiles the paths that a kernel's waves take to host code.
//!
//! [`record`] follows a wave from a [`Place`](link::Place) and gives a [`trace`] of [`graph`]
//! expressions, [`x86`] makes machine code of that, and [`link`]s join traces to each other.
//! Whatever a trace cannot do is left to the interpreter, one instruction at a time.

mod compiler;
mod context;
mod frame;
mod graph;
mod link;
mod liveness;
mod record;
mod retry;
mod run;
#[cfg(test)]
mod tests;
mod trace;
mod x86;

pub use compiler::CodeCache;
pub use frame::Frame;
use frame::Scratch;
pub use link::Resumption;
pub use run::Jit;

pub use crate::machine::has_avx2 as is_supported;
