//! Patterns in a kernel's counts that make it slow on a card, each in plain words with its remedy.

mod launches;
mod lines;

use serde::Serialize;

use super::kernel::{Dialect, Kernel};
use super::record::Place;

/// A finding's weight must be at least this share of its kernel's.
const LEAST_SHARE: f64 = 0.1;
/// And this much for each launch. Below that, the launch itself costs more.
const LEAST_WEIGHT: f64 = 1000.0;

#[derive(Serialize)]
pub struct Finding {
    pub rule: &'static str,
    /// The kernel's index in the report.
    pub kernel: usize,
    /// The lines that show the pattern, the worst first. The text gives that one's counts.
    pub places: Vec<Place>,
    pub text: String,
    pub remedy: &'static str,
    /// Of the work or the room that is wasted, in the units of [`weight`](super::counts::weight).
    pub weight: f64,
}

fn of(kernel: &Kernel) -> Vec<Finding> {
    let least = f64::max(
        LEAST_SHARE * kernel.weight(),
        LEAST_WEIGHT * kernel.launch_count() as f64,
    );
    let mut findings = launches::findings(kernel);
    findings.extend(lines::findings(kernel));
    findings.retain(|finding| finding.weight >= least);
    findings
}

/// Gives the kernels and their findings, each with the weightiest first. What a kernel wastes adds
/// to its weight, or one that leaves the card idle would come last.
pub fn rank(kernels: impl Iterator<Item = Kernel>) -> (Vec<Kernel>, Vec<Finding>) {
    let weigh = |kernel: Kernel| {
        let findings = of(&kernel);
        let wasted: f64 = findings.iter().map(|finding| finding.weight).sum();
        (kernel.weight() + wasted, kernel, findings)
    };
    let mut weighed: Vec<_> = kernels.map(weigh).collect();
    weighed.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.name.cmp(&b.1.name)));
    let (mut kernels, mut findings) = (Vec::new(), Vec::new());
    for (_, kernel, own) in weighed {
        findings.extend(own.into_iter().map(|finding| Finding {
            kernel: kernels.len(),
            weight: finding.weight.round(),
            ..finding
        }));
        kernels.push(kernel);
    }
    findings.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    (kernels, findings)
}

/// The remedy in the words of OpenMP, or of HIP and OpenCL.
fn remedy(kernel: &Kernel, openmp: &'static str, other: &'static str) -> &'static str {
    match kernel.dialect {
        Dialect::Blocks => other,
        _ => openmp,
    }
}

/// For idle lanes, GCC needs another remedy than the `usual` one.
fn remedy_for_lanes(kernel: &Kernel, usual: &'static str) -> &'static str {
    match kernel.dialect {
        Dialect::GccOpenMp => {
            "GCC uses a wave's lanes only in loops that it vectorises: add `simd`, and build with -O3."
        }
        _ => usual,
    }
}
