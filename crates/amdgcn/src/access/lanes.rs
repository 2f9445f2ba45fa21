//! Walks over the lanes of an access, finding the host address of each.

use super::Window;
use super::pointer::{Addresses, Pointer};
use crate::gang::{BLOCK, BLOCKS, Bits, Gang, MAX_LANES, Shape};
use crate::step::{Flow, Group, Step};
use crate::{Access, AccessKind};

/// What an instruction does once it knows where a lane's bytes are. Each address that it is given
/// is valid for an access of `SIZE` bytes of its `KIND`.
pub trait Visitor {
    const SIZE: u32;
    const KIND: AccessKind;
    /// The registers from the step's destination that it writes.
    const RESULTS: usize;

    fn lane(&mut self, gang: &mut Gang, lane: usize, host: *mut u8);

    /// A whole block of lanes whose bytes lie side by side.
    #[inline(always)]
    fn block(&mut self, gang: &mut Gang, block: usize, host: *mut u8) {
        for lane in 0..BLOCK {
            let host = host.wrapping_add(lane * Self::SIZE as usize);
            self.lane(gang, (block * BLOCK + lane) % MAX_LANES, host);
        }
    }

    /// A whole block of lanes that all have one address.
    #[inline(always)]
    fn repeat(&mut self, gang: &mut Gang, block: usize, host: *mut u8) {
        (0..BLOCK).for_each(|lane| self.lane(gang, (block * BLOCK + lane) % MAX_LANES, host));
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
pub fn sweep<V: Visitor>(gang: &mut Gang, (first, stride): (*mut u8, isize), visitor: &mut V) {
    let host = |lane: usize| first.wrapping_offset(lane as isize * stride);
    if stride == V::SIZE as isize {
        (0..gang.lanes() / BLOCK).for_each(|block| visitor.block(gang, block, host(block * BLOCK)));
    } else {
        (0..gang.lanes()).for_each(|lane| visitor.lane(gang, lane, host(lane)));
    }
}

/// Visits each active lane, until one faults.
#[inline(never)]
pub fn each_lane<V: Visitor>(
    gang: &mut Gang,
    step: &Step,
    group: &mut Group,
    visitor: &mut V,
) -> Flow {
    let (exec, rows) = (gang.active.lanes, Pointer::of(step).fill_rows(gang));
    for row in step.dst.index()..step.dst.index() + V::RESULTS {
        match gang.is_full() {
            true => gang.shapes[row] = Shape::IN_ROW,
            false => gang.open_row(row),
        }
    }
    for (block, mut pending) in
        Bits(gang.active.blocks.into()).map(|block| (block % BLOCKS, exec.0[block % BLOCKS]))
    {
        let addresses = rows.addresses(gang, block);
        while let Some(lane) = Bits(pending).next() {
            let window = match group
                .spaces
                .window(step.pc, V::access(addresses.at(gang, lane)))
            {
                Ok(window) => window,
                Err(fault) => return group.fail(*fault, block * BLOCK + lane),
            };
            pending = visit_within(gang, window, addresses, (block, pending), visitor);
        }
    }
    Flow::Next
}

/// Visits a block's `lanes` for as long as the window holds them, as it does the first. Returns
/// those that are left.
#[inline(always)]
pub fn visit_within<V: Visitor>(
    gang: &mut Gang,
    window: &Window,
    addresses: Addresses,
    (block, lanes): (usize, u32),
    visitor: &mut V,
) -> u32 {
    let (reach, stride) = (
        window.len - u64::from(V::SIZE),
        window.workitem_stride as usize,
    );
    let host = window.host(window.start, gang.first_workitem as usize + block * BLOCK);
    let first_lane = block % BLOCKS * BLOCK;
    if lanes == u32::MAX
        && stride == 0
        && let Some(offsets) = addresses.relative_to(gang, window.start)
    {
        let first = host.wrapping_add(offsets.without_high(gang, 0) as usize);
        if offsets.without_high(gang, BLOCK - 1) <= reach && offsets.have_stride(gang, V::SIZE) {
            visitor.block(gang, block, first);
        } else if offsets.have_stride(gang, 0) {
            visitor.repeat(gang, block, first);
        } else {
            for lane in 0..BLOCK {
                let offset = offsets.without_high(gang, lane);
                if offset > reach {
                    return u32::MAX << lane;
                }
                visitor.lane(gang, first_lane + lane, host.wrapping_add(offset as usize));
            }
        }
        return 0;
    }
    for lane in Bits(lanes) {
        let offset = addresses.at(gang, lane).wrapping_sub(window.start);
        if offset > reach {
            return lanes & u32::MAX << lane;
        }
        visitor.lane(
            gang,
            first_lane + lane % BLOCK,
            host.wrapping_add(offset as usize + lane * stride),
        );
    }
    0
}
