//! `omprtl run`.

mod check;
mod libraries;
mod witness;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use clap::Args;
use omprtl_amdgpu::gpu::machine::Machine;
use omprtl_amdgpu::image::{Feature, TargetId};

use crate::output::{complain, joined, writable_path};
use crate::program::{self, CommandLine, ForeignRuntime};
use crate::simulator::{FrontEnd, SimOption, Simulator};
use crate::{environment, profile};
use libraries::Runtime;
use witness::Witness;

/// Run an unmodified program on omprtl's libraries
///
/// Without --sim, on a machine with no AMD GPU, a GPU that the program was built for is simulated.
#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct Options {
    #[command(flatten)]
    devices: SimOption,
    /// Simulate only the kernel driver, under AMD's own ROCr [default for HIP and GCC programs]
    #[arg(long)]
    rocm: bool,
    /// Let the CPU reach the simulated GPUs' memory, as GPU-aware MPI needs
    #[arg(long)]
    large_bar: bool,
    /// Which offload runtime the program gets [default: omprtl]
    #[arg(long, value_enum, ignore_case = true)]
    runtime: Option<Runtime>,
    /// Report bad addresses, races and stale data, and fail if no kernel runs (needs the simulator)
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    check_options: check::Options,
    /// Fail if no kernel runs in the program or its children (needs the simulator)
    #[arg(long)]
    require_kernel: bool,
    /// With --check, succeed even if no kernel runs
    #[arg(long, requires = "check", conflicts_with = "require_kernel")]
    allow_no_kernel: bool,
    #[command(flatten)]
    profile: profile::Options,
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
The exit status and signals are the program's own, but the status is 1 if it succeeds without a
kernel that was required, 125 if omprtl failed, 126 if the program could not be started and 127 if
it was not found.";

