//! A device's data environment: which host storage has corresponding storage on the device, and the
//! rules by which constructs change that. docs/mapping.md explains how threads share it.
//!
//! | File | Holds |
//! |---|---|
//! | `environment` | What constructs call. Its types give the order of the steps |
//! | `enter`, `exit`, `update` | What each kind of construct decides, in one transaction |
//! | `transaction` | Access to the table under its lock, and waiting for other threads' copies |
//! | `plan` | What a transaction decides, to be done once the lock is released |
//! | `mapper`, `section` | Turning mappers and array sections into plain items |
//! | `table`, `index` | The mappings, ordered by host address |

mod enter;
mod environment;
mod exit;
mod index;
mod mapper;
mod plan;
mod section;
mod table;
#[cfg(test)]
mod tests;
mod transaction;
mod update;

pub use environment::{DataEnvironment, Entered, Entering, ImageVariables, Scope};
pub use mapper::Components;
pub use plan::{Plan, Unresolved};
pub use section::{Compiler, needs_compiler};
pub use table::Table;
pub use transaction::Sharing;
