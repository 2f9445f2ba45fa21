//! Writes random programs, with masks, loops, calls, floats, memory and moves between lanes.

mod wide;

use super::operations::{
    random_scalar, random_vector, scalar_operations, scalar_source, vector_operations,
};
use super::*;
use crate::isa::{
    Address, AtomicOp, Binary as B, Condition, Control, Counters, CrossLane, Fence, Logic, Memory,
    MemoryOp, Predicate, Scalar, ScalarBinary, ScalarLoad, ScalarOp, ScalarUnary, Scope, Unary,
};
use crate::machine::memory::{PRIVATE_APERTURE, STACK_BASE};
use Operand::{Constant, Sgpr, Vgpr};

/// No random instruction writes the registers from here.
const BASE: u8 = SCALARS - 4;
const COUNTER: u8 = SCALARS + 8;
const SAVED: u8 = COUNTER + 8;
const LINK: u8 = SAVED + 8;
const DESCRIPTOR: u8 = LINK + 8;
const ADDRESS: u16 = VECTORS;

pub struct Generator {
    random: Rng,
    mask: Type,
    vector_ops: Vec<VectorOp>,
    scalar_ops: Vec<ScalarOp>,
    code: Vec<Operation>,
}

impl Generator {
    pub fn program(random: Rng, wave_size: WaveSize) -> Vec<Operation> {
        let mut generator = Self {
            random,
            mask: if wave_size == WaveSize::Wave64 {
                Type::U64
            } else {
                Type::U32
            },
            vector_ops: vector_operations(),
            scalar_ops: scalar_operations(),
            code: Vec::new(),
        };
        generator.block(0);
        generator.code
    }

    fn any_vector_operation(&mut self) {
        let op = self.vector_ops[self.random.usize(..self.vector_ops.len())];
        let operation = random_vector(&mut self.random, op);
        self.code.push(Operation::Vector(operation));
        // Which NaN an operation gives is not promised, so zero takes its place.
        if let (Vgpr(dst), true) = (operation.dst.operand, operation.dst.ty.is_float()) {
            let ty = operation.dst.ty;
            self.vector(
                VectorOp::Compare(Predicate::Ordered, ty),
                0,
                &[Vgpr(dst); 2],
            );
            for dword in (dst..).take(ty.dwords() as usize) {
                self.vector(
                    VectorOp::Select(Type::U32),
                    dword,
                    &[Constant(0), Vgpr(dword), Operand::VCC],
                );
            }
        }
    }

    /// A function, and then calls of it from several places.
    fn calls(&mut self, depth: u8) {
        let (link, over) = (Sgpr(LINK + 2 * depth), self.code.len());
        self.code.push(Operation::Control(Control::Nop));
        self.block(depth + 1);
        self.code.push(Operation::Control(Control::Jump {
            link: Operand::None,
            address: link,
        }));
        self.code[over] = self.branch_to(over, Condition::Always, self.code.len());
        for _ in 0..self.random.u8(1..9) {
            let offset = 4 * (over as i32 - self.code.len() as i32);
            self.code
                .push(Operation::Control(Control::Call { link, offset }));
            self.any_vector_operation();
        }
    }

    fn fence(&mut self) {
        let wait = Fence::Wait(Counters {
            loads: true,
            stores: self.random.bool(),
            lds: true,
        });
        let fences = [
            wait,
            wait,
            Fence::Invalidate(Scope::Workgroup),
            Fence::Invalidate(Scope::Agent),
        ];
        self.code.push(Operation::Control(Control::Fence(
            self.random.choice(fences).unwrap(),
        )));
    }

    /// Through a descriptor: of the stack, or of a buffer that some lanes overrun.
    fn buffer_address(&mut self, buffer: Option<u64>) -> Address {
        let (base, bytes) =
            buffer.map_or((STACK_BASE | 5 << 32, u32::MAX.into()), |base| (base, 300));
        self.set(Type::U64, Sgpr(DESCRIPTOR), Constant(base));
        self.set(Type::U32, Sgpr(DESCRIPTOR + 2), Constant(bytes));
        Address::Buffer {
            descriptor: Sgpr(DESCRIPTOR),
            index: Operand::None,
            vector: Vgpr(ADDRESS),
            scalar: Constant(512 * self.random.u64(..2)),
        }
    }

