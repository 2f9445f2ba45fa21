//! Shared virtual memory: ranges of the process's own memory, and what ROCr has said about each.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use sim_gpu::{Agent, lock};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Attributes {
    /// `KFD_IOCTL_SVM_FLAG_*`.
    pub flags: u32,
    /// The set of GPUs with access, and those of them for which the pages are not to migrate.
    pub access: u64,
    pub in_place: u64,
    pub preferred_location: u32,
    pub prefetch_location: u32,
    pub granularity: u32,
}

impl Attributes {
    pub const COHERENT: u32 = 2;
    pub const NOWHERE: u32 = u32::MAX;
    const HOST_ACCESS: u32 = 1;

    /// Those of memory that ROCr has not mentioned, which the GPUs in `access` may use.
    pub fn initial(access: u64) -> Self {
        Self {
            flags: Self::HOST_ACCESS | Self::COHERENT,
            access,
            in_place: 0,
            preferred_location: Self::NOWHERE,
            prefetch_location: Self::NOWHERE,
            granularity: 9,
        }
    }
}

/// Ranges that do not overlap, by their starts, each with its end.
#[derive(Default)]
pub struct SharedRanges(Mutex<BTreeMap<u64, (u64, Attributes)>>);

type Piece = (Range<u64>, Attributes);

/// `range` in pieces of uniform attributes.
fn pieces(
    ranges: &BTreeMap<u64, (u64, Attributes)>,
    range: Range<u64>,
    initial: Attributes,
) -> Vec<Piece> {
    let (mut pieces, mut start) = (Vec::new(), range.start);
    while start < range.end {
        let (end, attributes) = match ranges.range(..=start).next_back() {
            Some((_, &(end, attributes))) if end > start => (end, attributes),
            _ => {
                let next = ranges.range(start..).next();
                (next.map_or(u64::MAX, |(&next, _)| next), initial)
            }
        };
        pieces.push((start..end.min(range.end), attributes));
        start = end;
    }
    pieces
}

impl SharedRanges {
    /// The attributes of each part of `range`.
    pub fn get(&self, range: Range<u64>, initial: Attributes) -> Vec<Attributes> {
        let pieces = pieces(&lock(&self.0), range, initial);
        pieces
            .into_iter()
            .map(|(_, attributes)| attributes)
            .collect()
    }

    pub fn update(&self, range: Range<u64>, initial: Attributes, change: impl Fn(&mut Attributes)) {
        let mut ranges = lock(&self.0);
        for border in [range.start, range.end] {
            if let Some((_, below)) = ranges.range_mut(..border).next_back()
                && below.0 > border
            {
                let above = *below;
                below.0 = border;
                ranges.insert(border, above);
            }
        }
        for (piece, mut attributes) in pieces(&ranges, range, initial) {
            change(&mut attributes);
            // Equal neighbours are joined, or the map would grow with every lock.
            match ranges.range_mut(..piece.start).next_back() {
                Some((_, below)) if *below == (piece.start, attributes) => {
                    below.0 = piece.end;
                    ranges.remove(&piece.start);
                }
                _ => _ = ranges.insert(piece.start, (piece.end, attributes)),
            }
        }
    }

    /// The run of addresses around this one to which `agent` was given access.
    pub fn open_to(&self, agent: &Agent, address: u64) -> Option<Range<u64>> {
        let ranges = lock(&self.0);
        let admits = |attributes: &Attributes| attributes.access & agent.bit() != 0;
        let mut below = ranges.range(..=address).rev();
        let (&start, &(end, attributes)) = below.next()?;
        let mut run = (address < end && admits(&attributes)).then_some(start..end)?;
        while let Some((&start, (end, attributes))) = below.next()
            && *end == run.start
            && admits(attributes)
        {
            run.start = start;
        }
        while let Some((end, attributes)) = ranges.get(&run.end)
            && admits(attributes)
        {
            run.end = *end;
        }
        Some(run)
    }
}
