//! Finds transfers and allocations that the program could do without, for the summary.
//!
//! It remembers a hash of what each host range last carried to or from each device.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::Hasher;
use std::ops::Range;
use std::sync::Mutex;

use rustc_hash::FxHasher;

use super::{DataEvent, Direction, Event, Stage, UNNAMED};
use crate::source::{Location, Name};
use crate::sync::lock;

/// A smaller copy is often a scalar that is reset on purpose.
const SMALLEST: usize = 256;
/// Twice is no loop.
const FEWEST_ALLOCATIONS: u64 = 3;
/// Past this many ranges, all are forgotten.
const MOST_RANGES: usize = 1 << 20;
const MOST_ROWS: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    SentAgain,
    SentBackAgain,
    ReturnedUnchanged,
    RoundTrip,
    AllocatedAgain,
}

impl Kind {
    fn of_repeat(last: Direction, now: Direction) -> Self {
        match (last, now) {
            (Direction::ToHost, Direction::ToHost) => Self::SentBackAgain,
            (Direction::ToHost, _) => Self::RoundTrip,
            (_, Direction::ToHost) => Self::ReturnedUnchanged,
            _ => Self::SentAgain,
        }
    }

    /// What it is called, and the remedy.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::SentAgain => (
                "sent again",
                "The host sent the same bytes as last time. Unless a kernel overwrites them, send them once, with 'target enter data'.",
            ),
            Self::SentBackAgain => (
                "fetched again",
                "The device sent back the same bytes as last time. Copy them back only when they have changed.",
            ),
            Self::ReturnedUnchanged => (
                "back unchanged",
                "The bytes came back as they were sent. Map them with 'to' in place of 'tofrom'.",
            ),
            Self::RoundTrip => (
                "round trip",
                "The bytes came back and were sent again unchanged. Keep them on the device, with 'target data' around both constructs.",
            ),
            Self::AllocatedAgain => (
                "allocated again",
                "One construct mapped the same size again after unmapping it. Map it once, outside the loop.",
            ),
        }
    }
}

struct Row {
    /// The variable and the construct. The names themselves may go with their library.
    label: String,
    count: u64,
    bytes: u64,
}

/// A device, and where a host range starts and ends.
type RangeKey = (u32, usize, usize);
/// A construct and its item.
type Origin = (Location, Name);

#[derive(Default)]
struct State {
    last_copies: BTreeMap<RangeKey, (Direction, u64)>,
    /// By construct. They are hashed when it has finished.
    downloads: BTreeMap<usize, Vec<(RangeKey, Name)>>,
    /// Who made each live mapping, by its device address.
    origins: BTreeMap<u64, Origin>,
    /// The device and size of the mapping that each origin last lost.
    freed: BTreeMap<Origin, (u32, usize)>,
    rows: BTreeMap<(Kind, Origin), Row>,
}

#[derive(Default)]
pub(super) struct Waste(Mutex<State>);

thread_local! {
    /// The construct that this thread is working on.
    static CURRENT: Cell<(usize, Location)> = const { Cell::new((0, Location::NONE)) };
}

/// # Safety
/// The range is readable.
unsafe fn hash(host: &Range<usize>) -> u64 {
    let mut hasher = FxHasher::default();
    // SAFETY: the caller says that the bytes are there.
    hasher.write(unsafe { std::slice::from_raw_parts(host.start as *const u8, host.len()) });
    hasher.finish()
}

impl Waste {
    pub fn observe(&self, event: &Event<'_>) {
        match *event {
            Event::Progress {
                construct,
                location,
                stage,
            } => {
                CURRENT.set((construct, location));
                if stage == Stage::Finished {
                    let downloads = lock(&self.0).downloads.remove(&construct);
                    for (range, name) in downloads.into_iter().flatten() {
                        self.compare(range, Direction::ToHost, (location, name));
                    }
                }
            }
            Event::Data { device, event } => self.observe_data(device, event),
            _ => {}
        }
    }

    fn observe_data(&self, device: u32, event: &DataEvent) {
        let (construct, location) = CURRENT.get();
        match *event {
            DataEvent::Copy {
                direction,
                ref host,
                name,
                ..
            } if host.len() >= SMALLEST => {
                let range = (device, host.start, host.end);
                match direction {
                    Direction::ToHost => lock(&self.0)
                        .downloads
                        .entry(construct)
                        .or_default()
                        .push((range, name)),
                    _ => self.compare(range, direction, (location, name)),
                }
            }
            DataEvent::Created(ref mapping) if mapping.host.len() >= SMALLEST => {
                let (state, origin) = (&mut *lock(&self.0), (location, mapping.name));
                state.origins.insert(mapping.device, origin);
                if state.freed.remove(&origin) == Some((device, mapping.host.len())) {
                    state.add(Kind::AllocatedAgain, origin, mapping.host.len());
                }
            }
            DataEvent::Removed(ref mapping) if mapping.host.len() >= SMALLEST => {
                let state = &mut *lock(&self.0);
                // Without -g, all constructs look the same.
                if let Some(origin) = state
                    .origins
                    .remove(&mapping.device)
                    .filter(|(_, name)| *name != Name::NONE)
                {
                    state.freed.insert(origin, (device, mapping.host.len()));
                }
            }
            _ => {}
        }
    }

    fn compare(&self, range @ (_, start, end): RangeKey, direction: Direction, origin: Origin) {
        // SAFETY: the construct that copies the range has not yet returned to the program.
        let hash = unsafe { hash(&(start..end)) };
        let state = &mut *lock(&self.0);
        if state.last_copies.len() >= MOST_RANGES {
            state.last_copies.clear();
        }
        if let Some((last, last_hash)) = state.last_copies.insert(range, (direction, hash))
            && last_hash == hash
        {
            state.add(Kind::of_repeat(last, direction), origin, end - start);
        }
    }
}

impl State {
    fn add(&mut self, kind: Kind, origin @ (location, name): Origin, bytes: usize) {
        let row = self.rows.entry((kind, origin)).or_insert_with(|| Row {
            label: location.label(name.known().as_deref().unwrap_or(UNNAMED)),
            count: 0,
            bytes: 0,
        });
        (row.count, row.bytes) = (row.count + 1, row.bytes + bytes as u64);
    }
}

impl fmt::Display for Waste {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = lock(&self.0);
        let rows = state.rows.iter().map(|(&(kind, _), row)| (kind, row));
        let mut rows: Vec<_> = rows
            .filter(|(kind, row)| {
                *kind != Kind::AllocatedAgain || row.count + 1 >= FEWEST_ALLOCATIONS
            })
            .collect();
        rows.sort_by_key(|&(kind, row)| (std::cmp::Reverse(row.bytes), kind, &row.label));
        let hidden = rows.len().saturating_sub(MOST_ROWS);
        rows.truncate(MOST_ROWS);
        let cells = rows.iter().map(|(kind, row)| {
            let cells = [
                row.count.to_string(),
                row.bytes.to_string(),
                kind.words().0.to_owned(),
                row.label.clone(),
            ];
            (row.bytes as f64, cells.to_vec())
        });
        super::summary::write_table(
            f,
            &["Times", "Bytes", "Wasted", "Variable and construct"],
            cells.collect(),
        )?;
        if hidden != 0 {
            write!(f, "\nand {hidden} smaller ones")?;
        }
        let remedies: BTreeMap<_, _> = rows.iter().map(|(kind, _)| (kind, kind.words())).collect();
        remedies
            .values()
            .try_for_each(|(name, remedy)| write!(f, "\n  {name}: {remedy}"))
    }
}
