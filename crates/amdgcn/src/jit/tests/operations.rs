//! Each operation alone, on operands of every form.

use std::collections::BTreeMap;

use super::*;
use crate::isa::{
    Binary as B, Dpp, DppPattern, Extension, Extremum as E, Logic, Nans, Predicate as P, Scalar,
    ScalarBinary as SB, ScalarOp, ScalarUnary as SU, Ternary as T, Unary as U,
};
use crate::step::alu::Semantics;

const PREDICATES: [P; 16] = [
    P::Never,
    P::Lt,
    P::Eq,
    P::Le,
    P::Gt,
    P::Lg,
    P::Ge,
    P::Always,
    P::Ordered,
    P::Unordered,
    P::NotGe,
    P::NotLg,
    P::NotGt,
    P::NotLe,
    P::NotEq,
    P::NotLt,
];

/// Those that can be compiled, at least for ordinary operands.
pub fn vector_operations() -> Vec<VectorOp> {
    use {Type::*, VectorOp::*};
    let unary = [
        U::Move,
        U::Not,
        U::ReverseBits,
        U::CountLeading,
        U::CountTrailing,
        U::Trunc,
        U::Ceil,
        U::Floor,
        U::RoundEven,
        U::Fract,
        U::Reciprocal,
        U::ReciprocalSqrt,
        U::Sqrt,
        U::FrexpMantissa,
        U::FrexpExponent,
    ];
    let binary = [
        B::Add,
        B::Sub,
        B::Mul,
        B::MulHigh,
        B::Mul24,
        B::MulHigh24,
        B::Min,
        B::Max,
        B::ShiftLeft,
        B::ShiftRight,
        B::CountBits,
        B::CountLowLanes,
        B::CountHighLanes,
        B::Ldexp,
        B::Logic(Logic::And),
        B::Logic(Logic::Or),
        B::Logic(Logic::Xor),
        B::Logic(Logic::Xnor),
    ];
    let ternary = [
        T::MulAdd,
        T::Fma,
        T::MulAdd24,
        T::Min3,
        T::Max3,
        T::Median,
        T::MinMax,
        T::MaxMin,
        T::ExtractBits,
        T::InsertBits,
        T::AlignBits,
        T::Add3,
        T::Or3,
        T::Xor3,
        T::AndOr,
        T::XorAdd,
        T::ShiftAdd,
        T::AddShift,
        T::ShiftOr,
        T::DivFixup,
    ];
    let mut all = vec![
        AddCarry,
        SubBorrow,
        Select(U32),
        MulAddWide(U64),
        MulAddWide(I64),
    ];
    all.extend([
        Binary(B::TrigPreop, F64),
        Unary(U::Exp2, F32),
        Unary(U::Log2, F32),
    ]);
    all.extend([Unary(U::ByteToFloat(1), U32), Ternary(T::PermuteBytes, U32)]);
    for ty in [U32, I32, U64, I64, F32, F64] {
        all.extend(unary.map(|op| Unary(op, ty)));
        all.extend(binary.map(|op| Binary(op, ty)));
        all.extend(ternary.map(|op| Ternary(op, ty)));
        all.extend(
            PREDICATES[..if ty.is_float() { 16 } else { 8 }]
                .iter()
                .map(|&predicate| Compare(predicate, ty)),
        );
        all.extend([Class(ty), DivScale(ty), DivFmas(ty)]);
        all.extend([U32, I32, F32, F64].map(|to| Convert { to, from: ty }));
    }
    for ty in [U16, I16] {
        all.extend(
            [
                B::Add,
                B::Sub,
                B::Mul,
                B::Min,
                B::Max,
                B::ShiftLeft,
                B::ShiftRight,
            ]
            .map(|op| Binary(op, ty)),
        );
        all.extend([
            Ternary(T::MulAdd, ty),
            Ternary(T::Median, ty),
            Compare(P::Lt, ty),
            Compare(P::Lg, ty),
        ]);
    }
    all.extend(
        [0x6c, 0xca, 0x96, 0xe8, 0x0f, 0xfe, 0x31].map(|table| Ternary(T::TruthTable(table), U32)),
    );
    for nans in [Nans::Lose, Nans::Win] {
        all.extend([
            Extremum(E::Min, nans, F64),
            Extremum(E::Max, nans, F32),
            Extremum(E::MinMax, nans, F32),
        ]);
    }
    // No instruction reverses the bits of a signed type.
    all.retain(|&op| Semantics::of(op, false).is_some() && op != Unary(U::ReverseBits, I32));
    all
}