    fn register(&mut self) -> u16 {
        self.random.u16(..VECTORS - 1)
    }

    fn vector(&mut self, op: VectorOp, dst: u16, sources: &[Operand]) {
        let sources = std::array::from_fn(|index| sources.get(index).copied().unwrap_or_default());
        self.code
            .push(Operation::Vector(vector(op, dst, Operand::VCC, sources)));
    }

    fn binary(&mut self, op: B, dst: u16, a: Operand, b: u64) {
        self.vector(VectorOp::Binary(op, Type::U32), dst, &[a, Constant(b)]);
    }

    fn scalar(&mut self, op: ScalarOp, dst: Operand, src: [Operand; 2]) {
        self.code.push(Operation::Scalar(Scalar { op, dst, src }));
    }

    fn set(&mut self, ty: Type, dst: Operand, src: Operand) {
        self.scalar(
            ScalarOp::Unary(ScalarUnary::Move, ty),
            dst,
            [src, Operand::None],
        );
    }

    fn on_exec(&mut self, logic: Logic, other: Operand) {
        self.scalar(
            ScalarOp::Binary(ScalarBinary::Logic(logic), self.mask),
            Operand::EXEC,
            [Operand::EXEC, other],
        );
    }

    /// A branch to an instruction's number.
    fn branch_to(&self, from: usize, condition: Condition, target: usize) -> Operation {
        Operation::Control(Control::Branch {
            condition,
            offset: 4 * (target as i32 - from as i32 - 1),
        })
    }

    fn compare(&mut self) {
        let predicate = self
            .random
            .choice([Predicate::Lt, Predicate::Ge, Predicate::Eq, Predicate::Lg])
            .unwrap();
        let ty = self
            .random
            .choice([Type::U32, Type::I32, Type::U64, Type::I64])
            .unwrap();
        let compare = random_vector(&mut self.random, VectorOp::Compare(predicate, ty));
        self.code.push(Operation::Vector(Vector {
            mask_dst: Operand::VCC,
            ..compare
        }));
    }

    /// Sometimes behind a branch that is taken on this condition.
    fn skippable(&mut self, condition: Condition, depth: u8) {
        let from = self.code.len();
        self.code.push(Operation::Control(Control::Nop));
        self.block(depth + 1);
        if self.random.u8(..4) != 0 {
            self.code[from] = self.branch_to(from, condition, self.code.len());
        }
    }

    fn divergent_if(&mut self, depth: u8) {
        let saved = Sgpr(SAVED + 2 * depth);
        self.compare();
        self.scalar(
            ScalarOp::SaveExec(Logic::And, self.mask),
            saved,
            [Operand::VCC, Operand::None],
        );
        self.skippable(Condition::ExecZero, depth);
        if self.random.bool() {
            self.on_exec(Logic::NotAnd, saved);
            self.skippable(Condition::ExecZero, depth);
        }
        self.on_exec(Logic::Or, saved);
    }

    fn repeat(&mut self, depth: u8) {
        let (counter, saved, diverges) = (
            Sgpr(COUNTER + depth),
            Sgpr(SAVED + 2 * depth),
            self.random.bool(),
        );
        let count = self.random.u64(1..12);
        self.set(Type::U32, counter, Constant(count));
        self.set(self.mask, saved, Operand::EXEC);
        let start = self.code.len();
        self.block(depth + 1);
        if diverges {
            self.compare();
            self.on_exec(Logic::AndNot, Operand::VCC);
        }
        self.scalar(
            ScalarOp::Binary(ScalarBinary::Sub, Type::U32),
            counter,
            [counter, Constant(1)],
        );
        self.code
            .push(self.branch_to(self.code.len(), Condition::SccZero, start));
        self.on_exec(Logic::Or, saved);
    }

