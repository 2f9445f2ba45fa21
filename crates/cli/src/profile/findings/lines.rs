//! Lines whose instructions do more work than they need to.

use super::{Finding, launches, remedy, remedy_for_lanes};
use crate::profile::counts::{Counts, weight};
use crate::profile::kernel::Kernel;
use crate::profile::numbers::{count, percent, times};
use crate::profile::record::Line;

/// A line shows a pattern from this many times the least work on.
const WASTEFUL: f64 = 2.0;

pub fn findings(kernel: &Kernel) -> impl Iterator<Item = Finding> {
    let rules = [
        scattered_access,
        idle_lanes,
        bank_conflicts,
        scratch,
        atomic_contention,
    ];
    rules.into_iter().filter_map(|rule| rule(kernel))
}

/// One finding for all the lines to which `waste` gives a weight, in the words of the worst.
fn finding(
    kernel: &Kernel,
    rule: &'static str,
    waste: impl Fn(&Line) -> Option<f64>,
    describe: impl Fn(&Line) -> (String, &'static str),
) -> Option<Finding> {
    let lines = kernel.record.lines.iter();
    let mut lines: Vec<_> = lines.filter_map(|it| Some((it, waste(it)?))).collect();
    lines.sort_by(|a, b| b.1.total_cmp(&a.1));
    let &(worst, most) = lines.first()?;
    let mut places = Vec::new();
    for (line, _) in lines.iter().filter(|(_, weight)| *weight >= most / 20.0) {
        let place = line.place.as_ref().or(kernel.place.as_ref());
        places.extend(place.filter(|place| !places.contains(*place)).cloned());
    }
    let (text, remedy) = describe(worst);
    Some(Finding {
        rule,
        kernel: 0,
        places,
        text,
        remedy,
        weight: lines.iter().map(|(_, weight)| weight).sum(),
    })
}

/// Contended atomic operations are retried by ever fewer lanes, which is not a fault of its own.
fn is_contended(counts: &Counts) -> bool {
    counts.contended_share() >= Some(1.0 / WASTEFUL)
}

fn spacing(stride: Option<i64>) -> String {
    match stride {
        Some(bytes) if bytes != 0 => {
            format!(
                "Neighbouring lanes are {} bytes apart",
                bytes.unsigned_abs()
            )
        }
        _ => "The lanes' addresses are scattered".to_owned(),
    }
}

fn scattered_access(kernel: &Kernel) -> Option<Finding> {
    /// Lanes that are at most this many bytes apart are more likely in structures than in rows.
    const LARGEST_STRUCTURE: u64 = 128;
    let segment_bytes = kernel.record.card.segment_bytes;
    let waste = |Line { counts, .. }: &Line| {
        let excess = counts.segments.saturating_sub(counts.fewest_segments) * segment_bytes;
        (counts.segments_over_fewest()? >= WASTEFUL && !is_contended(counts))
            .then_some(excess as f64 * weight::BYTE)
    };
    finding(kernel, "scattered-access", waste, |line| {
        let text = format!(
            "{}, so their accesses touch {}{} the fewest {segment_bytes}-byte segments of memory that could hold the data.",
            spacing(line.global_stride),
            kernel.about(),
            times(line.counts.segments_over_fewest().unwrap_or(1.0)),
        );
        let remedy = match line.global_stride.map(i64::unsigned_abs) {
            None | Some(0) => {
                "Order the data or the iterations so that neighbouring threads use nearby elements."
            }
            Some(..=LARGEST_STRUCTURE) => {
                "Keep each member in an array of its own, so that neighbouring threads use neighbouring elements."
            }
            Some(_) => {
                "Let neighbouring threads use neighbouring elements: swap the loops, or transpose the array."
            }
        };
        (text, remedy)
    })
}

fn idle_lanes(kernel: &Kernel) -> Option<Finding> {
    if launches::is_serial(kernel) {
        return None;
    }
    // Lanes that have no thread are the launch's doing, and not a branch's.
    let threads = kernel.threads_per_wave();
    let waste = |line: &Line| {
        let (counts, active) = (&line.counts, line.counts.mean_active_lanes()? / threads);
        (active <= 1.0 / WASTEFUL && !is_contended(counts) && !kernel.is_runtimes(line))
            .then(|| counts.vector_instructions() as f64 * (1.0 - active))
    };
    finding(kernel, "idle-lanes", waste, |Line { counts, .. }| {
        let (about, lanes) = (kernel.about(), counts.mean_active_lanes().unwrap_or(0.0));
        let text = format!(
            "Only {about}{lanes:.1} of a wave's {} lanes are active on average, over {about}{} vector instructions. The others wait for them.",
            kernel.record.wave_size,
            count(counts.vector_instructions()),
        );
        (
            text,
            remedy_for_lanes(
                kernel,
                "Give neighbouring threads the same branches and loop counts: sort the work, or gather the long cases for a launch of their own.",
            ),
        )
    })
}

fn bank_conflicts(kernel: &Kernel) -> Option<Finding> {
    let waste = |Line { counts, .. }: &Line| {
        let excess = counts.lds_passes.saturating_sub(counts.fewest_lds_passes);
        (counts.lds_passes_over_fewest()? >= WASTEFUL).then_some(excess as f64 * weight::LDS_PASS)
    };
    finding(kernel, "bank-conflicts", waste, |line| {
        let text = format!(
            "{} in LDS and meet in its banks, so their accesses take {}{} the passes that they need.",
            spacing(line.lds_stride),
            kernel.about(),
            times(line.counts.lds_passes_over_fewest().unwrap_or(1.0)),
        );
        (
            text,
            "Pad each row by one element, or let neighbouring threads use neighbouring elements.",
        )
    })
}

fn scratch(kernel: &Kernel) -> Option<Finding> {
    let waste = |Line { counts, .. }: &Line| {
        let bytes = counts.scratch_bytes as f64;
        (bytes != 0.0).then_some(bytes * weight::BYTE + counts.scratch_instructions as f64)
    };
    finding(kernel, "scratch", waste, |_| {
        let (about, counts) = (kernel.about(), &kernel.counts);
        let text = format!(
            "The kernel moves {about}{} bytes to and from its threads' stacks, which are in device memory, beside {about}{} bytes of global data.",
            count(counts.scratch_bytes),
            count(counts.global_bytes),
        );
        (
            text,
            "Build with -O2, index local arrays only by constants, and let calls be inlined. `omprtl inspect` shows whether registers spill.",
        )
    })
}

fn atomic_contention(kernel: &Kernel) -> Option<Finding> {
    // The line's instructions are retries, or a loop in which the compiler combines a wave's lanes.
    let waste = |line: &Line| {
        (is_contended(&line.counts) && !kernel.is_runtimes(line))
            .then(|| line.counts.contention_weight() + line.counts.instructions() as f64)
    };
    finding(
        kernel,
        "atomic-contention",
        waste,
        |Line { counts, .. }| {
            let about = kernel.about();
            let text = format!(
                "{about}{} of {about}{} atomic operations meet another on the same address, where they go one at a time.",
                percent(counts.contended_share().unwrap_or(0.0)),
                count(counts.atomics()),
            );
            let remedy = remedy(
                kernel,
                "Use a `reduction` clause, or let each thread or team add to a copy of its own.",
                "Add up in registers or LDS first, and make one atomic operation for each block.",
            );
            (text, remedy)
        },
    )
}
