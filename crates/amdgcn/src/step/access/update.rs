//! Atomic operations of a whole wave. Lanes with one address take their turns on a copy of its value, and
//! one compare-and-swap then makes them all.

use super::reach::Reach;
use super::{Direction, VectorAccess};
use crate::machine::memory::{AddressSpace, Poll, Space, Window, host};
use crate::machine::{Bits, MAX_LANES, Reg, Row, Wave};
use crate::step::Input;
use crate::step::alu::turns::Turns;
pub use crate::step::alu::turns::Updated;
use crate::step::ordering::{self, HostOrder};
use crate::step::simd::{Simd, Unit, WideRow, with_simd};

/// Fewer gain nothing from being combined.
const FEWEST_LANES: u32 = 4;

/// The value of one register or two, XORed with a constant, in each of the wave's lanes.
#[inline(always)]
pub fn read_values(wave: &Wave, input: Input, dwords: usize, values: &mut WideRow) {
    with_simd!(Unit::of_host(), |simd| read_chunks(simd, wave, input, dwords, values), else {
        unreachable!("lanes are combined only with vectors")
    })
}

/// Writes the active lanes of one register or two.
#[inline(always)]
pub fn write_values(wave: &mut Wave, first: Reg, dwords: usize, values: &WideRow) {
    with_simd!(Unit::of_host(), |simd| write_chunks(simd, wave, first, dwords, values), else {
        unreachable!("lanes are combined only with vectors")
    })
}

#[inline(always)]
fn read_chunks<S: Simd>(
    simd: S,
    wave: &Wave,
    Input { reg, constant }: Input,
    dwords: usize,
    values: &mut WideRow,
) {
    for chunk in (0..wave.size()).step_by(S::LANES) {
        let mut halves = [simd.splat(0); 2];
        for (dword, half) in halves.iter_mut().enumerate().take(dwords) {
            let flip = simd.splat((constant >> (32 * dword)) as u32);
            *half = simd.xor(simd.register(wave, reg.plus(dword), chunk), flip);
        }
        simd.write_wide(values, chunk, simd.zip(halves));
    }
}

#[inline(always)]
fn write_chunks<S: Simd>(simd: S, wave: &mut Wave, first: Reg, dwords: usize, values: &WideRow) {
    for (chunk, mask) in simd.chunks(wave.exec()) {
        let [low, high] = simd.unzip(simd.read_wide(values, chunk));
        simd.write(&mut wave.rows[first.index()], chunk, mask, low);
        if dwords > 1 {
            simd.write(&mut wave.rows[first.index() + 1], chunk, mask, high);
        }
    }
}

/// Where the lanes' values are, as indices from one address. Each index has a place in a small table.
#[repr(C, align(64))]
struct Targets {
    /// By lane.
    indices: Row,
    /// By place, which is an index modulo their number.
    holders: Row,
    /// The places that have a holder.
    taken: u64,
    /// The lanes whose index lost its place to another.
    alone: u64,
    start: u64,
}

impl Targets {
    const NONE: u32 = u32::MAX;

    /// `None` unless all the active lanes are aligned within the window, which holds the first.
    #[inline(always)]
    fn find<S: Simd>(
        &mut self,
        simd: S,
        access: &VectorAccess,
        wave: &Wave,
        window: &Window,
        address: u64,
    ) -> Option<()> {
        let (lanes, bytes) = (wave.exec(), access.bytes);
        let reach = Reach::of(simd, &access.pointer, wave, lanes, window, address, bytes);
        let is_aligned = address.is_multiple_of(bytes.into()) && reach.is_in_step;
        (reach.lanes == lanes && is_aligned).then_some(())?;
        // The shift drops just as much from every offset.
        self.start = reach.start.next_multiple_of(bytes.into());
        for chunk in (0..MAX_LANES).step_by(S::LANES) {
            let indices = simd.shift_right(reach.offsets(simd, wave, chunk), bytes.ilog2());
            simd.write_all(&mut self.indices, chunk, indices);
            simd.write_all(&mut self.holders, chunk, simd.splat(Self::NONE));
        }
        let mut hold = |index: u32| self.holders[index as usize % MAX_LANES] = index;
        match lanes {
            _ if reach.is_uniform => {
                hold(self.indices[lanes.trailing_zeros() as usize % MAX_LANES])
            }
            u64::MAX => self.indices.iter().copied().for_each(hold),
            _ => Bits(lanes).for_each(|lane| hold(self.indices[lane % MAX_LANES])),
        }
        let (mut free, mut placed) = (0, 0);
        for chunk in (0..MAX_LANES).step_by(S::LANES) {
            let indices = simd.read(&self.indices, chunk);
            free |= simd.signs(simd.read(&self.holders, chunk)) << chunk;
            placed |= simd.equal(simd.pick(&self.holders, indices), indices) << chunk;
        }
        (self.taken, self.alone) = (!free, lanes & !placed);
        Some(())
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
        updated: &mut Updated,
        change: impl Fn(usize, u64) -> u64,
    ) -> Option<bool> {
        self.update_in_turns(
            Unit::of_host(),
            pc,
            wave,
            memory,
            updated,
            #[inline(always)]
            |turns| turns.take(&change),
        )
    }

