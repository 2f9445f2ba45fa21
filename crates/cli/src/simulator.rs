//! Choosing simulated GPUs.

use std::collections::BTreeSet;
use std::env;
use std::ffi::{CStr, c_char};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use libloading::Library;
use omprtl_amdgpu::gpu::machine::Machine;
use omprtl_amdgpu::image::TargetId;
use omprtl_amdgpu::{Runtime, log};

use crate::card::Card;
use crate::environment::{self, LIBRARY_PATH, PRELOAD, prepend};
use crate::install;
use crate::output::joined;
use crate::program::{CommandLine, ForeignRuntime};

const HSA_LIBRARY: &str = "OMPRTL_HSA_LIBRARY";

#[derive(Args)]
pub struct SimOption {
    /// Simulate one GPU for each target ID in LIST, such as gfx90a or gfx90a:xnack+,gfx1100
    #[arg(long, value_name = "LIST", value_parser = Card::parse_list)]
    sim: Vec<Devices>,
}

/// An alias, so that clap reads a whole list from one value.
type Devices = Vec<Card>;

impl SimOption {
    /// The GPUs that the option names, if it is given.
    pub fn requested(&self) -> Option<Devices> {
        (!self.sim.is_empty()).then(|| self.sim.concat())
    }

    /// Makes HSA in this process the simulator, if the option is given, and its warnings visible.
    pub fn apply_to_this_process(&self) -> Result<()> {
        log::set_sink(Some(log::warn_on_stderr));
        match self.requested() {
            Some(devices) => Simulator::find(FrontEnd::Hsa)?.switch_on(&devices),
            None => Ok(()),
        }
    }
}

/// Why this machine needs the simulator.
pub fn why_no_gpu(machine: &Machine) -> &'static str {
    if machine.pci_gpus().is_empty() {
        "this machine has no AMD GPU"
    } else {
        "this machine's AMD GPU is out of reach without /dev/kfd (see `omprtl doctor`)"
    }
}

/// Where the simulator meets a program.
#[derive(Clone, Copy, PartialEq)]
pub enum FrontEnd {
    /// In place of the HSA library.
    Hsa,
    /// In place of the kernel driver, under AMD's HSA library.
    Driver,
}

/// The installed simulator.
pub struct Simulator {
    pub front_end: FrontEnd,
    path: PathBuf,
    library: Library,
    /// What it can simulate, its default first.
    pub cards: Vec<Card>,
}

const ROCR_PACKAGES: &str = "libhsa-runtime64-1 from Debian or Ubuntu, hsa-rocr from ROCm, or rocr-runtime from conda-forge";

/// The path or name of AMD's HSA library. Call it before the simulator is opened, whose soname is
/// the same.
pub fn find_rocr(user: Option<ForeignRuntime>) -> Result<PathBuf> {
    Runtime::find_library().map_err(|cause| {
        let user = user.map_or("--rocm".to_owned(), |runtime| runtime.to_string());
        anyhow!("{user} needs AMD's ROCr on the simulator. Install {ROCR_PACKAGES}\n{cause}")
    })
}

/// Inside another `omprtl run`, the loader takes the simulator for ROCr. It reads its search path
/// only once, so this starts the command anew without it.
fn leave_simulated_hsa() -> Result<()> {
    let is_simulator = |directory: &Path| directory.ends_with("omprtl/sim");
    if environment::get(HSA_LIBRARY)
        .is_some_and(|path| Path::new(&path).parent().is_some_and(is_simulator))
    {
        environment::unset(HSA_LIBRARY);
    }
    let directories = environment::get(LIBRARY_PATH.0).unwrap_or_default();
    if !env::split_paths(&directories).any(|directory| is_simulator(&directory)) {
        return Ok(());
    }
    let others = env::split_paths(&directories).filter(|directory| !is_simulator(directory));
    environment::set(LIBRARY_PATH.0, env::join_paths(others)?);
    Err(Command::new(env::current_exe()?)
        .args(env::args_os().skip(1))
        .exec())
    .context("cannot start omprtl anew")
}

impl Simulator {
    pub fn find(front_end: FrontEnd) -> Result<Self> {
        let path = match front_end {
            FrontEnd::Hsa => install::directory("sim")?.join("libhsa-runtime64.so.1"),
            FrontEnd::Driver => install::directory("driver")?.join("libomprtl_kfd.so"),
        };
        // SAFETY: this is our own simulator, which runs nothing when it is opened.
        let library = unsafe { Library::new(&path) }.context("cannot open the simulator")?;
        let cards = Card::parse_list(&ask(&library, "omprtl_sim_targets")?.unwrap_or_default())?;
        Ok(Self {
            front_end,
            path,
            library,
            cards,
        })
    }

