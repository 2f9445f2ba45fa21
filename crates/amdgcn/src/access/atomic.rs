//! Atomic operations, done with the host's own so that they hold between threads.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::Pointer;
use super::lanes::{Visitor, each_lane, visit_within};
use super::sums::Sums;
use crate::alu;
use crate::gang::{BLOCK, Gang, Mask, Slot};
use crate::isa::{AtomicOp, Type};
use crate::step::{Detail, Flow, Group, Handler, Step};
use crate::{Access, AccessKind, FaultKind};

trait Cell {
    const DWORDS: usize;

    /// Replaces the value by `change` of it, and returns the old one.
    fn update(&self, change: impl Fn(u64) -> u64) -> u64;
    fn add(&self, addend: u64) -> u64;
}

macro_rules! cells {
    ($($cell:ty, $ty:ty;)*) => {$(
        impl Cell for $cell {
            const DWORDS: usize = size_of::<$ty>() / 4;

            #[inline(always)]
            fn update(&self, change: impl Fn(u64) -> u64) -> u64 {
                // A failed compare-and-swap, as in a spin, need not take the cache line.
                let changed = |old: $ty| Some(change(old.into()) as $ty).filter(|new| *new != old);
                self.fetch_update(SeqCst, SeqCst, changed).unwrap_or_else(|old| old).into()
            }

            #[inline(always)]
            fn add(&self, addend: u64) -> u64 {
                self.fetch_add(addend as $ty, SeqCst).into()
            }
        }
    )*};
}

cells! {
    AtomicU32, u32;
    AtomicU64, u64;
}

/// The step for an atomic whose operands are `data`, and whose old value goes to `dst`.
pub fn step(op: AtomicOp, ty: Type, pointer: Pointer, dst: Slot, data: [Slot; 2]) -> Option<Step> {
    let run: Handler = match (ty.dwords(), op == AtomicOp::Add && !ty.is_float()) {
        (1, true) if dst == Slot::DISCARD => sum::<AtomicU32>,
        (_, true) if dst == Slot::DISCARD => sum::<AtomicU64>,
        (1, true) => run::<AtomicU32, true>,
        (1, false) => run::<AtomicU32, false>,
        (_, true) => run::<AtomicU64, true>,
        (_, false) => run::<AtomicU64, false>,
    };
    Some(Step {
        // The address takes three of the four sources.
        mask_dst: data,
        detail: Detail::Lane(alu::atomic::update(op, ty)?),
        ..pointer.step(run, dst, data[0])
    })
}

#[inline(always)]
fn operand<C: Cell>(gang: &Gang, first: Slot, lane: usize) -> u64 {
    let dword = |dword: usize| u64::from(gang.rows[first.index() + dword].0[lane]) << (32 * dword);
    (0..C::DWORDS).map(dword).sum()
}

struct Update<'a, C, const ADDS: bool>(&'a Step, PhantomData<C>);

impl<C: Cell, const ADDS: bool> Visitor for Update<'_, C, ADDS> {
    const SIZE: u32 = 4 * C::DWORDS as u32;
    const KIND: AccessKind = AccessKind::Atomic;
    const RESULTS: usize = C::DWORDS;

    #[inline(always)]
    fn lane(&mut self, gang: &mut Gang, lane: usize, host: *mut u8) {
        let [x, y] = self.0.mask_dst.map(|data| operand::<C>(gang, data, lane));
        // SAFETY: a visitor is given valid addresses. `misaligned_lane` has found them aligned, and
        // device and host addresses agree in their low bits.
        let cell = unsafe { &*host.cast::<C>() };
        let old = match ADDS {
            true => cell.add(x),
            false => cell.update(|old| (self.0.lane_op().apply)([old, x, y, 0]).value),
        };
        for dword in 0..C::DWORDS {
            gang.rows[self.0.dst.index() + dword].0[lane] = (old >> (32 * dword)) as u32;
        }
    }
}

fn misaligned_lane(gang: &mut Gang, step: &Step, size: u32) -> Option<(usize, u64)> {
    let rows = Pointer::of(step).fill_rows(gang);
    gang.exec().blocks().find_map(|(block, bits)| {
        let addresses = rows.addresses(gang, block);
        let lane = addresses.misaligned(gang, bits, size)?;
        Some((block * BLOCK + lane, addresses.at(gang, lane)))
    })
}

fn run<C: Cell, const ADDS: bool>(gang: &mut Gang, step: &Step, group: &mut Group) -> Flow {
    if let Some((lane, address)) = misaligned_lane(gang, step, Update::<C, ADDS>::SIZE) {
        return group.fail(
            FaultKind::MisalignedAtomic(Update::<C, ADDS>::access(address)),
            lane,
        );
    }
    for data in step.mask_dst.into_iter().filter(|&data| data != Slot::ZERO) {
        (0..C::DWORDS).for_each(|dword| gang.fill_row(data.index() + dword));
    }
    each_lane(gang, step, group, &mut Update::<C, ADDS>(step, PhantomData))
}

struct Sum<'a, C>(&'a mut Sums, Slot, PhantomData<C>);

impl<C: Cell> Visitor for Sum<'_, C> {
    const SIZE: u32 = 4 * C::DWORDS as u32;
    const KIND: AccessKind = AccessKind::Atomic;
    const RESULTS: usize = 0;

    #[inline(always)]
    fn lane(&mut self, gang: &mut Gang, lane: usize, host: *mut u8) {
        // SAFETY: the address is valid and aligned, and its window is kept until the sums are flushed.
        unsafe {
            self.0
                .add(host, Self::SIZE, operand::<C>(gang, self.1, lane))
        };
    }
}

/// An integer addition whose result is unused, and so can be held back.
fn sum<C: Cell>(gang: &mut Gang, step: &Step, group: &mut Group) -> Flow {
    let (size, kind, data) = (4 * C::DWORDS as u32, AccessKind::Atomic, step.slots[3]);
    let (exec, rows) = (gang.active.lanes, Pointer::of(step).fill_rows(gang));
    (0..C::DWORDS).for_each(|dword| gang.fill_row(data.index() + dword));
    let mut left = exec;
    for (block, bits) in exec.blocks() {
        let addresses = rows.addresses(gang, block);
        let address = addresses.at(gang, bits.trailing_zeros() as usize);
        if let Some((window, sums)) = group.spaces.sums(
            step.pc,
            Access {
                address,
                size,
                kind,
            },
        ) && addresses.misaligned(gang, bits, size).is_none()
        {
            let mut sum = Sum::<C>(sums, data, PhantomData);
            left.0[block] = visit_within(gang, &window, addresses, (block, bits), &mut sum);
        }
    }
    if left == Mask::NONE {
        return Flow::Next;
    }
    gang.set_mask(Slot::EXEC, left);
    gang.refresh();
    let flow = run::<C, true>(gang, step, group);
    gang.set_mask(Slot::EXEC, exec);
    gang.refresh();
    flow
}
