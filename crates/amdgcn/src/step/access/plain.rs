//! The interpreter's quick way through a load, a store or an addition whose lanes share one window.

use super::reach::Reach;
use super::{Direction, VectorAccess};
use crate::machine::memory::{AddressSpace, Space, host};
use crate::machine::{Bits, MAX_LANES, Reg, Wave};
use crate::step::simd::Simd;

#[inline(always)]
pub(super) fn fill<S: Simd>(simd: S, wave: &mut Wave, reg: Reg, lanes: u64, value: u32) {
    for (chunk, mask) in simd.chunks(lanes) {
        simd.write(&mut wave.rows[reg.index()], chunk, mask, simd.splat(value));
    }
}

impl VectorAccess {
    /// Whether the lanes all reach the same bytes. On the stack, each has its own.
    #[inline(always)]
    pub(super) fn has_one_address<S: Simd>(
        &self,
        simd: S,
        wave: &Wave,
        memory: &mut AddressSpace,
        lanes: u64,
    ) -> bool {
        let first = self.in_lane(wave, lanes.trailing_zeros() as usize);
        let Some(window) = memory
            .peek(first)
            .filter(|window| window.space != Space::Private)
        else {
            return false;
        };
        Reach::of(
            simd,
            &self.pointer,
            wave,
            lanes,
            window,
            first.address,
            self.bytes,
        )
        .is_uniform
    }

    /// Makes the loads or stores of `lanes` up to the first that lies outside the window of the first. Returns
    /// the lanes that are left.
    #[inline(always)]
    pub(super) fn run_plainly<S: Simd>(
        &self,
        simd: S,
        pc: u64,
        wave: &mut Wave,
        memory: &mut AddressSpace,
        lanes: u64,
    ) -> u64 {
        let first = self.in_lane(wave, lanes.trailing_zeros() as usize);
        let Ok(window) = memory.window(pc, first) else {
            return lanes;
        };
        // The window of an allocation's last, partial dword is padded for that one access.
        let may_be_padded =
            window.space == Space::Global && window.start + window.len - first.address <= 4;
        let reach = Reach::of(
            simd,
            &self.pointer,
            wave,
            lanes,
            window,
            first.address,
            self.bytes,
        );
        if window.space == Space::Private {
            return match reach.is_uniform {
                true => self.move_stack_slots(simd, wave, window, first.address, lanes),
                false => self.move_stack_dwords(wave, window, lanes),
            };
        }
        if let (Direction::Load { dst, .. }, true) = (self.direction, reach.is_uniform) {
            // Compilers rely on lanes that load from one address getting one value.
            // SAFETY: the window allows the first lane's access.
            let dwords = unsafe { self.load_once(window.host(first.address, 0)) };
            for (reg, value) in dst.run(self.dwords()).zip(dwords) {
                fill(simd, wave, reg, lanes, value);
            }
            return 0;
        }
        if may_be_padded || !self.pointer.low.is_vector() {
            return lanes;
        }
        let start = window.host(reach.start, 0);
        // A constant size and direction leave a few instructions for each lane.
        macro_rules! sized {
            ($($bytes:literal)*) => {
                match (self.bytes, self.direction) {
                    // SAFETY: the window allows this kind of access, and holds those of the reach.
                    $(($bytes, Direction::Load { dst, signed }) => unsafe {
                        load::<S, $bytes>(simd, wave, &reach, start, dst, signed)
                    },
                    // SAFETY: as above.
                    ($bytes, Direction::Store { data, .. }) if data.is_vector() => unsafe {
                        store::<S, $bytes>(simd, wave, &reach, start, data)
                    },)*
                    _ => return lanes,
                }
            };
        }
        sized!(1 2 4 8 12 16);
        lanes & !reach.lanes
    }

