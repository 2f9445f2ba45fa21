//! Buffer descriptors, through which older targets reach the stack.

use super::transfer::read_dword;
use crate::PRIVATE_APERTURE;
use crate::step::{Flow, Input, Step};
use crate::wave::{Shape, Slot, Wave};

/// The base address in the descriptor that a kernel is given for its stack. No memory is there.
const STACK_BASE: u64 = 0x8000_0000_0000;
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
            base: first & 0xffff_ffff_ffff,
            stride: first >> 48 & 0x3fff,
            records: wave.scalar(slot.plus(2)).into(),
        }
    }
}

/// The operands of a MUBUF address.
pub struct BufferAddress {
    pub descriptor: Slot,
    pub index: Option<Slot>,
    pub vector: Slot,
    pub scalar: Input,
    pub offset: i32,
}

impl BufferAddress {
    /// A step that puts the flat address of each lane's `size` bytes in the pair `dst`.
    pub fn flatten(self, dst: Slot, size: u32, writes: bool) -> Step {
        Step::on_registers(move |wave| {
            let buffer = Descriptor::read(wave, self.descriptor);
            let base = buffer.base + u64::from(self.scalar.scalar(wave));
            if base >> 32 == STACK_BASE >> 32 {
                return self.flatten_stack(wave, dst, base as u32);
            }
            let (vector, index) = (
                wave.read(self.vector),
                self.index.map(|slot| wave.read(slot)),
            );
            let address = |lane: usize| {
                let offset = u64::from(vector.0[lane].wrapping_add_signed(self.offset));
                let index = index.as_ref().map(|index| u64::from(index.0[lane]));
                let in_range = match index {
                    Some(index) if buffer.stride != 0 => index < buffer.records,
                    _ => offset + u64::from(size) <= buffer.records * buffer.stride.max(1),
                };
                match in_range {
                    true => base + index.unwrap_or(0) * buffer.stride + offset,
                    false => OUT_OF_RANGE + 16 * u64::from(writes),
                }
            };
            wave.write(dst, wave.all_lanes, |lane| address(lane) as u32);
            wave.write(dst.plus(1), wave.all_lanes, |lane| {
                (address(lane) >> 32) as u32
            });
        })
    }

    /// Hardware interleaves the lanes' stacks, so a scalar offset counts bytes of the whole wave.
    fn flatten_stack(&self, wave: &mut Wave, dst: Slot, wave_offset: u32) {
        let offset = (wave_offset / wave.lanes() as u32).wrapping_add_signed(self.offset);
        let vector = wave.shapes[self.vector.index()];
        if vector.is_uniform() {
            wave.shapes[dst.index()] = Shape::uniform(vector.first.wrapping_add(offset));
        } else {
            let vector = wave.read(self.vector);
            wave.write(dst, wave.exec(), |lane| vector.0[lane].wrapping_add(offset));
        }
        wave.shapes[dst.index() + 1] = Shape::uniform((PRIVATE_APERTURE >> 32) as u32);
    }
}

/// `s_buffer_load`.
pub fn scalar_load(dst: Slot, dwords: u8, descriptor: Slot, index: Input, offset: i32) -> Step {
    Step::routine(move |wave, group| {
        let buffer = Descriptor::read(wave, descriptor);
        let start = u64::from(index.scalar(wave).wrapping_add_signed(offset) & !3);
        for dword in 0..usize::from(dwords) {
            let offset = start + 4 * dword as u64;
            let in_range = offset < buffer.records * buffer.stride.max(1);
            match in_range.then(|| read_dword(group, buffer.base + offset)) {
                Some(Err(fault)) => return group.fail(*fault, wave.first_active_lane()),
                Some(Ok(value)) => wave.set_scalar(dst.plus(dword), value),
                None => wave.set_scalar(dst.plus(dword), 0),
            }
        }
        Flow::Next
    })
}
