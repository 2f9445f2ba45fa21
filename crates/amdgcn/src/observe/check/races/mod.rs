//! Finds accesses to global memory and LDS that nothing orders.
//!
//! Each access leaves a [`Stamp`] in the [`history`] of its cells, and is held against those that it
//! finds there. Barriers, releases and acquires move the work-group's [`Clock`].

mod clock;
mod dense;
mod history;
mod judge;
mod order;
mod scattered;
mod spin;
mod stamp;
mod tracker;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use clock::Clock;
use history::{CHUNK_BYTES, Chunk};
use order::{ALL_CHANNELS, channel_of};
use rustc_hash::FxHashMap;
use stamp::{END_OF_TIME, Horizon, Kind, SERIAL_SHIFT, SERIALS, Stamp};
pub use tracker::{RaceTracker, Task};

use super::Findings;
use crate::machine::memory::{PRIVATE_APERTURE, SHARED_APERTURE, Space, Window};
use crate::machine::{
    AccessKind, Bits, Fallible, FaultKind, LaneFault, MAX_WAVES, Placement, Wave,
};
use crate::observe::{AccessEvent, Scene, Shape};
use crate::step::access::Direction;

/// How often an instruction's reads of an allocation are recorded while nobody writes to it.
const READS_RECORDED: u32 = 256;
/// Once an instruction's additions have met only other additions this often in a row, as a histogram's
/// do, one in [`ADDITIONS_SAMPLED`] is looked at.
const ROUTINE_ADDITIONS: u32 = 64;
const ADDITIONS_SAMPLED: u32 = 7;
const KNOWN_SITES: usize = 1024;
const KNOWN_CHUNKS: usize = 1024;
/// Enough for the largest LDS.
const LDS_CHUNKS: usize = 4;
/// The atomic reads whose addresses are kept until the next acquire.
const MAX_POLLED: usize = 1024;

/// What is known of an instruction, and of the allocation that it used last.
#[derive(Clone, Copy, Default)]
struct KnownSite {
    pc: u64,
    site: u16,
    start: u64,
    len: u64,
    reads: u32,
    routine_additions: u32,
    /// The tracker's version at which the allocation was last seen not to be written, plus one.
    unwritten_at: u64,
}

/// With its number.
type KnownChunk = (u64, Arc<Chunk>);

/// One instruction's access, while its lanes are recorded.
#[derive(Clone, Copy)]
struct Touch<'a> {
    event: &'a AccessEvent,
    kind: Kind,
    shape: Shape,
    site: u16,
    wave: usize,
}

/// The search for races in one work-group at a time.
pub struct Races {
    tracker: Arc<RaceTracker>,
    task: Arc<Task>,
    /// Whether lanes are threads of their own, which lockstep does not order.
    lanes_are_threads: bool,
    placement: Placement,
    is_checked: bool,
    clock: Clock,
    has_global_stamps: bool,
    sites: Box<[KnownSite; KNOWN_SITES]>,
    chunks: Box<[Option<KnownChunk>; KNOWN_CHUNKS]>,
    lds: [Option<Arc<Chunk>>; LDS_CHUNKS],
    /// Numbers the intervals between barriers.
    lds_serial: u32,
    /// The addresses that each wave has read last as a whole.
    uniform_reads: [[u64; 16]; MAX_WAVES],
    /// For the loads that have been looked at, whether each is a spin loop's.
    spin_loads: FxHashMap<u64, bool>,
    /// The global addresses that have been read atomically since the last acquire, and before it.
    polled: Vec<u64>,
    acquired: Vec<u64>,
}

fn place_of(pc: u64) -> usize {
    (pc / 8) as usize % KNOWN_SITES
}

fn is_lds(address: u64) -> bool {
    address >> 32 == SHARED_APERTURE >> 32
}

fn lds_chunk_of(address: u64) -> usize {
    (address / CHUNK_BYTES) as usize % LDS_CHUNKS
}

