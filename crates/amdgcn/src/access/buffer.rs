//! Buffer descriptors, through which older targets reach the stack.

use super::scalar::read;
use crate::gang::{Gang, MAX_LANES, Shape, Slot};
use crate::step::{Flow, Input, Step};
use crate::{FaultKind, PRIVATE_APERTURE};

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
    fn read(gang: &Gang, slot: Slot, wave: usize) -> Self {
        let first = Input::from(slot).pair_in(gang, wave);
        Self {
            base: first & 0xffff_ffff_ffff,
            stride: first >> 48 & 0x3fff,
            records: gang.scalar_in(slot.plus(2), wave).into(),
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
        Step::on_registers(move |gang| {
            let inputs = [self.descriptor, self.descriptor.plus(1), self.scalar.slot];
            let vector = gang.shapes[self.vector.index()];
            let shared = self.stack_address(gang, gang.waves.first(), vector.first);
            if let Some(address) = shared.filter(|_| vector.is_uniform())
                && inputs.into_iter().all(|input| gang.agrees_on(input))
            {
                gang.shapes[dst.index()] = Shape::uniform(address as u32);
                gang.shapes[dst.index() + 1] = Shape::uniform((address >> 32) as u32);
                return;
            }
            gang.shapes[dst.index()..][..2].fill(Shape::IN_ROW);
            for lane in gang.exec().lanes() {
                let (wave, vector) = (gang.wave_of(lane), gang.lane(self.vector, lane));
                let address = self
                    .stack_address(gang, wave, vector)
                    .or_else(|| self.address(gang, lane, size));
                let address = address.unwrap_or(OUT_OF_RANGE + 16 * u64::from(writes));
                gang.rows[dst.index()].0[lane % MAX_LANES] = address as u32;
                gang.rows[dst.index() + 1].0[lane % MAX_LANES] = (address >> 32) as u32;
            }
        })
    }

    /// Hardware interleaves the lanes' stacks, so a scalar offset counts bytes of the whole wave.
    #[inline(always)]
    fn stack_address(&self, gang: &Gang, wave: usize, vector: u32) -> Option<u64> {
        let base = Descriptor::read(gang, self.descriptor, wave).base
            + u64::from(self.scalar.scalar_in(gang, wave));
        let frame = base as u32 >> gang.wave_size().trailing_zeros();
        let offset = frame.wrapping_add(vector).wrapping_add_signed(self.offset);
        (base >> 32 == STACK_BASE >> 32).then_some(PRIVATE_APERTURE + u64::from(offset))
    }

    /// `None` if the bytes lie outside the buffer.
    fn address(&self, gang: &Gang, lane: usize, size: u32) -> Option<u64> {
        let Descriptor {
            base,
            stride,
            records,
        } = Descriptor::read(gang, self.descriptor, gang.wave_of(lane));
        let base = base + u64::from(self.scalar.scalar_in(gang, gang.wave_of(lane)));
        let offset = u64::from(
            gang.lane(self.vector, lane)
                .wrapping_add_signed(self.offset),
        );
        let index = self.index.map(|index| u64::from(gang.lane(index, lane)));
        let in_range = match index {
            Some(index) if stride != 0 => index < records,
            _ => offset + u64::from(size) <= records * stride.max(1),
        };
        in_range.then(|| base + index.unwrap_or(0) * stride + offset)
    }
}

/// `s_buffer_load`.
pub fn scalar_load(dst: Slot, dwords: u8, descriptor: Slot, index: Input, offset: i32) -> Step {
    Step::routine(move |gang, group| {
        let loaded = gang.for_each_wave(|gang| {
            let buffer = Descriptor::read(gang, descriptor, gang.waves.first());
            let start = u64::from(index.scalar(gang).wrapping_add_signed(offset) & !3);
            for dword in 0..usize::from(dwords) {
                let offset = start + 4 * dword as u64;
                let in_range = offset < buffer.records * buffer.stride.max(1);
                let [value] = if in_range {
                    read(group, 0, buffer.base + offset)?
                } else {
                    [0]
                };
                gang.set_scalar(dst.plus(dword), value);
            }
            Ok::<_, Box<FaultKind>>(())
        });
        loaded.map_or_else(
            |fault| group.fail(*fault, gang.first_active_lane()),
            |()| Flow::Next,
        )
    })
}
