//! Buffer descriptors, through which older targets reach the stack.

use super::scalar::{ScalarLoad, read};
use crate::machine::memory::{PRIVATE_APERTURE, STACK_BASE};
use crate::machine::{Bits, LaneFault, Reg, Wave};
use crate::step::simd::{Simd, Unit, with_simd};
use crate::step::{Input, Step};

/// The bits of a descriptor's first two dwords that are its base address.
pub const BASE_BITS: u64 = 0xffff_ffff_ffff;

/// The descriptor of a wave's stacks, which a kernel finds in its first user SGPRs. The wave's number
/// among the resident ones is to be added to the second dword.
pub fn stack_descriptor() -> [u32; 4] {
    const SWIZZLED: u32 = 1 << 31;
    const ADDS_LANE: u32 = 1 << 23;
    [0, (STACK_BASE >> 32) as u32 | SWIZZLED, u32::MAX, ADDS_LANE]
}

struct Descriptor {
    base: u64,
    stride: u64,
    records: u64,
}

impl Descriptor {
    fn read(wave: &Wave, reg: Reg) -> Self {
        let first = wave.scalar_pair(reg);
        Self {
            base: first & BASE_BITS,
            stride: first >> 48 & 0x3fff,
            records: wave.scalar(reg.plus(2)).into(),
        }
    }
}

/// The operands of a MUBUF address, and the pair of registers that gets the flat one.
#[derive(Clone, Copy)]
pub struct BufferAddress {
    pub dst: Reg,
    /// Gets the mask of the lanes that lie inside the buffer.
    pub in_range: Reg,
    pub descriptor: Reg,
    pub index: Option<Reg>,
    pub vector: Reg,
    pub scalar: Input,
    pub offset: i32,
    /// Of the access.
    pub size: u32,
}

impl BufferAddress {
    pub fn flatten(&self, unit: Unit, wave: &mut Wave) {
        let Descriptor {
            base,
            stride,
            records,
        } = Descriptor::read(wave, self.descriptor);
        let base = base + u64::from(self.scalar.scalar(wave));
        let is_stack = base & STACK_BASE != 0;
        // Hardware interleaves the lanes' stacks, so the base counts bytes of the whole wave.
        let frame = base as u32 >> wave.size().trailing_zeros();
        if is_stack
            && with_simd!(unit, |simd| self.in_frame(simd, wave, frame), else None).is_some()
        {
            return;
        }
        let mut inside = 0;
        for lane in Bits(wave.exec()) {
            let offset = wave
                .lane(self.vector, lane)
                .wrapping_add_signed(self.offset);
            let index = self.index.map(|index| u64::from(wave.lane(index, lane)));
            let in_range = match index {
                Some(index) if stride != 0 => index < records,
                _ => u64::from(offset) + u64::from(self.size) <= records * stride.max(1),
            };
            let address = if is_stack {
                PRIVATE_APERTURE + u64::from(frame.wrapping_add(offset))
            } else {
                base + index.unwrap_or(0) * stride + u64::from(offset)
            };
            inside |= u64::from(is_stack || in_range) << lane;
            wave.set_lane(self.dst, 2, lane, address);
        }
        wave.set_mask(self.in_range, inside);
    }

    #[inline(always)]
    fn in_frame<S: Simd>(&self, simd: S, wave: &mut Wave, frame: u32) -> Option<()> {
        let (exec, dst) = (wave.exec(), self.dst.index());
        let start = simd.splat(frame.wrapping_add_signed(self.offset));
        for (chunk, mask) in simd.chunks(exec) {
            let low = simd.add(simd.register(wave, self.vector, chunk), start);
            simd.write(&mut wave.rows[dst], chunk, mask, low);
            simd.write(
                &mut wave.rows[dst + 1],
                chunk,
                mask,
                simd.splat((PRIVATE_APERTURE >> 32) as u32),
            );
        }
        wave.set_mask(self.in_range, exec);
        Some(())
    }
}

/// `s_buffer_load`, whose base is a descriptor.
pub fn scalar_load(load: ScalarLoad) -> Step {
    Step::routine(move |wave, memory| {
        let buffer = Descriptor::read(wave, load.base);
        let start = load.index.scalar(wave).wrapping_add(load.offset as u32);
        let start = u64::from(start) & load.address_mask();
        for (offset, dst) in (start..).step_by(4).zip(load.dst.run(load.dwords)) {
            let mut value = [0];
            if offset < buffer.records * buffer.stride.max(1) {
                read(
                    memory,
                    0,
                    buffer.base + offset,
                    load.bytes.min(4),
                    &mut value,
                )
                .map_err(|fault| LaneFault::of_wave(*fault, wave))?;
            }
            wave.set_scalar(dst, value[0]);
        }
        Ok(())
    })
}
