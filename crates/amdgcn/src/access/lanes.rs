//! Walks over the lanes of an access, finding the host address of each.

use super::Pointer;
use crate::gang::{BLOCK, Bits, Gang, MAX_LANES};
use crate::step::{Flow, Group, Step};
use crate::{Access, AccessKind};

/// What an instruction does once it knows where a lane's bytes are. Each address that it is given
/// is valid for an access of `SIZE` bytes of its `KIND`.
pub trait Visitor {
    const SIZE: u32;
    const KIND: AccessKind;
    /// The registers from the step's destination that it writes.
    const RESULTS: usize;

    fn lane(&self, gang: &mut Gang, lane: usize, host: *mut u8);

    /// A whole block of lanes whose bytes lie side by side.
    #[inline(always)]
    fn block(&self, gang: &mut Gang, block: usize, host: *mut u8) {
        for lane in 0..BLOCK {
            let host = host.wrapping_add(lane * Self::SIZE as usize);
            self.lane(gang, (block * BLOCK + lane) % MAX_LANES, host);
        }
    }

    #[inline(always)]
    fn access(address: u64) -> Access {
        let (size, kind) = (Self::SIZE, Self::KIND);
        Access {
            address,
            size,
            kind,
        }
    }
}

/// The host address of lane 0's bytes and the distance between lanes, if all lanes are active and
/// step evenly through one window.
#[inline(always)]
pub fn regular_run<V: Visitor>(
    gang: &Gang,
    step: &Step,
    group: &mut Group,
) -> Option<(*mut u8, isize)> {
    if !gang.is_full() {
        return None;
    }
    let (address, stride) = Pointer::of(step).progression(gang)?;
    let window = group.spaces.window(step.pc, V::access(address)).ok()?;
    let last = address.wrapping_add_signed(stride * i64::from(gang.last_lane));
    let first = window.host(address, gang.first_workitem as usize);
    let stride = stride as isize + window.workitem_stride as isize;
    window.holds(last, V::SIZE).then_some((first, stride))
}

/// Visits the lanes of a [`regular_run`].
#[inline(always)]
pub fn sweep<V: Visitor>(gang: &mut Gang, (first, stride): (*mut u8, isize), visitor: &V) {
    let host = |lane: usize| first.wrapping_offset(lane as isize * stride);
    if stride == V::SIZE as isize {
        (0..gang.lanes() / BLOCK).for_each(|block| visitor.block(gang, block, host(block * BLOCK)));
    } else {
        (0..gang.lanes()).for_each(|lane| visitor.lane(gang, lane, host(lane)));
    }
}

/// Visits each active lane, until one faults.
#[inline(never)]
pub fn each_lane<V: Visitor>(gang: &mut Gang, step: &Step, group: &mut Group, visitor: &V) -> Flow {
    let (exec, pointer) = (gang.exec(), Pointer::of(step));
    let rows = pointer.fill_rows(gang);
    for dword in 0..V::RESULTS {
        gang.open_row(step.dst.index() + dword);
    }
    for (block, bits) in exec.blocks() {
        let addresses = rows.addresses(gang, block);
        let first_workitem = gang.first_workitem as usize + block * BLOCK;
        let mut pending = bits;
        while let Some(lane) = Bits(pending).next() {
            let address = addresses.at(lane);
            let window = match group.spaces.window(step.pc, V::access(address)) {
                Ok(window) => *window,
                Err(fault) => return group.fail(*fault, block * BLOCK + lane),
            };
            let stride = window.workitem_stride as usize;
            if let Some(within) = addresses.offsets_in(&window, V::SIZE, pending) {
                let host = window.host(window.start, first_workitem);
                let host = |lane: usize| host.wrapping_add(within.at(lane) + lane * stride);
                if pending != u32::MAX {
                    Bits(pending).for_each(|lane| {
                        visitor.lane(gang, (block * BLOCK + lane) % MAX_LANES, host(lane))
                    });
                } else if stride == 0 && within.are_adjacent(V::SIZE) {
                    visitor.block(gang, block, host(0));
                } else {
                    (0..BLOCK)
                        .for_each(|lane| visitor.lane(gang, block * BLOCK + lane, host(lane)));
                }
                break;
            }
            let host = window.host(address, first_workitem + lane);
            visitor.lane(gang, (block * BLOCK + lane) % MAX_LANES, host);
            pending &= pending - 1;
        }
    }
    Flow::Next
}
