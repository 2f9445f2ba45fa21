//! Random programs, with masks, loops, memory and moves between lanes. Each runs from several
//! states, so that its guards fail and other units take over.

use super::operations::{
    random_scalar, random_vector, scalar_operations, scalar_source, vector_operations,
};
use super::*;
use crate::isa::{
    Address, AtomicOp, Binary as B, Condition, Control, CrossLane, Logic, Memory, MemoryOp,
    Predicate, Scalar, ScalarBinary, ScalarLoad, ScalarOp, ScalarUnary, Unary,
};
use Operand::{Constant, Sgpr, Vgpr};

/// No random instruction writes the registers from here.
const BASE: u8 = SCALARS - 4;
const COUNTER: u8 = SCALARS + 8;
const SAVED: u8 = COUNTER + 8;
const ADDRESS: u16 = VECTORS;

struct Generator {
    random: Rng,
    mask: Type,
    vector_ops: Vec<VectorOp>,
    scalar_ops: Vec<ScalarOp>,
    code: Vec<Operation>,
}

impl Generator {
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

    fn wide_sum(&mut self) {
        let (op, dst) = (
            self.random
                .choice([VectorOp::AddCarry, VectorOp::SubBorrow])
                .unwrap(),
            self.register(),
        );
        let [a, b] = [(); 2].map(|()| self.register());
        self.vector(op, dst, &[Vgpr(a), Vgpr(b)]);
        self.vector(op, dst + 1, &[Vgpr(a + 1), Vgpr(b + 1), Operand::VCC]);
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
                MemoryOp::Atomic(AtomicOp::Add, wide),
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
            let offset = 16 * (repeat + self.random.i32(0..2));
            self.code.push(Operation::Memory(Memory {
                op,
                address,
                offset,
                dst,
                data: [data, Operand::None],
            }));
        }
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
            match self.random.u8(..if depth < 3 { 32 } else { 27 }) {
                0..4 => {
                    let op = self.vector_ops[self.random.usize(..self.vector_ops.len())];
                    self.code
                        .push(Operation::Vector(random_vector(&mut self.random, op)));
                }
                4..13 => {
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
                16 | 17 => self.wide_sum(),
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
                        dst: Sgpr(4),
                        dwords,
                        base: Sgpr(BASE),
                        index: Operand::None,
                        offset,
                        buffer: false,
                    };
                    self.code.push(Operation::ScalarLoad(load));
                }
                27 | 28 => self.divergent_if(depth),
                29 => self.skippable(Condition::SccSet, depth),
                _ => self.repeat(depth),
            }
        }
    }
}

/// Mostly like an index.
fn small(random: &mut Rng) -> u32 {
    if random.u8(..8) == 0 {
        dword(random)
    } else {
        random.u32(..64) << random.u32(..7)
    }
}

#[test]
fn each_does_what_it_does_in_the_interpreter() {
    if !jit::is_supported() {
        return;
    }
    let is_integer = |op: &VectorOp| !op.signature().src[0].is_some_and(Type::is_float);
    let vector_ops: Vec<_> = vector_operations().into_iter().filter(is_integer).collect();
    let (mut bench, count, mut ended) = (Bench::new(), setting("AMDGCN_TEST_PROGRAMS", 1000), 0);
    let first = setting("AMDGCN_TEST_SEED", 0);
    for seed in first..first + count {
        println!("AMDGCN_TEST_SEED={seed}");
        let mut random = Rng::with_seed(seed);
        let variant = Variant {
            wave_size: wave_size(&mut random),
            check: seed % 4 == 0,
            flushes: false,
        };
        let mask = if variant.wave_size == WaveSize::Wave64 {
            Type::U64
        } else {
            Type::U32
        };
        let mut generator = Generator {
            random: random.fork(),
            mask,
            vector_ops: vector_ops.clone(),
            scalar_ops: scalar_operations(),
            code: Vec::new(),
        };
        generator.block(0);
        let results = Slot::V0
            .run(VECTORS.into())
            .filter(|_| random.bool())
            .collect();
        let code = Code::new(&generator.code, variant, results);
        for round in 0..8 {
            let states = bench.run_both(&code, seed + round / 4, random.u64(..), small);
            ended += u64::from(states[0].fault.is_none());
            if let Some(difference) = difference(&states) {
                let listing: Vec<_> = generator
                    .code
                    .iter()
                    .map(|operation| format!("{operation:x?}"))
                    .collect();
                panic!("round {round}: {difference}\n{}", listing.join("\n"));
            }
        }
    }
    assert!(
        ended >= 4 * count,
        "only {ended} runs ended without a fault"
    );
}

/// The selection of instructions recurses through a unit's expressions.
#[test]
fn the_deepest_unit_fits_a_small_stack() {
    let count = vector(
        VectorOp::Unary(Unary::CountLeading, Type::U32),
        0,
        Operand::None,
        [Vgpr(0); 3],
    );
    let variant = Variant {
        wave_size: WaveSize::Wave64,
        check: false,
        flushes: false,
    };
    let run = move || {
        let code = Code::new(&[Operation::Vector(count); 300], variant, vec![Slot::V0]);
        difference(&Bench::new().run_both(&code, 0, 0, dword))
    };
    if jit::is_supported() {
        let thread = std::thread::Builder::new().stack_size(1 << 20).spawn(run);
        assert_eq!(thread.unwrap().join().unwrap(), None);
    }
}

/// A mask that is used twice for each of the next would take exponential time to walk as a tree.
#[test]
fn shared_masks_are_expanded_once() {
    let logic = |logic, dst, a, b| {
        let op = ScalarOp::Binary(ScalarBinary::Logic(logic), Type::U32);
        Operation::Scalar(Scalar {
            op,
            dst: Sgpr(dst),
            src: [Sgpr(a), Sgpr(b)],
        })
    };
    let less = VectorOp::Compare(Predicate::Lt, Type::U32);
    let mut code = vec![Operation::Vector(vector(
        less,
        0,
        Sgpr(0),
        [Vgpr(0), Vgpr(1), Operand::None],
    ))];
    for _ in 0..70 {
        code.extend([
            logic(Logic::And, 1, 0, 4),
            logic(Logic::Xor, 2, 0, 5),
            logic(Logic::Or, 0, 1, 2),
        ]);
    }
    code.push(Operation::Vector(vector(
        VectorOp::Select(Type::U32),
        0,
        Operand::None,
        [Vgpr(0), Vgpr(1), Sgpr(0)],
    )));
    let variant = Variant {
        wave_size: WaveSize::Wave32,
        check: false,
        flushes: false,
    };
    let code = Code::new(&code, variant, vec![Slot::V0]);
    for shapes in (0..8).filter(|_| jit::is_supported()) {
        assert_eq!(
            difference(&Bench::new().run_both(&code, shapes, 0, dword)),
            None
        );
    }
}