    fn memory(&mut self) {
        let bytes = self.random.choice([1u8, 2, 4, 4, 8, 8, 12, 16]).unwrap();
        let (index, data) = (Vgpr(self.register()), Vgpr(self.random.u16(..VECTORS - 3)));
        let wide = if bytes == 8 { Type::U64 } else { Type::U32 };
        let (op, dst) = match self.random.u8(..9) {
            0..4 => (
                MemoryOp::Load {
                    bytes,
                    signed: self.random.bool(),
                    part: Part::Whole,
                },
                data,
            ),
            4 if bytes == 4 || bytes == 8 => (
                MemoryOp::Atomic(
                    self.random
                        .choice([AtomicOp::Add, AtomicOp::Add, AtomicOp::Max])
                        .unwrap(),
                    wide,
                ),
                self.random
                    .choice([data, Operand::None, Operand::None])
                    .unwrap(),
            ),
            _ => (MemoryOp::Store { bytes, high: false }, Operand::None),
        };
        let (space, shift) = (
            self.random.u8(..6),
            u64::from(bytes.next_power_of_two().ilog2()),
        );
        let elements = match self.random.u8(..60) {
            0 => 8192,
            _ if space == 0 => 16,
            _ => 128,
        };
        self.binary(B::Logic(Logic::And), ADDRESS, index, elements - 1);
        let buffer = BUFFERS[self.random.usize(..2)] + self.random.choice([0, 1024, 1792]).unwrap();
        self.set(Type::U64, Sgpr(BASE), Constant(buffer));
        if space < 4 {
            self.binary(B::ShiftLeft, ADDRESS, Vgpr(ADDRESS), shift);
        }
        let address = match space {
            0 if self.random.bool() => self.buffer_address(None),
            3 if self.random.u8(..3) == 0 => self.buffer_address(Some(buffer)),
            0 => Address::Scratch {
                vector: Vgpr(ADDRESS),
                scalar: Operand::None,
            },
            1 => Address::Lds {
                base: Vgpr(ADDRESS),
            },
            2 | 3 => Address::Global {
                base: Sgpr(BASE),
                index: Vgpr(ADDRESS),
            },
            _ => {
                self.vector(
                    VectorOp::Binary(B::ShiftRight, Type::I32),
                    ADDRESS + 1,
                    &[Vgpr(ADDRESS), Constant(31)],
                );
                self.vector(
                    VectorOp::Binary(B::ShiftLeft, Type::U64),
                    ADDRESS,
                    &[Vgpr(ADDRESS), Constant(shift)],
                );
                self.vector(VectorOp::AddCarry, ADDRESS, &[Sgpr(BASE), Vgpr(ADDRESS)]);
                self.vector(
                    VectorOp::AddCarry,
                    ADDRESS + 1,
                    &[Vgpr(ADDRESS + 1), Sgpr(BASE + 1), Operand::VCC],
                );
                Address::Flat {
                    base: Vgpr(ADDRESS),
                }
            }
        };
        for repeat in 0..self.random.i32(1..3) {
            if self.random.u8(..6) == 0 {
                self.code.push(Operation::Control(Control::Barrier));
            }
            if self.random.u8(..4) == 0 {
                self.fence();
            }
            let offset = 16 * (repeat + self.random.i32(0..2));
            self.code.push(Operation::Memory(Memory {
                op,
                address,
                offset,
                dst,
                data: [data, Operand::None],
                scope: if self.random.u8(..8) == 0 {
                    Scope::Agent
                } else {
                    Scope::Wave
                },
            }));
        }
    }

    /// Loads and stores near each other in a frame, as in unoptimised code. Some are not aligned.
    fn stack_frame(&mut self) {
        let frame = scalar_source(&mut self.random, Type::U32);
        let bits = self.random.choice([0, 0x7c, 0x7c, 0x7c, 0x7f]).unwrap();
        let and = ScalarOp::Binary(ScalarBinary::Logic(Logic::And), Type::U32);
        self.scalar(and, Sgpr(BASE), [frame, Constant(bits)]);
        let moved = VectorOp::Unary(Unary::Move, Type::U32);
        self.vector(moved, ADDRESS, &[Sgpr(BASE)]);
        self.vector(moved, ADDRESS + 1, &[Constant(PRIVATE_APERTURE >> 32)]);
        let scratch = Address::Scratch {
            vector: Operand::None,
            scalar: Sgpr(BASE),
        };
        let flat = Address::Flat {
            base: Vgpr(ADDRESS),
        };
        self.neighbours(&[scratch, flat], 16);
    }

