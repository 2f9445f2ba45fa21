//! The OpenMP layer: an image's start-up, the geometry of a launch, and the lines that describe it.

mod geometry;
mod kernel;
mod launch;
mod launch_info;
mod start;

pub(crate) use geometry::OpenMpRules;
pub use geometry::{Clauses, ExecutionMode};
pub use kernel::TargetKernel;
use launch_info::report_launch;
pub use start::{OpenMpEnvironment, Program};
