//! Random C kernels give the same bits on the simulated GPU as on the host.

mod generator;
mod types;

use std::ops::Range;
use std::path::Path;
use std::process::Command;

use omprtl_amdgcn::Compilation;

use crate::device::{Image, Launch, TIERS};
use crate::tools::{clang, optional_setting, output_of, setting, words_of};
use crate::{Machine, assert_none};
use generator::{FIRST_TRACE, Kernel, ROWS};

const GROUPS: usize = 2;
/// More than a wave, and not a whole number of them.
const GROUP_SIZE: usize = 80;
const THREADS: usize = GROUPS * GROUP_SIZE;
const KERNELS_PER_COMPILATION: u64 = 8;
const FLAGS: [&str; 5] = [
    "-w",
    "-fwrapv",
    "-fno-strict-aliasing",
    "-ffp-contract=off",
    "-fno-math-errno",
];

fn source_of(kernels: &[Kernel]) -> String {
    let definitions: String = kernels.iter().map(|kernel| &*kernel.source).collect();
    let calls: String = kernels
        .iter()
        .map(|kernel| format!("{}(&in); ", kernel.name))
        .collect();
    format!(
        "#define GROUPS {GROUPS}\n#define GROUP_SIZE {GROUP_SIZE}\n#define ROWS {ROWS}\n{}{definitions}\
         #ifndef __AMDGCN__\n\
         int main(void) {{ Input in; fread(&in, sizeof in, 1, stdin); {calls}}}\n\
         #endif\n",
        include_str!("prelude.h")
    )
}

fn run_on_host(source: &str, input: &[u8]) -> Vec<u64> {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let program = directory.path().join("host");
    let mut clang = clang(19);
    output_of(
        clang
            .args(FLAGS)
            .args(["-xc", "-", "-lm", "-o"])
            .arg(&program),
        source.as_bytes(),
    );
    words_of(&output_of(&mut Command::new(program), input))
}

/// Later statements use the results of earlier ones, so the first trace that differs is the cause.
fn first_difference(kernel: &Kernel, device: &[u64], host: &[u64]) -> Option<String> {
    let start = FIRST_TRACE * THREADS;
    let index = (start..host.len())
        .chain(0..start)
        .find(|&index| device[index] != host[index])?;
    let (row, thread) = (index / THREADS, index % THREADS);
    let statement = row
        .checked_sub(FIRST_TRACE)
        .map_or("atomics", |trace| &kernel.traces[trace]);
    let (device, host) = (device[index], host[index]);
    Some(format!(
        "row {row}, thread {thread}: {device:#x}, not {host:#x}, from {statement}"
    ))
}

/// Every other kernel runs checked and in a seeded order, and must draw no report.
fn check_kernel(
    image: &Image,
    kernel: &Kernel,
    input: &[u8],
    expected: &[u64],
    tier: Compilation,
) -> Option<String> {
    let mut launch = Launch::new(GROUPS as u32, GROUP_SIZE as u16, tier);
    let is_checked = kernel.seed % 2 == 1;
    launch = launch.checked(is_checked);
    launch.options.schedule_seed = is_checked.then_some(kernel.seed);
    let mut rows = vec![0; ROWS * THREADS];
    match image.run(&kernel.name, launch, &mut [&mut words_of(input), &mut rows]) {
        Ok(_) => first_difference(kernel, &rows, expected),
        Err(fault) => Some(fault.to_string()),
    }
}

/// The kernels that went wrong, or the compiler's error.
fn check_batch(
    machine: Machine,
    optimisation: &str,
    seeds: Range<u64>,
) -> Result<Vec<String>, String> {
    let input = types::random_input(&mut fastrand::Rng::with_seed(seeds.start));
    let kernels: Vec<_> = seeds.map(generator::generate).collect();
    let source = source_of(&kernels);
    let expected = run_on_host(&source, &input);
    assert_eq!(expected.len(), kernels.len() * ROWS * THREADS);
    let image = Image::compile(machine, &source, &[&FLAGS[..], &[optimisation]].concat())?;
    let check = |(kernel, expected): (&Kernel, &[u64])| {
        let problem_in = |tier| Some((tier, check_kernel(&image, kernel, &input, expected, tier)?));
        let (tier, problem) = TIERS.into_iter().find_map(problem_in)?;
        let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{}.c", kernel.name));
        std::fs::write(&kept, source_of(std::slice::from_ref(kernel))).unwrap();
        std::fs::write(kept.with_extension("input"), &input).unwrap();
        let failure = format!(
            "{machine} {optimisation} {}, compiled {tier:?}: {problem}",
            kept.display()
        );
        println!("{failure}");
        Some(failure)
    };
    Ok(kernels
        .iter()
        .zip(expected.chunks(ROWS * THREADS))
        .filter_map(check)
        .collect())
}

/// Gives each machine and optimisation level kernels of its own.
fn check(optimisation: &str, first_seed: u64, count: u64) {
    let only = optional_setting("AMDGCN_TEST_ONLY");
    let mut failures = Vec::new();
    let configurations = (0..).zip(Machine::ALL);
    for (index, machine) in configurations.skip(setting("AMDGCN_TEST_SKIP", 0) as usize) {
        let first = setting("AMDGCN_TEST_SEED", 0) * 1_000_000 + index * 100_000 + first_seed;
        let batches = (first..first + count)
            .step_by(KERNELS_PER_COMPILATION as usize)
            .map(|start| start..(start + KERNELS_PER_COMPILATION).min(first + count))
            .filter(|seeds| only.is_none_or(|seed| seeds.contains(&seed)));
        let (mut ran, mut skipped) = (0, 0);
        for seeds in batches {
            match check_batch(machine, optimisation, seeds.clone()) {
                Ok(found) => {
                    ran += seeds.count();
                    failures.extend(found);
                }
                // Among thousands of random kernels, a few crash clang's back end.
                Err(error) => {
                    println!("{machine} {optimisation}: skipping {seeds:?}: {error}");
                    skipped += seeds.count();
                }
            }
        }
        println!("{machine} {optimisation}: ran {ran} kernels, skipped {skipped}");
        if 3 * skipped > ran {
            failures.push(format!(
                "{machine} {optimisation}: too few kernels compiled"
            ));
        }
    }
    assert_none(&failures);
}

fn kernels_per_machine() -> u64 {
    setting("AMDGCN_TEST_KERNELS", 4)
}

#[test]
fn optimised() {
    check("-O2", 0, kernels_per_machine() - kernels_per_machine() / 4);
}

#[test]
fn unoptimised() {
    check("-O0", 50_000, kernels_per_machine() / 4);
}
