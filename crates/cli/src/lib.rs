//! The commands of `omprtl`, and the readers that find GPU images inside host files.

pub mod bundle;
mod card;
pub mod cc;
pub mod devices;
pub mod doctor;
mod environment;
pub mod images;
pub mod inspect;
mod install;
mod output;
mod profile;
mod program;
pub mod run;
mod simulator;

pub use output::complain;