impl Races {
    /// Takes over the history of LDS from an `old` search, which saves mapping it anew.
    pub fn new(
        tracker: Arc<RaceTracker>,
        task: Arc<Task>,
        lanes_are_threads: bool,
        old: Option<Self>,
    ) -> Self {
        let (lds, lds_serial) = old.map(|old| (old.lds, old.lds_serial)).unwrap_or_default();
        lds.iter().flatten().for_each(|lds| lds.recycle());
        Self {
            tracker,
            task,
            lanes_are_threads,
            placement: Placement::default(),
            is_checked: false,
            clock: Clock::default(),
            has_global_stamps: false,
            sites: Box::new([KnownSite::default(); _]),
            chunks: Box::new([const { None }; _]),
            lds,
            lds_serial,
            uniform_reads: Default::default(),
            spin_loads: FxHashMap::default(),
            polled: Vec::new(),
            acquired: Vec::new(),
        }
    }

    pub fn start_group(&mut self, placement: Placement) {
        let serials = &self.task.serials;
        self.is_checked = placement.number < serials.len() as u64;
        self.clock
            .start(serials.start.wrapping_add(placement.number as u32));
        self.placement = placement;
        self.polled.clear();
        self.acquired.clear();
        self.start_interval();
    }

    pub fn barrier(&mut self) {
        self.clock.pass_barrier(self.has_global_stamps);
        self.start_interval();
    }

    fn start_interval(&mut self) {
        if self.lds_serial + 1 == SERIALS {
            (self.lds, self.lds_serial) = Default::default();
        }
        self.lds_serial += 1;
        self.has_global_stamps = false;
    }

    /// The wave has invalidated its caches.
    pub fn acquire(&mut self, wave: &Wave) -> Fallible {
        if !self.polled.is_empty() {
            std::mem::swap(&mut self.polled, &mut self.acquired);
            self.polled.clear();
            // A store may have come between the report of a read and the read itself.
            self.find_releases(wave)?;
            self.clock.knows_all |= !self.task.is_whole();
        }
        self.clock.acquire(&self.tracker, wave.number());
        Ok(())
    }

    /// Whether this is a plain read of an allocation that has been read often, and that nobody writes.
    #[inline(always)]
    pub fn ignores(&self, event: &AccessEvent, address: u64) -> bool {
        let known = &self.sites[place_of(event.pc)];
        known.pc == event.pc
            && address.wrapping_sub(known.start) < known.len
            && known.unwritten_at > self.tracker.version()
    }

    /// Takes an addition to global memory that need not be looked at, which may still be a release. Returns false for any other access.
    #[inline(always)]
    pub fn passes_over(&mut self, event: &AccessEvent, window: &Window, wave: &Wave) -> bool {
        let known = &mut self.sites[place_of(event.pc)];
        if known.routine_additions < ROUTINE_ADDITIONS
            || (known.pc, known.start) != (event.pc, window.start)
            || known.routine_additions.is_multiple_of(ADDITIONS_SAMPLED)
        {
            return false;
        }
        known.routine_additions = known.routine_additions.wrapping_add(1);
        (self.clock).release(&self.tracker, wave.number(), ALL_CHANNELS, true);
        true
    }

    /// Gives the instruction's site.
    fn meet(&mut self, event: &AccessEvent, window: &Window) -> u16 {
        let (known, range) = (
            &mut self.sites[place_of(event.pc)],
            window.start..window.start + window.len,
        );
        let is_plain_read = event.direction.kind() == AccessKind::Read && !event.synchronises;
        if (known.pc, known.start) != (event.pc, window.start) {
            let site = if known.pc == event.pc {
                known.site
            } else {
                self.task.site(event.pc)
            };
            *known = KnownSite {
                pc: event.pc,
                site,
                start: window.start,
                len: window.len,
                ..KnownSite::default()
            };
            if window.space == Space::Global && !is_plain_read {
                self.tracker.note_writes_to(range.clone());
                self.task
                    .talks_to_host
                    .fetch_or(!window.coarse_grained, Relaxed);
            }
        }
        known.reads = known.reads.wrapping_add(1);
        let is_due = known.unwritten_at != 0 || known.reads == READS_RECORDED;
        if is_due && is_plain_read && window.space == Space::Global {
            let version = self.tracker.version();
            known.unwritten_at = if self.tracker.is_being_written(&range) {
                0
            } else {
                version + 1
            };
        }
        known.site
    }

