//! What the simulated GPU needs from whatever presents it to a program.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::sync::Once;

use crate::aql::{Packet, PacketLog};
use crate::config::Config;
use crate::kernel::{CheckState, Code, ComputeUnits, Descriptor, Image, Refusal, VariableNames};
use crate::memory::{Denial, Mapping};
use crate::profile::Profiles;
use crate::stats::Counter;
use crate::{Agent, report};

/// What all the GPUs of a process share.
pub struct Machine {
    pub config: Config,
    /// These two are present if checks are on.
    pub(crate) checks: Option<CheckState>,
    pub(crate) variable_names: Option<VariableNames>,
    pub(crate) compute_units: ComputeUnits,
    pub(crate) packet_log: Option<PacketLog>,
    pub(crate) profiles: Option<Profiles>,
    first_dispatch: Once,
}

impl Machine {
    pub fn new(config: Config) -> Result<Self, String> {
        let packet_log = config.packet_log.as_deref().map(PacketLog::create);
        Ok(Self {
            checks: config.check.then(CheckState::default),
            variable_names: config.check.then(VariableNames::find),
            packet_log: packet_log.transpose()?,
            compute_units: ComputeUnits::default(),
            first_dispatch: Once::new(),
            profiles: Profiles::new(&config),
            config,
        })
    }

    /// For the end of the process.
    pub fn save_profiles(&self) {
        self.profiles.iter().for_each(Profiles::save);
    }

    /// The first time, appends a byte to `OMPRTL_SIM_KERNEL_MARK`. Unlike the counters, that file
    /// collects from every process of a command.
    #[inline]
    pub(crate) fn note_dispatch(&self) {
        self.first_dispatch.call_once(|| {
            if let Some(path) = &self.config.kernel_mark {
                // Whoever asked for the mark may have ended, and taken the file with it.
                _ = (File::options().append(true).open(path))
                    .and_then(|mut file| file.write_all(b"k"));
            }
        });
    }
}

pub trait FrontEnd: Sync + Sized + 'static {
    fn machine(&self) -> &Machine;

    /// By [`Agent::index`].
    fn agents(&self) -> &[Agent];

    /// The mapping that covers a GPU address. It need not be live, nor reach that far.
    fn mapping_at(&self, address: u64) -> Option<&'static Mapping>;

    /// The run of addresses around this one in which `agent` may use the process's ordinary memory.
    fn shared_range(&self, agent: &Agent, address: u64) -> Option<Range<u64>>;

    /// Why no GPU can use an address that has no mapping, if the front end knows more than that.
    fn explain_unmapped(&self, address: u64) -> Option<Denial>;

    /// Whether a copy may use `size` bytes of the process's ordinary memory.
    fn may_copy_in_place(&self, agent: &Agent, address: u64, size: u64, writes: bool) -> bool {
        crate::memory::ordinary_memory(self, agent, address)
            .is_some_and(|run| size <= run.range.end - address && (run.writable || !writes))
    }

    /// The machine code that a kernel object belongs to, or why it is none.
    fn code(&self, agent: &Agent, kernel_object: u64) -> Result<Code, String>;

    /// Holds a dispatch's arguments to the front end's own rules.
    fn check_arguments(&self, _: &Agent, _: &Packet, _: &Descriptor) -> Result<(), Refusal> {
        Ok(())
    }

    fn kernel_name(&self, kernel_object: u64) -> Option<String>;

    /// The code object that holds a kernel. The runtime's own kernels for copies are in none.
    fn image(&self, kernel_object: u64) -> Option<Image>;

    /// Where an instruction that the kernel reached is in the program's source.
    fn source_line(&self, kernel_object: u64, pc: u64) -> String;

    /// A kernel has raised an interrupt, as it does after changing a signal.
    fn interrupt(&self);

    fn count(&self, counter: Counter, amount: u64);

    /// Counts a dispatch, both on its GPU and in the total.
    fn count_dispatch(&self, agent: &Agent);

    /// Reports something that would go wrong on a card.
    #[cold]
    fn report(&self, message: impl Display) {
        self.count(Counter::Errors, 1);
        report::error(message);
    }

    /// Ends the process after a report that no interface can pass on.
    fn abort(&self) -> !;
}
