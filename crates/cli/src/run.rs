//! `omprtl run`.

use std::env;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use omprtl_amdgpu::image::TargetId;

use crate::output::{complain, joined};
use crate::program::Dependency;
use crate::simulator::{SimOption, Simulator, parse_devices};
use crate::{install, program};
use omprtl_amdgpu::gpu::machine::Machine;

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
        if !program::locate(name).is_some_and(|path| path.exists()) {
            let hint = if Path::new(name).is_file() {
                format!("; did you mean ./{}?", name.display())
            } else {
                String::new()
            };
            complain(format_args!("{}: no such program{hint}", name.display()));
            return Ok(ExitCode::from(127));
        }
        self.choose_runtime()?;
        if self.devices.requested().is_some() || !Machine::this().has_gpu() {
            self.simulate()?;
        } else {
            ensure!(
                !self.check,
                "--check needs the simulator; add an option such as --sim gfx90a"
            );
        }

        let mut command = Command::new(name);
        command.args(&self.command[1..]);
        if self.check {
            command
                .env("OMPRTL_SIM_CHECK", "1")
                .env("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", "0");
            // A run on the host would pass with nothing checked.
            if env::var_os("OMP_TARGET_OFFLOAD").is_none_or(|policy| policy.is_empty()) {
                command.env("OMP_TARGET_OFFLOAD", "mandatory");
            }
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

    /// The libraries of each program on the command line, as the loader would now find them.
    fn dependencies(&self) -> impl Iterator<Item = Dependency> {
        program::files_in(&self.command)
            .filter(|file| program::is_executable_elf(file))
            .flat_map(|file| program::dependencies(&file))
    }

    fn libomptarget(&self) -> Option<Dependency> {
        self.dependencies().find(Dependency::is_libomptarget)
    }

    fn choose_runtime(&self) -> Result<()> {
        match self.runtime {
            Runtime::Omprtl => {
                let directory = install::directory("runtime")?;
                prepend(LIBRARY_PATH, &directory)?;
                if let Some(Dependency { name, path }) = self.libomptarget() {
                    let ours = directory.join(&name);
                    ensure!(
                        ours.exists(),
                        "the program uses {name}, for which omprtl has no replacement; add --runtime llvm"
                    );
                    // The loader searches a DT_RPATH first.
                    if path.is_some_and(|path| path != ours) {
                        prepend(PRELOAD, &ours)?;
                    }
                }
            }
            Runtime::Plugin => {
                let directory = install::directory("plugin")?;
                prepend(LIBRARY_PATH, &directory)?;
                let Some(Dependency { name, path }) = self.libomptarget() else {
                    return Ok(());
                };
                let release = name
                    .strip_prefix("libomptarget.so.")
                    .and_then(|version| version.split('.').next()?.parse::<u32>().ok());
                if let Some(release @ 19..) = release {
                    bail!(
                        "the program uses libomptarget {release}, which loads no plugins; leave out --runtime plugin"
                    );
                }
                // Such a libomptarget, like conda-forge's, would take the plugin beside it.
                if path.is_some_and(|path| program::has_rpath(&path)) {
                    prepend(PRELOAD, &directory.join("libomptarget.rtl.amdgpu.so"))?;
                }
            }
            Runtime::Llvm => ensure!(
                !self.summary,
                "--summary needs omprtl's runtime or plugin; leave out --runtime llvm"
            ),
        }
        Ok(())
    }

    fn simulate(&self) -> Result<()> {
        const NO_GPU: &str = "this machine has no AMD GPU; ";
        let simulator = Simulator::find()?;
        let (reason, devices, hint) = if let Some(devices) = self.devices.requested() {
            ("", devices, "")
        } else if let Some(devices) = self.devices_to_simulate(&simulator)? {
            (NO_GPU, devices, "")
        } else {
            (
                NO_GPU,
                simulator.processors[..1].to_vec(),
                " (the default; --sim chooses another)",
            )
        };
        simulator.switch_on(&devices)?;
        prepend(LIBRARY_PATH, &simulator.directory)?;
        complain(format_args!(
            "{reason}simulating {}{hint}",
            joined(&devices, ", ")
        ));
        Ok(())
    }

    /// What the environment asks for, or else what the program was built for.
    fn devices_to_simulate(&self, simulator: &Simulator) -> Result<Option<Vec<TargetId>>> {
        if let Some(list) = env::var("OMPRTL_SIM_DEVICES")
            .ok()
            .filter(|list| !list.trim().is_empty())
        {
            return parse_devices(&list).map(Some).context("OMPRTL_SIM_DEVICES");
        }
        let Some(targets) = program::files_in(&self.command)
            .chain(self.dependencies().filter_map(|library| library.path))
            .filter_map(|file| program::targets(&file).ok())
            .find(|targets| !targets.is_empty())
        else {
            return Ok(None);
        };
        let device = targets.iter().find_map(|target| simulator.device_for(target)).with_context(|| {
            format!(
                "this machine has no AMD GPU, and the program is for {}, which the simulator lacks; rebuild with --offload-arch= one of {}",
                joined(&targets, ", "),
                joined(&simulator.processors, ", ")
            )
        })?;
        Ok(Some(vec![device]))
    }
}

/// A variable that holds a list of paths, and the characters at which the loader splits it.
type PathList = (&'static str, &'static [u8]);
const LIBRARY_PATH: PathList = ("LD_LIBRARY_PATH", b":;");
const PRELOAD: PathList = ("LD_PRELOAD", b": ");

/// Puts `path` first in a list of this process, so that `ldd` sees what the program will.
fn prepend((variable, separators): PathList, path: &Path) -> Result<()> {
    let bytes = path.as_os_str().as_encoded_bytes();
    if let Some(&byte) = bytes.iter().find(|byte| separators.contains(byte)) {
        bail!(
            "{variable} cannot hold {}; install omprtl under a path without '{}'",
            path.display(),
            char::from(byte)
        );
    }
    // An empty entry would make the loader search the current directory.
    let inherited = env::var_os(variable).filter(|value| !value.is_empty());
    let entries: Vec<OsString> = std::iter::once(path.into()).chain(inherited).collect();
    // SAFETY: `run` starts no thread.
    unsafe { env::set_var(variable, entries.join(":".as_ref())) };
    Ok(())
}
