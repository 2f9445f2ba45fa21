//! The optional checks. Each is a step that checked code has before an instruction's own, so that
//! unchecked code pays nothing.

mod races;
mod unwritten;

use std::sync::Arc;

use races::{Races, Touch};
pub use unwritten::follow_values;
use unwritten::{Origin, Taints};

use crate::access::transfer::scalar_address;
use crate::access::{Pointer, Space, Window};
use crate::step::{Flow, Group, Step};
use crate::wave::{Lanes, Slot, Wave};
use crate::{Access, AccessKind, FaultKind};

/// What the checks know of one work-group.
#[derive(Default)]
pub struct Checker {
    races: Races,
    taints: Taints,
}

impl Checker {
    pub fn start_group(&mut self) {
        self.races.start_group();
        self.taints.clear();
    }

    pub fn release_barrier(&mut self) {
        self.races.release_barrier();
    }
}

/// A vector memory instruction's access.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub pointer: Pointer,
    pub kind: AccessKind,
    pub size: u32,
    /// The data of a store, and otherwise the destination.
    pub registers: Slot,
    /// Whether the old contents of memory matter.
    pub reads: bool,
    pub pc: u64,
}

/// The written-or-not marks of an access's bytes.
///
/// # Safety
///
/// The window has marks, and holds `size` bytes from `address`.
unsafe fn marks<'a>(window: &Window, address: u64, size: usize) -> &'a mut [u8] {
    // SAFETY: the caller's promise. Other threads only ever set marks to 1.
    unsafe {
        std::slice::from_raw_parts_mut(window.written.add((address - window.start) as usize), size)
    }
}

fn all_written(marks: &[u8]) -> bool {
    marks.iter().fold(1, |all, mark| all & mark) != 0
}

pub fn transfer(transfer: Transfer) -> Step {
    Step::routine(move |wave, group| {
        if transfer.kind == AccessKind::Atomic {
            group.checker.races.synchronize(wave.number());
        }
        if transfer.is_plain_run(wave, group) {
            return Flow::Next;
        }
        transfer.check_lanes(wave, group)
    })
}

impl Transfer {
    fn at(&self, address: u64) -> Access {
        let Self { size, kind, .. } = *self;
        Access {
            address,
            size,
            kind,
        }
    }

    /// Deals with the common case: all lanes at one place or side by side, and nothing to report.
    fn is_plain_run(&self, wave: &Wave, group: &mut Group) -> bool {
        let Some((address, stride)) = self.pointer.progression(wave) else {
            return false;
        };
        let Ok(window) = group.spaces.window(self.pc, self.at(address)) else {
            return false;
        };
        let size = self.size + (stride as u32).wrapping_mul(wave.last_lane) % (1 << 16);
        let is_dense = stride == 0 || stride == self.size.into();
        if !is_dense || wave.exec() != wave.all_lanes || !window.holds(address, size) {
            return false;
        }
        if window.written.is_null() {
            return window.space != Space::Lds;
        }
        // SAFETY: checked just above.
        let marks = unsafe { marks(window, address, size as usize) };
        if self.reads {
            return all_written(marks);
        }
        marks.fill(1);
        true
    }

    fn check_lanes(&self, wave: &mut Wave, group: &mut Group) -> Flow {
        let address_of = self.pointer.addresses(wave);
        let mut origin: Option<Origin> = None;
        let mut previous = None;
        group.checker.races.tick();
        for lane in Lanes(wave.exec()) {
            let access = self.at(address_of(wave, lane));
            // The instruction itself reports a bad address.
            let Ok(window) = group.spaces.window(self.pc, access) else {
                break;
            };
            if window.space == Space::Lds {
                if self.kind != AccessKind::Write && previous.replace(access) == Some(access) {
                    continue;
                }
                let offset = access.address - window.start;
                let touch = Touch {
                    access: Access {
                        address: offset,
                        ..access
                    },
                    pc: self.pc,
                    wave: wave.number(),
                    lane,
                };
                let data = |dword: usize| wave.lane(self.registers.plus(dword), lane);
                if let Err(earlier) = group.checker.races.record(touch, data) {
                    let workitem = earlier.wave * wave.lanes() + earlier.lane;
                    let race = FaultKind::LdsRace {
                        access: touch.access,
                        earlier: earlier.access,
                        earlier_site: group.site(earlier.pc, workitem),
                    };
                    return group.fail(race, lane);
                }
            } else if !window.written.is_null() {
                // SAFETY: the window allows the access.
                let marks = unsafe { marks(window, access.address, self.size as usize) };
                if all_written(marks) {
                    continue;
                }
                match self.kind {
                    AccessKind::Read => origin
                        .get_or_insert_with(|| Origin::new(self.pc, self.size))
                        .note(window, access.address, 1 << lane),
                    AccessKind::Atomic if self.reads && !marks.contains(&1) => {
                        return group.fail(FaultKind::NeverWritten(access), lane);
                    }
                    _ => marks.fill(1),
                }
            }
        }
        if let Some(origin) = origin {
            group
                .checker
                .taints
                .load(wave, self.registers, &Arc::new(origin));
        }
        Flow::Next
    }
}

/// The check that precedes the scalar `load`.
pub fn scalar_load(load: Step, dwords: u32, pc: u64) -> Step {
    Step::routine(move |wave, group| {
        let (address, size, kind) = (scalar_address(wave, &load), 4 * dwords, AccessKind::Read);
        if let Ok(window) = group.spaces.window(pc, Access { address, size, kind })
            && !window.written.is_null()
            // SAFETY: the window allows the access.
            && !all_written(unsafe { marks(window, address, size as usize) })
        {
            let mut origin = Origin::new(pc, size);
            origin.note(window, address, wave.all_lanes);
            group.checker.taints.load(wave, load.dst, &Arc::new(origin));
        }
        Flow::Next
    })
}