    fn classify(&mut self, event: &AccessEvent, shape: Shape, wave: &Wave) -> Kind {
        let first = event.first_lane();
        let (address, reads) = (
            event.in_lane(wave, first).address,
            &mut self.uniform_reads[wave.number()],
        );
        match (event.direction, shape) {
            (Direction::Load { .. }, _) if event.synchronises => Kind::Atomic,
            (Direction::Load { .. }, Shape::Uniform) => {
                let known = reads.iter().position(|&read| read == address);
                let place = known.unwrap_or(reads.len() - 1);
                reads[..=place].rotate_right(1);
                reads[0] = address;
                Kind::UniformRead
            }
            (Direction::Load { .. }, _) => Kind::Read,
            (Direction::Store { is_computed, .. }, Shape::Uniform)
                if reads.contains(&address) && (is_computed || event.lanes.is_power_of_two()) =>
            {
                Kind::Update
            }
            (
                Direction::Store {
                    is_computed: false, ..
                },
                _,
            ) if Bits(event.lanes).all(|lane| event.stores_alike(wave, first, lane)) => {
                Kind::FlagStore
            }
            (Direction::Store { .. }, Shape::Dense) => Kind::DenseStore,
            (Direction::Store { .. }, _) => Kind::OtherStore,
            (direction, _) if direction.result().is_none() => Kind::Accumulate,
            _ => Kind::Atomic,
        }
    }

    /// `window` holds the first lane's access.
    pub fn access(
        &mut self,
        event: &AccessEvent,
        shape: Shape,
        window: &Window,
        scene: &Scene,
        findings: &mut Findings,
    ) -> Fallible {
        if !self.is_checked || window.space == Space::Private && event.is_in_one_window {
            return Ok(());
        }
        let wave = scene.wave;
        let (site, kind) = (self.meet(event, window), self.classify(event, shape, wave));
        let touch = Touch {
            event,
            kind,
            shape,
            site,
            wave: wave.number(),
        };
        let mut lanes = event.lanes;
        match shape {
            _ if kind.is_atomic() => return self.record_atomic(touch, scene, findings),
            Shape::Uniform if window.space != Space::Private => {
                self.check_lanes_agree(touch, scene, findings)?;
                lanes &= lanes.wrapping_neg();
            }
            Shape::Dense if window.space != Space::Private => {
                lanes = self.record_dense(touch, wave)?
            }
            _ => {}
        }
        let lanes = self.record_scattered(touch, lanes, wave)?;
        self.clock.note_access();
        let mut channels = 0;
        for lane in Bits(lanes) {
            channels |= self.record_lane(touch, lane, scene, findings)?;
        }
        if channels != 0 {
            self.clock.release(
                &self.tracker,
                touch.wave,
                channels,
                window.space == Space::Global,
            );
        }
        Ok(())
    }

    fn record_atomic(&mut self, touch: Touch, scene: &Scene, findings: &mut Findings) -> Fallible {
        let Touch {
            event, wave, kind, ..
        } = touch;
        let (mut channels, mut is_global) = (0, false);
        let lanes = if touch.shape == Shape::Uniform {
            1 << event.first_lane()
        } else {
            event.lanes
        };
        let others = self.record_scattered(touch, lanes, scene.wave)?;
        let routine = &mut self.sites[place_of(event.pc)].routine_additions;
        *routine = routine.wrapping_add(1) * u32::from(others == 0);
        if others != lanes {
            // Scattered lanes meet most of them anyway.
            channels = ALL_CHANNELS;
            is_global = !is_lds(event.in_lane(scene.wave, event.first_lane()).address);
        }
        for lane in Bits(others) {
            let address = event.in_lane(scene.wave, lane).address;
            if address >> 32 == PRIVATE_APERTURE >> 32 {
                continue;
            }
            if kind == Kind::Atomic && !is_lds(address) && self.polled.last() != Some(&address) {
                self.clock.knows_all |= self.polled.len() >= MAX_POLLED;
                self.polled.truncate(MAX_POLLED - 1);
                self.polled.push(address);
            }
            // The stamp is about to be replaced.
            if kind == Kind::Atomic {
                self.find_release(address, event.size, scene.wave)?;
            }
            self.record_lane(touch, lane, scene, findings)?;
            channels |= channel_of(address);
            is_global |= !is_lds(address);
        }
        if channels != 0 {
            // A thread learns nothing from a result that it does not use.
            if kind == Kind::Atomic {
                self.clock.hear(wave, channels, is_global);
            }
            if event.direction.kind() == AccessKind::Atomic {
                self.clock.release(&self.tracker, wave, channels, is_global);
            }
        }
        Ok(())
    }

