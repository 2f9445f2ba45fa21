//! llvm-mc's reading of instruction words, parsed.

use std::fmt::Write;

use omprtl_amdgcn::isa::{Aperture, Generation, Operand, register};

use crate::Machine;
use crate::tools::{bytes_of, llvm_mc, run};

/// Follows each instruction. Unless taken as a literal it reads as `s_nop`, showing the length.
pub const LITERAL: u32 = 0xbf80_0abc;
const LITERAL_AS_INSTRUCTION: &str = "s_nop 0xabc";
const SEPARATOR: u32 = 0xbf80_0def;
const SEPARATOR_AS_INSTRUCTION: &str = "s_nop 0xdef";

pub struct Listing {
    pub text: String,
    pub mnemonic: String,
    pub length: usize,
    pub arguments: Vec<Argument>,
    modifiers: Vec<String>,
    /// Of VOPD.
    pub second_half: Option<Box<Listing>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Argument {
    pub value: Value,
    pub neg: bool,
    pub abs: bool,
    pub sext: bool,
    /// Written `v1.h`.
    pub high: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    /// With its number of dwords, if it is a register.
    Operand(Operand, Option<u32>),
    Integer(i64),
    Float(f64),
    /// Such as `hwreg(...)`.
    Other,
}

/// `None` for each instruction that llvm-mc finds invalid.
pub fn disassemble(machine: Machine, instructions: &[Vec<u32>]) -> Vec<Option<Listing>> {
    let mut input = String::new();
    for words in instructions {
        // Brackets make llvm-mc drop the rest of a group after an invalid instruction.
        for group in [&[words, &[LITERAL][..]].concat()[..], &[SEPARATOR]] {
            input.push('[');
            for byte in bytes_of(group) {
                write!(input, "{byte} ").unwrap();
            }
            input.push_str("]\n");
        }
    }
    let has_halves = machine.generation() >= Generation::Gfx11;
    let output = run(
        llvm_mc(machine)
            .arg("--disassemble")
            .args(has_halves.then_some("-mattr=+real-true16")),
        input.as_bytes(),
    );
    let text = String::from_utf8(output.stdout)
        .unwrap()
        .replace(".text", "");
    let groups: Vec<_> = text.split(SEPARATOR_AS_INSTRUCTION).collect();
    let listing = |(group, words): (&str, &Vec<u32>)| {
        let lines: Vec<_> = group.trim().lines().map(str::trim).collect();
        let dwords = match lines[..] {
            [_, LITERAL_AS_INSTRUCTION] => words.len(),
            [_] => words.len() + 1,
            _ => return None,
        };
        (!lines[0].contains("/*")).then(|| Listing::parse(lines[0], 4 * dwords))
    };
    let (finished, rest) = instructions.split_at(groups.len() - 1);
    let mut listings: Vec<_> = groups.into_iter().zip(finished).map(listing).collect();
    if !rest.is_empty() {
        // Some invalid words crash llvm-mc 22, and its last buffer of output is then lost.
        assert_eq!(output.status.code(), None, "llvm-mc stopped early");
        match rest.split_at((rest.len() / 2).min(128)) {
            ([], _) if finished.is_empty() => listings.push(None),
            (near, far) => listings.extend(
                [near, far]
                    .into_iter()
                    .filter(|part| !part.is_empty())
                    .flat_map(|part| disassemble(machine, part)),
            ),
        }
    }
    listings
}

impl Listing {
    fn parse(text: &str, length: usize) -> Self {
        // llvm-mc 22 closes the bars of `v_cndmask_b32_dpp`'s second source after the mask.
        let text = &["vcc_lo", "vcc"]
            .iter()
            .fold(text.to_owned(), |text, mask| {
                match text.starts_with("v_cndmask_b32_dpp") {
                    true => text.replace(&format!(", {mask}| "), &format!("|, {mask} ")),
                    false => text,
                }
            });
        let (first, second) = text.split_once(" :: ").unzip();
        let mut depth = 0;
        let ends_token = |character| {
            depth += i32::from("([".contains(character)) - i32::from(")]".contains(character));
            depth == 0 && ", ".contains(character)
        };
        let mut tokens = first
            .unwrap_or(text)
            .split(ends_token)
            .filter(|token| !token.is_empty());
        let mnemonic = ["_dpp", "_sdwa", "_e32", "_e64"]
            .iter()
            .fold(tokens.next().unwrap(), |name, suffix| {
                name.trim_end_matches(suffix)
            });
        let (mut arguments, mut modifiers) = (Vec::new(), Vec::new());
        for token in tokens {
            match argument(token) {
                Some(argument) => arguments.push(argument),
                None => modifiers.push(token.to_owned()),
            }
        }
        Self {
            text: text.to_owned(),
            mnemonic: mnemonic.to_owned(),
            length,
            arguments,
            modifiers,
            second_half: second.map(|text| Box::new(Self::parse(text, length))),
        }
    }

