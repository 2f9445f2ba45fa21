//! What the decoder promises for any bytes at all.

use omprtl_amdgcn::isa::{
    DecodeError, Operand, Operation, Target, Type, Vector, WaveSize, decode, register,
};

use crate::Machine;
use crate::tools::{bytes_of, setting};

fn fits(operand: Operand, dwords: u32) -> bool {
    match operand {
        Operand::Sgpr(first) => usize::from(first) + dwords as usize <= register::SCALAR_COUNT,
        Operand::Vgpr(first) => usize::from(first) + dwords as usize <= register::VECTOR_COUNT,
        _ => true,
    }
}

fn registers_exist(machine: Machine, operation: &Operation) -> bool {
    let dwords = |ty: Type| {
        if ty == Type::Mask {
            machine.lanes() as u32 / 32
        } else {
            ty.dwords()
        }
    };
    let vector_fits = |vector: &Vector| {
        fits(vector.dst.operand, dwords(vector.dst.ty))
            && fits(vector.mask_dst, dwords(Type::Mask))
            && vector
                .src
                .iter()
                .all(|source| fits(source.operand, dwords(source.ty)))
    };
    match operation {
        Operation::Matrix(matrix) => {
            let sizes = [
                matrix.factor_dwords(),
                matrix.factor_dwords(),
                matrix.sum_dwords(),
                matrix.sum_dwords(),
            ];
            let mut operands = matrix.src.into_iter().chain([matrix.dst]).zip(sizes);
            operands.all(|(operand, dwords)| fits(operand, dwords as u32))
        }
        Operation::Vector(vector) | Operation::Uniform(vector) => vector_fits(vector),
        Operation::Pair(pair) => pair.iter().all(vector_fits),
        Operation::ScalarLoad(load) => fits(load.dst, load.dwords.into()),
        Operation::Scalar(scalar) => [scalar.dst, scalar.src[0], scalar.src[1]]
            .into_iter()
            .zip(scalar.op.types())
            .all(|(operand, ty)| fits(operand, ty.dwords())),
        _ => true,
    }
}

#[test]
fn random_bytes_decode_or_fail_cleanly() {
    let mut rng = fastrand::Rng::with_seed(setting("AMDGCN_TEST_SEED", 0));
    let rounds = setting("AMDGCN_TEST_WORDS", 15_000);
    for machine in Machine::ALL {
        let decode = |code: &[u8]| decode(machine.target, machine.wave_size, code);
        let mut accepted = 0;
        for _ in 0..rounds {
            // The top bits choose the encoding, and most encodings start with a 1.
            let code = bytes_of(&[rng.u32(..) | rng.u32(..) << 30, rng.u32(..), rng.u32(..)]);
            let Ok(instruction) = decode(&code) else {
                continue;
            };
            accepted += 1;
            let length = usize::from(instruction.length);
            assert!(
                registers_exist(machine, &instruction.operation),
                "{instruction:?}"
            );
            assert_eq!(decode(&code[..length]), Ok(instruction));
            assert_eq!(
                decode(&code[..rng.usize(..length)]),
                Err(DecodeError::Truncated)
            );
        }
        assert!(accepted > rounds / 10, "{machine} accepted only {accepted}");
    }
}

#[test]
fn errors_name_the_instruction_or_hold_its_words() {
    let error =
        |words| decode(Target::named("gfx90a"), WaveSize::Wave64, &bytes_of(words)).unwrap_err();
    assert_eq!(
        error(&[0xd1c4_0000, 0x0402_0300]).to_string(),
        "unsupported instruction v_cubeid_f32: it is not modelled"
    );
    assert_eq!(
        error(&[0xf000_0100, 0]).to_string(),
        "unsupported instruction image_load: image instructions are not modelled"
    );
    assert_eq!(
        error(&[0xd37f_0000, 0x1234_5678]).to_string(),
        "unknown instruction 0xd37f0000 0x12345678"
    );
}