    /// Loads and stores a few bytes apart, so that some overlap.
    fn neighbours(&mut self, addresses: &[Address], widest: u8) {
        for _ in 0..self.random.u8(2..7) {
            match self.random.u8(..12) {
                0 => self.code.push(Operation::Control(Control::Barrier)),
                1 => self.cross_lane_move(),
                _ => {}
            }
            let bytes = self.random.choice([1u8, 2, 4, 4, 4, 8, widest]).unwrap();
            let data = Vgpr(self.random.u16(..VECTORS - 3));
            let (signed, part) = (self.random.bool(), Part::Whole);
            let (op, dst) = match self.random.bool() {
                true => (
                    MemoryOp::Load {
                        bytes,
                        signed,
                        part,
                    },
                    data,
                ),
                false => (MemoryOp::Store { bytes, high: false }, Operand::None),
            };
            let far = self.random.choice([0, 0, 0, 0, 0, 160, 512]).unwrap();
            let far = if far == 512 && self.random.u8(..8) != 0 {
                0
            } else {
                far
            };
            let offset = far + i32::from(bytes.min(4)) * self.random.i32(0..5);
            self.code.push(Operation::Memory(Memory {
                op,
                address: self.random.choice(addresses).copied().unwrap(),
                offset,
                dst,
                data: [data, Operand::None],
                scope: Scope::Wave,
            }));
        }
    }

    /// Between a scalar and one lane, as when it is spilled.
    fn cross_lane_move(&mut self) {
        let (vector, scalar) = (Vgpr(self.register()), Sgpr(self.random.u8(..BASE)));
        let lane = Constant(self.random.u64(..20));
        self.code
            .push(Operation::CrossLane(match self.random.bool() {
                true => CrossLane::ReadLane {
                    dst: scalar,
                    src: vector,
                    lane,
                },
                false => CrossLane::WriteLane {
                    dst: vector,
                    src: scalar,
                    lane,
                },
            }));
    }

    /// The fields of an array's elements, each lane's after those of the lane before, in one or two arrays.
    fn array_elements(&mut self) {
        let first = scalar_source(&mut self.random, Type::U32);
        let and = ScalarOp::Binary(ScalarBinary::Logic(Logic::And), Type::U32);
        self.scalar(and, Sgpr(BASE), [first, Constant(31)]);
        self.lane_numbers(ADDRESS, Sgpr(BASE));
        let stride = self
            .random
            .choice([0u64, 1, 2, 4, 4, 8, 8, 12, 16])
            .unwrap();
        self.binary(B::Mul, ADDRESS, Vgpr(ADDRESS), stride);
        let addresses = [BASE, BASE + 2].map(|base| {
            let start =
                self.random.choice(BUFFERS).unwrap() + self.random.choice([0, 8, 1600]).unwrap();
            self.set(Type::U64, Sgpr(base), Constant(start));
            Address::Global {
                base: Sgpr(base),
                index: Vgpr(ADDRESS),
            }
        });
        // Where the lanes of a wider store overlap, it is not promised whose bytes remain.
        self.neighbours(&addresses, if stride.is_multiple_of(16) { 16 } else { 8 });
    }

