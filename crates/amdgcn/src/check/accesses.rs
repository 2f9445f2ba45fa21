//! Checks each access to memory before it is made.

use std::sync::Arc;

use super::marks::{all_written, marks};
use super::races::Touch;
use super::unwritten::Origin;
use crate::access::{Direction, ScalarLoad, Space, Transfer, Window};
use crate::group::{Failure, Fallible, Group};
use crate::wave::{Bits, Wave};
use crate::{Access, AccessKind, FaultKind, SHARED_APERTURE};

/// A vector memory instruction's access.
#[derive(Clone, Copy)]
pub struct Observed {
    pub transfer: Transfer,
    /// Whether the old contents of memory matter.
    pub reads: bool,
    /// Whether a store's data is the result of arithmetic, as far as is known.
    pub is_computed: bool,
}

impl Observed {
    #[inline(always)]
    pub(super) fn begin(&self, wave: &Wave, group: &mut Group) {
        if self.transfer.at(0).kind == AccessKind::Atomic {
            group.checker.synchronize(wave);
        }
        group.checker.races.tick();
    }

    pub(super) fn check(&self, pc: u64, wave: &Wave, group: &mut Group) -> Fallible {
        self.begin(wave, group);
        let (mut origin, mut previous) = (None, None);
        for lane in Bits(wave.exec()) {
            let access = self.transfer.at(self.transfer.pointer.address(wave, lane));
            // The instruction itself reports a bad address.
            let Some(window) = group.spaces.peek(access) else {
                return Ok(());
            };
            match window.space {
                Space::Lds => self.check_order(
                    pc,
                    wave,
                    group,
                    (lane, access.address - SHARED_APERTURE),
                    &mut previous,
                )?,
                _ => self.check_marks(pc, window, access, lane, &mut origin)?,
            }
        }
        if let (Some(origin), Direction::Load { dst, .. }) = (origin, self.transfer.direction) {
            group.checker.taints.load(wave, dst, &Arc::from(origin));
        }
        Ok(())
    }

    /// Looks for a race with a lane's access at an offset in LDS. `previous` is the last lane's.
    #[inline(always)]
    pub(super) fn check_order(
        &self,
        pc: u64,
        wave: &Wave,
        group: &mut Group,
        (lane, offset): (usize, u64),
        previous: &mut Option<u64>,
    ) -> Fallible {
        let access = self.transfer.at(offset);
        if previous.replace(offset) == Some(offset) && access.kind != AccessKind::Write {
            return Ok(());
        }
        let touch = Touch {
            access,
            pc,
            wave: wave.number(),
            workitem: wave.first_workitem as usize + lane,
            is_computed: self.is_computed,
        };
        let data = |dword: usize| match self.transfer.direction {
            Direction::Store { data } => wave.lane(data.plus(dword), lane),
            _ => 0,
        };
        let recorded = group.checker.races.record(touch, data);
        recorded.map_err(|earlier| {
            let race = FaultKind::LdsRace {
                access: touch.access,
                earlier: earlier.access,
                earlier_site: group.site(earlier.pc, earlier.workitem),
            };
            Failure::new(race, lane)
        })
    }

    #[inline(always)]
    fn check_marks(
        &self,
        pc: u64,
        window: &Window,
        access: Access,
        lane: usize,
        origin: &mut Option<Box<Origin>>,
    ) -> Fallible {
        if window.written.is_null() {
            return Ok(());
        }
        // SAFETY: the window allows the access.
        let marks = unsafe { marks(window, access.address, access.size as usize) };
        match access.kind {
            _ if all_written(marks) => {}
            AccessKind::Read => origin
                .get_or_insert_with(|| Origin::new(pc, access.size))
                .note(window, access.address, 1 << lane),
            AccessKind::Atomic if self.reads && !marks.contains(&1) => {
                return Err(Failure::new(FaultKind::NeverWritten(access), lane));
            }
            _ => marks.fill(1),
        }
        Ok(())
    }
}

pub fn check_scalar_load(load: &ScalarLoad, pc: u64, wave: &Wave, group: &mut Group) {
    let access = load.access(wave);
    let window = group.spaces.peek(access);
    let Some(window) = window.filter(|window| !window.written.is_null()) else {
        return;
    };
    // SAFETY: the window allows the access.
    if !all_written(unsafe { marks(window, access.address, access.size as usize) }) {
        let mut origin = Origin::new(pc, access.size);
        origin.note(window, access.address, wave.all_lanes);
        group
            .checker
            .taints
            .load(wave, load.dst, &Arc::from(origin));
    }
}
