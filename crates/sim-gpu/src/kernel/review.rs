//! Decides what comes of the checks' findings, with the help of the program's source.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use amdgcn::{
    AccessKind, Checks, Fault, FaultKind, Race, RaceTracker, Racer, Reviewer, Rival, Verdict,
};

use super::diagnosis::Diagnosis;
use super::memory::KernelMemory;
use super::statement::Statement;
use super::wave_stacks;
use crate::aql::Packet;
use crate::{Agent, FrontEnd, lock};

/// A short kernel could end before the host has launched one that should have waited for it. So the
/// first launches of the first kernels last at least this long.
const LINGER: Duration = Duration::from_millis(3);
const LINGERING_LAUNCHES: u32 = 2;
const LINGERING_KERNELS: usize = 32;

/// What the checks of a process share.
#[derive(Default)]
pub struct CheckState {
    pub tracker: Arc<RaceTracker>,
    /// By kernel object.
    launches: Mutex<HashMap<u64, u32>>,
    /// By the addresses of the instructions, since reading the source takes long.
    dismissed: Mutex<BTreeSet<[u64; 2]>>,
    /// The titles and places of the reports so far.
    reported: Mutex<BTreeSet<String>>,
}

struct Review<F: 'static> {
    front: &'static F,
    agent: &'static Agent,
    packet: Packet,
    memory: Arc<KernelMemory<F>>,
}

/// `None` unless checks are on.
pub fn checks_for<F: FrontEnd>(
    front: &'static F,
    agent: &'static Agent,
    packet: Packet,
    memory: &Arc<KernelMemory<F>>,
) -> Option<Checks> {
    let (config, kernel) = (&front.machine().config, packet.kernel_object());
    let state = front.machine().checks.as_ref()?;
    let mut launches = lock(&state.launches);
    let is_counted = launches.len() < LINGERING_KERNELS || launches.contains_key(&kernel);
    let launch = is_counted.then(|| {
        *launches
            .entry(kernel)
            .and_modify(|count| *count = count.saturating_add(1))
            .or_insert(1)
    });
    Some(Checks {
        tracker: Arc::clone(&state.tracker),
        reviewer: Arc::new(Review {
            front,
            agent,
            packet,
            memory: Arc::clone(memory),
        }),
        lanes_are_threads: front
            .kernel_name(kernel)
            .is_some_and(|name| kernel_name::is_target_region(&name)),
        finds_nan: config.check_nan,
        linger: launch
            .filter(|&launch| launch <= LINGERING_LAUNCHES)
            .map_or(Duration::ZERO, |_| LINGER),
    })
}

impl<F: FrontEnd> Review<F> {
    /// Whether the race is one that every kernel of GCC's has. A wave's stack passes from one team to
    /// the next, and each team stores the same settings in the global variables of libgomp.
    fn is_gccs_own(&self, race: &Race, fault: &Fault) -> bool {
        let Rival::Thread {
            site,
            kernel_object,
            ..
        } = race.rival
        else {
            return false;
        };
        let start = |address| {
            self.front
                .mapping_at(address)
                .map(|mapping| mapping.start())
        };
        let address = race.own.access.address;
        let is_in_image = start(address) == start(self.packet.kernel_object());
        self.memory.is_used_by_gcc()
            && (site.workgroup != fault.site.workgroup || kernel_object.is_some())
            && (is_in_image || wave_stacks::locate(address).is_some())
    }

    /// Whether the source shows that a race in machine code is none of the user's.
    fn excuses(&self, race: &Race, pc: u64) -> bool {
        let Rival::Thread {
            racer,
            site,
            kernel_object,
        } = race.rival
        else {
            return false;
        };
        let statement = |kernel_object: u64, pc: u64| {
            self.front
                .image(kernel_object)
                .map_or(Statement::Unknown, |image| image.statement_at(pc))
        };
        let own_kernel = self.packet.kernel_object();
        let sides = [
            (race.own, statement(own_kernel, pc)),
            (
                racer,
                statement(kernel_object.unwrap_or(own_kernel), site.pc),
            ),
        ];
        let is_atomic = |(racer, statement): &(Racer, Statement)| {
            racer.is_atomic || *statement == Statement::Atomic
        };
        let is_the_runtimes = |side: &(Racer, Statement)| side.1 == Statement::Runtime;
        // The runtime's state is in LDS. What a directive does to global memory is done to the user's variables.
        let is_beyond_doubt = sides
            .iter()
            .any(|side| side.1 == Statement::Plain && !is_atomic(side))
            && !sides.iter().any(is_the_runtimes);
        // An atomic operation on a byte or a half starts with a load of the whole word.
        let is_widened = |(load, statement): &(Racer, Statement),
                          (other, _): &(Racer, Statement)| {
            let is_word_read = load.access.kind == AccessKind::Read && load.access.size == 4;
            is_word_read && other.access.size < 4 && *statement != Statement::Plain
        };
        sides.iter().all(is_atomic)
            || is_widened(&sides[0], &sides[1])
            || is_widened(&sides[1], &sides[0])
            || race.is_doubtful && !is_beyond_doubt
            || race.is_in_lds && sides.iter().all(is_the_runtimes)
    }
}

impl<F: FrontEnd> Reviewer for Review<F> {
    fn review(&self, fault: &Fault) -> Verdict {
        let machine = self.front.machine();
        let Some(state) = &machine.checks else {
            return Verdict::Stop;
        };
        if let FaultKind::Race(race) = &fault.kind
            && let Rival::Thread { site, .. } = race.rival
        {
            if self.is_gccs_own(race, fault) {
                return Verdict::Dismiss;
            }
            let key = [fault.site.pc, site.pc];
            let is_known = lock(&state.dismissed).contains(&key);
            if is_known || self.excuses(race, fault.site.pc) {
                lock(&state.dismissed).insert(key);
                return Verdict::Dismiss;
            }
        }
        if !machine.config.keep_going {
            return Verdict::Stop;
        }
        let diagnosis = Diagnosis {
            front: self.front,
            agent: self.agent,
            packet: &self.packet,
        };
        let (report, _) = diagnosis.of(fault);
        if lock(&state.reported).insert(report.identity()) {
            report.issue(self.front);
        }
        Verdict::GoOn
    }
}
