//! A vector memory instruction's access, and how the interpreter makes it lane by lane.

use super::Pointer;
use super::plain::fill;
use crate::isa::{AtomicOp, Scope};
use crate::machine::memory::{AddressSpace, Poll, Space, Window, host};
use crate::machine::{Access, AccessKind, Bits, Fallible, FaultKind, LaneFault, Reg, Wave};
use crate::step::alu::LaneOp;
use crate::step::ordering::{self, HostOrder};
use crate::step::simd::{Simd, Unit, with_simd};

#[derive(Clone, Copy)]
pub struct VectorAccess {
    pub pointer: Pointer,
    /// 1, 2, 4, 8, 12 or 16.
    pub bytes: u8,
    pub direction: Direction,
    pub scope: Scope,
    /// For a buffer, the mask of the lanes that lie inside it. The others read 0 and write nothing.
    pub in_range: Option<Reg>,
}

#[derive(Clone, Copy)]
pub enum Direction {
    Load {
        dst: Reg,
        signed: bool,
    },
    Store {
        data: Reg,
        /// Whether the data is known to come from arithmetic, as a counter's does and a flag's does not.
        is_computed: bool,
    },
    /// Stores `update` of the old value and the data, and gives `dst` the old value.
    Atomic {
        op: AtomicOp,
        update: &'static LaneOp,
        dst: Reg,
        data: [Reg; 2],
    },
    /// An atomic integer addition, which the host can make without first reading the value.
    FetchAdd {
        dst: Reg,
        data: Reg,
    },
    /// An atomic integer addition whose result is unused, and so can be held back.
    Add {
        data: Reg,
    },
}

impl Direction {
    /// The register that gets what is read, if any does.
    #[inline(always)]
    pub fn result(self) -> Option<Reg> {
        match self {
            Self::Load { dst, .. } | Self::FetchAdd { dst, .. } => Some(dst),
            Self::Atomic { dst, .. } => Some(dst).filter(|&dst| dst != Reg::DISCARD),
            Self::Store { .. } | Self::Add { .. } => None,
        }
    }

    /// The registers from which operands start.
    pub fn data(self) -> [Option<Reg>; 2] {
        match self {
            Self::Load { .. } => [None; 2],
            Self::Store { data, .. } | Self::FetchAdd { data, .. } | Self::Add { data } => {
                [Some(data), None]
            }
            Self::Atomic { data, .. } => data.map(Some),
        }
    }

    #[inline(always)]
    pub fn kind(self) -> AccessKind {
        match self {
            Self::Load { .. } => AccessKind::Read,
            Self::Store { .. } => AccessKind::Write,
            _ => AccessKind::Atomic,
        }
    }

    /// Makes one lane's load or store.
    ///
    /// # Safety
    ///
    /// `at` is valid for such an access of `bytes` bytes.
    #[inline(always)]
    pub(super) unsafe fn move_lane(self, bytes: usize, wave: &mut Wave, lane: usize, at: *mut u8) {
        // An atomic load or store is a plain one in machine code, so 8 bytes go as one.
        for (offset, size) in host::pieces(bytes) {
            let at = at.wrapping_add(offset);
            match self {
                Self::Load { dst, signed } => {
                    // SAFETY: the piece lies within the bytes that the caller vouches for.
                    let value = unsafe { host::load(at, size) };
                    let unused = if signed && bytes < 4 {
                        64 - 8 * bytes
                    } else {
                        0
                    };
                    let value = (value << unused) as i64 >> unused;
                    wave.set_lane(dst.plus(offset / 4), size.div_ceil(4), lane, value as u64);
                }
                // SAFETY: as above.
                Self::Store { data, .. } => unsafe {
                    host::store(at, size, wave.lane_pair(data.plus(offset / 4), lane))
                },
                _ => unreachable!("the access is plain"),
            }
        }
    }
}

impl VectorAccess {
    /// The registers that a lane's value takes.
    #[inline(always)]
    pub fn dwords(&self) -> usize {
        usize::from(self.bytes).div_ceil(4)
    }

    /// The lanes that touch memory.
    #[inline(always)]
    pub fn lanes(&self, wave: &Wave) -> u64 {
        wave.exec() & self.in_range.map_or(u64::MAX, |mask| wave.mask(mask))
    }

    #[inline(always)]
    pub fn in_lane(&self, wave: &Wave, lane: usize) -> Access {
        Access {
            address: self.pointer.address(wave, lane),
            size: self.bytes.into(),
            kind: self.direction.kind(),
        }
    }

    /// Returns whether the wave polled global memory and found nothing new.
    #[inline(always)]
    pub fn run(
        &self,
        unit: Unit,
        pc: u64,
        wave: &mut Wave,
        memory: &mut AddressSpace,
    ) -> Fallible<bool> {
        let lanes = self.lanes(wave);
        let remaining = match self.direction {
            _ if lanes == 0 => 0,
            Direction::Atomic { .. } | Direction::FetchAdd { .. } => {
                if let Some(is_waiting) = self.run_combined(unit, pc, wave, memory) {
                    return Ok(is_waiting);
                }
                lanes
            }
            Direction::Add { data } => {
                with_simd!(unit, |simd| self.add_unshared(simd, pc, wave, memory, lanes, data), else lanes)
            }
            Direction::Load { dst, .. } if ordering::of_access(self) == HostOrder::Fence => {
                if with_simd!(unit, |simd| self.has_one_address(simd, wave, memory, lanes), else false)
                {
                    return self.poll_once(unit, pc, wave, memory, lanes, dst);
                }
                lanes
            }
            _ => {
                with_simd!(unit, |simd| self.run_plainly(simd, pc, wave, memory, lanes), else lanes)
            }
        };
        match remaining == 0 && lanes == wave.exec() {
            true => Ok(false),
            false => self.run_lane_by_lane(pc, wave, memory, remaining),
        }
    }

