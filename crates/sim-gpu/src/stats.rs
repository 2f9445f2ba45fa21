//! The names of counters, and the file that `OMPRTL_SIM_STATS` asks for. Front ends keep the counts.

use std::path::Path;

use crate::{MAX_GPUS, report};

#[derive(Clone, Copy)]
pub enum Counter {
    Dispatches,
    Barriers,
    Copies,
    CopiedBytes,
    WaveInstructions,
    InterpretedInstructions,
    KernelNanoseconds,
    LiveAllocations,
    LiveQueues,
    Errors,
}

const COUNTER_NAMES: [&str; Counter::Errors as usize + 1] = [
    "dispatches",
    "barriers",
    "copies",
    "copied_bytes",
    "wave_instructions",
    "interpreted_instructions",
    "kernel_nanoseconds",
    "live_allocations",
    "live_queues",
    "errors",
];

#[derive(Clone, Copy)]
pub enum GpuCounter {
    Dispatches,
    Queues,
}

const GPU_COUNTER_NAMES: [&str; 2] = ["dispatches", "queues"];

/// The counters above take the indices below this one. A front end's own follow.
pub const FIRST_OWN: usize = COUNTER_NAMES.len() + MAX_GPUS * GPU_COUNTER_NAMES.len();

impl GpuCounter {
    /// `agent` is a GPU agent's index.
    #[inline]
    pub fn index(self, agent: usize) -> usize {
        COUNTER_NAMES.len() + (agent - 1) * GPU_COUNTER_NAMES.len() + self as usize
    }
}

/// The index of the counter called `name`, where `own` names the front end's. This allocates
/// nothing, as callers may be counting allocations.
pub fn index_of<'a>(name: &str, mut own: impl Iterator<Item = &'a str>) -> Option<usize> {
    let position = |names: &[&str], name| names.iter().position(|&known| known == name);
    let on_gpu = || {
        let (gpu, counter) = name.strip_prefix("device")?.split_once('_')?;
        let gpu = gpu.parse().ok().filter(|&gpu: &usize| gpu < MAX_GPUS)?;
        Some(GpuCounter::Dispatches.index(gpu + 1) + position(&GPU_COUNTER_NAMES, counter)?)
    };
    position(&COUNTER_NAMES, name)
        .or_else(on_gpu)
        .or_else(|| Some(FIRST_OWN + own.position(|known| known == name)?))
}

/// Writes a line for each counter of a machine with `gpus` GPUs, whose `value` is found by name.
pub fn write_file<'a>(
    path: &Path,
    gpus: usize,
    own: impl Iterator<Item = &'a str>,
    value: impl Fn(&str) -> Option<u64>,
) {
    let on_gpus =
        (0..gpus).flat_map(|gpu| GPU_COUNTER_NAMES.map(|counter| format!("device{gpu}_{counter}")));
    let names = COUNTER_NAMES.into_iter().chain(own).map(str::to_owned);
    let lines = names
        .chain(on_gpus)
        .filter_map(|name| Some(format!("{name} {}\n", value(&name)?)));
    if let Err(cause) = std::fs::write(path, lines.collect::<String>()) {
        report::print(format_args!(
            "OMPRTL_SIM_STATS: cannot write {}: {cause}",
            path.display()
        ));
    }
}
