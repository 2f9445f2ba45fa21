//! What all the checked dispatches and copies of a process share.
//!
//! Two of them are taken to be unordered only if they were running at the same time. That holds whatever
//! streams, signals and host threads lie between them.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::history::{CHUNK_BYTES, Chunk};
use super::order::{Channels, Party};
use super::stamp::{Kind, SERIALS, SITES, Stamp};
use crate::lock::lock;
use crate::machine::{
    Access, AccessKind, Fault, FaultKind, Grid, Race, Racer, Remedy, Rival, Site,
};

/// Past this many chunks, reads are kept in one of [`READS_SAMPLED`]. That nearly halves the history of
/// large arrays, whose races repeat from one part to the next.
const CHUNKS_WITH_READS: usize = 128;
const READS_SAMPLED: u64 = 16;

/// Finds races between whatever is run with it.
#[derive(Default)]
pub struct RaceTracker {
    state: Mutex<State>,
    /// Changes whenever more memory [is being written](Self::is_being_written).
    version: AtomicU64,
    pub(super) order: Mutex<Order>,
}

#[derive(Default)]
pub struct Order {
    pub channels: Channels,
    /// By serial, for those that have synchronised.
    pub groups: FxHashMap<u32, Party>,
}

#[derive(Default)]
struct State {
    /// Counts starts and ends.
    now: u64,
    last_serial: u32,
    /// These two hold what is running, and what ran beside a dispatch that still is.
    tasks: Vec<Arc<Task>>,
    copies: Vec<Copy>,
    written: Vec<Range<u64>>,
    /// By address, in chunks.
    history: FxHashMap<u64, Arc<Chunk>>,
    /// Those that do not keep reads, and those that do.
    spare: [Vec<Arc<Chunk>>; 2],
}

/// One end of a copy.
#[derive(Clone)]
struct Copy {
    range: Range<u64>,
    kind: AccessKind,
    time: Range<u64>,
}

/// A dispatch, as the search for races knows it.
pub struct Task {
    kernel_object: u64,
    grid: Grid,
    /// Of its work-groups. Those for which there is none go unchecked.
    pub serials: Range<u32>,
    /// Lower serials are of dispatches that had ended when this one started.
    pub floor: u32,
    started: u64,
    ended: AtomicU64,
    /// The addresses of its instructions, by [`Stamp::site`]. The first stands for any that found no room.
    sites: Mutex<Vec<u64>>,
    /// Whether it may have synchronised with the host, and so with anything.
    pub talks_to_host: AtomicBool,
}

impl Task {
    pub fn site(&self, pc: u64) -> u16 {
        let mut sites = lock(&self.sites);
        if !sites.contains(&pc) && sites.len() < SITES {
            sites.push(pc);
        }
        sites.iter().position(|&known| known == pc).unwrap_or(0) as u16
    }

    /// 0 if it is not known.
    pub fn pc(&self, stamp: Stamp) -> u64 {
        lock(&self.sites).get(stamp.site()).copied().unwrap_or(0)
    }

    /// Where a stamp of its own, in global memory, was made.
    pub fn site_of(&self, stamp: Stamp) -> Site {
        let placement = self
            .grid
            .placement((stamp.serial() - self.serials.start).into());
        placement.site(self.pc(stamp), stamp.workitem())
    }

    pub fn kernel_object(&self) -> u64 {
        self.kernel_object
    }

    pub fn is_whole(&self) -> bool {
        self.serials.len() as u64 == self.grid.groups()
    }

    fn overlaps(&self, time: &Range<u64>) -> bool {
        time.start < self.ended.load(Relaxed) && self.started < time.end
    }
}

/// The bytes of a cell that a stamp covers.
pub fn racer(stamp: Stamp, cell: u64) -> Racer {
    let (bytes, kind) = (stamp.bytes(), stamp.kind());
    let (address, size) = match bytes {
        0 => (cell, 8),
        _ => (cell + u64::from(bytes.trailing_zeros()), bytes.count_ones()),
    };
    Racer {
        access: Access {
            address,
            size,
            kind: kind.access_kind(),
        },
        is_atomic: kind.is_atomic(),
    }
}

impl RaceTracker {
    /// Runs a copy between these device addresses.
    pub fn during_copy<T>(
        &self,
        source: Range<u64>,
        destination: Range<u64>,
        copy: impl FnOnce() -> T,
    ) -> T {
        let mut state = lock(&self.state);
        state.now += 1;
        let start = state.now;
        for (range, kind) in [(source, AccessKind::Read), (destination, AccessKind::Write)] {
            state.copies.push(Copy {
                range,
                kind,
                time: start..u64::MAX,
            });
        }
        self.version.fetch_add(1, Relaxed);
        drop(state);
        let outcome = copy();
        let mut state = lock(&self.state);
        state.now += 1;
        let end = state.now;
        state
            .copies
            .iter_mut()
            .filter(|copy| copy.time.start == start)
            .for_each(|copy| copy.time.end = end);
        state.forget_the_past();
        outcome
    }

    pub(crate) fn begin(&self, kernel_object: u64, grid: Grid) -> Arc<Task> {
        let mut state = lock(&self.state);
        let wanted = grid.groups().min(SERIALS.into()) as u32;
        if state.tasks.is_empty() && state.last_serial + wanted >= SERIALS {
            (state.last_serial, state.spare) = Default::default();
        }
        let serials = state.last_serial + 1..SERIALS.min(state.last_serial + 1 + wanted);
        state.last_serial = serials.end - 1;
        state.now += 1;
        let running = state
            .tasks
            .iter()
            .filter(|task| task.ended.load(Relaxed) == u64::MAX);
        let task = Arc::new(Task {
            kernel_object,
            grid,
            floor: running.fold(serials.start, |floor, task| floor.min(task.serials.start)),
            serials,
            started: state.now,
            ended: AtomicU64::new(u64::MAX),
            sites: Mutex::new(vec![0]),
            talks_to_host: AtomicBool::new(false),
        });
        state.tasks.push(Arc::clone(&task));
        task
    }

