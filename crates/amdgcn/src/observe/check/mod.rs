//! The optional checks: races, uses of memory that is never written or stale, and NaNs.

mod dataflow;
mod findings;
mod invalid;
mod nan;
mod races;
mod shadow;

use std::sync::Arc;

use findings::Findings;
pub use findings::{Checks, Reviewer, Verdict};
use invalid::{InvalidLoad, Taints};
use nan::NonFinite;
use races::Races;
pub use races::{RaceTracker, Task};
use shadow::Shadow;

use super::{AccessEvent, Interest, Observer, Scene, Shape};
use crate::isa::{AtomicOp, Fence};
use crate::machine::memory::{Space, Window, shadow as states};
use crate::machine::{AccessKind, Bits, Fallible, FaultKind, LaneFault, Placement, Reg, Wave};
use crate::step::Step;
use crate::step::access::Direction;
use crate::step::ordering::{self, HostOrder};

/// What the checks know of one work-group.
pub struct Checker {
    findings: Findings,
    races: Races,
    taints: Taints,
    non_finite: Option<NonFinite>,
}

impl Checker {
    pub const INTEREST: Interest = Interest {
        shared_accesses: true,
        the_rest: false,
    };

    /// Reuses what it can of an `old` checker.
    pub fn new(checks: &Checks, task: &Arc<Task>, old: Option<Box<Self>>) -> Self {
        let (tracker, task) = (Arc::clone(&checks.tracker), Arc::clone(task));
        Self {
            findings: Findings::new(Arc::clone(&checks.reviewer)),
            races: Races::new(
                tracker,
                task,
                checks.lanes_are_threads,
                old.map(|old| old.races),
            ),
            taints: Taints::default(),
            non_finite: checks.finds_nan.then(NonFinite::default),
        }
    }

    /// Checks and updates the shadow memory of each lane.
    fn check_lanes(&mut self, event: &AccessEvent, scene: &mut Scene) -> Fallible {
        let (wave, mut load) = (scene.wave, None);
        for lane in Bits(event.lanes) {
            let access = event.in_lane(wave, lane);
            let window = scene.memory.peek(access);
            let Some((window, shadow)) = window.and_then(|window| {
                Some((window, Shadow::of(window, access.address, access.size)?))
            }) else {
                continue;
            };
            match event.direction {
                Direction::Load { .. } if shadow.is_all_valid() => {}
                Direction::Load { .. } => {
                    load.get_or_insert_with(|| InvalidLoad::new(event.pc, access.size))
                        .note(window, access.address, lane);
                }
                Direction::Store { .. } => {
                    shadow.fill(states::WRITTEN);
                    for dword in self.taints.copied_dwords(lane) {
                        shadow.dword(dword).fill(states::COPIED_INVALID);
                    }
                }
                Direction::Atomic {
                    op: AtomicOp::Swap, ..
                } => shadow.fill(states::WRITTEN),
                _ if shadow.is_all(states::WRITTEN) => {}
                _ => {
                    let kind = shadow.is_any_stale().then_some(FaultKind::Stale(access));
                    if let Some(kind) =
                        kind.or((!shadow.is_any_valid()).then_some(FaultKind::NeverWritten(access)))
                    {
                        self.findings
                            .submit_one(LaneFault::new(kind, lane).at(event.pc), wave)?;
                    }
                    shadow.fill(states::WRITTEN);
                }
            }
        }
        if let (Some(load), Direction::Load { dst, .. }) = (load, event.direction) {
            self.taints.load(wave, dst, &Arc::from(load));
        }
        Ok(())
    }

