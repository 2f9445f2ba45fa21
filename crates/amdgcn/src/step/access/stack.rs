//! Accesses to a stack, whose dwords are not side by side on the host.

use super::{Direction, VectorAccess};
use crate::machine::memory::{Window, host};
use crate::machine::{AccessKind, Bits, Wave};

impl VectorAccess {
    /// Makes one lane's access of any kind, which the stack's window allows, on a copy of its bytes.
    pub(super) fn run_on_stack(&self, wave: &mut Wave, lane: usize, stack: &Window, address: u64) {
        let (mut copy, workitem) = (0u128, wave.first_workitem as usize + lane);
        let pieces = || stack.pieces(address, self.bytes.into(), workitem);
        for (at, offset, size) in pieces() {
            // SAFETY: the piece is part of the access, which the window allows.
            copy |= u128::from(unsafe { host::load(at, size) }) << (8 * offset);
        }
        // SAFETY: no access is longer than the copy, or needs more alignment.
        unsafe { self.run_lane(wave, lane, std::ptr::from_mut(&mut copy).cast()) };
        for (at, offset, size) in pieces().filter(|_| self.direction.kind() != AccessKind::Read) {
            // SAFETY: as for the load. A stack is writable.
            unsafe { host::store(at, size, (copy >> (8 * offset)) as u64) };
        }
    }

    /// Makes the plain accesses of `lanes` up to the first that is not to whole dwords of the stack.
    /// Returns the lanes that are left.
    #[inline(always)]
    pub(super) fn move_stack_dwords(&self, wave: &mut Wave, stack: &Window, lanes: u64) -> u64 {
        let (addresses, bytes) = (self.pointer.all_addresses(wave), u32::from(self.bytes));
        for lane in Bits(lanes) {
            let (address, workitem) = (addresses[lane], wave.first_workitem as usize + lane);
            if !(address as u32 | bytes).is_multiple_of(4) || !stack.holds(address, bytes) {
                return lanes >> lane << lane;
            }
            for dword in 0..self.dwords() {
                let at = stack.host(address + 4 * dword as u64, workitem);
                // SAFETY: the window holds the dword, and a stack is writable.
                unsafe {
                    match self.direction {
                        Direction::Load { dst, .. } => {
                            wave.set_lane(dst.plus(dword), 1, lane, host::load(at, 4))
                        }
                        Direction::Store { data, .. } => {
                            host::store(at, 4, wave.lane(data.plus(dword), lane).into())
                        }
                        _ => unreachable!("the access is plain"),
                    }
                }
            }
        }
        0
    }
}
