//! Every vector operation, on each unit, against its closure applied to one lane after another.

use fastrand::Rng;

use super::{Computation, Formula, Prepared, Semantics, Width, modifier};
use crate::isa::{self, Operation, Part, Rest, Target, Type, VectorOp, WaveSize};
use crate::machine::{Bits, Reg, Wave, Waves};
use crate::step::Input;
use crate::step::simd::Unit;

const ROUNDS: usize = 48;
/// Of each kind.
const REGISTERS: usize = 8;

/// Those of the VOP3 and VOP3P opcodes, which cover the shorter encodings, and the modifiers.
fn operations() -> Vec<Semantics> {
    let mut operations = Vec::new();
    for &target in Target::ALL {
        for first in (0xcc00..0xd800u32).map(|opcode| opcode << 16) {
            let code = [first.to_le_bytes(), [0; 4]].concat();
            if let Ok(instruction) = isa::decode(target, WaveSize::Wave64, &code)
                && let Operation::Vector(vector) = instruction.operation
            {
                operations.extend(
                    [false, true]
                        .map(|clamp| Semantics::of(vector.op, clamp))
                        .into_iter()
                        .flatten(),
                );
            }
        }
    }
    for ty in [Type::F16, Type::F32, Type::F64] {
        let (flush, _) = modifier::flush(ty, modifier::Side::Source);
        operations.extend([
            modifier::change_sign(ty),
            modifier::clamp(ty),
            modifier::scale(ty),
            flush,
        ]);
    }
    operations.extend(
        [Rest::SignExtend, Rest::Preserve].map(|rest| modifier::insert(Part::Word(1), rest)),
    );
    let mut seen = std::collections::HashSet::new();
    operations.retain(|semantics| {
        seen.insert((
            std::ptr::from_ref(semantics.op),
            semantics.extra.map(|extra| extra.constant),
        ))
    });
    operations
}

/// A float, or the high dword of one. Shortcuts need every lane to be ordinary, so some rounds have no other.
fn dword(random: &mut Rng, style: usize) -> u32 {
    const EDGES: [u32; 12] = [
        0,
        1,
        0x7f_ffff,
        0x80_0000,
        0x10_0000,
        0x3f80_0000,
        0x4f00_0000,
        0x41e0_0000,
        0x7f80_0000,
        0x7ff0_0000,
        0x7ff8_0000,
        0x7fff_ffff,
    ];
    let sign = random.u32(..) & 1 << 31;
    match style {
        0 => random.u32(0x3000_0000..0x5000_0000) | sign,
        1 => random.i32(-1100..1100) as u32,
        2 => random.u32(..2) << 30 | sign,
        3 => random.i32(-300..300) as u32,
        4 => EDGES[random.usize(..EDGES.len())] | sign,
        5 => random.u32(..),
        _ => {
            let style = random.usize(..6);
            dword(random, style)
        }
    }
}

fn lane_by_lane(computation: &Computation, wave: &mut Wave) {
    let (op, mut flags) = (computation.op, 0);
    for lane in Bits(wave.exec()) {
        let outcome = (op.apply)(computation.operands_in(wave, lane));
        wave.set_lane(computation.dst, op.result.dwords(), lane, outcome.value);
        flags |= u64::from(outcome.flag) << lane;
    }
    if op.has_flag {
        wave.set_mask(computation.flag, flags);
    }
}

fn are_nans(computation: &Computation, values: [u64; 2]) -> bool {
    let is_nan = |bits: u64| match computation.op.result {
        Width::Word => half::f16::from_bits(bits as u16).is_nan(),
        Width::Pair => f64::from_bits(bits).is_nan(),
        _ => f32::from_bits(bits as u32).is_nan(),
    };
    if let Formula::Vector(VectorOp::DotHalves { ty, .. }) = computation.formula {
        return values.into_iter().all(|bits| match ty {
            Type::Bf16 => half::bf16::from_bits(bits as u16).is_nan(),
            Type::F16 => half::f16::from_bits(bits as u16).is_nan(),
            _ => f32::from_bits(bits as u32).is_nan(),
        });
    }
    computation.op.is_float.contains(&true) && values.into_iter().all(is_nan)
}

