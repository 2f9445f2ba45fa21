//! `omprtl run`.

use std::env;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use omprtl_amdgpu::code_object::TargetId;

use crate::output::{complain, joined};
use crate::simulator::{SimOption, Simulator};
use crate::system::System;
use crate::{install, program};

/// Run an unmodified program on omprtl's libraries
///
/// Without --sim, on a machine with no AMD GPU, a GPU that the program was built for is simulated.
#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct Options {
    #[command(flatten)]
    devices: SimOption,
    /// Which offload runtime the program gets
    #[arg(long, value_enum, ignore_case = true, default_value_t = Runtime::Omprtl)]
    runtime: Runtime,
    /// Report memory errors in kernels (needs the simulator)
    #[arg(long)]
    check: bool,
    /// Print a summary of kernels and copies at exit
    #[arg(long)]
    summary: bool,
    /// Write a timeline to FILE, for Perfetto or chrome://tracing
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

const AFTER_HELP: &str = "\
The program replaces this process, so its exit status and signals are its own. Otherwise the
status is 125 if omprtl failed, 126 if the program could not be started and 127 if it was not found.";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Runtime {
    /// omprtl's libomptarget, for programs from clang 16 to 22 and flang
    Omprtl,
    /// omprtl's plugin under the program's own libomptarget, 16 to 18
    Plugin,
    /// LLVM's own libomptarget and plugin
    Llvm,
}

impl Options {
    pub fn execute(&self) -> Result<ExitCode> {
        let name = &self.command[0];
        let Some(program) = program::locate(name).filter(|path| path.exists()) else {
            let hint = if Path::new(name).is_file() {
                format!("; did you mean ./{}?", name.display())
            } else {
                String::new()
            };
            complain(format_args!("{}: no such program{hint}", name.display()));
            return Ok(ExitCode::from(127));
        };
        let mut command = Command::new(name);
        command.args(&self.command[1..]);
        let mut directories = Vec::from_iter(self.choose_runtime(&program, &mut command)?);

        if !self.devices.sim.is_empty() || !System::this().has_amd_gpu() {
            let simulator = Simulator::find()?;
            let devices = self.devices_to_simulate(&program, &simulator)?;
            command.envs(simulator.environment(&devices)?);
            let reason = if self.devices.sim.is_empty() {
                "this machine has no AMD GPU; "
            } else {
                ""
            };
            complain(format_args!(
                "{reason}simulating {}",
                joined(&devices, ", ")
            ));
            directories.push(simulator.directory);
        } else {
            ensure!(
                !self.check,
                "--check needs the simulator; add an option such as --sim gfx90a"
            );
        }
        prepend(&mut command, "LD_LIBRARY_PATH", &directories, b":;")?;

        if self.check {
            command
                .env("OMPRTL_SIM_CHECK", "1")
                .env("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", "0");
        }
        if self.summary {
            command.env("OMPRTL_SUMMARY", "1");
        }
        if let Some(trace) = &self.trace {
            // The program may change its directory before it writes the file.
            let trace = path::absolute(trace).context("--trace needs a file name")?;
            ensure!(
                !trace.is_dir() && trace.parent().is_some_and(Path::is_dir),
                "cannot write the trace to {}; name a file in a directory that exists",
                trace.display()
            );
            command.env("LIBOMPTARGET_PROFILE", trace);
        }
        let error = command.exec();
        complain(format_args!("cannot run {}: {error}", name.display()));
        Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound {
            127
        } else {
            126
        }))
    }

    /// The directory that switches the chosen runtime on.
    fn choose_runtime(&self, program: &Path, command: &mut Command) -> Result<Option<PathBuf>> {
        match self.runtime {
            Runtime::Omprtl => {
                let directory = install::directory("runtime")?;
                if let Some(linked) =
                    program::linked_runtime(program).filter(|linked| linked.has_rpath)
                {
                    prepend(
                        command,
                        "LD_PRELOAD",
                        &[directory.join(linked.soname)],
                        b": ",
                    )?;
                }
                Ok(Some(directory))
            }
            Runtime::Plugin => {
                for dependency in program::dependencies(program) {
                    let release = dependency
                        .name
                        .strip_prefix("libomptarget.so.")
                        .and_then(|version| version.split('.').next());
                    if let Some(release @ 19..) =
                        release.and_then(|release| release.parse::<u32>().ok())
                    {
                        bail!(
                            "the program uses libomptarget {release}, which loads no plugins; leave out --runtime plugin"
                        );
                    }
                }
                install::directory("plugin").map(Some)
            }
            Runtime::Llvm => {
                ensure!(
                    !self.summary,
                    "--summary needs omprtl's runtime or plugin; leave out --runtime llvm"
                );
                Ok(None)
            }
        }
    }

    fn devices_to_simulate(&self, program: &Path, simulator: &Simulator) -> Result<Vec<TargetId>> {
        if !self.devices.sim.is_empty() {
            return Ok(self.devices.sim.clone());
        }
        if let Some(list) = env::var("OMPRTL_SIM_DEVICES")
            .ok()
            .filter(|list| !list.trim().is_empty())
        {
            return list
                .split(',')
                .map(str::parse)
                .collect::<Result<_, _>>()
                .context("OMPRTL_SIM_DEVICES");
        }
        // The images may be in a program that this one starts, as mpirun and gdb do, or in a library.
        let libraries = std::iter::once(program)
            .flat_map(program::dependencies)
            .filter_map(|library| library.path);
        let files = std::iter::once(program.to_owned())
            .chain(self.command[1..].iter().map(PathBuf::from))
            .chain(libraries);
        let Some(targets) = files
            .filter_map(|file| program::targets(&file).ok())
            .find(|targets| !targets.is_empty())
        else {
            return Ok(simulator.processors[..1].to_vec());
        };
        let device = targets.iter().find_map(|target| simulator.device_for(target)).with_context(|| {
            format!(
                "this machine has no AMD GPU, and the program is for {}, which the simulator lacks; rebuild with --offload-arch= one of {}",
                joined(&targets, ", "),
                joined(&simulator.processors, ", ")
            )
        })?;
        Ok(vec![device])
    }
}

/// Puts `paths` in front of a list that the loader splits at any of `separators`.
fn prepend(
    command: &mut Command,
    variable: &str,
    paths: &[PathBuf],
    separators: &[u8],
) -> Result<()> {
    for path in paths {
        if let Some(&byte) = path
            .as_os_str()
            .as_encoded_bytes()
            .iter()
            .find(|byte| separators.contains(byte))
        {
            bail!(
                "{variable} cannot hold {}; install omprtl under a path without '{}'",
                path.display(),
                char::from(byte)
            );
        }
    }
    // An empty entry would make the loader search the current directory.
    let inherited = env::var_os(variable).filter(|value| !value.is_empty());
    let entries: Vec<OsString> = paths.iter().map(OsString::from).chain(inherited).collect();
    if !entries.is_empty() {
        command.env(variable, entries.join(":".as_ref()));
    }
    Ok(())
}
