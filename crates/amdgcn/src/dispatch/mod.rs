//! What the caller says about one kernel launch, and what follows from that for its waves.

mod descriptor;
mod kernel;
mod program;
mod resources;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub use descriptor::Descriptor;
pub use kernel::Kernel;
pub use program::{Program, UnsupportedProcessor};
pub use resources::{MAX_WORKITEMS, check_limits, resident_groups};

use crate::machine::memory::DeviceMemory;
use crate::observe::check::Checks;
use crate::observe::profile::Profile;

/// One kernel launch: the fields of its AQL packet, and what it runs against.
#[derive(Clone)]
pub struct Dispatch {
    /// The program that holds the kernel's code.
    pub program: Arc<Program>,
    /// Everything the kernel may address, its own image, packet and arguments included.
    pub memory: Arc<dyn DeviceMemory>,
    /// The device address of the 64-byte kernel descriptor.
    pub kernel_object: u64,
    /// In work-items. Unused dimensions are 1.
    pub grid_size: [u32; 3],
    pub workgroup_size: [u16; 3],
    /// Bytes of LDS for each work-group.
    pub group_segment_size: u32,
    /// Bytes of stack for each work-item.
    pub private_segment_size: u32,
    pub kernarg_address: u64,
    pub packet_address: u64,
    /// The address of the `amd_queue_t`.
    pub queue_address: u64,
    /// The packet's index in its queue.
    pub dispatch_id: u64,
    /// The card's, which decide how many work-groups are resident at once.
    pub compute_units: u32,
    pub options: Options,
}

/// How a dispatch is run. The default is the fastest.
#[derive(Clone)]
pub struct Options {
    /// Look for races and uses of invalid memory, keep shadow memory current, and bound LDS and stacks exactly.
    pub checks: Option<Checks>,
    /// Interleave waves and work-groups, at each wait for a load, in an order drawn from this seed.
    pub schedule_seed: Option<u64>,
    pub compilation: Compilation,
    /// Setting this flag ends the dispatch with [`FaultKind::Cancelled`](crate::FaultKind).
    pub cancel: Option<Arc<AtomicBool>>,
    /// How long the dispatch may do nothing but poll before that is reported.
    pub patience: Duration,
    /// Gets the counts of what the kernel does.
    pub profile: Option<Arc<Profile>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            checks: None,
            schedule_seed: None,
            compilation: Compilation::default(),
            cancel: None,
            patience: Duration::from_secs(5),
            profile: None,
        }
    }
}

/// When a kernel is compiled to host code, where the host has AVX2. Otherwise it is interpreted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compilation {
    /// Once it has run for long enough to repay that.
    #[default]
    WhenHot,
    Always,
    Never,
}

/// What a completed dispatch did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    /// Instructions executed, each counted once for its whole wave.
    pub wave_instructions: u64,
    /// Those of them that did not run as compiled code.
    pub interpreted_instructions: u64,
}
