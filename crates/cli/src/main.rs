use std::process::ExitCode;

use clap::{Parser, Subcommand};
use omprtl_cli::{cc, complain, devices, doctor, inspect, run};

/// Inspect, run and diagnose programs that offload to AMD GPUs, with or without a GPU.
#[derive(Parser)]
#[command(name = "omprtl", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  omprtl cc clang-19 -O2 main.c         build an OpenMP program for an AMD GPU
  omprtl run --sim gfx90a -- ./a.out    run a program on a simulated GPU
  omprtl inspect ./a.out                list its kernels with registers and occupancy
  omprtl doctor ./a.out                 find out why it does not offload";

#[derive(Subcommand)]
enum Command {
    Cc(cc::Options),
    Run(run::Options),
    Inspect(inspect::Options),
    Devices(devices::Options),
    Doctor(doctor::Options),
}

fn main() -> ExitCode {
    let (result, failure) = match Cli::parse().command {
        Command::Cc(options) => (options.execute(), 1),
        Command::Inspect(options) => (options.execute(), 2),
        Command::Devices(options) => (options.execute(), 1),
        Command::Doctor(options) => (options.execute(), 2),
        Command::Run(options) => (options.execute(), 125),
    };
    result.unwrap_or_else(|error| {
        complain(format_args!("{error:#}"));
        ExitCode::from(failure)
    })
}
