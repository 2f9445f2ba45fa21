//! Decides whether two accesses to one cell race, and describes them if they do.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::order::{channel_of, tick};
use super::spin::is_spin_load;
use super::stamp::{Conflict, Kind, Stamp};
use super::tracker::{Task, racer};
use super::{Races, Touch, is_lds, lds_chunk_of};
use crate::machine::memory::SHARED_APERTURE;
use crate::machine::{Bits, Fallible, FaultKind, LaneFault, Race, Racer, Remedy, Rival, Wave};
use crate::observe::check::{Findings, Verdict};
use crate::observe::{Scene, Shape};
use crate::step::access::Direction;

/// Compiled code reports a store a moment after it makes it. So a thread that has acquired waits this
/// long, in steps, for news of a release before it calls anything a race.
const GRACE: Duration = Duration::from_millis(5);
const GRACE_STEPS: u32 = 100;

/// Who made an earlier access.
enum Maker {
    /// Another lane in the same instruction.
    SameInstruction,
    SameWave,
    OtherWave(usize),
    OtherGroup,
    OtherKernel(Arc<Task>),
}

impl Races {
    /// For the lanes of a store to one address.
    pub(super) fn check_lanes_agree(
        &mut self,
        touch: Touch,
        scene: &Scene,
        findings: &mut Findings,
    ) -> Fallible {
        let (event, wave) = (touch.event, scene.wave);
        if !matches!(touch.kind, Kind::Update | Kind::OtherStore) {
            return Ok(());
        }
        let first = event.first_lane();
        let clashes =
            |&lane: &usize| touch.kind == Kind::Update || !event.stores_alike(wave, first, lane);
        let Some(lane) = Bits(event.lanes).skip(1).find(clashes) else {
            return Ok(());
        };
        let earlier =
            Stamp::new(0, 0, touch.site, touch.kind).by(wave.first_workitem as usize + first, 0);
        self.report(
            touch,
            lane,
            (earlier, &Maker::SameInstruction),
            0,
            wave,
            findings,
        )
        .map(drop)
    }

    /// `own` and `earlier` overlap in the cell at this address.
    #[inline(never)]
    pub(super) fn judge(
        &mut self,
        touch: Touch,
        lane: usize,
        (own, earlier): (Stamp, Stamp),
        cell: u64,
        scene: &Scene,
        findings: &mut Findings,
    ) -> Fallible {
        let conflict = own.kind().conflict(earlier.kind(), is_lds(cell));
        if conflict == Conflict::None {
            return Ok(());
        }
        let Some(maker) = self.unordered_maker(touch, lane, (own, earlier), scene.wave) else {
            return Ok(());
        };
        let earlier_pc = match &maker {
            Maker::OtherKernel(task) => task.pc(earlier),
            _ => self.task.pc(earlier),
        };
        let key = (touch.event.pc, earlier_pc);
        let mut spins = |kind: Kind, pc| {
            let find = || is_spin_load(scene.code, pc);
            kind.is_read() && *self.spin_loads.entry(pc).or_insert_with(find)
        };
        let is_polled = matches!(maker, Maker::OtherWave(_))
            && (spins(own.kind(), key.0) || spins(earlier.kind(), key.1));
        let verdict = match (findings.verdict_on(key), &maker) {
            _ if is_polled => Verdict::Dismiss,
            (_, Maker::SameWave | Maker::OtherWave(_) | Maker::OtherGroup)
                if conflict == Conflict::Excused =>
            {
                return Ok(());
            }
            (Some(verdict), _) => verdict,
            (_, Maker::OtherGroup | Maker::OtherKernel(_))
                if self.is_ordered_on_reflection(earlier, scene.wave)? =>
            {
                return Ok(());
            }
            _ => self.report(touch, lane, (earlier, &maker), cell, scene.wave, findings)?,
        };
        // What is no race is a pair of atomic accesses, and so a hand-over.
        if let (Verdict::Dismiss, Maker::OtherWave(other)) = (verdict, maker) {
            let channel = channel_of(cell);
            if earlier.kind().is_read() {
                self.clock
                    .release(&self.tracker, touch.wave, channel, false);
            } else {
                self.clock
                    .release_for(&self.tracker, earlier, Some(other), channel);
                self.clock.time = self.clock.time.max(tick(earlier.time()));
                self.clock.hear(touch.wave, channel, false);
            }
        }
        Ok(())
    }

