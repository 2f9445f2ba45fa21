//! Accesses to a stack, whose dwords are not side by side on the host.

use super::{Direction, VectorAccess};
use crate::machine::memory::{Window, host};
use crate::machine::{AccessKind, Bits, Wave};
use crate::step::simd::Simd;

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

    /// Makes the plain accesses of `lanes`, all at an address that the stack's window allows, if they are to
    /// whole dwords. Returns the lanes that are left.
    #[inline(always)]
    pub(super) fn move_stack_slots<S: Simd>(
        &self,
        simd: S,
        wave: &mut Wave,
        stack: &Window,
        address: u64,
        lanes: u64,
    ) -> u64 {
        if !(address as u32 | u32::from(self.bytes)).is_multiple_of(4) {
            return lanes;
        }
        for dword in 0..self.dwords() {
            let slot = stack.host(address + 4 * dword as u64, wave.first_workitem as usize);
            for (chunk, mask) in simd.chunks(lanes) {
                let (at, bytes) = (slot.wrapping_add(4 * chunk), 4 * S::LANES);
                // SAFETY: a wave's stacks are in one block, which has this dword of each side by side.
                let old = unsafe { simd.load(at, bytes) };
                match self.direction {
                    Direction::Load { dst, .. } => {
                        simd.write(&mut wave.rows[dst.index() + dword], chunk, mask, old)
                    }
                    Direction::Store { data, .. } => {
                        let new =
                            simd.select(mask, simd.register(wave, data.plus(dword), chunk), old);
                        // SAFETY: as for the load. No other thread uses the inactive lanes' stacks.
                        unsafe { simd.store(at, bytes, new) }
                    }
                    _ => unreachable!("the access is plain"),
                }
            }
        }
        0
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
