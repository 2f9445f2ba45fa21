//! Whatever the decoder accepts, the executor runs, whatever its operands.

use omprtl_amdgcn::isa::{Generation, Operation, Scalar, ScalarOp, decode};
use omprtl_amdgcn::{Compilation, FaultKind};

use crate::device::{Image, Launch};
use crate::encodings::encodings;
use crate::tools::{bytes_of, setting};
use crate::{Machine, assert_none};

/// What is wrong with running `words`, if they start with an instruction that computes something.
fn run(machine: Machine, words: &[u32], check: bool) -> Option<Result<(), String>> {
    // In case it takes a literal.
    let mut code = [words, &[0x4049_0fdb]].concat();
    let instruction = decode(machine.target, machine.wave_size, &bytes_of(&code)).ok()?;
    match instruction.operation {
        Operation::Control(_)
        | Operation::Scalar(Scalar {
            op: ScalarOp::SetRegister(_) | ScalarOp::Message(..),
            ..
        }) => return None,
        _ => code.truncate(usize::from(instruction.length) / 4),
    }
    let s_endpgm = if machine.generation() >= Generation::Gfx11 {
        0xbfb0_0000
    } else {
        0xbf81_0000
    };
    code.push(s_endpgm);
    let mut launch = Launch::new(1, 20, Compilation::Always);
    launch = launch.checked(check);
    Some(
        match Image::raw(machine, &code)
            .run("raw", launch, &mut [])
            .map_err(|fault| fault.kind)
        {
            Err(kind @ (FaultKind::UnknownInstruction(_) | FaultKind::InvalidDispatch(..))) => Err(
                format!("{machine} {} {code:08x?}: {kind}", instruction.mnemonic),
            ),
            // Its registers hold no valid addresses, so a memory access may fault.
            _ => Ok(()),
        },
    )
}

#[test]
fn runs_or_faults_cleanly() {
    let mut rng = fastrand::Rng::with_seed(setting("AMDGCN_TEST_SEED", 0));
    let variants = setting("AMDGCN_TEST_VARIANTS", 1);
    let mut failures = Vec::new();
    for machine in Machine::ALL {
        let mut opcodes = 0;
        for encoding in encodings(machine) {
            for opcode in 0..encoding.opcodes {
                let mut forms = encoding.plain_forms(opcode);
                let Some((words, outcome)) = forms
                    .find_map(|words| run(machine, &words, false).map(|outcome| (words, outcome)))
                else {
                    continue;
                };
                opcodes += 1;
                let varied = (0..variants)
                    .filter_map(|_| run(machine, &encoding.vary(&words, &mut rng), rng.bool()));
                failures.extend(varied.chain([outcome]).filter_map(Result::err));
            }
        }
        assert!(opcodes > 1000, "{machine} ran only {opcodes} opcodes");
    }
    assert_none(&failures);
}