impl Options {
    pub fn execute(&self) -> Result<ExitCode> {
        let name = &self.command[0];
        let Some(path) = program::locate(name).filter(|path| path.exists()) else {
            let hint = if Path::new(name).is_file() {
                format!("; did you mean ./{}?", name.display())
            } else {
                String::new()
            };
            complain(format_args!("{}: no such program{hint}", name.display()));
            return Ok(ExitCode::from(127));
        };
        if let Some(reason) = program::why_not_runnable(&path) {
            complain(format_args!("cannot run {}: {reason}", name.display()));
            return Ok(ExitCode::from(126));
        }

        let line = CommandLine::examine(&self.command);
        let foreign = line.foreign_runtime();
        let simulates = self.devices.requested().is_some() || !Machine::this().has_gpu();
        // First, since it may start this command anew.
        let simulator = match (simulates, self.rocm || foreign.is_some()) {
            (false, _) => None,
            (true, false) => Some(Simulator::find(FrontEnd::Hsa)?),
            (true, true) => Some(Simulator::under_rocr(foreign)?),
        };
        let runtime = self.choose_runtime(foreign)?;
        runtime.provide(&line)?;
        self.pass_options(simulator.as_ref())?;
        let (profile, sarif) = (self.profile.start()?, self.check_options.start()?);
        if let Some(simulator) = &simulator {
            self.simulate(simulator, &line, foreign)?;
        }

        if environment::get(environment::PRELOAD.0).is_some() {
            // AddressSanitizer refuses to start behind a preloaded library, though ours do it no harm.
            let mut options = OsString::from("verify_asan_link_order=0:");
            options.extend(environment::get("ASAN_OPTIONS"));
            environment::set("ASAN_OPTIONS", options);
        }
        let mut command = Command::new(name);
        command.args(&self.command[1..]);
        let needs_kernel = self.require_kernel || (self.check && !self.allow_no_kernel);
        let error = if simulates
            && (needs_kernel || self.summary || profile.is_some() || sarif.is_some())
        {
            let witness = Witness::new()?;
            match witness.run(command) {
                Ok(status) => {
                    if let Some(sarif) = sarif {
                        sarif.finish()?;
                    }
                    if let Some(profile) = profile {
                        profile.finish(&self.command)?;
                    }
                    if status.success() && !witness.saw_a_kernel() {
                        complain(format_args!("no kernel ran: {}", line.why_no_kernel()));
                        return Ok(ExitCode::from(u8::from(needs_kernel)));
                    }
                    return Ok(witness::pass_on(status));
                }
                Err(error) => error,
            }
        } else {
            if self.summary && line.is_plain_program() {
                complain(format_args!("expect no kernel: {}", line.why_no_kernel()));
            }
            command.exec()
        };
        complain(format_args!("cannot run {}: {error}", name.display()));
        Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound {
            127
        } else {
            126
        }))
    }

    fn choose_runtime(&self, foreign: Option<ForeignRuntime>) -> Result<Runtime> {
        let runtime = match (self.runtime, foreign) {
            (None, Some(ForeignRuntime::AmdOpenMp)) => {
                complain(
                    "the program is from AMD's compiler, so it runs on AMD's libomptarget and not on omprtl's",
                );
                Runtime::Llvm
            }
            (chosen, _) => chosen.unwrap_or(Runtime::Omprtl),
        };
        ensure!(
            !(self.summary && self.runtime == Some(Runtime::Llvm)),
            "--summary needs omprtl's runtime or plugin; leave out --runtime llvm"
        );
        if let Some(foreign) = foreign.filter(|_| self.summary || self.trace.is_some()) {
            complain(format_args!(
                "--summary and --trace show only what goes through omprtl's runtime, and not the work of {foreign}"
            ));
        }
        Ok(runtime)
    }

    fn pass_options(&self, simulator: Option<&Simulator>) -> Result<()> {
        for (is_given, option) in [
            (self.large_bar, "--large-bar"),
            (self.check, "--check"),
            (self.require_kernel, "--require-kernel"),
            (self.profile.is_wanted(), "--profile"),
        ] {
            ensure!(
                !is_given || simulator.is_some(),
                "{option} needs the simulator; add an option such as --sim gfx90a"
            );
        }
        if self.check {
            environment::set("OMPRTL_SIM_CHECK", "1");
            // Each allocator that pools memory would hide where allocations end.
            environment::set("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", "0");
            if simulator.is_some_and(|simulator| simulator.front_end == FrontEnd::Driver) {
                environment::set("HSA_DISABLE_FRAGMENT_ALLOCATOR", "1");
            }
        }
        // A region that fell back to the host would pass with nothing checked.
        if (self.check || self.require_kernel) && environment::get("OMP_TARGET_OFFLOAD").is_none() {
            environment::set("OMP_TARGET_OFFLOAD", "mandatory");
        }
        if self.large_bar {
            environment::set("OMPRTL_SIM_BAR", "large");
        }
        if self.summary {
            environment::set("OMPRTL_SUMMARY", "1");
        }
        if let Some(trace) = &self.trace {
            environment::set("LIBOMPTARGET_PROFILE", writable_path(trace, "trace")?);
        }
        Ok(())
    }

    fn simulate(
        &self,
        simulator: &Simulator,
        line: &CommandLine,
        foreign: Option<ForeignRuntime>,
    ) -> Result<()> {
        let no_gpu = || format!("{}; ", crate::simulator::why_no_gpu(&Machine::this()));
        let (reason, devices, hint) = if let Some(devices) = self.devices.requested() {
            (String::new(), devices, "")
        } else if let Some(devices) = simulator.devices_for(Some(line))? {
            (no_gpu(), devices, "")
        } else {
            (
                no_gpu(),
                simulator.cards[..1].to_vec(),
                " (the default; --sim chooses another)",
            )
        };
        simulator.switch_on(&devices)?;
        simulator.put_in_programs()?;
        if simulator.front_end == FrontEnd::Driver {
            simulator.check_rocr_knows(&devices)?;
            let has_xnack = devices
                .iter()
                .any(|device| device.target.xnack == Feature::On)
                || environment::get("HSA_XNACK").is_some();
            // Memory that was locked through SVM stays accessible, which would hide a missing map.
            if self.check && !has_xnack && environment::get("OMPRTL_SIM_SVM").is_none() {
                environment::set("OMPRTL_SIM_SVM", "0");
            }
        }
        // libgomp would stop on an assertion, or leave everything to the host.
        if let (Some(ForeignRuntime::Gcc), Some(targets)) =
            (foreign, foreign.and_then(|_| line.targets()))
        {
            let is_simulated = |target: &TargetId| {
                devices
                    .iter()
                    .any(|device| device.target.processor() == target.processor())
            };
            ensure!(
                targets.iter().any(is_simulated),
                "the program is for {}, and not for {}; change --sim, or rebuild with {}{}",
                joined(&targets, ", "),
                joined(&devices, ", "),
                ForeignRuntime::target_option(foreign),
                devices[0].target.processor()
            );
        }
        let under = match (simulator.front_end, foreign) {
            (FrontEnd::Hsa, _) => String::new(),
            (FrontEnd::Driver, None) => " under AMD's ROCr".to_owned(),
            (FrontEnd::Driver, Some(foreign)) => {
                format!(" under AMD's ROCr, which {foreign} needs")
            }
        };
        complain(format_args!(
            "{reason}simulating {}{under}{hint}",
            joined(&devices, ", ")
        ));
        Ok(())
    }
}
