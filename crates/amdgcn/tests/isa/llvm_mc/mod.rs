//! The decoder agrees with llvm-mc's disassembler.
//!
//! Every opcode of every encoding is tried with plain operands: both must know the same ones, by
//! the same names. Each that we accept is then tried with random operands and modifiers.

mod compare;
mod listing;

use omprtl_amdgcn::isa::{DecodeError, Generation, Instruction, Operand, decode, register};

use crate::encodings::{Encoding, encodings};
use crate::tools::{bytes_of, setting};
use crate::{Machine, assert_none};
use listing::{Argument, LITERAL, Listing, Value, disassemble};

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

/// LLVM leaves `op_sel` out of the listing of most 16-bit VOP3 instructions, unless it names halves.
fn hides_op_sel(words: &[u32], listing: &Listing) -> bool {
    let is_vop3 = words[0] >> 27 == 0x1a;
    is_vop3
        && !listing.text.contains(".l")
        && !listing.text.contains(".h")
        && words[0] & 0x7800 != 0
        && listing.mnemonic.contains("16")
        && listing.value("op_sel").is_none()
}

/// Whether llvm-mc 22 is known to misread the words. It finds AGPRs in the memory instructions of
/// targets that have no bit for them, and drops a bit of the DPP control of two instructions.
fn is_misread(machine: Machine, listing: &Listing) -> bool {
    let is_agpr = |argument: &Argument| {
        matches!(
            argument.value,
            Value::Operand(Operand::Vgpr(register::AGPR0..), _)
        )
    };
    let is_memory = !listing.mnemonic.starts_with("v_");
    (is_memory
        && !machine.target.set.has_unified_register_file()
        && listing.arguments.iter().any(is_agpr))
        || (["v_fma_mixlo_f16", "v_fma_mixhi_f16"].contains(&&*listing.mnemonic)
            && listing.text.contains("_dpp"))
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
    // Random fields make some invalid instructions, which either side may reject.
    let tried = variants.len();
    variants.retain(|words| decode_words(machine, words).is_ok());
    let mut compared = 0;
    for (words, listing) in variants.iter().zip(disassemble(machine, &variants)) {
        if let Some(listing) = listing
            && !is_misread(machine, &listing)
            && !hides_op_sel(words, &listing)
        {
            compared += 1;
            failures.extend(disagreement(machine, words, &listing));
        }
    }
    println!("{machine}: {opcodes} opcodes, {compared} of {tried} variants");
    assert_none(&failures);
    assert!(opcodes > 1000 && compared > tried / 4);
}

fn check_generation(generation: Generation) {
    let machines = Machine::ALL.into_iter();
    machines
        .filter(|machine| machine.generation() == generation)
        .for_each(check);
}

#[test]
fn gfx9() {
    check_generation(Generation::Gfx9);
}

#[test]
fn gfx10() {
    check_generation(Generation::Gfx10);
}

#[test]
fn gfx11() {
    check_generation(Generation::Gfx11);
}

#[test]
fn gfx12() {
    check_generation(Generation::Gfx12);
}
