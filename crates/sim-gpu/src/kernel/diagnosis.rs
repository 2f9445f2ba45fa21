//! Turns a kernel's fault into a report, and into what a card would tell the host.

use amdgcn::{Access, AccessKind, Fault, FaultKind, LongWait, Site};

use super::wave_stacks;
use super::{limits, name_of};
use crate::aql::Packet;
use crate::memory::{Denial, DenialKind};
use crate::{Agent, Failure, FaultReason, FrontEnd, MemoryFault, QueueError, report};

pub struct Diagnosis<'a, F> {
    pub front: &'a F,
    pub agent: &'a Agent,
    pub packet: &'a Packet,
}

/// The parts of a report that depend on the kind of fault.
struct Finding {
    title: String,
    /// Labelled lines.
    details: Vec<(&'static str, String)>,
    failure: Failure,
}

impl Finding {
    fn new(title: impl Into<String>, failure: Failure) -> Self {
        Self {
            title: title.into(),
            details: Vec::new(),
            failure,
        }
    }

    fn exception(title: impl Into<String>, error: QueueError) -> Self {
        Self::new(title, Failure::Queue(error))
    }

    fn with(mut self, label: &'static str, text: impl Into<String>) -> Self {
        self.details.push((label, text.into()));
        self
    }
}

impl<F: FrontEnd> Diagnosis<'_, F> {
    pub fn report(&self, fault: &Fault) -> Failure {
        let Finding {
            title,
            details,
            failure,
        } = self.examine(&fault.kind);
        let mut lines = Vec::new();
        if fault.kind.has_site() {
            lines.push(("source", self.source(&fault.site)));
            lines.push(("thread", self.thread(&fault.site)));
        }
        lines.extend(details);
        self.front.report(self.lay_out(&title, lines));
        failure
    }

    /// Says where a kernel waits that may yet be released.
    pub fn warn(&self, wait: &LongWait) {
        let mut lines = self.waits(wait);
        lines.push((
            "hint",
            "it goes on, since the host or another kernel may still end the wait".into(),
        ));
        report::print(self.lay_out(
            "warning: a kernel has done nothing but poll for seconds",
            lines,
        ));
    }

