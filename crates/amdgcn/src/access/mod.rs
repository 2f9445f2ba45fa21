//! Loads, stores and atomics.
//!
//! Every kind of address is first made a flat one, with LDS and the stack in their apertures. A
//! step's sources are then the address's low dword, a scalar base, its high dword, and data.

pub mod atomic;
pub mod buffer;
mod spaces;
pub mod transfer;

pub use spaces::{Space, Spaces, Window};

use crate::step::{Flow, Group, Input, Step};
use crate::wave::{Lanes, Shape, Slot, Wave};
use crate::{Access, AccessKind};

/// The operands of an address: `base + offset + (high << 32) + (low + bias) % 2^32`.
#[derive(Clone, Copy)]
pub struct Pointer {
    pub low: Slot,
    pub bias: u32,
    pub high: Slot,
    pub base: Input,
    pub offset: i64,
}

impl Pointer {
    /// A 64-bit address in a pair of vector registers.
    pub fn flat(pair: Slot, offset: i32) -> Self {
        Self {
            high: pair.plus(1),
            ..Self::indexed(Input::ZERO, pair, offset)
        }
    }

    pub fn indexed(base: Input, index: Slot, offset: i32) -> Self {
        Self {
            low: index,
            bias: 0,
            high: Slot::ZERO,
            base,
            offset: offset.into(),
        }
    }

    /// A 32-bit address in LDS or the stack.
    pub fn within(aperture: u64, address: Input, offset: i32) -> Self {
        Self {
            bias: (address.constant as u32).wrapping_add_signed(offset),
            ..Self::indexed(Input::constant(aperture), address.slot, 0)
        }
    }

    pub fn step(self, run: crate::step::Handler, dst: Slot, data: Slot) -> Step {
        let low = Input {
            slot: self.low,
            constant: self.bias.into(),
        };
        let inputs = [low, self.base, self.high.into(), data.into()];
        Step::new(run, dst, &inputs).with_immediate(self.offset as u64)
    }

    #[inline(always)]
    fn of(step: &Step) -> Self {
        Self {
            low: step.slots[0],
            bias: step.constants[0] as u32,
            high: step.slots[2],
            base: step.input(1),
            offset: step.immediate as i64,
        }
    }

    #[inline(always)]
    fn origin(self, wave: &Wave) -> u64 {
        self.base.scalar_pair(wave).wrapping_add_signed(self.offset)
    }

    /// Lane 0's address and the stride, if the addresses are that regular.
    #[inline(always)]
    pub fn progression(self, wave: &Wave) -> Option<(u64, i64)> {
        let (low, high) = (
            wave.shapes[self.low.index()],
            wave.shapes[self.high.index()],
        );
        if low.is_irregular() || !high.is_uniform() {
            return None;
        }
        let (first, stride) = (low.first.wrapping_add(self.bias), low.stride().into());
        if self.bias != 0 {
            Shape::strided(first, stride, wave.last_lane)?;
        }
        let address = u64::from(high.first) << 32 | u64::from(first);
        Some((self.origin(wave).wrapping_add(address), stride))
    }

    /// Writes out each lane's address, which stays valid while its registers do.
    #[inline(always)]
    pub fn addresses(self, wave: &mut Wave) -> impl Fn(&Wave, usize) -> u64 + use<> {
        let (low, mut high, mut origin) = (self.low.index(), self.high.index(), self.origin(wave));
        wave.fill_row(low);
        if wave.shapes[high].is_uniform() {
            origin = origin.wrapping_add(u64::from(wave.shapes[high].first) << 32);
            high = Slot::ZERO.index();
        } else {
            wave.fill_row(high);
        }
        move |wave, lane| {
            let low = wave.rows[low].0[lane].wrapping_add(self.bias);
            origin.wrapping_add(u64::from(wave.rows[high].0[lane]) << 32 | u64::from(low))
        }
    }
}

/// The host address of lane 0's bytes and the distance between lanes, if all lanes are active and
/// step evenly through one window.
#[inline(always)]
fn regular_run(
    wave: &Wave,
    step: &Step,
    spaces: &mut Spaces,
    size: u32,
    kind: AccessKind,
) -> Option<(*mut u8, isize)> {
    if wave.exec() != wave.all_lanes {
        return None;
    }
    let (address, stride) = Pointer::of(step).progression(wave)?;
    let window = spaces
        .window(
            step.pc,
            Access {
                address,
                size,
                kind,
            },
        )
        .ok()?;
    let last = address.wrapping_add_signed(stride * i64::from(wave.last_lane));
    let first = window.host(address, wave.first_workitem as usize);
    let stride = stride as isize + window.workitem_stride as isize;
    window.holds(last, size).then_some((first, stride))
}

/// Calls `visit` with each active lane and the host address of its `size` bytes, until one faults.
/// The `dwords` rows from the step's destination are open for it to write.
#[inline(always)]
fn each_lane(
    wave: &mut Wave,
    step: &Step,
    group: &mut Group,
    (size, kind, dwords): (u32, AccessKind, usize),
    mut visit: impl FnMut(&mut Wave, usize, *mut u8),
) -> Flow {
    let exec = wave.exec();
    let address_of = Pointer::of(step).addresses(wave);
    for dword in 0..dwords {
        wave.open_row(step.dst.index() + dword, exec);
    }
    let mut lanes = Lanes(exec);
    let mut next = lanes.next();
    while let Some(mut lane) = next {
        let mut address = address_of(wave, lane);
        let window = match group.spaces.window(
            step.pc,
            Access {
                address,
                size,
                kind,
            },
        ) {
            Ok(window) => *window,
            Err(fault) => return group.fail(*fault, lane),
        };
        // The window holds one access, so this does not underflow.
        let reach = window.len - u64::from(size);
        let host = window.host(window.start, wave.first_workitem as usize);
        loop {
            let offset = address.wrapping_sub(window.start);
            if offset > reach {
                break;
            }
            let offset = offset as usize + lane * window.workitem_stride as usize;
            visit(wave, lane, host.wrapping_add(offset));
            next = lanes.next();
            let Some(following) = next else { break };
            lane = following;
            address = address_of(wave, lane);
        }
    }
    Flow::Next
}
