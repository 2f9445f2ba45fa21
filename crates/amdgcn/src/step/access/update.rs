//! Atomic operations of a whole wave. Lanes with one address take their turns on a copy of its value, and
//! one compare-and-swap then makes them all.

use super::{Direction, VectorAccess};
use crate::machine::memory::{AddressSpace, Poll, Space, host};
use crate::machine::{Bits, MAX_LANES, Reg, Wave};
use crate::step::Input;
use crate::step::ordering::{self, HostOrder};

/// Fewer gain nothing from being combined.
const FEWEST_LANES: u32 = 4;

pub type Values = [u64; MAX_LANES];

/// What an operation found and left in each active lane.
pub struct Updated {
    pub old: Values,
    pub new: Values,
}

impl Default for Updated {
    #[inline(always)]
    fn default() -> Self {
        let (old, new) = ([0; _], [0; _]);
        Self { old, new }
    }
}

/// The value of one register or two, XORed with a constant, in each lane.
#[inline(always)]
pub fn read_values(
    wave: &Wave,
    Input { reg, constant }: Input,
    dwords: usize,
    values: &mut Values,
) {
    let kept = u64::MAX >> (64 - 32 * dwords);
    if !reg.is_vector() {
        return values.fill((wave.scalar_pair(reg) ^ constant) & kept);
    }
    let (low, high) = (&wave.rows[reg.index()], &wave.rows[reg.index() + 1]);
    for lane in 0..MAX_LANES {
        values[lane] = ((u64::from(low[lane]) | u64::from(high[lane]) << 32) ^ constant) & kept;
    }
}

/// Writes the active lanes of one register or two.
#[inline(always)]
pub fn write_values(wave: &mut Wave, first: Reg, dwords: usize, values: &Values) {
    let exec = wave.exec();
    for dword in 0..dwords {
        let row = &mut wave.rows[first.index() + dword];
        if exec == wave.all_lanes {
            (0..MAX_LANES).for_each(|lane| row[lane] = (values[lane] >> (32 * dword)) as u32);
        } else {
            Bits(exec).for_each(|lane| row[lane] = (values[lane] >> (32 * dword)) as u32);
        }
    }
}

impl VectorAccess {
    /// Replaces each active lane's value by `change` of the lane's number and that value. Says whether the
    /// wave polled global memory and found nothing new. Does nothing
    /// unless several lanes are active, and all are aligned within one window that is not the stack.
    #[inline(always)]
    pub fn update_lanes(
        &self,
        pc: u64,
        wave: &Wave,
        memory: &mut AddressSpace,
        Updated { old, new }: &mut Updated,
        change: impl Fn(usize, u64) -> u64,
    ) -> Option<bool> {
        let (lanes, bytes) = (wave.exec(), usize::from(self.bytes));
        (lanes.count_ones() >= FEWEST_LANES && self.in_range.is_none()).then_some(())?;
        let first = self.in_lane(wave, lanes.trailing_zeros() as usize);
        // A window that is padded for one lane's sake is not for the others.
        memory
            .peek(first)
            .filter(|window| window.space != Space::Private)?;
        let (window, addresses) = (
            *memory.window(pc, first).ok()?,
            self.pointer.all_addresses(wave),
        );
        let polls = window.space == Space::Global && ordering::of_access(self) == HostOrder::Fence;
        // Each address has a place in a small table, and the lanes that lose theirs to another go alone.
        let (shift, kept) = (bytes.ilog2(), u64::MAX >> (64 - 8 * bytes));
        let place_of = |address: u64| (address >> shift) as usize % MAX_LANES;
        let change = |lane: usize, old: u64| change(lane, old) & kept;
        let ([targets, firsts, lasts], mut taken, mut alone) = (&mut [[0; MAX_LANES]; 3], 0, 0);
        let (last_offset, mut signs, mut low_bits) = (window.len - bytes as u64, 0, 0);
        for lane in Bits(lanes) {
            let address = addresses[lane % MAX_LANES];
            targets[place_of(address)] = address;
            // Offsets are far below 2^63, so one of these is negative for a lane outside the window.
            let offset = address.wrapping_sub(window.start);
            (signs, low_bits) = (
                signs | offset | last_offset.wrapping_sub(offset),
                low_bits | address,
            );
            taken |= 1 << place_of(address);
        }
        (signs >> 63 == 0 && low_bits & (bytes as u64 - 1) == 0).then_some(())?;
        if polls {
            memory.fence();
        }
        for place in Bits(taken).map(|place| place % MAX_LANES) {
            // SAFETY: the window holds each lane's bytes.
            firsts[place] = unsafe { host::load(window.host(targets[place], 0), bytes) };
            lasts[place] = firsts[place];
        }
        for lane in Bits(lanes) {
            let (lane, place) = (lane % MAX_LANES, place_of(addresses[lane % MAX_LANES]));
            if targets[place] != addresses[lane] {
                alone |= 1 << lane;
                continue;
            }
            (old[lane], new[lane]) = (lasts[place], change(lane, lasts[place]));
            lasts[place] = new[lane];
        }
        let mut poll = Poll::new(pc, wave.number());
        for place in Bits(taken).map(|place| place % MAX_LANES) {
            let (address, first, last) = (targets[place], firsts[place], lasts[place]);
            let swap = |found| if found == first { last } else { found };
            // SAFETY: the window allows atomic operations, and holds these bytes. They are aligned on the
            // host too, since device and host addresses agree in their low bits.
            let (found, _) = unsafe { host::update(window.host(address, 0), bytes, swap) };
            if found != first {
                alone |= Bits(lanes)
                    .filter(|&lane| addresses[lane] == address)
                    .map(|lane| 1 << lane)
                    .sum::<u64>();
            }
            poll.add(address, (found ^ found >> 32) as u32);
        }
        for lane in Bits(alone).map(|lane| lane % MAX_LANES) {
            let at = window.host(addresses[lane], 0);
            // SAFETY: as above.
            (old[lane], new[lane]) = unsafe { host::update(at, bytes, |old| change(lane, old)) };
            poll.add(addresses[lane], (old[lane] ^ old[lane] >> 32) as u32);
        }
        poll.has_updated = old != new;
        Some(polls && self.direction.result().is_some() && memory.local.polls.note(&poll))
    }

    /// As [`run`](Self::run), for an atomic operation that [`update_lanes`](Self::update_lanes) can make.
    #[target_feature(enable = "avx2,bmi2")]
    pub(super) fn run_combined(
        &self,
        pc: u64,
        wave: &mut Wave,
        memory: &mut AddressSpace,
    ) -> Option<bool> {
        let ([x, y], updated) = (&mut [[0; MAX_LANES]; 2], &mut Updated::default());
        for (data, values) in self.direction.data().into_iter().zip([&mut *x, &mut *y]) {
            read_values(
                wave,
                data.unwrap_or(Reg::ZERO).into(),
                self.dwords(),
                values,
            );
        }
        let is_waiting = match self.direction {
            Direction::Atomic { update, .. } => {
                self.update_lanes(pc, wave, memory, updated, |lane, old| {
                    (update.apply)([old, x[lane], y[lane], 0]).value
                })
            }
            _ => self.update_lanes(pc, wave, memory, updated, |lane, old| {
                old.wrapping_add(x[lane])
            }),
        }?;
        if let Some(dst) = self.direction.result() {
            write_values(wave, dst, self.dwords(), &updated.old);
        }
        Some(is_waiting)
    }
}
