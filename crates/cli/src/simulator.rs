//! Choosing simulated GPUs.

use std::env;
use std::ffi::{CStr, c_char};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use libloading::Library;
use omprtl_amdgpu::image::TargetId;
use omprtl_amdgpu::log;

use crate::install;
use crate::output::joined;

const SONAME: &str = "libhsa-runtime64.so.1";

#[derive(Args)]
pub struct SimOption {
    /// Simulate one GPU for each target ID in LIST, such as gfx90a or gfx90a:xnack+,gfx1100
    #[arg(long, value_name = "LIST", value_parser = parse_devices)]
    sim: Vec<Devices>,
}

/// An alias, so that clap reads a whole list from one value.
type Devices = Vec<TargetId>;

/// Target IDs between commas. A stray comma, as a script leaves it, does not matter.
pub fn parse_devices(list: &str) -> Result<Devices> {
    let mut devices = Vec::new();
    for id in list.split(',').filter(|id| !id.trim().is_empty()) {
        ensure!(
            id.matches("gfx").count() < 2,
            "separate the target IDs in '{id}' with commas"
        );
        devices.push(id.parse()?);
    }
    ensure!(!devices.is_empty(), "name a GPU, such as gfx90a");
    Ok(devices)
}

impl SimOption {
    /// The GPUs that the option names, if it is given.
    pub fn requested(&self) -> Option<Devices> {
        (!self.sim.is_empty()).then(|| self.sim.concat())
    }

    /// Makes HSA in this process the simulator, if the option is given, and its warnings visible.
    pub fn apply_to_this_process(&self) -> Result<()> {
        log::set_sink(Some(log::warn_on_stderr));
        match self.requested() {
            Some(devices) => Simulator::find()?.switch_on(&devices),
            None => Ok(()),
        }
    }
}

/// The installed simulator.
pub struct Simulator {
    pub directory: PathBuf,
    library: Library,
    /// What it can simulate, its default first.
    pub processors: Vec<TargetId>,
}

impl Simulator {
    pub fn find() -> Result<Self> {
        let directory = install::directory("sim")?;
        // SAFETY: this is our own simulator, which runs nothing when it is opened.
        let library =
            unsafe { Library::new(directory.join(SONAME)) }.context("cannot open the simulator")?;
        let processors = parse_devices(&ask(&library, "omprtl_sim_targets")?.unwrap_or_default())?;
        Ok(Self {
            directory,
            library,
            processors,
        })
    }

    /// A simulated device that runs an image for `target`.
    pub fn device_for(&self, target: &TargetId) -> Option<TargetId> {
        let family = match target.processor() {
            "gfx9-generic" => "gfx90".to_owned(),
            processor => processor.trim_end_matches("generic").replace('-', ""),
        };
        let mut device = self
            .processors
            .iter()
            .find(|device| match device.processor() {
                // These two are not in the gfx9-generic family.
                "gfx908" | "gfx90a" if target.is_generic() => false,
                processor => processor.starts_with(&family),
            })?
            .clone();
        (device.sramecc, device.xnack) = (target.sramecc, target.xnack);
        Some(device)
    }

    /// Makes this process, and what it starts, see `devices`. Call it before HSA starts threads.
    pub fn switch_on(&self, devices: &[TargetId]) -> Result<()> {
        for device in devices {
            ensure!(
                self.processors
                    .iter()
                    .any(|known| known.processor() == device.processor()),
                "the simulator has no {}; choose from {}",
                device.processor(),
                joined(&self.processors, ", ")
            );
        }
        // SAFETY: the process has no other thread yet.
        unsafe {
            env::set_var("OMPRTL_SIM_DEVICES", joined(devices, ","));
            env::set_var("OMPRTL_HSA_LIBRARY", self.directory.join(SONAME));
            env::set_var("OMPRTL_TIME_LABEL", "simulated");
        }
        // A program whose simulator does not start would go on without it, on the host.
        if let Some(problem) = ask(&self.library, "omprtl_sim_settings_problem")? {
            bail!("cannot simulate: {problem}");
        }
        Ok(())
    }
}

fn ask(simulator: &Library, function: &str) -> Result<Option<String>> {
    // SAFETY: these functions of our simulator take nothing, and return null or a lasting string.
    unsafe {
        let text = simulator.get::<unsafe extern "C" fn() -> *const c_char>(function)?();
        Ok((!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned()))
    }
}