pub fn scalar_operations() -> Vec<ScalarOp> {
    use {ScalarOp::*, Type::*};
    let logic = [
        Logic::And,
        Logic::Or,
        Logic::Xor,
        Logic::Nand,
        Logic::Nor,
        Logic::Xnor,
        Logic::AndNot,
        Logic::OrNot,
        Logic::NotAnd,
        Logic::NotOr,
    ];
    let mut all = vec![
        Unary(SU::Abs, I32),
        Unary(SU::SignExtend(8), I32),
        Binary(SB::Mul, I32),
    ];
    all.extend([SB::WrappingAdd, SB::WrappingSub, SB::Mul].map(|op| Binary(op, U64)));
    all.extend([SB::AddCarry, SB::SubBorrow, SB::ShiftAdd(3)].map(|op| Binary(op, U32)));
    for ty in [U32, I32] {
        all.extend([SB::Add, SB::Sub, SB::Min, SB::Max, SB::MulHigh].map(|op| Binary(op, ty)));
    }
    for ty in [U32, I32, U64, I64] {
        all.extend([SB::ShiftRight, SB::ExtractBits].map(|op| Binary(op, ty)));
        all.extend(
            PREDICATES[1..7]
                .iter()
                .map(|&predicate| Compare(predicate, ty)),
        );
        all.push(Unary(SU::CountLeading, ty));
    }
    for ty in [U32, U64] {
        all.extend(
            [
                SU::Move,
                SU::Not,
                SU::CountBits(true),
                SU::FindLowest(true),
                SU::ReverseBits,
            ]
            .map(|op| Unary(op, ty)),
        );
        all.extend(
            [
                SB::Select,
                SB::ShiftLeft,
                SB::SetBit(true),
                SB::SetBit(false),
            ]
            .map(|op| Binary(op, ty)),
        );
        all.extend(logic.map(|logic| Binary(SB::Logic(logic), ty)));
        all.extend([TestBit(true, ty), TestBit(false, ty)]);
    }
    all
}

fn constant(random: &mut Rng, ty: Type) -> Operand {
    let high = if ty.dwords() == 2 && random.bool() {
        u64::from(dword(random)) << 32
    } else {
        0
    };
    let low = match random.u8(..4) {
        0 => random.u32(..34),
        1 => random.u32(..) & 0x0f07_0c07,
        _ => dword(random),
    };
    Operand::Constant(high | u64::from(low))
}

pub fn scalar_source(random: &mut Rng, ty: Type) -> Operand {
    match random.u8(..8) {
        0..3 => constant(random, ty),
        _ => Operand::Sgpr(random.u8(..SCALARS - 4) & !(ty.dwords() as u8 - 1)),
    }
}

pub fn random_vector(random: &mut Rng, op: VectorOp) -> Vector {
    let sources = op.signature().src.map(|ty| match ty {
        Some(Type::Mask) => random
            .choice([Operand::VCC, Operand::VCC, Operand::Sgpr(0), Operand::None])
            .unwrap(),
        Some(ty) if random.u8(..3) == 0 => scalar_source(random, ty),
        _ => Operand::Vgpr(random.u16(..VECTORS - 1)),
    });
    let mask = random
        .choice([Operand::VCC, Operand::VCC, Operand::Sgpr(0)])
        .unwrap();
    let can_move = matches!(sources[0], Operand::Vgpr(_));
    Vector {
        dpp: (can_move && random.u8(..12) == 0).then(|| dpp(random)),
        ..vector(op, random.u16(..VECTORS - 1), mask, sources)
    }
}

fn dpp(random: &mut Rng) -> Dpp {
    let patterns = [
        DppPattern::Quad(random.u8(..)),
        DppPattern::RowShiftLeft(random.u8(1..16)),
        DppPattern::RowShiftRight(random.u8(1..16)),
        DppPattern::WaveRotateLeft,
        DppPattern::RowMirror,
        DppPattern::Broadcast15,
        DppPattern::Broadcast31,
        DppPattern::RowXor(random.u8(..16)),
    ];
    let [row_mask, bank_mask] = [(); 2].map(|()| random.u8(..32).min(15));
    Dpp {
        source: 0,
        pattern: random.choice(patterns).unwrap(),
        row_mask,
        bank_mask,
        zero_invalid: random.bool(),
        fetch_inactive: random.u8(..4) == 0,
    }
}

pub fn random_scalar(random: &mut Rng, op: ScalarOp) -> Scalar {
    let [dst, a, b] = op.types();
    let dst = Operand::Sgpr(random.u8(..SCALARS - 4) & !(dst.dwords() as u8 - 1));
    Scalar {
        op,
        dst,
        src: [a, b].map(|ty| scalar_source(random, ty)),
    }
}

