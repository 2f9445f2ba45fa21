//! Loads, stores and atomics: each kind of address becomes a flat [`Pointer`].

use super::{Translator, destination, overlap, register};
use crate::access::{self, BufferAddress, Direction, Pointer, Transfer, buffer};
use crate::alu::{atomic, modifier};
use crate::check::{Check, Observed};
use crate::isa::{
    Address, AtomicOp, Extension, Memory, MemoryOp, Operand, Part, Rest, ScalarLoad, Type,
};
use crate::slot::Slot;
use crate::step::Step;
use crate::{PRIVATE_APERTURE, SHARED_APERTURE};

impl Translator {
    pub(super) fn scalar_load(&mut self, load: ScalarLoad) -> Option<()> {
        let (dst, base, index) = (
            destination(load.dst),
            register(load.base),
            self.input(load.index),
        );
        if load.buffer {
            self.push(buffer::scalar_load(
                dst,
                load.dwords,
                base,
                index,
                load.offset,
            ));
            return Some(());
        }
        let (dwords, offset) = (load.dwords.into(), load.offset.into());
        let load = access::ScalarLoad {
            dst,
            dwords,
            base,
            index,
            offset,
        };
        if self.variant.check {
            self.push(Step::Check(Check::ScalarLoad(load)));
        }
        self.push(Step::ScalarLoad(load));
        Some(())
    }

    pub(super) fn memory(&mut self, memory: Memory) -> Option<()> {
        let (dst, mut data) = (destination(memory.dst), memory.data.map(register));
        match memory.op {
            MemoryOp::Load {
                bytes,
                signed,
                part,
            } => {
                let pointer = self.pointer(memory, memory.offset, bytes);
                let loaded = if part == Part::Whole {
                    dst
                } else {
                    self.vector_temporary()
                };
                self.load(pointer, loaded, bytes, signed);
                if part != Part::Whole {
                    self.insert(memory.dst, part, Rest::Preserve, loaded.into());
                }
            }
            MemoryOp::Store { bytes, high } => {
                let pointer = self.pointer(memory, memory.offset, bytes);
                if high {
                    let (extract, inputs) =
                        modifier::extract(data[0].into(), Part::Word(1), Extension::Zero);
                    data[0] = self.apply(extract, &inputs).slot;
                }
                self.store(pointer, data[0], bytes);
            }
            MemoryOp::Atomic(op, ty) => {
                let pointer = self.pointer(memory, memory.offset, ty.bits() as u8 / 8);
                self.atomic(op, ty, pointer, dst, data)?;
            }
            MemoryOp::LoadPair {
                bytes,
                second_offset,
            }
            | MemoryOp::StorePair {
                bytes,
                second_offset,
            } => {
                self.two_accesses(memory, bytes, second_offset)?;
            }
        }
        Some(())
    }

    fn two_accesses(&mut self, memory: Memory, bytes: u8, second_offset: i32) -> Option<()> {
        let (dst, dwords) = (destination(memory.dst), usize::from(bytes) / 4);
        let first = self.pointer(memory, memory.offset, bytes);
        let second = self.pointer(memory, second_offset, bytes);
        let data = memory.data.map(register);
        // The first result must not land on an operand of the second access.
        let clobbers =
            [(second.low, 1), (data[1], dwords)].map(|read| overlap((dst, dwords), read));
        let held = if clobbers == [false; 2] {
            dst
        } else {
            self.vector_temporary()
        };
        for (pointer, dst, data) in [(first, held, data[0]), (second, dst.plus(dwords), data[1])] {
            let ty = if dwords == 1 { Type::U32 } else { Type::U64 };
            match (memory.op, memory.dst) {
                (MemoryOp::LoadPair { .. }, _) => self.load(pointer, dst, bytes, false),
                (_, Operand::None) => self.store(pointer, data, bytes),
                _ => self.atomic(AtomicOp::Swap, ty, pointer, dst, [data, Slot::ZERO])?,
            }
        }
        for dword in (0..dwords).filter(|_| held != dst) {
            self.compute(
                modifier::copy(),
                dst.plus(dword),
                &[held.plus(dword).into()],
            );
        }
        Some(())
    }

    fn pointer(&mut self, memory: Memory, offset: i32, bytes: u8) -> Pointer {
        match memory.address {
            Address::Flat { base }
            | Address::Global {
                base: base @ Operand::Vgpr(_),
                ..
            } => Pointer::flat(register(base), offset),
            Address::Global { base, index } => {
                Pointer::indexed(self.input(base), register(index), offset)
            }
            Address::Lds { base } => Pointer::within(SHARED_APERTURE, self.input(base), offset),
            Address::Scratch { vector, scalar } => {
                let address = match (vector, scalar) {
                    (only, Operand::None) | (Operand::None, only) => self.input(only),
                    _ => {
                        let terms = [self.input(vector), self.input(scalar)];
                        self.apply(modifier::add(), &terms)
                    }
                };
                Pointer::within(PRIVATE_APERTURE, address, offset)
            }
            Address::Buffer {
                descriptor,
                index,
                vector,
                scalar,
            } => {
                let address = BufferAddress {
                    dst: self.vector_temporary(),
                    descriptor: register(descriptor),
                    index: (index != Operand::None).then(|| register(index)),
                    vector: register(vector),
                    scalar: self.input(scalar),
                    offset,
                    size: bytes.into(),
                    writes: !matches!(memory.op, MemoryOp::Load { .. }),
                };
                self.push(Step::BufferAddress(address));
                Pointer::flat(address.dst, 0)
            }
        }
    }

    fn load(&mut self, pointer: Pointer, dst: Slot, bytes: u8, signed: bool) {
        self.transfer(pointer, bytes, Direction::Load { dst, signed }, true);
    }

    fn store(&mut self, pointer: Pointer, data: Slot, bytes: u8) {
        self.transfer(pointer, bytes, Direction::Store { data }, false);
    }

    fn atomic(
        &mut self,
        op: AtomicOp,
        ty: Type,
        pointer: Pointer,
        dst: Slot,
        data: [Slot; 2],
    ) -> Option<()> {
        let update = atomic::update(op, ty)?;
        let direction = match op {
            AtomicOp::Add if dst == Slot::DISCARD && !ty.is_float() => {
                Direction::Sum { data: data[0] }
            }
            AtomicOp::Add if !ty.is_float() => Direction::FetchAdd { dst, data: data[0] },
            _ => Direction::Atomic { update, dst, data },
        };
        self.transfer(
            pointer,
            ty.bits() as u8 / 8,
            direction,
            op != AtomicOp::Swap,
        );
        Some(())
    }

    /// `reads` says whether the old contents of memory matter.
    fn transfer(&mut self, pointer: Pointer, bytes: u8, direction: Direction, reads: bool) {
        let transfer = Transfer {
            pointer,
            bytes,
            direction,
        };
        if self.variant.check {
            let is_computed =
                matches!(direction, Direction::Store { data } if self.computed.contains(&data));
            self.push(Step::Check(Check::Transfer(Observed {
                transfer,
                reads,
                is_computed,
            })));
        }
        self.push(Step::Transfer(transfer));
    }
}