    /// The simulated driver, with the environment leading every runtime to the same ROCr. Call it
    /// before changing the environment, since it may start this command anew.
    pub fn under_rocr(user: Option<ForeignRuntime>) -> Result<Self> {
        leave_simulated_hsa()?;
        let rocr = find_rocr(user)?;
        if rocr
            .parent()
            .is_some_and(|directory| directory != Path::new(""))
        {
            let rocr = std::path::absolute(rocr)?;
            prepend(LIBRARY_PATH, rocr.parent().unwrap_or(&rocr))?;
            environment::set(HSA_LIBRARY, &rocr);
            // GCC's name for the same.
            environment::set("HSA_RUNTIME_LIB", &rocr);
        }
        Self::find(FrontEnd::Driver)
    }

    /// Makes the programs that this process starts load the simulator.
    pub fn put_in_programs(&self) -> Result<()> {
        match self.front_end {
            FrontEnd::Hsa => prepend(LIBRARY_PATH, self.path.parent().unwrap_or(&self.path)),
            FrontEnd::Driver => prepend(PRELOAD, &self.path),
        }
    }

    /// Fails if ROCr is older than one of the cards, which it would leave out with hardly a word.
    /// Call it after [`Simulator::put_in_programs`].
    pub fn check_rocr_knows(&self, devices: &[Card]) -> Result<()> {
        const KNOWN_TO_ROCM_5_2: [&str; 4] = ["gfx906", "gfx908", "gfx90a", "gfx1030"];
        let processors: BTreeSet<_> = devices.iter().map(|card| card.target.processor()).collect();
        for processor in processors
            .into_iter()
            .filter(|name| !KNOWN_TO_ROCM_5_2.contains(name))
        {
            let inherited = [LIBRARY_PATH.0, PRELOAD.0, HSA_LIBRARY, "ROCM_PATH"]
                .into_iter()
                .filter_map(|name| Some((name, environment::get(name)?)));
            let listing = Command::new(env::current_exe()?)
                .arg("devices")
                .env_clear()
                .envs(inherited)
                .env("OMPRTL_SIM_DEVICES", processor)
                .output()
                .context("cannot ask ROCr for its GPUs")?;
            ensure!(
                listing.status.success(),
                "this ROCr is too old for a {processor}; set OMPRTL_HSA_LIBRARY to a newer libhsa-runtime64.so.1, such as that of conda-forge's rocr-runtime"
            );
        }
        Ok(())
    }

    /// What the environment asks for, or else what the program was built for.
    pub fn devices_for(&self, line: Option<&CommandLine>) -> Result<Option<Vec<Card>>> {
        if let Some(list) = omprtl_amdgpu::settings::text("OMPRTL_SIM_DEVICES") {
            return Card::parse_list(&list)
                .map(Some)
                .context("OMPRTL_SIM_DEVICES");
        }
        let Some(targets) = line.and_then(CommandLine::targets) else {
            return Ok(None);
        };
        let device = targets.iter().find_map(|target| self.device_for(target)).with_context(|| {
            format!(
                "{}, and the program is for {}, which the simulator lacks; rebuild with {} one of {}",
                why_no_gpu(&Machine::this()),
                joined(&targets, ", "),
                ForeignRuntime::target_option(line.and_then(CommandLine::foreign_runtime)),
                joined(self.cards.iter().filter(|card| card.name() == card.target.processor()), ", ")
            )
        })?;
        Ok(Some(vec![device]))
    }

    /// A simulated device that runs an image for `target`.
    fn device_for(&self, target: &TargetId) -> Option<Card> {
        let family = match target.processor() {
            "gfx9-generic" => "gfx90".to_owned(),
            processor => processor.trim_end_matches("generic").replace('-', ""),
        };
        let mut device = self
            .cards
            .iter()
            .find(|device| match device.name() {
                // These two are not in the gfx9-generic family.
                "gfx908" | "gfx90a" if target.is_generic() => false,
                processor => processor.starts_with(&family),
            })?
            .clone();
        (device.target.sramecc, device.target.xnack) = (target.sramecc, target.xnack);
        Some(device)
    }

    /// Makes this process, and what it starts, see `devices`. Call it before HSA starts threads.
    pub fn switch_on(&self, devices: &[Card]) -> Result<()> {
        for device in devices {
            ensure!(
                self.cards.iter().any(|known| known.name() == device.name()),
                "the simulator has no {}; choose from {}",
                device.name(),
                joined(&self.cards, ", ")
            );
        }
        environment::set("OMPRTL_SIM_DEVICES", joined(devices, ","));
        environment::set("OMPRTL_TIME_LABEL", "simulated");
        if self.front_end == FrontEnd::Hsa {
            environment::set(HSA_LIBRARY, &self.path);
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
