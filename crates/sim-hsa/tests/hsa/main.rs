//! The simulator as C programs see it, through ROCr's own headers.

mod checking;
mod refusals;
mod settings;
mod support;
mod surface;
