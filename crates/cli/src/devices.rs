//! `omprtl devices`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::Args;
use omprtl_amdgpu::{Device, Runtime};

use crate::output::{self, joined};
use crate::simulator::SimOption;

/// Describe the AMD GPUs that HSA offers
#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    devices: SimOption,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Options {
    pub fn execute(&self) -> Result<ExitCode> {
        self.devices.apply_to_this_process()?;
        let runtime = Runtime::get().map_err(|reason| {
            anyhow!("no AMD GPU can be used: {reason}\n`omprtl doctor` looks for the cause, and --sim gfx90a shows a simulated GPU")
        })?;
        let devices: Vec<_> = runtime.devices().iter().map(Device::info).collect();
        if self.json {
            output::print_json(&devices)?;
        } else {
            output::print(|out| out.write_all(joined(&devices, "\n").as_bytes()))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