    /// A coherent load of one value, as of a flag. The first lane makes it for all.
    #[inline(never)]
    fn poll_once(
        &self,
        unit: Unit,
        pc: u64,
        wave: &mut Wave,
        memory: &mut AddressSpace,
        lanes: u64,
        dst: Reg,
    ) -> Fallible<bool> {
        let first = lanes.trailing_zeros() as usize;
        let is_waiting = self.run_lane_by_lane(pc, wave, memory, 1 << first)?;
        for reg in dst.run(self.dwords()) {
            let value = wave.lane(reg, first);
            with_simd!(unit, |simd| fill(simd, wave, reg, lanes, value), else ());
        }
        Ok(is_waiting)
    }

    /// Makes the accesses that remain, and sees to the lanes that are out of range.
    #[inline(never)]
    fn run_lane_by_lane(
        &self,
        pc: u64,
        wave: &mut Wave,
        memory: &mut AddressSpace,
        remaining: u64,
    ) -> Fallible<bool> {
        let (lanes, result) = (self.lanes(wave), self.direction.result());
        let needs_fence = ordering::of_access(self) == HostOrder::Fence;
        let (mut poll, mut previous) = (None, None);
        for lane in Bits(remaining) {
            let access = self.in_lane(wave, lane);
            if let (Direction::Load { dst, .. }, Some((address, from))) = (self.direction, previous)
                && address == access.address
            {
                // Compilers rely on lanes that load from one address getting one value.
                for reg in dst.run(self.dwords()) {
                    wave.set_lane(reg, 1, lane, wave.lane(reg, from).into());
                }
                continue;
            }
            let window =
                (self.locate(pc, access, memory)).map_err(|fault| LaneFault::new(*fault, lane))?;
            if window.space == Space::Private {
                self.run_on_stack(wave, lane, &window, access.address);
                continue;
            }
            let (host, space) = (window.host(access.address, 0), window.space);
            previous = Some((access.address, lane));
            let poll = (needs_fence && space == Space::Global).then(|| {
                poll.get_or_insert_with(|| {
                    memory.fence();
                    Poll::new(pc, wave.number())
                })
            });
            // SAFETY: a window allows the access. An atomic one is aligned, since device and host
            // addresses agree in their low bits.
            let has_updated = unsafe { self.run_lane(wave, lane, host) };
            if let (Some(poll), Some(result)) = (poll, result) {
                poll.has_updated |= has_updated;
                for reg in result.run(self.dwords()) {
                    poll.add(access.address, wave.lane(reg, lane));
                }
            }
        }
        for lane in Bits(wave.exec() & !lanes) {
            for reg in result.iter().flat_map(|result| result.run(self.dwords())) {
                wave.set_lane(reg, 1, lane, 0);
            }
        }
        Ok(poll.is_some_and(|poll| result.is_some() && memory.local.polls.note(&poll)))
    }

    #[inline(always)]
    fn locate(
        &self,
        pc: u64,
        access: Access,
        memory: &mut AddressSpace,
    ) -> Result<Window, Box<FaultKind>> {
        if access.kind == AccessKind::Atomic && access.address as u32 & (access.size - 1) != 0 {
            return Err(FaultKind::MisalignedAtomic(access).into());
        }
        match self.direction {
            Direction::Add { .. } => memory.window_for_addition(pc, access),
            _ => memory.window(pc, access).copied(),
        }
    }

    /// Returns whether an atomic operation changed memory.
    ///
    /// # Safety
    ///
    /// `at` is valid for the access, and aligned if that is atomic.
    #[inline(always)]
    pub(super) unsafe fn run_lane(&self, wave: &mut Wave, lane: usize, at: *mut u8) -> bool {
        let (dwords, bytes) = (self.dwords(), usize::from(self.bytes));
        // SAFETY: each call stays within the `bytes` at `at`, which the caller vouches for.
        unsafe {
            match self.direction {
                Direction::Load { .. } | Direction::Store { .. } => {
                    self.direction.move_lane(bytes, wave, lane, at)
                }
                Direction::Atomic {
                    update, dst, data, ..
                } => {
                    let [x, y] = data.map(|data| wave.lane_pair(data, lane));
                    let (old, new) =
                        host::update(at, bytes, |old| (update.apply)([old, x, y, 0]).value);
                    wave.set_lane(dst, dwords, lane, old);
                    return old != new;
                }
                Direction::FetchAdd { dst, data } => {
                    let addend = wave.lane_pair(data, lane) << (64 - 8 * bytes) >> (64 - 8 * bytes);
                    wave.set_lane(dst, dwords, lane, host::add(at, bytes, addend));
                    return addend != 0;
                }
                Direction::Add { data } => _ = host::add(at, bytes, wave.lane_pair(data, lane)),
            }
        }
        false
    }
}
