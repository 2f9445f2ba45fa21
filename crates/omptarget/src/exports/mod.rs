//! The C entry points. `exports.map` lists them, and the tests compare their signatures with the
//! compilers' own tables.
//!
//! Each is unsafe in the same way: its arguments must be what a compiler emits for it, or what
//! the OpenMP specification asks of the caller. A panic in one aborts, and never unwinds into C.

mod constructs;
mod copies;
mod devices;
mod interop;
mod legacy;
mod memory;
