//! The OpenMP layer: an image's start-up, the geometry and environment of a launch, and the
//! services that kernels ask of the host. It does not know which front end calls.

mod declarations;
mod geometry;
mod heap;
mod kernel;
mod program;
pub mod services;
mod settings;
mod zero_copy;

pub use declarations::{Declarations, Declared};
pub use kernel::TargetKernel;
pub use program::Program;
pub use zero_copy::{is_zero_copy, is_zero_copy_asked};