    fn unordered_maker(
        &self,
        touch: Touch,
        lane: usize,
        (own, earlier): (Stamp, Stamp),
        wave: &Wave,
    ) -> Option<Maker> {
        let (clock, event, time) = (&self.clock, touch.event, earlier.time());
        if earlier.serial() != own.serial() {
            let maker = match self.task.serials.contains(&earlier.serial()) {
                true => Maker::OtherGroup,
                false => Maker::OtherKernel(self.tracker.rival(&self.task, earlier.serial())?),
            };
            return (!clock.orders_groups(&self.tracker, earlier.serial(), time)).then_some(maker);
        }
        let (other_wave, other_lane) = (
            earlier.workitem() / wave.size(),
            earlier.workitem() % wave.size(),
        );
        if other_wave != touch.wave {
            let is_ordered = clock.orders_waves(other_wave, time, touch.wave)
                || clock.orders_groups(&self.tracker, clock.serial, time);
            return (!is_ordered).then_some(Maker::OtherWave(other_wave));
        }
        let address = |lane| event.in_lane(wave, lane).address;
        let is_beside = other_lane < lane
            && event.lanes >> other_lane & 1 != 0
            && address(other_lane) == address(lane);
        if is_beside && own.kind() == Kind::OtherStore && earlier.kind() == Kind::OtherStore {
            return (!event.stores_alike(wave, other_lane, lane)).then_some(Maker::SameInstruction);
        }
        // Compilers drop the barriers of a work-group that is known to be one wave.
        let has_barriers = self.placement.workitems() > wave.size() || clock.has_met_a_barrier;
        // An access to one address is stamped for one lane, which need not be the one that wanted it.
        let is_of_a_lane = touch.shape != Shape::Uniform
            && matches!(
                earlier.kind(),
                Kind::Read | Kind::DenseStore | Kind::OtherStore
            );
        (self.lanes_are_threads
            && has_barriers
            && is_of_a_lane
            && !clock.orders_lanes(touch.wave, time))
        .then_some(Maker::SameWave)
    }

    fn is_ordered_on_reflection(&mut self, earlier: Stamp, wave: &Wave) -> Fallible<bool> {
        let steps = if self.acquired.is_empty() {
            0
        } else {
            GRACE_STEPS
        };
        for _ in 0..steps {
            self.find_releases(wave)?;
            self.clock.acquire_again(&self.tracker);
            if self
                .clock
                .orders_groups(&self.tracker, earlier.serial(), earlier.time())
            {
                return Ok(true);
            }
            thread::sleep(GRACE);
        }
        Ok(false)
    }