    /// Deals with the shadow of all the lanes together, if that is possible.
    #[inline(always)]
    fn settle_at_once(
        &self,
        event: &AccessEvent,
        shape: Shape,
        window: &Window,
        wave: &Wave,
    ) -> bool {
        let is_read = event.direction.kind() == AccessKind::Read;
        // Compiled code leaves it to the interpreter to read what is not valid.
        if event.is_in_one_window && (window.shadow.is_null() || is_read) {
            return true;
        }
        if event.is_in_one_window && shape == Shape::Scattered && !self.taints.any_in(wave) {
            // With a constant size, each lane takes one instruction.
            return match event.size {
                4 => mark_each(event, 4, window, wave),
                8 => mark_each(event, 8, window, wave),
                size => mark_each(event, size, window, wave),
            };
        }
        let whole = event
            .as_one(shape, wave)
            .filter(|whole| window.holds(whole.address, whole.size));
        whole.is_some_and(|whole| {
            match (
                Shadow::of(window, whole.address, whole.size),
                event.direction,
            ) {
                (None, _) => true,
                (Some(shadow), Direction::Load { .. }) => {
                    window.is_all_valid || shadow.is_all_valid()
                }
                (Some(shadow), Direction::Store { .. }) if !self.taints.any_in(wave) => {
                    shadow.fill(states::WRITTEN);
                    true
                }
                (Some(_), _) => false,
            }
        })
    }

    #[inline(never)]
    fn check(&mut self, event: &AccessEvent, scene: &mut Scene) -> Fallible {
        let wave = scene.wave;
        let first = event.in_lane(wave, event.first_lane());
        // The instruction itself reports a bad address.
        let Some(window) = scene
            .memory
            .find(first.address)
            .filter(|window| window.holds(first.address, 1))
        else {
            return Ok(());
        };
        // LDS starts each interval afresh, and so keeps no addition on record for a later store to meet.
        if event.is_in_one_window
            && window.is_all_valid
            && window.space == Space::Global
            && self.races.passes_over(event, &window, wave)
        {
            return Ok(());
        }
        let shape = event.shape(wave);
        if !self.settle_at_once(event, shape, &window, wave) {
            self.check_lanes(event, scene)?;
        }
        // A scalar load may have been widened over its neighbours, so only its start is sure.
        let is_scalar = event
            .direction
            .result()
            .is_some_and(|result| result < Reg::DISCARD);
        let event = &AccessEvent {
            size: if is_scalar {
                event.size.min(8)
            } else {
                event.size
            },
            ..*event
        };
        match self.races.ignores(event, first.address) {
            true => Ok(()),
            false => self
                .races
                .access(event, shape, &window, scene, &mut self.findings),
        }
    }
}

/// Marks what the lanes store as written. For an atomic operation, says whether it already is.
#[inline(always)]
fn mark_each(event: &AccessEvent, size: u32, window: &Window, wave: &Wave) -> bool {
    let (addresses, is_store) = (
        event.all_addresses(wave),
        event.direction.kind() == AccessKind::Write,
    );
    for lane in Bits(event.lanes) {
        match Shadow::of(window, addresses[lane], size) {
            Some(shadow) if is_store => shadow.fill(states::WRITTEN),
            Some(shadow) if shadow.is_all(states::WRITTEN) => {}
            _ => return false,
        }
    }
    true
}

impl Observer for Checker {
    fn start_group(&mut self, placement: Placement) {
        self.findings.placement = placement;
        self.races.start_group(placement);
        self.taints.clear();
        self.non_finite.iter_mut().for_each(NonFinite::clear);
    }

    fn access(&mut self, event: &AccessEvent, scene: &mut Scene) -> Fallible {
        if event.is_in_one_window
            && self
                .races
                .ignores(event, event.in_lane(scene.wave, event.first_lane()).address)
        {
            return Ok(());
        }
        self.check(event, scene)
    }

    fn barrier(&mut self) {
        self.races.barrier();
    }

    fn fence(&mut self, _pc: u64, fence: Fence, scene: &mut Scene) -> Fallible {
        match ordering::of_fence(fence) {
            HostOrder::Fence => self.races.acquire(scene.wave),
            HostOrder::Release | HostOrder::None => Ok(()),
        }
    }

    fn is_stepping(&self, wave: &Wave) -> bool {
        self.taints.any_in(wave) || self.non_finite.is_some()
    }

    fn step(
        &mut self,
        pc: u64,
        step: &Step,
        ends_instruction: bool,
        scene: &mut Scene,
    ) -> Fallible {
        let wave = scene.wave;
        let invalid = self.taints.follow(step, ends_instruction, wave);
        let non_finite = self
            .non_finite
            .as_mut()
            .and_then(|values| values.follow(pc, step, wave));
        invalid
            .into_iter()
            .chain(non_finite)
            .try_for_each(|fault| self.findings.submit_one(fault, wave))
    }
}
