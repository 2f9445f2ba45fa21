//! The settings that only the driver has.

use sim_gpu::config::{Config, number, setting, switch};
use sim_gpu::{Agent, Gpu};

use crate::memory::DeviceFile;

const MAX_NUMA_NODES: usize = 8;

pub struct Settings {
    /// Whether the driver offers shared virtual memory.
    pub svm: bool,
    pub numa_nodes: usize,
}

/// Reads every setting, the process's limits among them, and lists the CPU and the GPUs.
pub fn from_environment() -> Result<(Config, Settings, Vec<Agent>), String> {
    DeviceFile::check_size_limit()?;
    let config = Config::from_environment()?;
    let nodes = |text: &str| number(text).filter(|count| (1..=MAX_NUMA_NODES).contains(count));
    let settings = Settings {
        svm: setting("OMPRTL_SIM_SVM", "0 or 1", switch)?.unwrap_or(true),
        numa_nodes: setting("OMPRTL_SIM_NUMA_NODES", "a number from 1 to 8", nodes)?.unwrap_or(1),
    };
    let gpus = Gpu::list(&config)?;
    let has_xnack = |gpu: &&Gpu| gpu.target.xnack == Some(true);
    if let (Some(with), Some(without)) = (
        gpus.iter().find(has_xnack),
        gpus.iter().find(|gpu| gpu.target.xnack == Some(false)),
    ) {
        return Err(format!(
            "OMPRTL_SIM_DEVICES has both {} and {}, but the driver turns xnack on or off for a whole process",
            with.target, without.target
        ));
    }
    if !settings.svm && gpus.iter().any(|gpu| has_xnack(&gpu)) {
        return Err("xnack needs the driver's SVM interface: unset OMPRTL_SIM_SVM".to_owned());
    }
    let agents = Agent::list(&config, gpus);
    Ok((config, settings, agents))
}
