//! A vector memory instruction's access, which the interpreter makes lane by lane.

use super::{Pointer, Spaces, atomic};
use crate::alu::LaneOp;
use crate::group::{Failure, Fallible};
use crate::slot::Slot;
use crate::wave::{Bits, Wave};
use crate::{Access, AccessKind, FaultKind};

#[derive(Clone, Copy)]
pub struct Transfer {
    pub pointer: Pointer,
    /// 1, 2, 4, 8, 12 or 16.
    pub bytes: u8,
    pub direction: Direction,
}

#[derive(Clone, Copy)]
pub enum Direction {
    Load {
        dst: Slot,
        signed: bool,
    },
    Store {
        data: Slot,
    },
    /// Stores `update` of the old value and the data, and gives `dst` the old value.
    Atomic {
        update: &'static LaneOp,
        dst: Slot,
        data: [Slot; 2],
    },
    /// An atomic integer addition, which the host can make without first reading the value.
    FetchAdd {
        dst: Slot,
        data: Slot,
    },
    /// An atomic integer addition whose result is unused, and so can be held back.
    Sum {
        data: Slot,
    },
}

impl Transfer {
    /// The registers that a lane's value takes.
    pub fn dwords(&self) -> usize {
        usize::from(self.bytes).div_ceil(4)
    }

    #[inline(always)]
    pub fn at(&self, address: u64) -> Access {
        Access {
            address,
            size: self.bytes.into(),
            kind: match self.direction {
                Direction::Load { .. } => AccessKind::Read,
                Direction::Store { .. } => AccessKind::Write,
                _ => AccessKind::Atomic,
            },
        }
    }

    pub fn run(&self, pc: u64, wave: &mut Wave, spaces: &mut Spaces) -> Fallible {
        for lane in Bits(wave.exec()) {
            let access = self.at(self.pointer.address(wave, lane));
            if access.kind == AccessKind::Atomic && access.address as u32 & (access.size - 1) != 0 {
                return Err(Failure::new(FaultKind::MisalignedAtomic(access), lane));
            }
            let window = match self.direction {
                Direction::Sum { .. } => spaces.window_for_sum(pc, access),
                _ => spaces.window(pc, access),
            };
            let window = window.map_err(|fault| Failure::new(*fault, lane))?;
            let host = window.host(access.address, wave.first_workitem as usize + lane);
            // SAFETY: the window allows the access. An atomic one is aligned, since device and host
            // addresses agree in their low bits.
            unsafe { self.run_lane(wave, lane, host) };
        }
        Ok(())
    }

    /// # Safety
    ///
    /// `host` is valid for the access, and aligned if that is atomic.
    #[inline(always)]
    unsafe fn run_lane(&self, wave: &mut Wave, lane: usize, host: *mut u8) {
        let dword_at = |dword: usize| host.cast::<u32>().wrapping_add(dword);
        let (dwords, wide) = (self.dwords(), self.bytes == 8);
        // SAFETY: the caller's promise.
        unsafe {
            match (self.direction, self.bytes) {
                (Direction::Load { dst, signed }, 1 | 2) => {
                    let value = match (self.bytes, signed) {
                        (1, false) => host.read().into(),
                        (1, true) => host.cast::<i8>().read() as u64,
                        (_, false) => host.cast::<u16>().read_unaligned().into(),
                        (_, true) => host.cast::<i16>().read_unaligned() as u64,
                    };
                    wave.set_lane(dst, 1, lane, value);
                }
                // An atomic load or store is a plain one in machine code, and must not tear.
                (Direction::Load { dst, .. }, 8) => {
                    wave.set_lane(dst, 2, lane, host.cast::<u64>().read_unaligned());
                }
                (Direction::Load { dst, .. }, _) => {
                    for (dword, dst) in dst.run(dwords).enumerate() {
                        wave.set_lane(dst, 1, lane, dword_at(dword).read_unaligned().into());
                    }
                }
                (Direction::Store { data }, 1) => host.write(wave.lane(data, lane) as u8),
                (Direction::Store { data }, 2) => {
                    host.cast::<u16>()
                        .write_unaligned(wave.lane(data, lane) as u16);
                }
                (Direction::Store { data }, 8) => {
                    host.cast::<u64>()
                        .write_unaligned(wave.lane_pair(data, lane));
                }
                (Direction::Store { data }, _) => {
                    for (dword, data) in data.run(dwords).enumerate() {
                        dword_at(dword).write_unaligned(wave.lane(data, lane));
                    }
                }
                (Direction::Atomic { update, dst, data }, _) => {
                    let [x, y] = data.map(|data| wave.lane_pair(data, lane));
                    let old =
                        atomic::update(host, wide, |old| (update.apply)([old, x, y, 0]).value);
                    wave.set_lane(dst, dwords, lane, old);
                }
                (Direction::FetchAdd { dst, data }, _) => {
                    let old = atomic::add(host, wide, wave.lane_pair(data, lane));
                    wave.set_lane(dst, dwords, lane, old);
                }
                (Direction::Sum { data }, _) => {
                    _ = atomic::add(host, wide, wave.lane_pair(data, lane))
                }
            }
        }
    }
}
