//! `omprtl doctor`.

mod machine;
mod program;

use std::env;
use std::ffi::OsString;
use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use omprtl_amdgpu::{Device, Runtime};

use crate::environment;
use crate::output::{self, Palette, counted, printable};
use crate::program::CommandLine;
use crate::simulator::{self, FrontEnd, SimOption, Simulator};
use omprtl_amdgpu::gpu::machine::Machine;

/// Say why offload would not work on this machine, and what to do
#[derive(Args)]
#[command(
    after_help = "Exit status: 0 if nothing stands in the way, 1 if something does, 2 if omprtl failed."
)]
pub struct Options {
    #[command(flatten)]
    devices: SimOption,
    /// Also check that this program or library can run on the GPUs. It is not started
    program: Option<OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Level {
    Fine,
    /// Offload works, but perhaps not as the user expects.
    Note,
    Problem,
}

#[derive(Default)]
struct Findings(Vec<(Level, String)>);

impl Findings {
    fn add(&mut self, level: Level, text: impl Display) {
        self.0.push((level, text.to_string()));
    }

    fn problems(&self) -> usize {
        self.0
            .iter()
            .filter(|(level, _)| *level == Level::Problem)
            .count()
    }

    fn print(&self) -> Result<()> {
        let palette = Palette::for_stdout();
        output::print(|out| {
            for (level, text) in &self.0 {
                let (mut label, style) = match level {
                    Level::Fine => ("ok", palette.good),
                    Level::Note => ("note", palette.warning),
                    Level::Problem => ("problem", palette.bad),
                };
                for line in text.lines() {
                    writeln!(
                        out,
                        "{style}{:<9}{style:#}{}",
                        std::mem::take(&mut label),
                        printable(line)
                    )?;
                }
            }
            match self.problems() {
                0 => writeln!(out, "\nNothing stands in the way of offload."),
                count => writeln!(out, "\nFound {}.", counted(count, "problem")),
            }
        })
    }
}

impl Options {
    pub fn execute(&self) -> Result<ExitCode> {
        let locate = |name: &OsString| {
            crate::program::locate(name)
                .or(Some(name.into()))
                .filter(|path| path.exists())
        };
        let path = self
            .program
            .as_ref()
            .map(|name| {
                locate(name).with_context(|| format!("{}: no such program", name.display()))
            })
            .transpose()?;
        let (mut findings, machine) = (Findings::default(), Machine::this());
        let line = path.as_deref().map(CommandLine::of_file);
        let is_requested = self.devices.requested().is_some();
        let is_simulated = is_requested
            || !(machine.has_gpu() || environment::get("OMPRTL_HSA_LIBRARY").is_some());
        let foreign = line.as_ref().and_then(CommandLine::foreign_runtime);
        if is_simulated && foreign.is_some() {
            match simulator::find_rocr(foreign) {
                Ok(rocr) => findings.add(Level::Fine, format_args!("ROCr: {}", rocr.display())),
                Err(reason) => findings.add(Level::Problem, reason),
            }
        }
        self.devices.apply_to_this_process()?;
        if is_simulated && !is_requested {
            simulate_as_run_would(&machine, line.as_ref(), &mut findings)?;
        }
        let devices = match Runtime::get() {
            Ok(runtime) => {
                if !is_simulated && machine.has_gpu() {
                    machine::check(&machine, Level::Note, &mut findings);
                }
                findings.add(
                    Level::Fine,
                    format_args!("HSA library: {}", runtime.library_path().display()),
                );
                runtime.devices()
            }
            Err(reason) => {
                if !is_simulated {
                    machine::check(&machine, Level::Problem, &mut findings);
                }
                findings.add(Level::Problem, reason);
                &[]
            }
        };
        for device in devices {
            let product = device.info().product_name.unwrap_or_default();
            findings.add(
                Level::Fine,
                format_args!("GPU {}: {}, {product}", device.index(), device.target_id()),
            );
        }
        check_settings(devices, &mut findings);
        if let Some((path, line)) = path.zip(line.as_ref()) {
            program::Check {
                devices,
                is_simulated,
                line,
                findings: &mut findings,
            }
            .program(&path)
            .with_context(|| path.display().to_string())?;
        }
        findings.print()?;
        Ok(ExitCode::from(u8::from(findings.problems() > 0)))
    }
}

fn simulate_as_run_would(
    machine: &Machine,
    line: Option<&CommandLine>,
    findings: &mut Findings,
) -> Result<()> {
    if machine.pci_gpus().is_empty() {
        findings.add(
            Level::Fine,
            "this machine has no AMD GPU, so `omprtl run` simulates one",
        );
    } else {
        machine::check(machine, Level::Problem, findings);
        findings.add(Level::Note, "until then, `omprtl run` simulates a GPU");
    }
    let simulator = Simulator::find(FrontEnd::Hsa)?;
    let devices = simulator.devices_for(line).unwrap_or_else(|reason| {
        findings.add(Level::Problem, format_args!("{reason:#}"));
        None
    });
    simulator.switch_on(devices.as_deref().unwrap_or(&simulator.cards[..1]))
}

fn check_settings(devices: &[Device], findings: &mut Findings) {
    let setting = |name| env::var(name).ok().map(|value| value.trim().to_owned());
    if setting("OMP_TARGET_OFFLOAD").is_some_and(|policy| policy.eq_ignore_ascii_case("disabled")) {
        findings.add(
            Level::Problem,
            "OMP_TARGET_OFFLOAD=disabled keeps everything on the host\nUnset it.",
        );
    }
    if let Some(number) = setting("OMP_DEFAULT_DEVICE").filter(|number| !number.is_empty())
        && !devices.is_empty()
        && !number
            .parse()
            .is_ok_and(|number: usize| number < devices.len())
    {
        let last = devices.len() - 1;
        findings.add(
            Level::Problem,
            format_args!(
                "OMP_DEFAULT_DEVICE={number} names no GPU\nUnset it, or choose from 0 to {last}."
            ),
        );
    }
    for (name, effect) in [
        (
            "ROCR_VISIBLE_DEVICES",
            "hides every GPU that it does not list",
        ),
        (
            "HSA_OVERRIDE_GFX_VERSION",
            "makes the GPUs pose as another model",
        ),
    ] {
        if let Some(value) = setting(name) {
            findings.add(Level::Note, format_args!("{name}={value} {effect}"));
        }
    }
}