fn with_modifiers(mut vector: Vector, random: &mut Rng) -> Vector {
    let part = |random: &mut Rng| {
        random
            .choice([Part::Byte(0), Part::Byte(2), Part::Word(0), Part::Word(1)])
            .unwrap()
    };
    for source in vector
        .src
        .iter_mut()
        .filter(|source| source.operand != Operand::None)
    {
        match source.ty {
            Type::F32 | Type::F64 => {
                (source.abs, source.neg) = (random.u8(..4) == 0, random.u8(..3) == 0)
            }
            Type::U32 | Type::I32 if random.u8(..8) == 0 => {
                (source.part, source.extension) = (
                    part(random),
                    random.choice([Extension::Zero, Extension::Sign]).unwrap(),
                );
            }
            _ => {}
        }
    }
    vector.clamp = match vector.op {
        VectorOp::Binary(B::Add | B::Sub, _) | VectorOp::AddCarry | VectorOp::SubBorrow => {
            random.u8(..3) == 0
        }
        _ => vector.dst.ty.is_float() && random.u8(..8) == 0,
    };
    if vector.dst.ty == Type::U32 && random.u8(..8) == 0 {
        (vector.dst.part, vector.dst.rest) = (
            part(random),
            random.choice([Rest::Zero, Rest::Preserve]).unwrap(),
        );
    }
    vector
}

/// A float of ordinary size, as a whole f32 or as the upper half of an f64.
fn ordinary(random: &mut Rng) -> u32 {
    random.u32(0x3e00_0000..0x4200_0000) ^ u32::from(random.bool()) << 31
}

/// Which NaN an operation gives is not promised.
fn forget_payloads(state: &mut State, dst: Destination) {
    let Operand::Vgpr(first) = dst.operand else {
        return;
    };
    let [low, high] = state
        .vectors
        .get_disjoint_mut([usize::from(first), usize::from(first) + 1])
        .unwrap();
    for (low, high) in low.iter_mut().zip(high) {
        match dst.ty {
            Type::F32 if f32::from_bits(*low).is_nan() => *low = !0,
            Type::F64 if f64::from_bits(u64::from(*high) << 32 | u64::from(*low)).is_nan() => {
                (*low, *high) = (!0, !0)
            }
            _ => {}
        }
    }
}

#[test]
fn each_gives_what_the_interpreter_gives() {
    Vectors::supported().for_each(compare_each);
}

fn compare_each(host: Vectors) {
    let (mut bench, mut random) = (Bench::new(), Rng::with_seed(setting("AMDGCN_TEST_SEED", 0)));
    let mut failures = Vec::new();
    // For each operation, whether it has been compiled in a run where it had work to do.
    let mut tally = BTreeMap::<_, bool>::new();
    for _ in 0..setting("AMDGCN_TEST_ROUNDS", 12) {
        let vectors = vector_operations().into_iter().map(|op| {
            Operation::Vector(with_modifiers(random_vector(&mut random, op), &mut random))
        });
        let mut operations: Vec<_> = vectors.collect();
        operations.extend(
            scalar_operations()
                .into_iter()
                .map(|op| Operation::Scalar(random_scalar(&mut random, op))),
        );
        for operation in operations {
            let variant = Variant {
                wave_size: wave_size(&mut random),
                interleaves: false,
                flushes: random.u8(..8) == 0,
            };
            let (code, shapes) = (
                Code::new(
                    &[operation],
                    variant,
                    Reg::V0.run(VECTORS.into()).collect(),
                    host,
                ),
                random.u64(..),
            );
            for round in 0..6 {
                let mut states = bench.run_both(
                    &code,
                    shapes,
                    random.u64(..),
                    if round % 3 == 0 { ordinary } else { dword },
                );
                assert_eq!(states[0].fault, None, "{operation:?}");
                let (name, has_work) = match operation {
                    Operation::Vector(vector) => (
                        format!("{:?}", vector.op),
                        bench.waves.as_mut()[0].exec() != 0,
                    ),
                    Operation::Scalar(scalar) => (format!("s {:?}", scalar.op), true),
                    _ => unreachable!(),
                };
                // The instruction that ends the program is always interpreted.
                *tally.entry(name).or_default() |= has_work && states[1].interpreted == 1;
                if let Operation::Vector(vector) = operation {
                    states
                        .iter_mut()
                        .for_each(|state| forget_payloads(state, vector.dst));
                }
                failures.extend(
                    difference(&states).map(|difference| format!("{difference}: {operation:x?}")),
                );
            }
        }
    }
    assert!(
        failures.is_empty(),
        "{} failures with {host:?}:\n{}",
        failures.len(),
        failures[..failures.len().min(20)].join("\n")
    );
    tally.retain(|_, is_compiled| !*is_compiled);
    assert!(tally.is_empty(), "never compiled: {:?}", tally.keys());
}
