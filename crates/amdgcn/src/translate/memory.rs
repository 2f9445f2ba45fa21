//! Loads, stores and atomics: each kind of address becomes a flat [`Pointer`].

use super::{Block, destination, overlap, register};
use crate::access::buffer::{self, BufferAddress};
use crate::access::{Pointer, atomic, scalar, transfer};
use crate::alu::modifier;
use crate::check::{self, Transfer};
use crate::gang::Slot;
use crate::isa::{
    Address, AtomicOp, Extension, Memory, MemoryOp, Operand, Part, Rest, ScalarLoad, Type,
};
use crate::step::Step;
use crate::{AccessKind, PRIVATE_APERTURE, SHARED_APERTURE};

impl Block {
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
        let run = scalar::handler(load.dwords)?;
        let step = || Step::new(run, dst, &[base.into(), index]).with_immediate(load.offset as u64);
        if self.variant.check {
            self.push(check::scalar_load(step(), load.dwords.into(), self.pc));
        }
        self.push(step());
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
                self.load(pointer, loaded, bytes, signed)?;
                if part != Part::Whole {
                    self.insert(memory.dst, part, Rest::Preserve, loaded.into());
                }
            }
            MemoryOp::Store { bytes, high } => {
                let pointer = self.pointer(memory, memory.offset, bytes);
                if high {
                    let upper_half = modifier::extract(Part::Word(1), Extension::Zero);
                    data[0] = self.apply(upper_half, &[data[0].into()]).slot;
                }
                self.store(pointer, data[0], bytes)?;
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
                _ => self.atomic(AtomicOp::Swap, ty, pointer, dst, [data, Slot::ZERO]),
            }?;
        }
        for dword in (0..dwords).filter(|_| held != dst) {
            self.push(modifier::copy().step(dst.plus(dword), &[held.plus(dword).into()]));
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
                    descriptor: register(descriptor),
                    index: (index != Operand::None).then(|| register(index)),
                    vector: register(vector),
                    scalar: self.input(scalar),
                    offset,
                };
                let (flat, reads) = (
                    self.vector_temporary(),
                    matches!(memory.op, MemoryOp::Load { .. }),
                );
                self.push(address.flatten(flat, bytes.into(), !reads));
                Pointer::flat(flat, 0)
            }
        }
    }

    fn load(&mut self, pointer: Pointer, dst: Slot, bytes: u8, signed: bool) -> Option<()> {
        self.observe(pointer, AccessKind::Read, bytes, dst, true);
        self.push(pointer.step(transfer::handlers(bytes, signed)?.0, dst, Slot::ZERO));
        Some(())
    }

    fn store(&mut self, pointer: Pointer, data: Slot, bytes: u8) -> Option<()> {
        self.observe(pointer, AccessKind::Write, bytes, data, false);
        self.push(pointer.step(transfer::handlers(bytes, false)?.1, Slot::DISCARD, data));
        Some(())
    }

    fn atomic(
        &mut self,
        op: AtomicOp,
        ty: Type,
        pointer: Pointer,
        dst: Slot,
        data: [Slot; 2],
    ) -> Option<()> {
        self.observe(
            pointer,
            AccessKind::Atomic,
            ty.bits() as u8 / 8,
            dst,
            op != AtomicOp::Swap,
        );
        self.push(atomic::step(op, ty, pointer, dst, data)?);
        Some(())
    }

    fn observe(
        &mut self,
        pointer: Pointer,
        kind: AccessKind,
        bytes: u8,
        registers: Slot,
        reads: bool,
    ) {
        if self.variant.check {
            let (size, pc) = (bytes.into(), self.pc);
            self.push(check::transfer(Transfer {
                pointer,
                kind,
                size,
                registers,
                reads,
                is_computed: self.computed.contains(&registers),
                pc,
            }));
        }
    }
}
