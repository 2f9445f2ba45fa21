//! Turns a kernel's fault into a report, and into what a card would tell the host.

use amdgcn::{Access, AccessKind, Fault, FaultKind, LongWait, Race, Remedy, Rival, Site};

use super::report::Report;
use super::{limits, name_of, wave_stacks};
use crate::aql::Packet;
use crate::memory::{Denial, DenialKind};
use crate::{Agent, Failure, FaultReason, FrontEnd, MemoryFault, QueueError};

pub struct Diagnosis<'a, F> {
    pub front: &'a F,
    pub agent: &'a Agent,
    pub packet: &'a Packet,
}

/// The rule and title of a report, and what the host is told.
type Finding = (&'static str, String, Failure);

fn exception(rule: &'static str, title: impl ToString, error: QueueError) -> Finding {
    (rule, title.to_string(), Failure::Queue(error))
}

impl<F: FrontEnd> Diagnosis<'_, F> {
    pub fn of(&self, fault: &Fault) -> (Report, Failure) {
        let mut report = self.begin();
        if fault.kind.has_site() {
            let source = self.place(
                &mut report,
                "here",
                self.packet.kernel_object(),
                &fault.site,
                fault.return_address,
            );
            report
                .add("source", source)
                .add("thread", self.thread(&fault.site));
        }
        let (rule, title, failure) = self.examine(&fault.kind, &mut report);
        (
            Report {
                rule,
                title,
                ..report
            },
            failure,
        )
    }

    fn begin(&self) -> Report {
        Report {
            rule: "",
            title: String::new(),
            agent: self.agent.to_string(),
            details: vec![("kernel", name_of(self.front, self.packet.kernel_object()))],
            places: Vec::new(),
        }
    }

    /// Says where each kind of wave waits, in a kernel that may yet be released.
    pub fn warn(&self, wait: &LongWait) {
        // Several instructions may be on one line.
        let (mut report, mut kinds) = (self.begin(), Vec::<(String, amdgcn::Wait)>::new());
        for wait in &wait.waits {
            let source = self.place(
                &mut report,
                "here",
                self.packet.kernel_object(),
                &wait.site,
                0,
            );
            match kinds
                .iter_mut()
                .find(|known| known.0 == source && known.1.is_at_barrier == wait.is_at_barrier)
            {
                Some(known) => known.1.waves += wait.waves,
                None => kinds.push((source, *wait)),
            }
        }
        kinds.sort_by_key(|(_, wait)| wait.is_at_barrier);
        for (source, wait) in kinds {
            let waves = match wait.waves {
                1 => "1 wave, that of".to_owned(),
                count => format!("{count} waves, such as that of"),
            };
            let label = if wait.is_at_barrier {
                "barrier"
            } else {
                "polling"
            };
            report.add(
                label,
                format!("{waves} {}\n{source}", self.thread(&wait.site)),
            );
        }
        let (resident, unstarted) = (wait.resident_groups, wait.unstarted_groups);
        if unstarted != 0 {
            report.add("teams", format!("the card holds {resident} at once, and {unstarted} more cannot start until one ends"));
            report.add("hint", format!("if these wait for those, a card would hang too: launch at most {resident} teams"));
        }
        report.add(
            "note",
            "it goes on, since the host or another kernel may still end the wait",
        );
        report.title = "warning: a kernel has polled the same values for seconds".into();
        crate::report::print(report.text());
    }

    fn examine(&self, kind: &FaultKind, report: &mut Report) -> Finding {
        use QueueError::{ApertureViolation, Fatal, IllegalInstruction};
        match kind {
            FaultKind::Memory(access) => self.denied(access, report),
            FaultKind::NeverWritten(access) => {
                report.add("access", self.global(access));
                report.add(
                    "hint",
                    "map the data with `to` or `tofrom`, or write it on the device first",
                );
                let fault = MemoryFault {
                    address: access.address,
                    reason: FaultReason::NeverWritten,
                };
                (
                    "never-written",
                    "use of memory that was never written".into(),
                    Failure::Memory(fault),
                )
            }
            FaultKind::Stale(access) => {
                self.add_access(report, access);
                exception(
                    "stale-device-data",
                    "use of data that the host has changed since it was sent",
                    Fatal,
                )
            }
            FaultKind::Race(race) => self.race(race, report),
            FaultKind::NonFinite {
                store, store_pc, ..
            } => {
                // Clang's debug information loses the line that called a function of <math.h>.
                let site = Site {
                    pc: *store_pc,
                    ..Site::default()
                };
                let source =
                    self.place(report, "stored here", self.packet.kernel_object(), &site, 0);
                report.add("stored", source);
                self.add_access(report, store);
                exception("non-finite", kind, Fatal)
            }
            FaultKind::MisalignedAtomic(access) => {
                self.add_access(report, access);
                exception("misaligned-atomic", "misaligned atomic", ApertureViolation)
            }
            FaultKind::LdsOutOfBounds { access, limit } => {
                report.add(
                    "access",
                    format!("{} of the team's {limit} bytes of LDS", at_offset(access)),
                );
                exception("out-of-bounds", "out of bounds in LDS", ApertureViolation)
            }
            FaultKind::StackOverflow { access, limit } => {
                report.add(
                    "access",
                    format!("{} of the thread's {limit}-byte stack", at_offset(access)),
                );
                report.add(
                    "hint",
                    "unless a local array was overrun, raise LIBOMPTARGET_STACK_SIZE",
                );
                exception("stack-overflow", "stack overflow", ApertureViolation)
            }
            FaultKind::BarrierDeadlock { absent } => {
                let source = self.place(
                    report,
                    "the absent wave",
                    self.packet.kernel_object(),
                    absent,
                    0,
                );
                report.add("absent", format!("{}\n{source}", self.thread(absent)));
                exception("deadlock", "barrier that can never be released", Fatal)
            }
            FaultKind::EndlessLoop => {
                report.add("hint", "the threads of a wave run in lockstep, so one cannot wait for another, as for a lock");
                exception("deadlock", kind, Fatal)
            }
            FaultKind::Trap { .. } => {
                report.add(
                    "hint",
                    "the kernel called abort, failed an assertion or ran out of heap",
                );
                exception("trap", kind, QueueError::Trap)
            }
            FaultKind::InvalidJump { target } => {
                report.add("target", format!("{target:#x}"));
                report.add(
                    "hint",
                    "a host function pointer, or a virtual call on an object that the host made",
                );
                exception("invalid-jump", "jump out of the code", IllegalInstruction)
            }
            FaultKind::UnknownInstruction(_) => {
                exception("unsupported-instruction", kind, IllegalInstruction)
            }
            FaultKind::InvalidDispatch(part, _) => {
                exception("invalid-launch", kind, limits::error_for(*part))
            }
            FaultKind::OutOfHostMemory(_) => {
                report.add("hint", "raise the process's memory limit, or lower LIBOMPTARGET_STACK_SIZE or the number of teams");
                exception("simulator", kind, Fatal)
            }
            FaultKind::Internal | FaultKind::Cancelled => exception("simulator", kind, Fatal),
        }
    }

    fn race(&self, race: &Race, report: &mut Report) -> Finding {
        match race.is_in_lds {
            true => _ = report.add("access", format!("{} of LDS", at_offset(&race.own.access))),
            false => self.add_access(report, &race.own.access),
        }
        let rival = match race.rival {
            Rival::Copy(AccessKind::Read) => {
                "a copy from there, which ran at the same time".to_owned()
            }
            Rival::Copy(_) => "a copy to there, which ran at the same time".to_owned(),
            Rival::Thread {
                racer,
                site,
                kernel_object,
            } => {
                let kernel = kernel_object
                    .map(|object| format!(" of kernel {}", name_of(self.front, object)));
                let source = match site.pc {
                    0 => "at a place that was not recorded".to_owned(),
                    _ => self.place(
                        report,
                        "the other access",
                        kernel_object.unwrap_or(self.packet.kernel_object()),
                        &site,
                        0,
                    ),
                };
                format!(
                    "{} by {}{}\n{source}",
                    verb(&racer.access),
                    self.thread(&site),
                    kernel.unwrap_or_default()
                )
            }
        };
        report.add("other", rival).add("hint", match race.remedy {
            Remedy::Reduction => "threads update one variable: give it a `reduction` clause, or use `atomic` or one lock for every update",
            Remedy::Atomic => "threads update the same element: make every access to it `atomic`",
            Remedy::Private => "each thread stores its own value in one variable: make it `private`, or declare it inside the loop",
            Remedy::OneWriter => "threads store to the same element: make the array `private`, share out the loop, or use `atomic`",
            Remedy::Barrier => "put a barrier between the two; if they are iterations of one loop, it is not parallel",
            Remedy::SeparateKernels => "no barrier reaches across teams: use two target regions, or write to another array than is read",
            Remedy::Depend => "nothing orders the two: add `depend` clauses or a `taskwait`, or use one stream",
        });
        exception(
            "race",
            if race.is_in_lds {
                "race in LDS"
            } else {
                "race in global memory"
            },
            QueueError::Fatal,
        )
    }

    fn denied(&self, access: &Access, report: &mut Report) -> Finding {
        let (address, limit) = (access.address, wave_stacks::bytes_per_wave(self.packet));
        // Further on, it is more likely a wild pointer.
        if let Some((_, offset)) =
            wave_stacks::locate(address).filter(|&(_, offset)| offset < 64 * limit)
        {
            report.add(
                "access",
                format!(
                    "{} at offset {offset} of the wave's {limit}-byte stack",
                    verb(access)
                ),
            );
            report.add(
                "hint",
                "with GCC, raise -foffload-options=-mstack-size=BYTES",
            );
            let reason = FaultReason::NotPresent;
            return (
                "stack-overflow",
                "stack overflow".into(),
                Failure::Memory(MemoryFault { address, reason }),
            );
        }
        let denial = Denial::find(self.front, self.agent, address);
        let finding = (
            "invalid-access",
            denial.title().to_string(),
            Failure::Memory(denial.fault(address)),
        );
        report
            .add("access", format!("{} at {address:#x}", verb(access)))
            .add("address", denial.explanation);
        if matches!(denial.kind, DenialKind::Pageable | DenialKind::Null) {
            report.add(
                "hint",
                "a map clause is probably missing, such as map(tofrom: p[0:n]) for a pointer p",
            );
        }
        finding
    }

    /// An access to memory that the kernel may use.
    fn global(&self, access: &Access) -> String {
        match self.front.mapping_at(access.address) {
            Some(mapping) => format!("{} {}", verb(access), mapping.locate(access.address)),
            None => format!("{} at {:#x}", verb(access), access.address),
        }
    }

    /// For a fault whose address the runtime does not hear of, and so cannot name itself.
    fn add_access(&self, report: &mut Report, access: &Access) {
        report.add("access", self.global(access));
        if let Some(variable) = self
            .front
            .machine()
            .variable_names
            .and_then(|names| names.at(access.address))
        {
            report.add("data", variable);
        }
    }

    /// Describes an instruction's place in the source, and notes the user's line there.
    fn place(
        &self,
        report: &mut Report,
        label: &'static str,
        kernel_object: u64,
        site: &Site,
        return_address: u64,
    ) -> String {
        const CALL_BYTES: u64 = 4;
        let (image, call) = (
            self.front.image(kernel_object),
            return_address.wrapping_sub(CALL_BYTES),
        );
        let blame = |pc| {
            image
                .as_ref()?
                .blame(pc)
                .map(|(file, line)| (file, line, label))
        };
        let source = self.front.source_line(kernel_object, site.pc);
        let (own, caller) = (blame(site.pc), blame(call));
        let text = match (&own, &caller) {
            (None, Some(_)) => format!(
                "{}\nwhich called {source}",
                self.front.source_line(kernel_object, call)
            ),
            _ => source,
        };
        report.places.extend(own.or(caller));
        text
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