    /// Whether a modifier, such as `clamp` or `mul:2`, is there.
    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers.iter().any(|present| present == modifier)
    }

    /// What follows `name:`.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.modifiers
            .iter()
            .find_map(|text| text.strip_prefix(name)?.strip_prefix(':'))
    }

    /// The number after `name:`, or 0.
    pub fn number(&self, name: &str) -> i64 {
        self.value(name).map_or(0, |text| integer(text).unwrap())
    }

    /// An element of a list such as `op_sel:[0,1,0]`.
    pub fn flag(&self, name: &str, index: usize) -> Option<bool> {
        let list = self.value(name)?.trim_matches(['[', ']']);
        Some(list.split(',').nth(index) == Some("1"))
    }
}

fn integer(text: &str) -> Option<i64> {
    let (sign, digits) = text
        .strip_prefix('-')
        .map_or((1, text), |digits| (-1, digits));
    let magnitude = match digits.strip_prefix("0x") {
        Some(hexadecimal) => u64::from_str_radix(hexadecimal, 16).ok()? as i64,
        None => digits.parse().ok()?,
    };
    Some(sign * magnitude)
}

fn argument(mut text: &str) -> Option<Argument> {
    let is_negative_number = text.starts_with('-') && text.as_bytes()[1].is_ascii_digit();
    let mut unwrap = |prefix, suffix| {
        let inner = text
            .strip_prefix(prefix)
            .and_then(|rest: &str| rest.strip_suffix(suffix));
        inner.map(|inner| text = inner).is_some()
    };
    let neg = unwrap("neg(", ")") || (!is_negative_number && unwrap("-", ""));
    let (abs, sext) = (unwrap("|", "|"), unwrap("sext(", ")"));
    let high = !unwrap("", ".l") && unwrap("", ".h");
    Some(Argument {
        value: value(text)?,
        neg,
        abs,
        sext,
        high,
    })
}

fn value(text: &str) -> Option<Value> {
    let special = |operand| Some(Value::Operand(operand, None));
    let sgprs = |first: u8, dwords| Some(Value::Operand(Operand::Sgpr(first), Some(dwords)));
    let pair = [
        ("vcc", 106),
        ("exec", 126),
        ("flat_scratch", 102),
        ("xnack_mask", 104),
    ]
    .into_iter()
    .find_map(|(name, first)| Some((text.strip_prefix(name)?, first)));
    if let Some((suffix, first)) = pair {
        return sgprs(
            first + u8::from(suffix == "_hi"),
            if suffix.is_empty() { 2 } else { 1 },
        );
    }
    match text {
        "m0" => sgprs(register::M0, 1),
        "null" | "off" => special(Operand::None),
        "src_scc" => special(Operand::Scc),
        "src_vccz" => special(Operand::VccZero),
        "src_execz" => special(Operand::ExecZero),
        "src_shared_base" => special(Operand::Aperture(Aperture::SharedBase)),
        "src_shared_limit" => special(Operand::Aperture(Aperture::SharedLimit)),
        "src_private_base" => special(Operand::Aperture(Aperture::PrivateBase)),
        "src_private_limit" => special(Operand::Aperture(Aperture::PrivateLimit)),
        _ if text.ends_with(')') && !text.contains(':') => Some(Value::Other),
        _ => (registers(text).or_else(|| integer(text).map(Value::Integer)))
            .or_else(|| text.parse().ok().map(Value::Float)),
    }
}

fn registers(text: &str) -> Option<Value> {
    let (file, range) = text.split_at(text.find(|c: char| !c.is_alphabetic())?);
    let range = range.trim_matches(['[', ']']);
    let (first, last) = range.split_once(':').unwrap_or((range, range));
    let (first, last): (u16, u16) = (first.parse().ok()?, last.parse().ok()?);
    let operand = match file {
        "s" => Operand::Sgpr(first as u8),
        "ttmp" => Operand::Sgpr(108 + first as u8),
        "v" => Operand::Vgpr(first),
        "a" => Operand::Vgpr(register::AGPR0 + first),
        _ => return None,
    };
    Some(Value::Operand(operand, Some(u32::from(last - first) + 1)))
}
