//! Launches that leave much of the card unused.

use super::{Finding, remedy, remedy_for_lanes};
use crate::output::counted;
use crate::profile::counts::Counts;
use crate::profile::kernel::{Dialect, Kernel};
use crate::profile::numbers::{count, percent};
use crate::profile::record::{Launches, Shape};

/// With this share of the slots for waves taken, a compute unit has work while some waves wait.
const ENOUGH_WAVES: f64 = 0.25;
/// A wave that runs fewer instructions than this has no work worth spreading.
const LONG_WAVE: u64 = 1000;

pub fn findings(kernel: &Kernel) -> Vec<Finding> {
    let size = match is_serial(kernel) {
        true => one_thread(kernel),
        false => few_teams(kernel),
    };
    [size, small_teams(kernel), low_occupancy(kernel)]
        .into_iter()
        .flatten()
        .collect()
}

/// A divergent kernel may have one active lane too, but not when it loads and stores.
pub fn is_serial(kernel: &Kernel) -> bool {
    const WIDEST_ACCESS: u64 = 16;
    // All the lanes may take part in starting the kernel.
    let own = kernel
        .record
        .lines
        .iter()
        .filter(|line| !kernel.is_runtimes(line));
    let counts: Counts = own.map(|line| &line.counts).sum();
    counts.mean_active_lanes().is_some_and(|lanes| lanes < 2.0)
        && counts.global_bytes <= WIDEST_ACCESS * counts.global_instructions
}

fn finding(
    kernel: &Kernel,
    rule: &'static str,
    text: String,
    remedy: &'static str,
    weight: f64,
) -> Finding {
    Finding {
        rule,
        kernel: 0,
        places: kernel.place.iter().cloned().collect(),
        text,
        remedy,
        weight,
    }
}

/// `waste` gives the multiple of their own weight that some launches waste, if they show a pattern.
/// Returns the launches that waste the most, and the weight that all of them waste.
fn worst(kernel: &Kernel, waste: impl Fn(&Launches) -> Option<f64>) -> Option<(&Launches, f64)> {
    let weighed = kernel.record.launches.iter().filter_map(|launches| {
        let weight = kernel.weight() * kernel.share_of(launches);
        Some((launches, weight * waste(launches)?))
    });
    let weighed: Vec<_> = weighed.collect();
    let (launches, _) = weighed.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some((launches, weighed.iter().map(|(_, weight)| weight).sum()))
}

/// How many times as many teams or waves the card could use.
fn room(kernel: &Kernel, shape: &Shape) -> f64 {
    let for_teams = kernel.record.card.compute_units as f64 / shape.teams as f64;
    let for_waves = match shape.teams < shape.resident_teams {
        true => ENOUGH_WAVES / kernel.filled_by(shape),
        false => 1.0,
    };
    for_teams.max(for_waves).max(1.0)
}

fn instructions_per_wave(kernel: &Kernel, launches: &Launches) -> u64 {
    let waves = launches.shape.teams * kernel.waves_per_team(&launches.shape);
    launches.instructions / launches.count / waves
}

fn few_teams(kernel: &Kernel) -> Option<Finding> {
    let (launches, weight) = worst(kernel, |launches| {
        let room = room(kernel, &launches.shape);
        (room >= 2.0 && instructions_per_wave(kernel, launches) >= LONG_WAVE).then_some(room - 1.0)
    })?;
    let (shape, units) = (&launches.shape, kernel.record.card.compute_units);
    let effect = match shape.teams < units {
        true => format!("uses {} of the card's {units} compute units", shape.teams),
        false => format!("fills {} of the card", percent(kernel.filled_by(shape))),
    };
    let text = format!(
        "The launch has {} of {}, so it {effect}, while each wave runs {} instructions.",
        counted(shape.teams as usize, "team"),
        counted(shape.threads as usize, "thread"),
        count(instructions_per_wave(kernel, launches)),
    );
    let openmp = match shape.teams {
        1 => {
            "Write `target teams distribute parallel for`. If it says so already, give it more iterations with `collapse`."
        }
        _ => {
            "Give the construct more iterations with `collapse`, or raise `num_teams`. A small test input can be the whole cause."
        }
    };
    let remedy = remedy(kernel, openmp, "Launch more blocks, each with less work.");
    Some(finding(kernel, "few-teams", text, remedy, weight))
}

fn one_thread(kernel: &Kernel) -> Option<Finding> {
    let lanes = kernel.record.wave_size;
    let (launches, weight) = worst(kernel, |launches| {
        let is_long = launches.instructions / launches.count >= LONG_WAVE;
        is_long.then(|| room(kernel, &launches.shape) - 1.0 / lanes as f64)
    })?;
    let (text, openmp) = match launches.shape.teams {
        1 => (
            "One thread of one team does all the work.".to_owned(),
            "Write `target teams distribute parallel for` on the loop.",
        ),
        teams => (
            format!(
                "In each of {teams} teams, one thread does the work, so {} of a wave's {lanes} lanes are idle.",
                lanes - 1
            ),
            "Add `parallel for` after `distribute`, or on an inner loop.",
        ),
    };
    let remedy = remedy(kernel, openmp, "Share each block's work among its threads.");
    let remedy = remedy_for_lanes(kernel, remedy);
    Some(finding(kernel, "one-thread", text, remedy, weight))
}

/// OpenMP runtimes spread a short loop over the card in teams of 32 threads, on purpose.
fn is_runtimes_choice(kernel: &Kernel, shape: &Shape) -> bool {
    kernel.dialect == Dialect::LlvmOpenMp
        && shape.threads == 32
        && shape.teams <= 4 * kernel.record.card.compute_units
}

fn small_teams(kernel: &Kernel) -> Option<Finding> {
    let lanes = kernel.record.wave_size;
    let (launches, weight) = worst(kernel, |launches| {
        let threads = launches.shape.threads;
        let is_chosen = is_runtimes_choice(kernel, &launches.shape);
        (2 * threads <= lanes && !is_chosen && !is_serial(kernel))
            .then(|| 1.0 - threads as f64 / lanes as f64)
    })?;
    let text = format!(
        "A team has {}, but takes a whole wave of {lanes} lanes.",
        counted(launches.shape.threads as usize, "thread")
    );
    let remedy = remedy(
        kernel,
        "Leave out `thread_limit` and `num_threads`, or make them multiples of the wave's size.",
        "Make the block's size a multiple of the wave's.",
    );
    Some(finding(kernel, "small-teams", text, remedy, weight))
}

fn low_occupancy(kernel: &Kernel) -> Option<Finding> {
    let (Launches { shape, .. }, weight) = worst(kernel, |Launches { shape, .. }| {
        let filled = kernel.filled_by(shape);
        (shape.teams > shape.resident_teams && filled <= ENOUGH_WAVES)
            .then(|| (ENOUGH_WAVES / filled).sqrt() / 2.0)
    })?;
    let (cause, remedy) = match shape.limited_by_lds {
        true => (
            format!("A team takes {} bytes of LDS", shape.lds_bytes),
            "Keep less in LDS, or give each team more threads.",
        ),
        false => (
            "Each thread takes many registers".to_owned(),
            "Keep fewer values live at once: split the kernel, or unroll less. `omprtl inspect` counts the registers.",
        ),
    };
    let text = format!(
        "{cause}, so the card holds only {} of its {} waves, and has little to run while they wait for memory.",
        kernel.resident_waves(shape),
        kernel.record.card.wave_slots
    );
    Some(finding(kernel, "low-occupancy", text, remedy, weight))
}
