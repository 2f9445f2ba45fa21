//! Shapes, SIMD and short cuts must give what the operation's closure gives lane by lane.

use fastrand::Rng;

use super::{Semantics, modifier, portable};
use crate::gang::{BLOCKS, Gang, Mask, Shape, Slot};
use crate::isa::{
    Binary as B, Logic, Predicate as P, Ternary as T, Type, Unary as U, VectorOp, WaveSize,
};
use crate::step::{Group, Input, Step};

const ROUNDS: usize = 150;
const REGISTERS: usize = 6;
const MASK: Slot = Slot::scalar(10);

fn operations() -> Vec<VectorOp> {
    use Type::*;
    use VectorOp::*;
    let mut all = vec![
        AddCarry,
        SubBorrow,
        Select(U32),
        MulAddWide(U64),
        MulAddWide(I64),
    ];
    all.extend([
        Unary(U::Move, U64),
        Ternary(T::ShiftAdd, U64),
        Unary(U::Move, U32),
        Unary(U::Not, U32),
    ]);
    all.extend([Logic::And, Logic::Or, Logic::Xor].map(|logic| Binary(B::Logic(logic), U32)));
    all.extend([B::Add, B::Sub, B::Mul, B::CountLowLanes].map(|op| Binary(op, U32)));
    all.extend([T::Add3, T::ShiftAdd, T::AddShift, T::MulAdd].map(|op| Ternary(op, U32)));
    all.extend([U32, I32].map(|ty| Binary(B::MulHigh, ty)));
    for ty in [U16, I16, U32, I32, U64, I64] {
        all.extend([P::Lt, P::Ge, P::Gt, P::Lg].map(|predicate| Compare(predicate, ty)));
        all.extend([B::ShiftLeft, B::ShiftRight].map(|op| Binary(op, ty)));
    }
    for ty in [F32, F64] {
        all.extend([B::Min, B::Max, B::Ldexp, B::Add].map(|op| Binary(op, ty)));
        all.extend([U::FrexpMantissa, U::FrexpExponent].map(|op| Unary(op, ty)));
        all.extend([
            DivScale(ty),
            DivFmas(ty),
            Ternary(T::DivFixup, ty),
            Class(ty),
            Compare(P::NotGe, ty),
        ]);
    }
    all
}

/// Mostly near a point where lanes wrap or change sign.
fn dword(random: &mut Rng) -> u32 {
    let near = random
        .choice([0, 0, 0, 1 << 16, 1 << 31, 0x3ff0_0000, 0x7f80_0000])
        .unwrap();
    match random.u8(..5) {
        0 => random.u32(..),
        1 => near,
        2 => u32::MAX >> random.u32(..32),
        _ => (near as i32).wrapping_add(random.i32(-600..600) >> random.u32(..8)) as u32,
    }
}

fn scramble(gang: &mut Gang, random: &mut Rng) {
    let size = random.choice([WaveSize::Wave32, WaveSize::Wave64]).unwrap();
    gang.reset(size, random.usize(1..=256 / size.lanes()), 0);
    for slot in [Slot::EXEC, Slot::VCC, MASK] {
        match random.u8(..8) {
            0 => gang.set_mask(slot, Mask([(); BLOCKS].map(|()| random.u32(..)))),
            1 => gang.set_scalar_pair(slot, random.u64(..)),
            2 | 3 if slot != Slot::EXEC => gang.set_scalar_pair(slot, 0),
            _ => gang.set_scalar_pair(slot, u64::MAX),
        }
    }
    gang.refresh();
    for index in Slot::V0.index()..=Slot::V0.index() + REGISTERS {
        let (first, stride) = (
            dword(random),
            random.i64(-2..=3) << random.choice([0, 0, 3, 20]).unwrap(),
        );
        gang.shapes[index] = match random.u8(..12) {
            0 => Shape::IN_ROW,
            1 => Shape::IN_FIRST_WAVE,
            2..7 => Shape::uniform(first),
            _ => Shape::strided(first, stride, gang.last_lane).unwrap_or(Shape::uniform(first)),
        };
        if gang.shapes[index].is_irregular() {
            gang.rows[index].0.fill_with(|| dword(random));
        }
    }
}

/// Every lane of the registers in use, with NaNs of one kind, and the result mask.
fn state(gang: &mut Gang, dst: Slot, result: Option<Type>) -> (Vec<Vec<u32>>, Mask) {
    let lanes = gang.lanes();
    let mut rows: Vec<_> = (0..=REGISTERS)
        .map(|v| gang.read(Slot::V0.plus(v))[..lanes].to_vec())
        .collect();
    let dst = dst.index() - Slot::V0.index();
    if let Ok([low, high]) = rows.get_disjoint_mut([dst, dst + 1]) {
        for (low, high) in low.iter_mut().zip(high) {
            let wide = f64::from_bits(u64::from(*high) << 32 | u64::from(*low));
            match result {
                Some(Type::F32) if f32::from_bits(*low).is_nan() => *low = !0,
                Some(Type::F64) if wide.is_nan() => (*low, *high) = (!0, !0),
                _ => {}
            }
        }
    }
    (rows, gang.mask(MASK) & gang.lanes_of(gang.waves.all))
}

#[test]
fn every_way_of_running_agrees() {
    let (mut fast, mut slow, mut group) = (Gang::new(), Gang::new(), Group::default());
    let plain = operations()
        .into_iter()
        .map(|op| (op, Semantics::of(op, false).unwrap()));
    let mut strided_results = 0;
    for (op, semantics) in plain.chain([(VectorOp::AddCarry, modifier::add_without_carry_in())]) {
        let (signature, mut random) = (op.signature(), Rng::with_seed(1));
        for round in 0..ROUNDS {
            scramble(&mut fast, &mut random.clone());
            scramble(&mut slow, &mut random);
            let mut register = || Slot::V0.plus(random.usize(..REGISTERS));
            let input = |ty| Input::from(if ty == Type::Mask { MASK } else { register() });
            let inputs: Vec<_> = signature.src.into_iter().flatten().map(input).collect();
            let (dst, wave64) = (register(), fast.wave_size() == 64);
            let mask_dst = [MASK, if wave64 { MASK.plus(1) } else { Slot::DISCARD }];
            let mask_dst = if signature.writes_mask {
                mask_dst
            } else {
                [Slot::DISCARD; 2]
            };
            let step = Step {
                mask_dst,
                ..semantics.step(dst, &inputs)
            };

            (step.run)(&mut fast, &step, &mut group);
            let lanes = slow.active.lanes;
            portable::finish(&mut slow, &step, lanes, Mask::NONE);

            let shape = fast.shapes[dst.index()];
            strided_results += usize::from(
                signature.dst.is_some() && !shape.is_irregular() && !shape.is_uniform(),
            );
            let [fast, slow] = [&mut fast, &mut slow].map(|gang| state(gang, dst, signature.dst));
            assert!(fast == slow, "{op:?}, round {round}");
        }
    }
    // Only the SIMD handlers keep strides.
    #[cfg(target_arch = "x86_64")]
    assert!(
        strided_results > 200 || !is_x86_feature_detected!("avx2"),
        "{strided_results}"
    );
}