    /// # Safety
    ///
    /// `at` is valid for one lane's load.
    #[inline(always)]
    unsafe fn load_once(&self, at: *const u8) -> [u32; 4] {
        let signed = matches!(self.direction, Direction::Load { signed: true, .. });
        // SAFETY: the caller vouches for these bytes.
        unsafe {
            match self.bytes {
                1 => load_lane::<1>(at, signed),
                2 => load_lane::<2>(at, signed),
                4 => load_lane::<4>(at, signed),
                8 => load_lane::<8>(at, signed),
                12 => load_lane::<12>(at, signed),
                _ => load_lane::<16>(at, signed),
            }
        }
    }

    /// As [`run_plainly`](Self::run_plainly), for additions to memory that no other thread sees.
    #[inline(always)]
    pub(super) fn add_unshared<S: Simd>(
        &self,
        simd: S,
        pc: u64,
        wave: &Wave,
        memory: &AddressSpace,
        lanes: u64,
        data: Reg,
    ) -> u64 {
        let first = self.in_lane(wave, lanes.trailing_zeros() as usize);
        let Some(window) = memory.unshared_for_addition(pc, first) else {
            return lanes;
        };
        let reach = Reach::of(
            simd,
            &self.pointer,
            wave,
            lanes,
            window,
            first.address,
            self.bytes,
        );
        let is_aligned = first.address as u32 & (first.size - 1) == 0 && reach.is_in_step;
        if !is_aligned || !self.pointer.low.is_vector() {
            return lanes;
        }
        let (start, bytes) = (window.host(reach.start, 0), usize::from(self.bytes));
        for lane in Bits(reach.lanes) {
            let at = start.wrapping_add(reach.offset(wave, lane));
            // SAFETY: the window is writable, and holds the accesses of the reach.
            unsafe {
                match bytes {
                    4 => host::store(at, 4, host::load(at, 4) + u64::from(wave.lane(data, lane))),
                    _ => host::store(
                        at,
                        8,
                        host::load(at, 8).wrapping_add(wave.lane_pair(data, lane)),
                    ),
                }
            }
        }
        lanes & !reach.lanes
    }
}

/// Whether all the lanes of a chunk take part, and each one's bytes follow those of the lane before.
#[inline(always)]
fn is_dense<S: Simd, const BYTES: usize>(
    simd: S,
    wave: &Wave,
    reach: &Reach,
    chunk: usize,
    mask: u64,
) -> bool {
    let offsets = reach.offsets(simd, wave, chunk);
    let first = reach.offset(wave, chunk) as u32;
    let dense = simd.add(
        simd.splat(first),
        simd.tabulate(|lane| (BYTES * lane) as u32),
    );
    simd.equal(offsets, dense) & mask == S::ALL
        && first.checked_add((BYTES * S::LANES) as u32).is_some()
}

#[inline(always)]
fn extended<const BYTES: usize>(value: u32, signed: bool) -> u32 {
    let sign = u32::from(signed && BYTES < 4) << (8 * BYTES.min(4) - 1);
    (value ^ sign).wrapping_sub(sign)
}

/// # Safety
///
/// `at` is readable for `BYTES` bytes.
#[inline(always)]
unsafe fn load_lane<const BYTES: usize>(at: *const u8, signed: bool) -> [u32; 4] {
    // SAFETY: the pieces lie within those bytes. An atomic load is a plain one in machine code, so 8 go as one.
    let [first, second] = unsafe {
        [
            host::load(at, BYTES.min(8)),
            if BYTES > 8 {
                host::load(at.add(8), BYTES - 8)
            } else {
                0
            },
        ]
    };
    [
        extended::<BYTES>(first as u32, signed),
        (first >> 32) as u32,
        second as u32,
        (second >> 32) as u32,
    ]
}