    fn lay_out(&self, title: &str, lines: Vec<(&'static str, String)>) -> String {
        let mut text = format!("{title} on {}", self.agent);
        for (label, value) in [("kernel", name_of(self.front, self.packet))]
            .into_iter()
            .chain(lines)
        {
            text += &format!(
                "\n  {:8} {}",
                format!("{label}:"),
                value.replace('\n', "\n           ")
            );
        }
        text
    }

    /// A line for each kind of wave, and one on teams that cannot start.
    fn waits(&self, wait: &LongWait) -> Vec<(&'static str, String)> {
        // Several instructions may be on one line.
        let mut kinds: Vec<(String, amdgcn::Wait)> = Vec::new();
        for wait in &wait.waits {
            let source = self.source(&wait.site);
            let mut known = kinds.iter_mut();
            match known
                .find(|known| known.0 == source && known.1.is_at_barrier == wait.is_at_barrier)
            {
                Some(known) => known.1.waves += wait.waves,
                None => kinds.push((source, *wait)),
            }
        }
        kinds.sort_by_key(|(_, wait)| wait.is_at_barrier);
        let line = |(source, wait): (String, amdgcn::Wait)| {
            let label = if wait.is_at_barrier {
                "barrier"
            } else {
                "polling"
            };
            let waves = match wait.waves {
                1 => "1 wave, of".to_owned(),
                count => format!("{count} waves, such as that of"),
            };
            (
                label,
                format!("{waves} {}\n{source}", self.thread(&wait.site)),
            )
        };
        let mut lines: Vec<_> = kinds.into_iter().map(line).collect();
        let (resident, unstarted) = (wait.resident_groups, wait.unstarted_groups);
        if unstarted != 0 {
            let text = format!(
                "the card holds {resident} at once, and {unstarted} more cannot start until one ends"
            );
            lines.push(("teams", text));
        }
        lines
    }

    fn examine(&self, kind: &FaultKind) -> Finding {
        match kind {
            FaultKind::Memory(access) => self.denied(access),
            FaultKind::NeverWritten(access) => Finding::new(
                "use of memory that was never written",
                Failure::Memory(MemoryFault {
                    address: access.address,
                    reason: FaultReason::NeverWritten,
                }),
            )
            .with("access", self.global(access))
            .with(
                "hint",
                "map the data with `to` or `tofrom`, or write it on the device first",
            ),
            FaultKind::MisalignedAtomic(access) => {
                Finding::exception("misaligned atomic", QueueError::ApertureViolation)
                    .with("access", self.global(access))
            }
            FaultKind::LdsOutOfBounds { access, limit } => {
                Finding::exception("out of bounds in LDS", QueueError::ApertureViolation).with(
                    "access",
                    format!("{} of the team's {limit} bytes of LDS", at_offset(access)),
                )
            }
            FaultKind::StackOverflow { access, limit } => {
                Finding::exception("stack overflow", QueueError::ApertureViolation)
                    .with(
                        "access",
                        format!("{} of the thread's {limit}-byte stack", at_offset(access)),
                    )
                    .with(
                        "hint",
                        "unless a local array was overrun, raise LIBOMPTARGET_STACK_SIZE",
                    )
            }
            FaultKind::LdsRace {
                access,
                earlier,
                earlier_site,
            } => Finding::exception("race in LDS", QueueError::Fatal)
                .with("access", format!("{} of LDS", at_offset(access)))
                .with(
                    "earlier",
                    format!(
                        "{} by {}\n{}",
                        at_offset(earlier),
                        self.thread(earlier_site),
                        self.source(earlier_site)
                    ),
                )
                .with("hint", "put a barrier between the two, or make both atomic"),
            FaultKind::BarrierDeadlock { absent } => {
                Finding::exception("barrier that can never be released", QueueError::Fatal).with(
                    "absent",
                    format!("{}\n{}", self.thread(absent), self.source(absent)),
                )
            }
            FaultKind::Trap { code } => {
                Finding::exception(format!("trap {code}"), QueueError::Trap).with(
                    "hint",
                    "the kernel called abort, failed an assertion or ran out of heap",
                )
            }
            FaultKind::InvalidJump { target } => Finding::exception(
                "jump out of the code",
                QueueError::IllegalInstruction,
            )
            .with("target", format!("{target:#x}"))
            .with(
                "hint",
                "a host function pointer, or a virtual call on an object that the host made",
            ),
            FaultKind::UnknownInstruction(_) => {
                Finding::exception(kind.to_string(), QueueError::IllegalInstruction)
            }
            FaultKind::EndlessLoop => Finding::exception(kind.to_string(), QueueError::Fatal).with(
                "hint",
                "the threads of a wave run in lockstep, so one cannot wait for another, as for a lock",
            ),
            FaultKind::TooManyGroups(wait) => Finding {
                details: self.waits(wait),
                ..Finding::exception("teams wait for others that cannot start", QueueError::Fatal)
            }
            .with("hint", format!("launch at most {} teams, or end the kernel where they wait", wait.resident_groups)),
            FaultKind::InvalidDispatch(part, _) => Finding::exception(kind.to_string(), limits::error_for(*part)),
            FaultKind::OutOfHostMemory(_) => Finding::exception(kind.to_string(), QueueError::Fatal).with(
                "hint",
                "raise the process's memory limit, or lower LIBOMPTARGET_STACK_SIZE or the number of teams",
            ),
            FaultKind::Internal | FaultKind::Cancelled => Finding::exception(kind.to_string(), QueueError::Fatal),
        }
    }

    fn denied(&self, access: &Access) -> Finding {
        let address = access.address;
        let limit = wave_stacks::bytes_per_wave(self.packet);
        // Further on, it is more likely a wild pointer.
        if let Some((_, offset)) =
            wave_stacks::locate(address).filter(|&(_, offset)| offset < 64 * limit)
        {
            let access = format!(
                "{} at offset {offset} of the wave's {limit}-byte stack",
                verb(access)
            );
            let reason = FaultReason::NotPresent;
            return Finding::new(
                "stack overflow",
                Failure::Memory(MemoryFault { address, reason }),
            )
            .with("access", access)
            .with(
                "hint",
                "with GCC, raise -foffload-options=-mstack-size=BYTES",
            );
        }
        let denial = Denial::find(self.front, self.agent, address);
        let finding = Finding::new(denial.title(), Failure::Memory(denial.fault(address)))
            .with("access", format!("{} at {address:#x}", verb(access)))
            .with("address", denial.explanation);
        match denial.kind {
            DenialKind::Pageable | DenialKind::Null => finding.with(
                "hint",
                "a map clause is probably missing, such as map(tofrom: p[0:n]) for a pointer p",
            ),
            _ => finding,
        }
    }

    /// An access to memory that the kernel may use.
    fn global(&self, access: &Access) -> String {
        match self.front.mapping_at(access.address) {
            Some(mapping) => format!("{} {}", verb(access), mapping.locate(access.address)),
            None => format!("{} at {:#x}", verb(access), access.address),
        }
    }

    fn source(&self, site: &Site) -> String {
        self.front.source_line(self.packet.kernel_object(), site.pc)
    }

    fn thread(&self, site: &Site) -> String {
        let position = |ids: [u32; 3]| match self.packet.dimensions() {
            0 | 1 => ids[0].to_string(),
            dimensions => format!("{:?}", &ids[..dimensions]),
        };
        format!(
            "team {}, thread {}",
            position(site.workgroup),
            position(site.workitem)
        )
    }
}

fn verb(access: &Access) -> String {
    let kind = match access.kind {
        AccessKind::Read => "read",
        AccessKind::Write => "write",
        AccessKind::Atomic => "atomic update",
    };
    format!("{}-byte {kind}", access.size)
}

fn at_offset(access: &Access) -> String {
    format!("{} at offset {}", verb(access), access.address)
}
