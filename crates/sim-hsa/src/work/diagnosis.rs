//! Turns a kernel's fault into a report, and into what HSA would tell the program.

use amdgcn::{Access, AccessKind, Fault, FaultKind, Site};

use super::{Failure, Packet};
use crate::events::MemoryFault;
use crate::loader::Image;
use crate::memory::{Denial, Slot};
use crate::report;
use crate::runtime::Runtime;
use crate::status::Status;

/// `hsa_amd_memory_fault_reason_t`.
const PAGE_NOT_PRESENT: u32 = 1;
const READ_ONLY: u32 = 2;

pub struct Diagnosis<'a> {
    pub runtime: &'a Runtime,
    pub image: &'a Image,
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

    fn exception(title: impl Into<String>, status: Status) -> Self {
        Self::new(title, Failure::Queue(status))
    }

    fn with(mut self, label: &'static str, text: impl Into<String>) -> Self {
        self.details.push((label, text.into()));
        self
    }
}

impl Diagnosis<'_> {
    pub fn report(&self, fault: &Fault) -> Failure {
        let Finding {
            title,
            details,
            failure,
        } = self.examine(&fault.kind);
        let mut lines = vec![(
            "kernel",
            self.image.kernel_name(self.packet.kernel_object()),
        )];
        if !matches!(fault.kind, FaultKind::InvalidDispatch(_)) {
            lines.push(("source", self.source(&fault.site)));
            lines.push(("thread", self.thread(&fault.site)));
        }
        lines.extend(details);
        let mut text = format!("{title} on {}", self.image.agent);
        for (label, value) in lines {
            text += &format!(
                "\n  {:8} {}",
                format!("{label}:"),
                value.replace('\n', "\n           ")
            );
        }
        report::error(text);
        failure
    }

    fn examine(&self, kind: &FaultKind) -> Finding {
        match kind {
            FaultKind::Memory(access) => self.denied(access),
            FaultKind::NeverWritten(access) => {
                // The page is present and writable, so none of HSA's reasons applies.
                Finding::new(
                    "use of memory that was never written",
                    self.memory_fault(access.address, 0),
                )
                .with("access", self.global(access))
                .with(
                    "hint",
                    "map the data with `to` or `tofrom`, or write it on the device first",
                )
            }
            FaultKind::MisalignedAtomic(access) => {
                Finding::exception("misaligned atomic", Status::APERTURE_VIOLATION)
                    .with("access", self.global(access))
            }
            FaultKind::LdsOutOfBounds { access, limit } => {
                Finding::exception("out of bounds in LDS", Status::APERTURE_VIOLATION).with(
                    "access",
                    format!("{} of the team's {limit} bytes of LDS", at_offset(access)),
                )
            }
            FaultKind::StackOverflow { access, limit } => {
                Finding::exception("stack overflow", Status::APERTURE_VIOLATION)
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
            } => Finding::exception("race in LDS", Status::FATAL)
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
                Finding::exception("barrier that can never be released", Status::FATAL).with(
                    "absent",
                    format!("{}\n{}", self.thread(absent), self.source(absent)),
                )
            }
            FaultKind::Trap { code } => {
                Finding::exception(format!("trap {code}"), Status::EXCEPTION).with(
                    "hint",
                    "the kernel called abort, failed an assertion or ran out of heap",
                )
            }
            FaultKind::InvalidJump { target } => Finding::exception(
                "jump out of the code",
                Status::ILLEGAL_INSTRUCTION,
            )
            .with("target", format!("{target:#x}"))
            .with(
                "hint",
                "a host function pointer, or a virtual call on an object that the host made",
            ),
            FaultKind::UnknownInstruction(_) => {
                Finding::exception(kind.to_string(), Status::ILLEGAL_INSTRUCTION)
            }
            FaultKind::InvalidDispatch(_) => {
                Finding::exception(kind.to_string(), Status::INVALID_PACKET_FORMAT)
            }
            _ => Finding::exception(kind.to_string(), Status::EXCEPTION),
        }
    }

    fn denied(&self, access: &Access) -> Finding {
        let (agent, address) = (self.image.agent, access.address);
        let denial = Denial::find(self.runtime, agent, address);
        let (first_bad, reason) = match denial {
            // An access that straddles the end is at fault from there on.
            Denial::OutOfBounds(slot) if address >= slot.start() => {
                (address.max(slot.start() + slot.size()), PAGE_NOT_PRESENT)
            }
            Denial::ReadOnly => (address, READ_ONLY),
            _ => (address, PAGE_NOT_PRESENT),
        };
        let finding = Finding::new(denial.title(), self.memory_fault(first_bad, reason))
            .with("access", format!("{} at {address:#x}", verb(access)))
            .with("address", denial.explain(self.runtime, agent, address));
        match denial {
            Denial::Pageable | Denial::Null => finding.with(
                "hint",
                "a map clause is probably missing, such as map(tofrom: p[0:n]) for a pointer p",
            ),
            _ => finding,
        }
    }

    fn memory_fault(&self, address: u64, reasons: u32) -> Failure {
        Failure::Memory(MemoryFault {
            event_type: 0,
            agent: self.image.agent.handle(),
            address,
            reasons,
        })
    }

    /// An access to memory that the kernel may use.
    fn global(&self, access: &Access) -> String {
        match Slot::at(access.address) {
            Some(slot) => format!(
                "{} {}",
                verb(access),
                slot.locate(&self.runtime.topology, access.address)
            ),
            None => format!("{} at {:#x}", verb(access), access.address),
        }
    }

    fn source(&self, site: &Site) -> String {
        let offset = site.pc.wrapping_sub(self.image.address(0));
        if offset >= self.image.slot.size() {
            return "unknown, as the thread has left the image".to_owned();
        }
        let lines = self.image.source.lines(offset);
        if lines.is_empty() {
            let reason = if self.image.source.is_present() {
                "in code built without -g, such as the device runtime"
            } else {
                "which needs -g to give the file and line"
            };
            return format!("offset {offset:#x} of the image, {reason}");
        }
        lines
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join("\ninlined at ")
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