#[test]
fn every_unit_agrees_with_running_lane_by_lane() {
    let operations = operations();
    assert!(operations.len() > 300, "{}", operations.len());
    let (mut random, mut waves) = (Rng::with_seed(1), Waves::default());
    waves.resize(2).unwrap();
    let [found, expected] = waves.as_mut() else {
        unreachable!()
    };
    let rows = Reg::V0.index()..Reg::V0.index() + REGISTERS;
    for semantics in operations {
        for round in 0..ROUNDS {
            for (index, row) in expected.rows[rows.clone()].iter_mut().enumerate() {
                // The last two are exponents for the ordinary rounds.
                let style = if round % 8 == 0 && index >= 6 {
                    3
                } else {
                    round % 8
                };
                row.fill_with(|| dword(&mut random, style));
            }
            expected.scalars[..REGISTERS].fill_with(|| dword(&mut random, round % 8));
            expected.all_lanes = u64::MAX >> (32 * random.u32(..2));
            let masks = [
                u64::MAX,
                random.u64(..),
                random.u64(..) << random.u32(..64),
                1 << random.u32(..64),
            ];
            expected.set_mask(Reg::EXEC, masks[random.usize(..4)]);
            expected.set_mask(Reg::VCC, random.u64(..) * random.u64(..2));
            let inputs = [0; 3].map(|_| Input {
                reg: [Reg::V0, Reg::V0, Reg::scalar(0)][random.usize(..3)]
                    .plus(random.usize(..REGISTERS - 1)),
                constant: [0, 1 << 31, 1 << 63][random.usize(..3)] * random.u64(..2),
            });
            let sources = semantics
                .op
                .sources
                .iter()
                .rposition(|&width| width != Width::Absent)
                .unwrap()
                + 1;
            let own = (sources - usize::from(semantics.extra.is_some())).min(3);
            let computation = Computation {
                flag: Reg::scalar(2),
                ..semantics.on(Reg::vector(2), &inputs[..own])
            };
            let (old_rows, old_scalars) = (expected.rows[rows.clone()].to_vec(), expected.scalars);
            lane_by_lane(&computation, expected);
            for unit in Unit::supported().chain([Unit::Absent]) {
                (found.all_lanes, found.scalars) = (expected.all_lanes, old_scalars);
                found.rows[rows.clone()].copy_from_slice(&old_rows);
                Prepared::vector(&computation, unit).run(found);
                let name = (semantics.formula, unit, round);
                for lane in Bits(found.exec()) {
                    let values =
                        [&*found, &*expected].map(|wave| wave.lane_pair(computation.dst, lane));
                    if are_nans(&computation, values) {
                        found.set_lane(
                            computation.dst,
                            computation.op.result.dwords(),
                            lane,
                            values[1],
                        );
                    }
                }
                assert_eq!(
                    found.rows[rows.clone()],
                    expected.rows[rows.clone()],
                    "{name:?}"
                );
                assert!(found.scalars == expected.scalars, "{name:?}");
            }
        }
    }
}

#[test]
fn truncation_agrees_with_a_cast() {
    use super::number::Integer;
    let mut random = Rng::with_seed(2);
    for round in 0..20_000 {
        let value = match round % 2 {
            0 => f64::from(f32::from_bits(dword(&mut random, 6))),
            _ => {
                random.i64(-3..3) as f64 / 2.0
                    + f64::from(random.i32(-1..2)) * f64::from(random.u8(..34)).exp2()
            }
        };
        assert_eq!(
            (
                u16::truncate(value),
                i16::truncate(value),
                u32::truncate(value),
                i32::truncate(value)
            ),
            (value as u16, value as i16, value as u32, value as i32),
            "{value}"
        );
    }
}
