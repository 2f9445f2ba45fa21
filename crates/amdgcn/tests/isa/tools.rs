//! Running LLVM's programs, passing them bytes, and the settings that scale the tests.

use std::io::{Seek, Write};
use std::process::Command;

use crate::Machine;

/// A number from the environment.
pub fn optional_setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(
        text.trim()
            .parse()
            .unwrap_or_else(|_| panic!("{name} must be a number, not {text:?}")),
    )
}

pub fn setting(name: &str, default: u64) -> u64 {
    optional_setting(name).unwrap_or(default)
}

pub fn clang(least_release: u64) -> Command {
    Command::new(format!(
        "clang-{}",
        setting("AMDGCN_TEST_CLANG", 0).max(least_release)
    ))
}

pub fn llvm_mc(machine: Machine) -> Command {
    let mut command = Command::new("llvm-mc-22");
    // A crash is then quick.
    command.env("LLVM_DISABLE_SYMBOLIZATION", "1");
    command.args([
        "-triple=amdgcn-amd-amdhsa",
        &format!("-mcpu={}", machine.target),
        &format!("-mattr=+wavefrontsize{}", machine.lanes()),
    ]);
    command
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn output_of(command: &mut Command, input: &[u8]) -> Vec<u8> {
    let output = run(command, input);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success(),
        "{command:?}: {}\n{errors}",
        output.status
    );
    output.stdout
}

pub fn run(command: &mut Command, input: &[u8]) -> std::process::Output {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input).unwrap();
    file.rewind().unwrap();
    let output = command.stdin(file).output();
    output.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"))
}

pub fn words_of(bytes: &[u8]) -> Vec<u64> {
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|word| u64::from_le_bytes(*word))
        .collect()
}

pub fn bytes_of(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}
