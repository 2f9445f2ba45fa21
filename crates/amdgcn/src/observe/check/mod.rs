//! The optional checks: races in LDS, and uses of memory that was never written.

mod dataflow;
mod races;
mod shadow;
mod spin;
mod unwritten;

use std::sync::Arc;

use races::{Races, Touch};
use shadow::Shadow;
pub use shadow::written;
use unwritten::{Taints, UnwrittenLoad};

use super::{AccessEvent, Interest, Observer, Scene};
use crate::isa::AtomicOp;
use crate::machine::memory::{SHARED_APERTURE, Space, Window};
use crate::machine::{Access, AccessKind, Bits, Fallible, FaultKind, LaneFault, Placement, Wave};
use crate::step::Step;
use crate::step::access::Direction;

/// What the checks know of one work-group.
#[derive(Default)]
pub struct Checker {
    placement: Placement,
    races: Races,
    taints: Taints,
}

impl Observer for Checker {
    fn start_group(&mut self, placement: Placement) {
        self.placement = placement;
        self.races.start_group();
        self.taints.clear();
    }

    fn access(&mut self, event: &AccessEvent, scene: &mut Scene) -> Fallible {
        let wave = scene.wave;
        let first = event.in_lane(wave, event.lanes.trailing_zeros() as usize);
        // The instruction itself reports a bad address.
        let Some(&window) = scene.memory.peek(first) else {
            return Ok(());
        };
        if event.synchronises && window.space != Space::Private {
            self.races.synchronize(wave.number());
        }
        self.races.tick();
        if event.is_in_one_window
            && window.space != Space::Lds
            && settle_at_once(event, &window, wave)
        {
            return Ok(());
        }
        let (mut unwritten, mut previous) = (None, None);
        for lane in Bits(event.lanes) {
            let access = event.in_lane(wave, lane);
            let Some(window) = scene.memory.peek(access) else {
                return Ok(());
            };
            if window.space != Space::Lds {
                check_shadow(event, window, access, lane, &mut unwritten)?;
            } else if previous.replace(access.address) != Some(access.address)
                || access.kind == AccessKind::Write
            {
                self.check_order(event, scene, access, lane)?;
            }
        }
        if let (Some(load), Direction::Load { dst, .. }) = (unwritten, event.direction) {
            self.taints.load(wave, dst, &Arc::from(load));
        }
        Ok(())
    }

    fn barrier(&mut self) {
        self.races.release_barrier();
    }

    fn is_stepping(&self, wave: &Wave) -> bool {
        self.taints.any_in(wave)
    }

    fn step(&mut self, step: &Step, ends_instruction: bool, scene: &mut Scene) -> Fallible {
        self.taints.follow(step, ends_instruction, scene.wave)
    }
}

impl Checker {
    pub const INTEREST: Interest = Interest {
        shared_accesses: true,
        the_rest: false,
    };

    /// Looks for a race with one lane's access to LDS.
    #[inline(always)]
    fn check_order(
        &mut self,
        event: &AccessEvent,
        scene: &Scene,
        access: Access,
        lane: usize,
    ) -> Fallible {
        let (wave, address) = (scene.wave, access.address - SHARED_APERTURE);
        let touch = Touch {
            access: Access { address, ..access },
            pc: event.pc,
            wave: wave.number(),
            workitem: wave.first_workitem as usize + lane,
            is_computed: matches!(
                event.direction,
                Direction::Store {
                    is_computed: true,
                    ..
                }
            ),
        };
        let data = |dword: usize| match event.direction {
            Direction::Store { data, .. } => wave.lane(data.plus(dword), lane),
            _ => 0,
        };
        self.races.reserve(touch.access).map_err(|_| {
            LaneFault::new(
                FaultKind::OutOfHostMemory("the search for races".into()),
                lane,
            )
        })?;
        let is_spin = |pc: u64| spin::is_spin_load(scene.code, pc);
        self.races.record(touch, data, is_spin).map_err(|earlier| {
            let race = FaultKind::LdsRace {
                access: touch.access,
                earlier: earlier.access,
                earlier_site: self.placement.site(earlier.pc, earlier.workitem),
            };
            LaneFault::new(race, lane)
        })
    }
}

/// Deals with all the lanes of an access to one window together, if that is possible.
fn settle_at_once(event: &AccessEvent, window: &Window, wave: &Wave) -> bool {
    if window.shadow.is_null() {
        return true;
    }
    let whole = event.as_one(wave);
    let Some(shadow) = whole.and_then(|whole| Shadow::of(window, whole.address, whole.size)) else {
        return false;
    };
    match event.direction.kind() {
        AccessKind::Write => {
            shadow.set_written();
            true
        }
        _ => shadow.is_all_written(),
    }
}

#[inline(always)]
fn check_shadow(
    event: &AccessEvent,
    window: &Window,
    access: Access,
    lane: usize,
    unwritten: &mut Option<Box<UnwrittenLoad>>,
) -> Fallible {
    let shadow = Shadow::of(window, access.address, access.size);
    let Some(shadow) = shadow.filter(|shadow| !shadow.is_all_written()) else {
        return Ok(());
    };
    match event.direction {
        Direction::Load { .. } => unwritten
            .get_or_insert_with(|| UnwrittenLoad::new(event.pc, access.size))
            .note(window, access.address, lane),
        Direction::Store { .. }
        | Direction::Atomic {
            op: AtomicOp::Swap, ..
        } => shadow.set_written(),
        _ if shadow.is_any_written() => shadow.set_written(),
        _ => return Err(LaneFault::new(FaultKind::NeverWritten(access), lane)),
    }
    Ok(())
}
