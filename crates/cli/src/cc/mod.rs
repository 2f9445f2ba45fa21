//! `omprtl cc`: runs clang or flang with all that OpenMP offload to AMD GPUs needs.

mod arguments;
mod cache;
mod compiler;
mod device_libraries;
mod device_runtime;
mod flags;
mod flang;
mod targets;

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::Args;

use self::arguments::Arguments;
use self::flags::Flags;
use crate::output;

/// Run clang or flang with all that OpenMP offload to AMD GPUs needs
///
/// It adds -fopenmp, ROCm's device libraries, omprtl's device runtime and omprtl's libomptarget.
/// Without --offload-arch it builds for this machine's GPUs, or else for the simulator's default.
#[derive(Args)]
#[command(after_help = "\
Examples:
  omprtl cc clang-19 -O2 solver.c -o solver
  omprtl cc flang-22 -O2 --offload-arch=gfx942 solver.f90 -o solver
  make CC='omprtl cc clang-21'")]
pub struct Options {
    /// Print the flags that would be added, instead of running the compiler
    ///
    /// They belong after your own. With -c among the arguments, those for linking are left out.
    #[arg(long)]
    print_flags: bool,

    /// Run flang's front end for the GPU. Flang itself calls this, through a script
    #[arg(long, hide = true)]
    flang_front_end: bool,

    /// Clang 16 to 22 or flang 22, and its arguments
    #[arg(
        value_name = "COMPILER ARGUMENTS",
        required = true,
        trailing_var_arg = true
    )]
    command: Vec<OsString>,
}

impl Options {
    pub fn execute(self) -> Result<ExitCode> {
        let (name, given) = self.command.split_first().context("name a compiler")?;
        let program = compiler::locate(name)?;
        if self.flang_front_end {
            return flang::run_front_end(&program, given);
        }
        let arguments = Arguments::read(given)?;
        let flags = if self.print_flags || arguments.needs_flags() {
            flags::for_command(&program, &arguments)?
        } else {
            Flags::default()
        };
        if self.print_flags {
            let all = flags.before.iter().chain(&flags.after);
            let line = shlex::bytes::try_join(all.map(|flag| flag.as_bytes()))?;
            output::print(|out| out.write_all(&line).and_then(|()| writeln!(out)))?;
            return Ok(ExitCode::SUCCESS);
        }
        let error = Command::new(&program)
            .args(flags.before)
            .args(arguments.to_pass)
            .args(flags.after)
            .exec();
        Err(error).with_context(|| format!("cannot run {}", program.display()))
    }
}
