//! The observer that counts. It sees only interpreted waves.

use rustc_hash::FxHashMap;

use super::footprint::{Footprint, collisions};
use super::kinds::Kind;
use super::{Counter, Counts, Stride};
use crate::machine::memory::{PRIVATE_APERTURE, SHARED_APERTURE, Space};
use crate::machine::{AccessKind, Bits, Fallible, MAX_LANES};
use crate::observe::{AccessEvent, Observer, Scene};

/// A work-group's ID, and a wave's number in it.
pub type WaveId = ([u32; 3], usize);

#[derive(Default)]
pub struct Profiler {
    pub(super) segment_bytes: u64,
    /// The wave that is running, and how many times each of its events counts.
    pub(super) wave: WaveId,
    pub(super) weight: u64,
    /// The instructions that have been seen, each counted once.
    pub(super) observed: u64,
    sites: FxHashMap<u64, Site>,
    /// The kind as which the current instruction has been counted.
    counted_as: Option<Counter>,
    sorted: Vec<u64>,
}

/// An instruction in the code.
struct Site {
    kind: Kind,
    counts: Counts,
    /// For an atomic operation: the wave that last made it, with its addresses.
    latest: (WaveId, Vec<u64>),
    /// The addresses of the wave before that. On a card, the two run at once.
    rivals: Vec<u64>,
}

impl Profiler {
    pub(super) fn counts(&self) -> impl Iterator<Item = (u64, &Counts)> {
        self.sites.iter().map(|(&pc, site)| (pc, &site.counts))
    }

    fn count(&mut self, pc: u64, space: Space, footprint: &Footprint, is_atomic: bool) {
        let Some(site) = self.sites.get_mut(&pc) else {
            return;
        };
        let (weight, sorted, counts) = (self.weight, &mut self.sorted, &mut site.counts);
        let lanes = u64::from(footprint.lanes.count_ones());
        let note_stride = |stride: &mut Stride, excess: u64| {
            if excess > stride.excess {
                let bytes = footprint.stride();
                *stride = Stride { excess, bytes };
            }
        };
        let kind = match space {
            Space::Global => {
                footprint.sort_into(u64::MAX, sorted);
                let (bytes, segments) = footprint.bytes_and_segments(sorted, self.segment_bytes);
                let fewest = bytes.div_ceil(self.segment_bytes);
                counts[Counter::GlobalBytes] += weight * bytes;
                counts[Counter::Segments] += weight * segments;
                counts[Counter::FewestSegments] += weight * fewest;
                note_stride(&mut counts.global_stride, segments - fewest);
                if is_atomic {
                    if std::mem::replace(&mut site.latest.0, self.wave) != self.wave {
                        std::mem::swap(&mut site.latest.1, &mut site.rivals);
                    }
                    site.latest.1.clone_from(sorted);
                    counts[Counter::GlobalAtomics] += weight * lanes;
                    counts[Counter::ContendedGlobalAtomics] +=
                        weight * collisions(sorted, &site.rivals);
                }
                Counter::GlobalInstructions
            }
            Space::Lds => {
                let (passes, fewest) = footprint.lds_passes(sorted);
                counts[Counter::LdsPasses] += weight * passes;
                counts[Counter::FewestLdsPasses] += weight * fewest;
                note_stride(&mut counts.lds_stride, passes - fewest);
                if is_atomic {
                    footprint.sort_into(u64::MAX, sorted);
                    counts[Counter::LdsAtomics] += weight * lanes;
                    counts[Counter::ContendedLdsAtomics] += weight * collisions(sorted, &[]);
                }
                Counter::LdsInstructions
            }
            Space::Private => {
                counts[Counter::ScratchBytes] += weight * lanes * footprint.size;
                Counter::ScratchInstructions
            }
        };
        if let Some(presumed) = self.counted_as.replace(kind) {
            counts[presumed] -= weight;
            counts[kind] += weight;
        }
    }
}

fn space_of(address: u64) -> Space {
    match address >> 32 << 32 {
        SHARED_APERTURE => Space::Lds,
        PRIVATE_APERTURE => Space::Private,
        _ => Space::Global,
    }
}

impl Observer for Profiler {
    fn instruction(&mut self, pc: u64, scene: &mut Scene) {
        let site = self.sites.entry(pc).or_insert_with(|| Site {
            kind: Kind::of(&scene.code.operation(pc)),
            counts: Counts::default(),
            latest: Default::default(),
            rivals: Vec::new(),
        });
        let (kind, counts) = (site.kind, &mut site.counts);
        self.observed += 1;
        self.counted_as = Some(kind.counter);
        counts[kind.counter] += self.weight;
        if kind.counter.has_lanes() {
            let lanes = self.weight * u64::from(scene.wave.exec().count_ones());
            counts[Counter::ActiveLanes] += lanes;
            counts[match kind.counter {
                Counter::F64Instructions => Counter::F64Operations,
                _ => Counter::F32Operations,
            }] += lanes * kind.operations;
        }
    }

    fn access(&mut self, event: &AccessEvent, scene: &mut Scene) -> Fallible {
        if !self.counted_as.is_some_and(Counter::has_lanes) {
            return Ok(());
        }
        let mut footprint = Footprint {
            addresses: [0; MAX_LANES],
            lanes: 0,
            size: event.size.into(),
        };
        // The lanes of a flat access may go to different spaces.
        let mut lanes_in = [0; 3];
        for lane in Bits(event.lanes) {
            let address = event.in_lane(scene.wave, lane).address;
            footprint.addresses[lane] = address;
            lanes_in[space_of(address) as usize] |= 1 << lane;
        }
        let is_atomic = event.direction.kind() == AccessKind::Atomic;
        for space in [Space::Private, Space::Lds, Space::Global] {
            footprint.lanes = lanes_in[space as usize];
            if footprint.lanes != 0 {
                self.count(event.pc, space, &footprint, is_atomic);
            }
        }
        Ok(())
    }
}
