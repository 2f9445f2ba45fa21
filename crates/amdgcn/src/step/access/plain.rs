//! The interpreter's quick way through a plain load or store whose lanes share one window.

use std::arch::x86_64::__m256i;

use super::{Direction, VectorAccess};
use crate::machine::memory::{AddressSpace, Space, Window, host};
use crate::machine::{Bits, MAX_LANES, Reg, Wave};

const VECTOR_BYTES: usize = size_of::<__m256i>();

impl VectorAccess {
    /// Makes the accesses of `lanes` up to the first that lies outside the window of the first. Returns
    /// the lanes that are left.
    #[target_feature(enable = "avx2,bmi2")]
    pub(super) fn run_plainly(
        &self,
        pc: u64,
        wave: &mut Wave,
        memory: &mut AddressSpace,
        lanes: u64,
    ) -> u64 {
        let first = self.in_lane(wave, lanes.trailing_zeros() as usize);
        let Ok(&window) = memory.window(pc, first) else {
            return lanes;
        };
        if window.space == Space::Private {
            return self.move_stack_dwords(wave, &window, lanes);
        }
        // The window of an allocation's last, partial dword is padded for that one access.
        if window.space == Space::Global && window.start + window.len - first.address <= 4 {
            return lanes;
        }
        // A constant size leaves a few instructions for each lane.
        match self.bytes {
            1 => self.run_sized::<1>(wave, &window, lanes),
            2 => self.run_sized::<2>(wave, &window, lanes),
            4 => self.run_sized::<4>(wave, &window, lanes),
            8 => self.run_sized::<8>(wave, &window, lanes),
            12 => self.run_sized::<12>(wave, &window, lanes),
            16 => self.run_sized::<16>(wave, &window, lanes),
            _ => lanes,
        }
    }

    /// `window` allows the first lane's access.
    #[inline]
    #[target_feature(enable = "avx2,bmi2")]
    fn run_sized<const BYTES: usize>(&self, wave: &mut Wave, window: &Window, lanes: u64) -> u64 {
        if lanes == wave.all_lanes {
            let address = self.pointer.address(wave, 0);
            let at = window.host(address, 0);
            if BYTES.is_multiple_of(4)
                && self.pointer.has_stride(wave, BYTES as u32)
                && window.holds(address, (BYTES * wave.size()) as u32)
            {
                // SAFETY: the window allows this kind of access, and holds all the lanes' bytes.
                unsafe { self.run_dense::<BYTES>(wave, at) };
                return 0;
            }
            if let Direction::Load { dst, .. } = self.direction
                && self.pointer.has_stride(wave, 0)
            {
                // SAFETY: the window allows the first lane's access.
                unsafe { self.direction.move_lane(BYTES, wave, 0, at) };
                for reg in dst.run(BYTES.div_ceil(4)) {
                    let row = &mut wave.rows[reg.index()];
                    *row = [row[0]; _];
                }
                return 0;
            }
        }
        let addresses = self.pointer.all_addresses(wave);
        let [first, last] = [lanes.trailing_zeros(), lanes.ilog2()].map(|lane| lane as usize);
        // The slow way sees to it that lanes which load from one address get one value.
        if addresses[first % MAX_LANES] == addresses[last] {
            return lanes;
        }
        let direction = self.direction;
        let last_offset = window.len - BYTES as u64;
        for lane in Bits(lanes) {
            let address = addresses[lane % MAX_LANES];
            if address.wrapping_sub(window.start) > last_offset {
                return lanes >> lane << lane;
            }
            let at = window.host(address, 0);
            // SAFETY: the window allows this kind of access, and holds the lane's bytes.
            unsafe { direction.move_lane(BYTES, wave, lane, at) };
        }
        0
    }

    /// Moves whole dwords for a whole wave, of which each lane's follow those of the lane before.
    ///
    /// # Safety
    ///
    /// `at` is valid for all their accesses.
    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn run_dense<const BYTES: usize>(&self, wave: &mut Wave, at: *mut u8) {
        const LANES: usize = VECTOR_BYTES / 4;
        let dwords = BYTES / 4;
        for first in (0..wave.size()).step_by(LANES) {
            let place = |vector: usize| at.wrapping_add(BYTES * first + VECTOR_BYTES * vector);
            let mut block = [[0u32; LANES]; 4];
            let row = |reg: Reg, dword: usize| reg.plus(dword).index();
            match self.direction {
                Direction::Load { dst, .. } => {
                    for (vector, part) in block.iter_mut().enumerate().take(dwords) {
                        // SAFETY: the caller vouches for these bytes, and any are valid as dwords.
                        *part = unsafe {
                            std::mem::transmute::<__m256i, [u32; LANES]>(host::load_vector(place(
                                vector,
                            )))
                        };
                    }
                    for dword in 0..dwords {
                        wave.rows[row(dst, dword)].as_chunks_mut::<LANES>().0[first / LANES % 8] =
                            std::array::from_fn(|lane| block.as_flattened()[dwords * lane + dword]);
                    }
                }
                Direction::Store { data, .. } => {
                    for dword in 0..dwords {
                        for lane in 0..LANES {
                            block.as_flattened_mut()[dwords * lane + dword] =
                                wave.lane(data.plus(dword), first + lane);
                        }
                    }
                    for (vector, &part) in block.iter().enumerate().take(dwords) {
                        // SAFETY: the caller vouches for these bytes, and any dwords are a vector.
                        unsafe {
                            host::store_vector(
                                place(vector),
                                std::mem::transmute::<[u32; LANES], __m256i>(part),
                            )
                        };
                    }
                }
                _ => unreachable!("the access is plain"),
            }
        }
    }
}