    fn cross_lane(&mut self) {
        let (dst, src, scalar) = (
            self.register(),
            self.register(),
            Sgpr(self.random.u8(..BASE)),
        );
        let lane = scalar_source(&mut self.random, Type::U32);
        let operation = match self.random.u8(..6) {
            5 => {
                let op = ScalarOp::Binary(ScalarBinary::Logic(Logic::And), Type::U32);
                self.scalar(op, Operand::M0, [lane, Constant(1)]);
                let [dst_relative, src_relative] = [(); 2].map(|()| self.random.bool());
                CrossLane::MoveRelative {
                    dst: Vgpr(dst),
                    src: Vgpr(src),
                    dst_relative,
                    src_relative,
                }
            }
            0 => CrossLane::ReadFirstLane {
                dst: scalar,
                src: Vgpr(src),
            },
            1 => CrossLane::ReadLane {
                dst: scalar,
                src: Vgpr(src),
                lane,
            },
            2 => CrossLane::WriteLane {
                dst: Vgpr(dst),
                src: scalar,
                lane,
            },
            kind => {
                let mut address = Vgpr(self.register());
                if kind == 3 {
                    self.lane_numbers(ADDRESS, lane);
                    let factor = self.random.choice([4, 4, 8, 12]).unwrap();
                    self.binary(B::Mul, ADDRESS, Vgpr(ADDRESS), factor);
                    address = Vgpr(ADDRESS);
                }
                let span = self.random.choice([32, 64]).unwrap();
                let gather = |half| CrossLane::Gather {
                    dst: Vgpr(dst + half),
                    src: Vgpr(src + half),
                    address,
                    offset: 4,
                    span,
                };
                self.code.push(Operation::CrossLane(gather(1)));
                gather(0)
            }
        };
        self.code.push(Operation::CrossLane(operation));
    }

    fn lane_numbers(&mut self, dst: u16, first: Operand) {
        let all = Constant(u32::MAX.into());
        self.vector(
            VectorOp::Binary(B::CountLowLanes, Type::U32),
            dst,
            &[all, first],
        );
        self.vector(
            VectorOp::Binary(B::CountHighLanes, Type::U32),
            dst,
            &[all, Vgpr(dst)],
        );
    }

    fn block(&mut self, depth: u8) {
        for _ in 0..self.random.u8(1..if depth == 0 { 16 } else { 6 }) {
            match self.random.u8(..if depth < 3 { 38 } else { 31 }) {
                0..5 => self.any_vector_operation(),
                5..13 => {
                    let op = self
                        .random
                        .choice([
                            B::Add,
                            B::Add,
                            B::Sub,
                            B::Mul,
                            B::MulHigh,
                            B::ShiftLeft,
                            B::ShiftRight,
                            B::Min,
                            B::Logic(Logic::And),
                            B::Logic(Logic::Or),
                        ])
                        .unwrap();
                    let ty = self
                        .random
                        .choice([Type::U32, Type::I32, Type::U64])
                        .unwrap();
                    let op =
                        Some(VectorOp::Binary(op, ty)).filter(|op| self.vector_ops.contains(op));
                    self.code.push(Operation::Vector(random_vector(
                        &mut self.random,
                        op.unwrap_or(VectorOp::Select(Type::U32)),
                    )));
                }
                13..16 => {
                    let op = self.scalar_ops[self.random.usize(..self.scalar_ops.len())];
                    self.code
                        .push(Operation::Scalar(random_scalar(&mut self.random, op)));
                }
                16 | 17 => self.wide_arithmetic(),
                18..22 => self.memory(),
                22 | 23 => self.cross_lane(),
                24 => {
                    let (dst, first) =
                        (self.register(), scalar_source(&mut self.random, Type::U32));
                    self.lane_numbers(dst, first);
                }
                25 => self.code.push(Operation::Control(Control::Barrier)),
                26 => {
                    self.set(Type::U64, Sgpr(BASE), Constant(BUFFERS[1]));
                    let (dwords, offset) = (1 << self.random.u8(..3), self.random.i32(0..256));
                    let load = ScalarLoad {
                        narrow: None,
                        dst: Sgpr(4),
                        dwords,
                        base: Sgpr(BASE),
                        index: Operand::None,
                        offset,
                        buffer: false,
                    };
                    self.code.push(Operation::ScalarLoad(load));
                }
                27 | 28 => self.stack_frame(),
                29 | 30 => self.array_elements(),
                31..34 => self.divergent_if(depth),
                34 => self.skippable(Condition::SccSet, depth),
                35 => self.calls(depth),
                _ => self.repeat(depth),
            }
        }
    }
}