    /// Gives the dispatch's first race with a copy.
    pub(crate) fn end(&self, task: &Task) -> Option<Fault> {
        let mut state = lock(&self.state);
        state.now += 1;
        task.ended.store(state.now, Relaxed);
        let race = state
            .race_with_a_copy(task)
            .filter(|_| !task.talks_to_host.load(Relaxed));
        state.forget_the_past();
        if state.tasks.is_empty() {
            *lock(&self.order) = Order::default();
        }
        race
    }

    /// The dispatch that has this serial, if nothing can have ordered it before `own`.
    pub(super) fn rival(&self, own: &Task, serial: u32) -> Option<Arc<Task>> {
        let state = lock(&self.state);
        let task = state
            .tasks
            .iter()
            .find(|task| task.serials.contains(&serial))?;
        let is_isolated = !task.talks_to_host.load(Relaxed) && !own.talks_to_host.load(Relaxed);
        (is_isolated && task.overlaps(&(own.started..u64::MAX))).then(|| Arc::clone(task))
    }

    #[inline(always)]
    pub(super) fn version(&self) -> u64 {
        self.version.load(Relaxed)
    }

    pub(super) fn note_writes_to(&self, range: Range<u64>) {
        let written = &mut lock(&self.state).written;
        if !written.contains(&range) {
            written.push(range);
            self.version.fetch_add(1, Relaxed);
        }
    }

    /// Whether a dispatch or a copy that is running, or that ran beside one that is, has written here.
    pub(super) fn is_being_written(&self, range: &Range<u64>) -> bool {
        let state = lock(&self.state);
        let copies = state
            .copies
            .iter()
            .filter(|copy| copy.kind == AccessKind::Write);
        let mut written = state.written.iter().chain(copies.map(|copy| &copy.range));
        written.any(|other| other.start < range.end && range.start < other.end)
    }

    pub(super) fn chunk(&self, number: u64) -> io::Result<Arc<Chunk>> {
        let State { history, spare, .. } = &mut *lock(&self.state);
        if let Some(chunk) = history.get(&number) {
            return Ok(Arc::clone(chunk));
        }
        let keeps_reads = history.len() < CHUNKS_WITH_READS || number.is_multiple_of(READS_SAMPLED);
        let chunk = (spare[usize::from(keeps_reads)].pop())
            .map_or_else(|| Chunk::new(keeps_reads).map(Arc::new), Ok)?;
        history.insert(number, Arc::clone(&chunk));
        Ok(chunk)
    }
}

impl State {
    fn forget_the_past(&mut self) {
        let running = self
            .tasks
            .iter()
            .filter(|task| task.ended.load(Relaxed) == u64::MAX);
        let horizon = running.map(|task| task.started).min().unwrap_or(self.now);
        self.tasks.retain(|task| task.ended.load(Relaxed) > horizon);
        self.copies.retain(|copy| copy.time.end > horizon);
        if self.tasks.is_empty() {
            self.written.clear();
            for (_, chunk) in self.history.drain() {
                chunk.recycle();
                self.spare[usize::from(chunk.keeps_reads)].push(chunk);
            }
        }
    }

    fn race_with_a_copy(&self, task: &Task) -> Option<Fault> {
        let mut first = None;
        for copy in self
            .copies
            .iter()
            .filter(|copy| task.overlaps(&copy.time) && !copy.range.is_empty())
        {
            for (stamp, cell) in self
                .stamps_in(&copy.range)
                .filter(|(stamp, _)| task.serials.contains(&stamp.serial()))
            {
                let own = racer(stamp, cell);
                let (start, end) = (
                    own.access.address,
                    own.access.address + u64::from(own.access.size),
                );
                if end <= copy.range.start || copy.range.end <= start {
                    continue;
                }
                // The host may be using this copy to signal the kernel, or to watch it.
                if stamp.kind() == Kind::Atomic {
                    return None;
                }
                if first.is_none() && (copy.kind == AccessKind::Write || stamp.kind().is_store()) {
                    let (rival, remedy) = (Rival::Copy(copy.kind), Remedy::Depend);
                    let race = Race {
                        own,
                        rival,
                        remedy,
                        is_in_lds: false,
                        is_doubtful: false,
                    };
                    first = Some(Fault {
                        kind: FaultKind::Race(Box::new(race)),
                        site: task.site_of(stamp),
                        return_address: 0,
                    });
                }
            }
        }
        first
    }

    /// Each with the address of its cell.
    fn stamps_in(&self, range: &Range<u64>) -> impl Iterator<Item = (Stamp, u64)> {
        let Range { start, end } = *range;
        let numbers = start / CHUNK_BYTES..end.div_ceil(CHUNK_BYTES);
        let chunks =
            numbers.filter_map(|number| Some((number * CHUNK_BYTES, self.history.get(&number)?)));
        chunks.flat_map(move |(first, chunk)| {
            [2, 3].into_iter().flat_map(move |shift| {
                let cells = (start.max(first) >> shift << shift..end.min(first + CHUNK_BYTES))
                    .step_by(1 << shift);
                cells.flat_map(move |cell| chunk.cell(cell, shift).get().map(|stamp| (stamp, cell)))
            })
        })
    }
}