    fn find_releases(&mut self, wave: &Wave) -> Fallible {
        (0..self.acquired.len())
            .try_for_each(|index| self.find_release(self.acquired[index], 1, wave))
    }

    /// An atomic store is a plain one in machine code. It shows as a release only when an atomic read finds it.
    fn find_release(&mut self, address: u64, size: u32, wave: &Wave) -> Fallible {
        let (chunk, (serial, horizon)) = (Arc::clone(self.chunk(address)?), self.view(address));
        let bytes = (u8::MAX >> (8 - size.min(4)) << (address % 4)) % 16;
        for shift in [2, 3] {
            let [write, _] = chunk.cell(address, shift).get();
            if write.0 < horizon.floor || !write.kind().is_store() {
                continue;
            }
            // A cell keeps one write, so those to its other bytes are lost.
            self.clock.knows_all |= shift == 2 && bytes & !write.bytes() != 0;
            let writer = (write.serial() == serial).then(|| write.workitem() / wave.size());
            self.clock
                .release_for(&self.tracker, write, writer, channel_of(address));
        }
        Ok(())
    }

    #[inline(always)]
    fn chunk(&mut self, address: u64) -> Fallible<&Arc<Chunk>> {
        #[cold]
        fn lack(error: std::io::Error) -> Box<LaneFault> {
            LaneFault::new(
                FaultKind::OutOfHostMemory(format!("the search for races ({error})")),
                0,
            )
        }
        if is_lds(address) {
            return match &mut self.lds[lds_chunk_of(address)] {
                Some(chunk) => Ok(chunk),
                lds => Ok(lds.insert(Arc::new(Chunk::new(true).map_err(lack)?))),
            };
        }
        let number = address / CHUNK_BYTES;
        let known =
            &mut self.chunks[(number ^ number >> 10 ^ number >> 20) as usize % KNOWN_CHUNKS];
        if known.as_ref().is_none_or(|known| known.0 != number) {
            *known = Some((number, self.tracker.chunk(number).map_err(lack)?));
        }
        Ok(&known.as_ref().expect("it has just been set").1)
    }

    /// The serial of the work-group's stamps at this address, and those that it need not look at.
    #[inline(always)]
    fn view(&self, address: u64) -> (u32, Horizon) {
        let lowest = |serial: u32| u64::from(serial) << SERIAL_SHIFT;
        if is_lds(address) {
            return (
                self.lds_serial,
                Horizon {
                    floor: lowest(self.lds_serial),
                    own_start: 0,
                    own_end: 0,
                },
            );
        }
        let Clock {
            serial,
            barrier_time,
            ..
        } = self.clock;
        let own_end = match barrier_time {
            END_OF_TIME => lowest(serial + 1) - 1,
            time => Stamp::new(serial, time, 0, Kind::Read).0,
        };
        (
            serial,
            Horizon {
                floor: lowest(self.task.floor),
                own_start: lowest(serial),
                own_end,
            },
        )
    }

