//! Buffer descriptors, through which older targets reach the stack.

use super::scalar::read;
use crate::PRIVATE_APERTURE;
use crate::group::Failure;
use crate::slot::Slot;
use crate::step::{Input, Step};
use crate::wave::{Bits, Wave};

/// The base address in the descriptor that a kernel is given for its stack. No memory is there.
pub const STACK_BASE: u64 = 0x8000_0000_0000;
/// The bits of a descriptor's first two dwords that are its base address.
pub const BASE_BITS: u64 = 0xffff_ffff_ffff;
/// Where an access outside its buffer goes: 16 bytes that stay zero, then 16 that take stores.
pub const OUT_OF_RANGE: u64 = 0x0003_0000_0000_0000;

/// The descriptor of a wave's stacks, which a kernel finds in its first user SGPRs.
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
    fn read(wave: &Wave, slot: Slot) -> Self {
        let first = wave.scalar_pair(slot);
        Self {
            base: first & BASE_BITS,
            stride: first >> 48 & 0x3fff,
            records: wave.scalar(slot.plus(2)).into(),
        }
    }
}

/// The operands of a MUBUF address, and the pair of registers that gets the flat one.
#[derive(Clone, Copy)]
pub struct BufferAddress {
    pub dst: Slot,
    pub descriptor: Slot,
    pub index: Option<Slot>,
    pub vector: Slot,
    pub scalar: Input,
    pub offset: i32,
    /// Of the access.
    pub size: u32,
    pub writes: bool,
}

impl BufferAddress {
    pub fn flatten(&self, wave: &mut Wave) {
        let Descriptor {
            base,
            stride,
            records,
        } = Descriptor::read(wave, self.descriptor);
        let base = base + u64::from(self.scalar.scalar(wave));
        for lane in Bits(wave.exec()) {
            let offset = wave
                .lane(self.vector, lane)
                .wrapping_add_signed(self.offset);
            let index = self.index.map(|index| u64::from(wave.lane(index, lane)));
            let in_range = match index {
                Some(index) if stride != 0 => index < records,
                _ => u64::from(offset) + u64::from(self.size) <= records * stride.max(1),
            };
            let address = if base >> 32 == STACK_BASE >> 32 {
                // Hardware interleaves the lanes' stacks, so the base counts bytes of the whole wave.
                let frame = base as u32 >> wave.size().trailing_zeros();
                PRIVATE_APERTURE + u64::from(frame.wrapping_add(offset))
            } else if in_range {
                base + index.unwrap_or(0) * stride + u64::from(offset)
            } else {
                OUT_OF_RANGE + 16 * u64::from(self.writes)
            };
            wave.set_lane(self.dst, 2, lane, address);
        }
    }
}

/// `s_buffer_load`.
pub fn scalar_load(dst: Slot, dwords: u8, descriptor: Slot, index: Input, offset: i32) -> Step {
    Step::routine(move |wave, group| {
        let buffer = Descriptor::read(wave, descriptor);
        let start = u64::from(index.scalar(wave).wrapping_add_signed(offset) & !3);
        for (offset, dst) in (start..).step_by(4).zip(dst.run(dwords.into())) {
            let mut value = [0];
            if offset < buffer.records * buffer.stride.max(1) {
                read(&mut group.spaces, 0, buffer.base + offset, &mut value)
                    .map_err(|fault| Failure::of_wave(*fault, wave))?;
            }
            wave.set_scalar(dst, value[0]);
        }
        Ok(())
    })
}
