//! The C API. `include/omprtl_amdgpu.h` is generated from these modules, comments included, and
//! `preamble.h` holds the rules that all functions share.
#![allow(non_camel_case_types)]

mod boundary;
mod code_object;
mod copy;
mod device;
mod event;
mod host_functions;
mod kernel;
mod launch;
mod library;
mod memory;
mod module;
mod ranges;
mod stream;

#[cfg(test)]
mod tests;
