//! Who runs what, and when: threads take work-groups, and a work-group's waves take turns.

mod blocks;
mod executor;
mod job;
mod stall;
mod workgroup;

pub use executor::{Executor, Spawner};
