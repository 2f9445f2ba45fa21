//! Atomic operations, done with the host's own so that they hold between threads.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::{Pointer, each_lane};
use crate::alu;
use crate::isa::{AtomicOp, Type};
use crate::step::{Detail, Flow, Group, Handler, Step};
use crate::wave::{Lanes, Slot, Wave};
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

fn run<C: Cell, const ADDS: bool>(wave: &mut Wave, step: &Step, group: &mut Group) -> Flow {
    let (size, kind) = (4 * C::DWORDS as u32, AccessKind::Atomic);
    let (apply, dst) = (step.lane_op().apply, step.dst.index());
    let [x, y] = step.mask_dst.map(Slot::index);
    for dword in 0..C::DWORDS {
        wave.fill_row(x + dword);
        wave.fill_row(y + dword);
    }
    let address_of = Pointer::of(step).addresses(wave);
    for lane in Lanes(wave.exec()) {
        let address = address_of(wave, lane);
        if !address.is_multiple_of(size.into()) {
            return group.fail(
                FaultKind::MisalignedAtomic(Access {
                    address,
                    size,
                    kind,
                }),
                lane,
            );
        }
    }
    each_lane(
        wave,
        step,
        group,
        (size, kind, C::DWORDS),
        |wave, lane, host| {
            let operand = |row: usize| {
                let dword =
                    |dword: usize| u64::from(wave.rows[row + dword].0[lane]) << (32 * dword);
                (0..C::DWORDS).map(dword).sum()
            };
            // SAFETY: the bytes are writable, and aligned since device and host addresses agree in
            // their low bits.
            let cell = unsafe { &*host.cast::<C>() };
            let old = match ADDS {
                true => cell.add(operand(x)),
                false => cell.update(|old| apply([old, operand(x), operand(y), 0]).value),
            };
            for dword in 0..C::DWORDS {
                wave.rows[dst + dword].0[lane] = (old >> (32 * dword)) as u32;
            }
        },
    )
}