    /// Records what it can of the first run of lanes. Returns those that are left.
    #[inline(always)]
    fn record_dense(&mut self, touch: Touch, wave: &Wave) -> Fallible<u64> {
        let (
            Touch {
                event, kind, site, ..
            },
            first,
        ) = (touch, touch.event.first_lane());
        let (address, size) = (event.in_lane(wave, first).address, u64::from(event.size));
        if !(address | size).is_multiple_of(4) {
            return Ok(event.lanes);
        }
        let room = (CHUNK_BYTES - address % CHUNK_BYTES) / size;
        let lanes = room.min((event.lanes >> first).trailing_ones().into()) as usize;
        let ((serial, horizon), time) = (self.view(address), self.clock.time);
        self.has_global_stamps |= !is_lds(address);
        let chunk = self.chunk(address)?;
        let shift = chunk.shift_for(address, event.size);
        let (cells_per_lane, bytes) = ((size >> shift) as usize, if shift == 2 { 0xf } else { 0 });
        let stamp =
            Stamp::new(serial, time, site, kind).by(wave.first_workitem as usize + first, bytes);
        let done = dense::record(
            chunk.cell(address, shift),
            lanes * cells_per_lane,
            cells_per_lane,
            stamp,
            &horizon,
        );
        Ok(event.lanes & u64::MAX.unbounded_shl((first + (done >> cells_per_lane.ilog2())) as u32))
    }

    /// Returns the channel, if this turns out to be a store to a location that others use atomically.
    #[inline(always)]
    fn record_lane(
        &mut self,
        touch: Touch,
        lane: usize,
        scene: &Scene,
        findings: &mut Findings,
    ) -> Fallible<u32> {
        let access = touch.event.in_lane(scene.wave, lane);
        let (mut address, end) = (
            access.address,
            access.address.saturating_add(access.size.into()),
        );
        if address >> 32 == PRIVATE_APERTURE >> 32 {
            return Ok(0);
        }
        self.has_global_stamps |= !is_lds(address);
        let ((serial, horizon), is_read) = (self.view(address), access.kind == AccessKind::Read);
        let own = Stamp::new(serial, self.clock.time, touch.site, touch.kind)
            .by(scene.wave.first_workitem as usize + lane, 0);
        let mut channel = 0;
        while address < end {
            let chunk = self.chunk(address)?;
            let shift = chunk.shift_for(access.address, access.size);
            let (cell, start) = (chunk.cell(address, shift), address >> shift << shift);
            let next = end.min(start.saturating_add(1 << shift));
            let own = own.by(
                0,
                if shift == 2 {
                    (1 << (next - start)) - (1 << (address - start))
                } else {
                    0
                },
            );
            let [write, read] = cell.get();
            // Keeping the first of many atomic operations spares the threads a fight for the cache line.
            let is_routine = own.kind().is_atomic() && horizon.is_current_atomic(write);
            let [sees_write, sees_read] = [write, read].map(|earlier| !horizon.hides(earlier, own));
            // A read that is not ordered before this one could still race with a later write.
            let keeps_read = sees_read && (own.kind().is_read() || read.kind().is_atomic());
            // So could a store, with other threads' atomic operations. This one then takes the read's place.
            let is_before_barrier = (horizon.own_start..horizon.own_end).contains(&write.0);
            let keeps_store = own.kind() == Kind::Accumulate
                && write.kind().is_store()
                && write.0 >= horizon.floor
                && !is_before_barrier
                && !sees_write;
            if !(if is_read { keeps_read } else { is_routine }) {
                cell.set(is_read || keeps_store, own);
            }
            for (earlier, is_seen) in [
                (write, sees_write && !is_routine),
                (read, sees_read && !is_read),
            ] {
                if is_seen && earlier.overlaps(own) {
                    self.judge(touch, lane, (own, earlier), start, scene, findings)?;
                }
            }
            if [write, read]
                .iter()
                .any(|earlier| horizon.is_current_atomic(*earlier))
            {
                if own.kind().is_store() {
                    channel = channel_of(access.address);
                } else if is_read && is_lds(address) {
                    // It may be an atomic load, and later operations than the one on record have left no stamp.
                    self.clock
                        .hear(touch.wave, channel_of(access.address), false);
                }
            }
            address = next;
        }
        Ok(channel)
    }
}