    #[inline(always)]
    fn update_in_turns(
        &self,
        unit: Unit,
        pc: u64,
        wave: &Wave,
        memory: &mut AddressSpace,
        updated: &mut Updated,
        take: impl Fn(&mut Turns),
    ) -> Option<bool> {
        let (lanes, bytes) = (wave.exec(), usize::from(self.bytes));
        (lanes.count_ones() >= FEWEST_LANES && self.in_range.is_none()).then_some(())?;
        let first = self.in_lane(wave, lanes.trailing_zeros() as usize);
        // A window that is padded for one lane's sake is not for the others.
        memory
            .peek(first)
            .filter(|window| window.space != Space::Private)?;
        let window = *memory.window(pc, first).ok()?;
        let mut targets = Targets {
            indices: [0; _],
            holders: [0; _],
            taken: 0,
            alone: 0,
            start: 0,
        };
        with_simd!(unit, |simd| targets.find(simd, self, wave, &window, first.address), else None)?;
        let Targets {
            ref indices,
            ref holders,
            taken,
            mut alone,
            start,
        } = targets;
        let polls = window.space == Space::Global && ordering::of_access(self) == HostOrder::Fence;
        if polls {
            memory.fence();
        }
        let (origin, mut poll) = (window.host(start, 0), Poll::new(pc, wave.number()));
        let at = |index: u32| origin.wrapping_add(index as usize * bytes);
        let mut note = |index: u32, found: u64| {
            poll.add(
                start + (index as usize * bytes) as u64,
                (found ^ found >> 32) as u32,
            )
        };
        // Gives what it found, which it replaces if that is `expected`.
        let swap = |index: u32, expected: u64, new: u64| match window.space {
            // SAFETY: the window is writable, and holds each lane's bytes. No other thread sees LDS.
            Space::Lds => unsafe {
                host::store(at(index), bytes, new);
                expected
            },
            // SAFETY: likewise. They are aligned on the host too, since device and host addresses agree in
            // their low bits.
            _ => unsafe {
                host::update(at(index), bytes, |found| {
                    if found == expected { new } else { found }
                })
                .0
            },
        };
        // SAFETY: the window holds each lane's bytes.
        let load = |index: u32| unsafe { host::load(at(index), bytes) };

        let [firsts, copies] = &mut [[0; MAX_LANES]; 2];
        let places = || Bits(taken).map(|place| place % MAX_LANES);
        for place in places() {
            firsts[place] = load(holders[place]);
            copies[place] = firsts[place];
        }
        let kept = u64::MAX >> (64 - 8 * bytes);
        let mut turns = Turns {
            lanes: lanes & !alone,
            places: indices,
            copies,
            kept,
            updated,
        };
        take(&mut turns);
        for place in places() {
            let found = swap(holders[place], firsts[place], turns.copies[place]);
            if found != firsts[place] {
                let shares = |&lane: &usize| indices[lane] == holders[place];
                alone |= Bits(lanes)
                    .filter(shares)
                    .map(|lane| 1 << lane)
                    .sum::<u64>();
            }
            note(holders[place], found);
        }
        for lane in Bits(alone) {
            let (index, mut found) = (indices[lane], load(indices[lane]));
            let place = index as usize % MAX_LANES;
            loop {
                (turns.lanes, turns.copies[place]) = (1 << lane, found);
                take(&mut turns);
                let expected = found;
                found = swap(index, expected, turns.copies[place]);
                if found == expected {
                    break note(index, found);
                }
            }
        }
        let Updated { old, new } = &*turns.updated;
        poll.has_updated = Bits(lanes).any(|lane| old[lane] != new[lane]);
        Some(polls && self.direction.result().is_some() && memory.local.polls.note(&poll))
    }

    /// As [`run`](Self::run), for an atomic operation that [`update_lanes`](Self::update_lanes) can make.
    #[inline(never)]
    pub(super) fn run_combined(
        &self,
        unit: Unit,
        pc: u64,
        wave: &mut Wave,
        memory: &mut AddressSpace,
    ) -> Option<bool> {
        (wave.exec().count_ones() >= FEWEST_LANES).then_some(())?;
        let (operands, updated, dwords) = (
            &mut [[0; MAX_LANES]; 2],
            &mut Updated::default(),
            self.dwords(),
        );
        for (data, values) in self
            .direction
            .data()
            .into_iter()
            .flatten()
            .zip(&mut *operands)
        {
            with_simd!(unit, |simd| read_chunks(simd, wave, data.into(), dwords, values), else return None);
        }
        let in_turn = match self.direction {
            Direction::Atomic { update, .. } => update.in_turn?,
            _ => |turns: &mut Turns, [x, _]: &[WideRow; 2]| {
                turns.take(|lane, old| old.wrapping_add(x[lane]))
            },
        };
        let is_waiting = self.update_in_turns(unit, pc, wave, memory, updated, |turns| {
            in_turn(turns, operands)
        })?;
        if let Some(dst) = self.direction.result() {
            with_simd!(unit, |simd| write_chunks(simd, wave, dst, dwords, &updated.old), else ());
        }
        Some(is_waiting)
    }
}
