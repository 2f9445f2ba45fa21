//! Who runs what, and when.
//!
//! A fixed set of host threads takes a dispatch's work-groups in ascending order. A work-group's
//! waves take *turns*, and one turn for each is a *round*. Most work-groups run to their end. One that
//! polls or runs for long is suspended at the end of its time *slice*, so that others, up to as many
//! as the card holds, can start and go on.

mod admission;
mod backlog;
mod cycle;
mod executor;
mod float_mode;
mod heat;
mod job;
mod permits;
mod runner;
mod slice;
mod standstill;
mod worker;
mod workgroup;

pub use executor::{Executor, Spawner};
