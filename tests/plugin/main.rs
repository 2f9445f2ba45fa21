//! The core and the plugin ABI, on the simulator.

mod absence;
mod bindings;
mod failures;
mod grid_values;
mod launches;
mod memory;
mod printed;
mod streams;
mod support;
mod tracing;
mod warm;
