//! Proves that a work-group is in a cycle: that it will do the same for as long as the memory that it
//! reads stays the same.
//!
//! Cheap [`Fingerprints`] raise the suspicion. For the proof, the work-group is interpreted until its
//! registers are again those of a [`Snapshot`], while a [`Journal`] shows that memory is too.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};

use super::workgroup::{Readiness, WorkGroup};
use crate::isa::register::AGPR0;
use crate::machine::memory::{Space, Window, host};
use crate::machine::{AccessKind, Bits, Fallible, Reg, Wave};
use crate::observe::{Observer, Scene};
use crate::step::Step;
use crate::step::access::{Direction, VectorAccess};

/// The vector and accumulation registers of a kernel that has this many of each.
fn rows(wave: &Wave, count: usize) -> [&[u32]; 2] {
    [Reg::V0, Reg::vector(AGPR0)].map(|first| wave.rows[first.index()..][..count].as_flattened())
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = FxHasher::default();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Looks for each wave to end a slice as it ended an earlier one.
#[derive(Default)]
pub struct Fingerprints {
    /// For each wave, hashes of its scalar registers, which are quick to compare, and of the others.
    saved: Vec<(u64, u64)>,
    repeated: u64,
    looks: u64,
    /// Proofs that fail become rarer.
    next_proof: u64,
    pub is_suspected: bool,
}

impl Fingerprints {
    #[inline(always)]
    pub fn reset(&mut self) {
        (self.looks, self.next_proof, self.is_suspected) = (0, 0, false);
    }

    pub fn proof_failed(&mut self) {
        (self.next_proof, self.is_suspected) = (2 * self.looks + 2, false);
    }

    pub fn look(group: &mut WorkGroup, vectors: usize) {
        let (own, waves) = (&mut group.fingerprints, group.waves.as_mut());
        own.looks += 1;
        // A loop of any length is found if the saved state is renewed ever more rarely.
        let renews = own.looks.is_power_of_two();
        own.saved.resize(waves.len(), (0, 0));
        for index in Bits(group.readiness.live) {
            // Compiled code keeps the first lanes of vector registers among the scalars.
            let wave = &waves[index];
            let scalars = hash((
                wave.pc,
                group.resumptions[index],
                &wave.scalars[..Reg::V0.index() + vectors],
            ));
            let saved = &mut own.saved[index];
            if own.looks > 1 && scalars == saved.0 && hash(rows(wave, vectors)) == saved.1 {
                own.repeated |= 1 << index;
            } else if renews {
                *saved = (scalars, hash(rows(wave, vectors)));
                own.repeated &= !(1 << index);
            }
        }
        own.is_suspected = group.readiness.live & !own.repeated == 0 && own.looks >= own.next_proof;
    }
}

/// The registers of a work-group that is being interpreted.
pub struct Snapshot {
    readiness: Readiness,
    vectors: usize,
    waves: Vec<(u64, [Vec<u32>; 3])>,
}

fn registers(wave: &Wave, vectors: usize) -> [&[u32]; 3] {
    let [vectors, accumulators] = rows(wave, vectors);
    [&wave.scalars[..=Reg::MODE.index()], vectors, accumulators]
}

impl Snapshot {
    pub fn of(group: &mut WorkGroup, vectors: usize) -> Self {
        let (readiness, waves) = (group.readiness, group.waves.as_mut());
        let copy = |index: usize| {
            (
                waves[index].pc,
                registers(&waves[index], vectors).map(Vec::from),
            )
        };
        Self {
            readiness,
            vectors,
            waves: Bits(readiness.live).map(copy).collect(),
        }
    }

    pub fn matches(&self, group: &mut WorkGroup) -> bool {
        let waves = group.waves.as_mut();
        let is_same = |(index, (pc, saved)): (usize, &(u64, [Vec<u32>; 3]))| {
            waves[index].pc == *pc && *saved == registers(&waves[index], self.vectors)
        };
        group.readiness == self.readiness && Bits(self.readiness.live).zip(&self.waves).all(is_same)
    }
}

/// Follows what a work-group does to memory.
#[derive(Default)]
pub struct Journal {
    /// The first contents of the parts of the stacks that have been written, by host address and size.
    stacks: FxHashMap<(usize, usize), u64>,
    /// Whether someone else could change what the work-group reads.
    pub reads_global_memory: bool,
    pub has_changed_global_memory: bool,
    /// Whether the work-group has changed shared memory, if only for a moment, or read a clock.
    pub has_acted: bool,
}

impl Journal {
    /// # Safety
    ///
    /// The stacks are still those of the work-group that was observed.
    pub unsafe fn are_stacks_unchanged(&self) -> bool {
        self.stacks.iter().all(|(&(at, size), &first)| {
            // SAFETY: the address lies in those stacks, which the caller keeps.
            unsafe { host::load(std::ptr::with_exposed_provenance(at), size) == first }
        })
    }

    /// The window allows this lane's access.
    fn note(&mut self, access: &VectorAccess, wave: &Wave, lane: usize, window: &Window) {
        let target = access.in_lane(wave, lane);
        let is_global = window.space == Space::Global;
        self.reads_global_memory |= is_global && target.kind != AccessKind::Write;
        let [Some(data), second] = access.direction.data() else {
            return;
        };
        let workitem = wave.first_workitem as usize + lane;
        for (at, offset, size) in window.pieces(target.address, access.bytes.into(), workitem) {
            // SAFETY: the window allows the access, of which this is a piece.
            let old = unsafe { host::load(at, size) };
            let [x, y] = [data.plus(offset / 4), second.unwrap_or(Reg::ZERO)]
                .map(|reg| wave.lane_pair(reg, lane) >> (8 * (offset % 4)));
            let new = match access.direction {
                Direction::Atomic { update, .. } => (update.apply)([old, x, y, 0]).value,
                Direction::FetchAdd { .. } | Direction::Add { .. } => old.wrapping_add(x),
                _ => x,
            };
            match window.space {
                Space::Private => {
                    _ = self
                        .stacks
                        .entry((at.expose_provenance(), size))
                        .or_insert(old)
                }
                _ if (old ^ new) << (64 - 8 * size) == 0 => {}
                _ => {
                    self.has_acted = true;
                    self.has_changed_global_memory |= is_global;
                }
            }
        }
    }
}

impl Observer for Journal {
    fn is_stepping(&self, _wave: &Wave) -> bool {
        true
    }

    fn step(
        &mut self,
        _pc: u64,
        step: &Step,
        _ends_instruction: bool,
        scene: &mut Scene,
    ) -> Fallible {
        match step {
            Step::VectorAccess(access) => {
                for lane in Bits(access.lanes(scene.wave)) {
                    match scene.memory.peek(access.in_lane(scene.wave, lane)) {
                        Some(window) => self.note(access, scene.wave, lane, window),
                        None => self.has_acted = true,
                    }
                }
            }
            Step::ScalarLoad(_) => self.reads_global_memory = true,
            Step::Routine(routine) => self.has_acted |= !routine.is_pure,
            _ => {}
        }
        Ok(())
    }
}
