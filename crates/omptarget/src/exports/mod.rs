//! The C entry points. `exports.map` lists them, and the tests compare their signatures with the
//! compilers' own tables.
//!
//! Each is unsafe in the same way: its arguments must be what a compiler emits for it, or what
//! the OpenMP specification asks of the caller. A panic counts as any other failure: a routine
//! reports it and returns its failure value, and a construct stops the program.
//!
//! Those that tools hear of are entered through a stub, which [`crate::ompt::caller`] explains.

mod checking;
mod constructs;
mod copies;
mod devices;
mod interop;
mod legacy;
mod memory;