    fn report(
        &self,
        touch: Touch,
        lane: usize,
        (earlier, maker): (Stamp, &Maker),
        cell: u64,
        wave: &Wave,
        findings: &mut Findings,
    ) -> Fallible<Verdict> {
        let mut own = Racer {
            access: touch.event.in_lane(wave, lane),
            is_atomic: touch.kind.is_atomic(),
        };
        let is_in_lds = is_lds(own.access.address);
        let mut other = match maker {
            Maker::SameInstruction => own,
            _ => racer(earlier, cell),
        };
        // A stamp covers one cell of what may have been a wider access.
        if other.access.size >= 4 && own.access.size == 8 && own.access.address.is_multiple_of(8) {
            (other.access.address, other.access.size) = (own.access.address, 8);
        }
        for racer in [&mut own, &mut other].into_iter().filter(|_| is_in_lds) {
            racer.access.address -= SHARED_APERTURE;
        }
        let (site, kernel_object) = match maker {
            Maker::OtherKernel(task) => (task.site_of(earlier), Some(task.kernel_object())),
            Maker::OtherGroup => (self.task.site_of(earlier), None),
            _ => (
                self.placement
                    .site(self.task.pc(earlier), earlier.workitem()),
                None,
            ),
        };
        let race = Race {
            own,
            rival: Rival::Thread {
                racer: other,
                site,
                kernel_object,
            },
            is_in_lds,
            is_doubtful: touch.kind.conflict(earlier.kind(), is_in_lds) == Conflict::Doubtful,
            remedy: remedy(
                touch,
                earlier,
                maker,
                self.updates_in_place(touch, lane, earlier, wave),
                self.uniform_reads[touch.wave].contains(&touch.event.in_lane(wave, lane).address),
            ),
        };
        let fault = LaneFault::new(FaultKind::Race(Box::new(race)), lane).at(touch.event.pc);
        findings.submit((touch.event.pc, site.pc), fault, wave)
    }

    /// Whether both threads seem to read the location and then store what they computed from it.
    fn updates_in_place(&self, touch: Touch, lane: usize, earlier: Stamp, wave: &Wave) -> bool {
        let address = touch.event.in_lane(wave, lane).address;
        let chunks = self
            .chunks
            .iter()
            .flatten()
            .filter(|known| known.0 == address / super::CHUNK_BYTES);
        let chunk = self.lds[lds_chunk_of(address)]
            .as_ref()
            .filter(|_| is_lds(address))
            .or(chunks.map(|known| &known.1).next());
        let floor = self.view(address).1.floor;
        let reads = chunk
            .into_iter()
            .flat_map(|chunk| [2, 3].map(|shift| chunk.cell(address, shift).get()[1]));
        let is_read_here = |read: Stamp| match touch.event.direction {
            // The earlier store's thread made this same read.
            Direction::Load { .. } => {
                read.workitem() == earlier.workitem() && read.serial() == earlier.serial()
            }
            Direction::Store { is_computed, .. } => {
                is_computed
                    && earlier.kind().is_read()
                    && self.reads_alike(touch, lane, earlier, wave)
            }
            _ => false,
        };
        reads.filter(|read| read.0 >= floor).any(is_read_here)
    }

    /// Whether the lane that made an `earlier` read now stores to the same address too.
    fn reads_alike(&self, touch: Touch, lane: usize, earlier: Stamp, wave: &Wave) -> bool {
        let other = earlier
            .workitem()
            .wrapping_sub(wave.first_workitem as usize);
        let address = |lane| touch.event.in_lane(wave, lane).address;
        other < wave.size()
            && touch.event.lanes >> other & 1 != 0
            && address(other) == address(lane)
    }
}

/// `was_read` tells whether the whole wave has just read the address.
fn remedy(
    touch: Touch,
    earlier: Stamp,
    maker: &Maker,
    updates_in_place: bool,
    was_read: bool,
) -> Remedy {
    let kinds = [touch.kind, earlier.kind()];
    match maker {
        Maker::OtherKernel(_) => Remedy::Depend,
        _ if kinds.contains(&Kind::Update) => Remedy::Reduction,
        _ if updates_in_place => Remedy::Atomic,
        _ if kinds.iter().all(|kind| kind.is_store()) && touch.shape == Shape::Uniform => {
            if was_read {
                Remedy::Reduction
            } else {
                Remedy::Private
            }
        }
        _ if kinds.iter().all(|kind| kind.is_store()) => Remedy::OneWriter,
        Maker::OtherGroup if kinds.contains(&Kind::Accumulate) => Remedy::Atomic,
        Maker::OtherGroup => Remedy::SeparateKernels,
        _ => Remedy::Barrier,
    }
}
