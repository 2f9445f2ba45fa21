//! The decoder agrees with llvm-mc's disassembler.
//!
//! Every opcode of every encoding is tried with plain operands: both must know the same ones, by
//! the same names. Each that we accept is then tried with random operands and modifiers.

mod compare;
mod listing;

use omprtl_amdgcn::isa::{DecodeError, Instruction, decode};

use crate::encodings::{Encoding, encodings};
use crate::tools::{bytes_of, setting};
use crate::{Machine, assert_none};
use listing::{LITERAL, Listing, disassemble};

/// True16 forms that LLVM 19 cannot disassemble by default, and later releases emit.
const AFTER_LLVM_19: [&str; 2] = ["v_mov_b16", "v_swap_b16"];

fn decode_words(machine: Machine, words: &[u32]) -> Result<Instruction, DecodeError> {
    let code = bytes_of(&[words, &[LITERAL]].concat());
    decode(machine.target, machine.wave_size, &code)
}

fn disagreement(machine: Machine, words: &[u32], listing: &Listing) -> Option<String> {
    let ours = decode_words(machine, words);
    let outcome = match &ours {
        Ok(instruction) => compare::instruction(machine, instruction, listing),
        Err(DecodeError::Unsupported { mnemonic, .. }) => {
            let mut halves = std::iter::once(listing).chain(listing.second_half.as_deref());
            (halves.any(|half| half.mnemonic == *mnemonic).then_some(())).ok_or("refused".into())
        }
        Err(_) => Err("rejected".into()),
    };
    let problem = outcome.err()?;
    Some(format!(
        "{machine} {words:08x?} `{}`: {problem}\n    {ours:?}",
        listing.text
    ))
}

/// LLVM 19 leaves `op_sel` out of the listing of most 16-bit VOP3 instructions.
fn hides_op_sel(words: &[u32], listing: &Listing) -> bool {
    let is_vop3 = words[0] >> 27 == 0x1a;
    is_vop3
        && words[0] & 0x7800 != 0
        && listing.mnemonic.contains("16")
        && listing.value("op_sel").is_none()
}

/// Tries each opcode's plain forms. Returns those that both sides accept.
fn check_opcodes(
    machine: Machine,
    encoding: &Encoding,
    listings: &mut impl Iterator<Item = Option<Listing>>,
    failures: &mut Vec<String>,
) -> Vec<Vec<u32>> {
    let mut accepted = Vec::new();
    for opcode in 0..encoding.opcodes {
        let forms: Vec<_> = encoding.plain_forms(opcode).zip(&mut *listings).collect();
        let known = forms
            .iter()
            .find_map(|(words, listing)| Some((words, listing.as_ref()?)));
        if let Some((words, listing)) = known {
            failures.extend(disagreement(machine, words, listing));
            accepted.extend(decode_words(machine, words).ok().map(|_| words.clone()));
        } else if let Some(ours) = forms
            .iter()
            .find_map(|(w, _)| decode_words(machine, w).ok())
            && !AFTER_LLVM_19.contains(&ours.mnemonic)
        {
            failures.push(format!(
                "{machine}: llvm-mc lacks {:08x?}, {ours:?}",
                forms[0].0
            ));
        }
    }
    accepted
}

fn check(machine: Machine) {
    let mut rng = fastrand::Rng::with_seed(setting("AMDGCN_TEST_SEED", 0));
    let encodings = encodings(machine);
    let plain: Vec<_> = (encodings.iter())
        .flat_map(|encoding| (0..encoding.opcodes).flat_map(|opcode| encoding.plain_forms(opcode)))
        .collect();
    let mut listings = disassemble(machine, &plain).into_iter();
    let (mut failures, mut variants, mut opcodes) = (Vec::new(), Vec::new(), 0);
    for encoding in &encodings {
        for words in check_opcodes(machine, encoding, &mut listings, &mut failures) {
            opcodes += 1;
            let count = setting("AMDGCN_TEST_VARIANTS", 6);
            variants.extend((0..count).map(|_| encoding.vary(&words, &mut rng)));
        }
    }
    let mut compared = 0;
    for (words, listing) in variants.iter().zip(disassemble(machine, &variants)) {
        // Random fields make some invalid instructions, which either side may reject.
        if let (Some(listing), Ok(_)) = (listing, decode_words(machine, words))
            && !hides_op_sel(words, &listing)
        {
            compared += 1;
            failures.extend(disagreement(machine, words, &listing));
        }
    }
    println!(
        "{machine}: {opcodes} opcodes, {compared} of {} variants",
        variants.len()
    );
    assert_none(&failures);
    assert!(opcodes > 1000 && compared > variants.len() / 4);
}

#[test]
fn gfx9() {
    [
        Machine::GFX906,
        Machine::GFX908,
        Machine::GFX90A,
        Machine::GFX942,
    ]
    .into_iter()
    .for_each(check);
}

#[test]
fn gfx10() {
    [Machine::GFX1030, Machine::GFX1030_WAVE64]
        .into_iter()
        .for_each(check);
}

#[test]
fn gfx11() {
    [Machine::GFX1100, Machine::GFX1100_WAVE64]
        .into_iter()
        .for_each(check);
}
