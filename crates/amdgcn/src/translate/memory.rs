//! Loads, stores and atomics: each kind of address becomes a flat [`Pointer`].

use super::{Translator, destination, overlap, register};
use crate::isa::{
    Address, AtomicOp, Extension, Memory, MemoryOp, Narrow, Operand, Part, Rest, ScalarLoad,
    ScalarOp, ScalarUnary, Scope, Type,
};
use crate::machine::Reg;
use crate::machine::memory::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::step::access::{self, BufferAddress, Direction, Pointer, VectorAccess, buffer};
use crate::step::alu::{atomic, modifier, scalar};
use crate::step::{Input, Step};

impl Translator {
    pub(super) fn scalar_load(&mut self, load: ScalarLoad) -> Option<()> {
        let (dst, dwords) = (destination(load.dst), usize::from(load.dwords));
        let step = access::ScalarLoad {
            dst,
            dwords,
            bytes: load.narrow.map_or(4 * dwords, |narrow| narrow.bytes.into()),
            base: register(load.base),
            index: self.input(load.index),
            offset: load.offset.into(),
        };
        self.push(match load.buffer {
            true => buffer::scalar_load(step),
            false => Step::ScalarLoad(step),
        });
        if let Some(Narrow {
            bytes,
            signed: true,
        }) = load.narrow
        {
            let extend = ScalarOp::Unary(ScalarUnary::SignExtend(8 * bytes), Type::I32);
            self.push(scalar::step(extend, dst, [dst.into(), Input::ZERO])?);
        }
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
                let access = self.access(memory, memory.offset, bytes);
                let loaded = if part == Part::Whole {
                    dst
                } else {
                    self.vector_temporary()
                };
                self.push(access.step(Direction::Load {
                    dst: loaded,
                    signed,
                }));
                if part != Part::Whole {
                    self.insert(memory.dst, part, Rest::Preserve, loaded.into());
                }
            }
            MemoryOp::Store { bytes, high } => {
                let access = self.access(memory, memory.offset, bytes);
                if high {
                    let (extract, inputs) =
                        modifier::extract(data[0].into(), Part::Word(1), Extension::Zero);
                    data[0] = self.apply(extract, &inputs).reg;
                }
                self.push(access.step(self.store(data[0])));
            }
            MemoryOp::Atomic(op, ty) => {
                let access = self.access(memory, memory.offset, ty.bits() as u8 / 8);
                self.push(access.step(atomic(op, ty, dst, data)?));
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
        let first = self.access(memory, memory.offset, bytes);
        let second = self.access(memory, second_offset, bytes);
        let data = memory.data.map(register);
        // The first result must not land on an operand of the second access.
        let clobbers =
            [(second.pointer.low, 1), (data[1], dwords)].map(|read| overlap((dst, dwords), read));
        let held = if clobbers == [false; 2] {
            dst
        } else {
            self.vector_temporary()
        };
        for (access, dst, data) in [(first, held, data[0]), (second, dst.plus(dwords), data[1])] {
            let ty = if dwords == 1 { Type::U32 } else { Type::U64 };
            self.push(access.step(match (memory.op, memory.dst) {
                (MemoryOp::LoadPair { .. }, _) => Direction::Load { dst, signed: false },
                (_, Operand::None) => self.store(data),
                _ => atomic(AtomicOp::Swap, ty, dst, [data, Reg::ZERO])?,
            }));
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

    fn access(&mut self, memory: Memory, offset: i32, bytes: u8) -> Location {
        let mut in_range = None;
        let pointer = match memory.address {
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
                    in_range: *in_range.insert(self.scalar_temporary()),
                    descriptor: register(descriptor),
                    index: (index != Operand::None).then(|| register(index)),
                    vector: register(vector),
                    scalar: self.input(scalar),
                    offset,
                    size: bytes.into(),
                };
                self.push(Step::BufferAddress(address));
                Pointer::flat(address.dst, 0)
            }
        };
        let scope = memory.scope;
        Location {
            pointer,
            bytes,
            scope,
            in_range,
        }
    }

    fn store(&self, data: Reg) -> Direction {
        let is_computed = self.computed.contains(&data);
        Direction::Store { data, is_computed }
    }
}

/// An access, but for its direction.
#[derive(Clone, Copy)]
struct Location {
    pointer: Pointer,
    bytes: u8,
    scope: Scope,
    in_range: Option<Reg>,
}

impl Location {
    fn step(self, direction: Direction) -> Step {
        let Self {
            pointer,
            bytes,
            scope,
            in_range,
        } = self;
        Step::VectorAccess(VectorAccess {
            pointer,
            bytes,
            direction,
            scope,
            in_range,
        })
    }
}

fn atomic(op: AtomicOp, ty: Type, dst: Reg, data: [Reg; 2]) -> Option<Direction> {
    let update = atomic::update(op, ty)?;
    Some(match op {
        AtomicOp::Add if dst == Reg::DISCARD && !ty.is_float() => Direction::Add { data: data[0] },
        AtomicOp::Add if !ty.is_float() => Direction::FetchAdd { dst, data: data[0] },
        _ => Direction::Atomic {
            op,
            update,
            dst,
            data,
        },
    })
}
