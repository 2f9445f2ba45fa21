//! The arithmetic of a launch: its geometry, its argument block, and the lines that describe it.

mod arguments;
mod geometry;
mod info;
mod limits;

pub(crate) use arguments::ArgumentLayout;
pub(crate) use geometry::OpenMpRules;
pub use geometry::{Clauses, ExecutionMode, Grid};
pub(crate) use info::report_launch;
pub(crate) use limits::GroupLimits;
