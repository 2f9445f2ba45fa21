//! The state of the simulated machine: registers, memory, and the faults that using them can raise.

mod fault;
pub mod memory;
mod placement;
mod processor;
mod race;
mod reg;
mod wave;

pub use fault::{
    Access, AccessKind, Fallible, Fault, FaultKind, Invalid, LaneFault, LongWait, Site, Wait,
};
pub use placement::{Grid, Placement};
pub use processor::{Vectors, has_avx2};
pub use race::{Race, Racer, Remedy, Rival};
pub use reg::{REGS, Reg};
pub use wave::{Bits, MAX_LANES, MAX_WAVES, Row, Wave, Waves, all_lanes};
