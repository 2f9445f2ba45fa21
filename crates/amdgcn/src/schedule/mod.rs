//! Who runs what, and when: threads take work-groups, and a work-group's waves take turns.

mod executor;
mod float_mode;
mod heat;
mod job;
mod stall;
mod workgroup;

pub use executor::{Executor, Spawner, lock};