/// # Safety
///
/// `start` is readable for `BYTES` bytes at each offset of the reach, whose low register is a vector one.
#[inline(always)]
unsafe fn load<S: Simd, const BYTES: usize>(
    simd: S,
    wave: &mut Wave,
    reach: &Reach,
    start: *mut u8,
    dst: Reg,
    signed: bool,
) {
    let (dwords, dst) = (BYTES.div_ceil(4), dst.index());
    for (chunk, mask) in simd.chunks(reach.lanes) {
        if BYTES == 12 || !is_dense::<S, BYTES>(simd, wave, reach, chunk, mask) {
            for lane in Bits(mask << chunk) {
                // SAFETY: the caller vouches for the lane's bytes.
                let values = unsafe {
                    load_lane::<BYTES>(start.wrapping_add(reach.offset(wave, lane)), signed)
                };
                (0..dwords)
                    .for_each(|dword| wave.rows[dst + dword][lane % MAX_LANES] = values[dword]);
            }
            continue;
        }
        let (at, mut parts) = (
            start.wrapping_add(reach.offset(wave, chunk)),
            [simd.splat(0); 4],
        );
        for (index, part) in parts[..dwords].iter_mut().enumerate() {
            // SAFETY: these are the bytes of the chunk's lanes.
            *part = unsafe { simd.load(at.add(4 * S::LANES * index), BYTES.min(4) * S::LANES) };
        }
        let [a, b, c, d] = parts;
        match BYTES {
            1 | 2 => {
                let sign = u32::from(signed) << (8 * BYTES.min(2) - 1);
                let flipped = simd.xor(simd.widen(a, BYTES), simd.splat(sign));
                parts[0] = simd.add(flipped, simd.splat(sign.wrapping_neg()));
            }
            8 => [parts[0], parts[1]] = simd.unzip([a, b]),
            16 => {
                let ([a, b], [c, d]) = (simd.unzip([a, b]), simd.unzip([c, d]));
                ([parts[0], parts[2]], [parts[1], parts[3]]) =
                    (simd.unzip([a, c]), simd.unzip([b, d]));
            }
            _ => {}
        }
        for (dword, &part) in parts[..dwords].iter().enumerate() {
            simd.write_all(&mut wave.rows[dst + dword], chunk, part);
        }
    }
}

/// # Safety
///
/// As for [`load`], and writable. The data is in vector registers.
#[inline(always)]
unsafe fn store<S: Simd, const BYTES: usize>(
    simd: S,
    wave: &Wave,
    reach: &Reach,
    start: *mut u8,
    data: Reg,
) {
    let (dwords, rows) = (BYTES.div_ceil(4), &wave.rows[data.index()..][..4]);
    for (chunk, mask) in simd.chunks(reach.lanes) {
        if BYTES == 12 || !is_dense::<S, BYTES>(simd, wave, reach, chunk, mask) {
            for lane in Bits(mask << chunk) {
                let at = start.wrapping_add(reach.offset(wave, lane));
                let pair = |dword: usize| {
                    u64::from(rows[dword][lane % MAX_LANES])
                        | u64::from(rows[dword + 1][lane % MAX_LANES]) << 32
                };
                // SAFETY: the caller vouches for the lane's bytes.
                unsafe {
                    match BYTES {
                        ..=4 => host::store(at, BYTES, rows[0][lane % MAX_LANES].into()),
                        _ => host::store(at, 8, pair(0)),
                    }
                    if BYTES > 8 {
                        host::store(at.add(8), BYTES - 8, pair(2));
                    }
                }
            }
            continue;
        }
        let mut parts = [simd.splat(0); 4];
        for (part, row) in parts[..dwords].iter_mut().zip(rows) {
            *part = simd.read(row, chunk);
        }
        let [a, b, c, d] = parts;
        match BYTES {
            1 | 2 => parts[0] = simd.narrow(a, BYTES),
            8 => [parts[0], parts[1]] = simd.zip([a, b]),
            16 => {
                let ([a, c], [b, d]) = (simd.zip([a, c]), simd.zip([b, d]));
                ([parts[0], parts[1]], [parts[2], parts[3]]) = (simd.zip([a, b]), simd.zip([c, d]));
            }
            _ => {}
        }
        let at = start.wrapping_add(reach.offset(wave, chunk));
        for (index, &part) in parts[..dwords].iter().enumerate() {
            // SAFETY: these are the bytes of the chunk's lanes.
            unsafe { simd.store(at.add(4 * S::LANES * index), BYTES.min(4) * S::LANES, part) };
        }
    }
}
