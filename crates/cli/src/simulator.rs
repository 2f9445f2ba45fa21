//! Choosing simulated GPUs.

use std::ffi::{CStr, OsString, c_char};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use libloading::Library;
use omprtl_amdgpu::code_object::TargetId;
use omprtl_amdgpu::log;

use crate::install;
use crate::output::joined;

#[derive(Args)]
pub struct SimOption {
    /// Simulate one GPU for each target ID in LIST, such as gfx90a or gfx90a:xnack+,gfx1100
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub sim: Vec<TargetId>,
}

impl SimOption {
    /// Makes HSA in this process the simulator, if the option is given, and its warnings visible.
    /// Call it before HSA starts its threads.
    pub fn apply_to_this_process(&self) -> Result<()> {
        log::set_sink(Some(log::warn_on_stderr));
        if !self.sim.is_empty() {
            for (name, value) in Simulator::find()?.environment(&self.sim)? {
                // SAFETY: the process has no other thread yet.
                unsafe { std::env::set_var(name, value) };
            }
        }
        Ok(())
    }
}

/// The installed simulator.
pub struct Simulator {
    pub directory: PathBuf,
    library: PathBuf,
    /// What it can simulate, its default first.
    pub processors: Vec<TargetId>,
}

impl Simulator {
    pub fn find() -> Result<Self> {
        let directory = install::directory("sim")?;
        let library = directory.join("libhsa-runtime64.so.1");
        // SAFETY: this is our own simulator, whose function takes nothing and returns a static string.
        let list = unsafe {
            let opened = Library::new(&library).context("cannot open the simulator")?;
            let targets =
                opened.get::<unsafe extern "C" fn() -> *const c_char>("omprtl_sim_targets")?;
            CStr::from_ptr(targets()).to_string_lossy().into_owned()
        };
        let processors = list.split(',').map(str::parse).collect::<Result<_, _>>()?;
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

    /// The variables that make a process see `devices`.
    pub fn environment(&self, devices: &[TargetId]) -> Result<[(&'static str, OsString); 3]> {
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
        Ok([
            ("OMPRTL_SIM_DEVICES", joined(devices, ",").into()),
            ("OMPRTL_HSA_LIBRARY", self.library.clone().into()),
            ("OMPRTL_TIME_LABEL", "simulated".into()),
        ])
    }
}
