//! A drop-in libomptarget: the host side of OpenMP offload for clang 16 to 23 and flang.
//!
//! Each module uses only those listed after it, which a test checks.
//!
//! | Module | Holds |
//! |---|---|
//! | `exports` | The C entry points |
//! | `ompt`, `interop` | What tools see; the queues that foreign runtimes share with us |
//! | `construct` | A `target` or data construct, from start to finish |
//! | `registry` | The registered libraries, and the numbering of devices |
//! | `device` | One OpenMP device, and the images that are loaded on it |
//! | `mapping` | The device data environment, which docs/mapping.md explains |
//! | `copy` | Turning many pieces into few copies |
//! | `backend` | Memory, streams and images, on a GPU or on the host |
//! | `library` | An executable or shared library that has registered |
//! | `loader`, `libomp`, `abi`, `diagnostics` | What the dynamic loader, libomp and compilers give us; messages |
//!
//! # Lock order
//!
//! 1. The dynamic loader's, which a thread holds if it is running a constructor under `dlopen`.
//! 2. The start of HSA.
//! 3. One of: the registry; a library's contents; a device's list of images.
//! 4. A device's mapping table.
//! 5. The core's own, such as its allocator's.
//!
//! Images are loaded, kernels looked up, mappers run, events delivered and work waited for with
//! none of ours held. So nothing that may take the loader's lock runs under a later one. What needs
//! that lock runs through the core's `under_loader_lock`.

mod abi;
mod backend;
mod construct;
mod copy;
mod device;
mod diagnostics;
mod exports;
mod interop;
mod libomp;
mod library;
mod loader;
mod mapping;
mod ompt;
mod registry;
