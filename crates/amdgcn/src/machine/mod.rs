//! The state of the simulated machine: registers, memory, and the faults that using them can raise.

mod fault;
pub mod memory;
mod placement;
mod reg;
mod wave;

pub use fault::{
    Access, AccessKind, Fallible, Fault, FaultKind, Invalid, LaneFault, LongWait, Site, Wait,
};
pub use placement::Placement;
pub use reg::{REGS, Reg};
pub use wave::{Bits, MAX_LANES, MAX_WAVES, Row, Wave, Waves, all_lanes};
