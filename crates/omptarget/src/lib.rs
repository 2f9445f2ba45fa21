//! A drop-in libomptarget: the host side of OpenMP offload for clang 16 to 19 and 22 and flang.
//!
//! `exports` holds the C entry points. They pick a [`device::Device`] from the `registry` and run
//! a [`construct::Construct`] on it, which plans under the lock of the `mapping` table and then
//! moves data and launches through the `backend`.

mod abi;
mod backend;
mod construct;
mod device;
mod exports;
mod failure;
mod fault;
mod info;
#[cfg(all(test, feature = "loom"))]
mod interleavings;
mod libomp;
mod library;
mod mapping;
mod region;
mod registry;
mod settings;
mod transfer;

use omprtl_amdgpu::source;
