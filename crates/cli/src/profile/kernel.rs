//! A kernel's totals, and how its launches sit on the card.

use omprtl_amdgpu::kernel_name::{self, TargetRegion};
use serde::Serialize;

use super::counts::{Counts, ratio};
use super::record::{Launches, Line, Place, Record, Shape};

/// How a kernel was written, which decides the words of a remedy.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    LlvmOpenMp,
    /// A thread is a whole wave, whose lanes only `simd` loops use.
    GccOpenMp,
    /// HIP, OpenCL and the like.
    Blocks,
}

#[derive(Serialize)]
pub struct Kernel {
    pub name: String,
    /// Of the `target` construct, or else the first line that ran in the file of the busiest one.
    pub place: Option<Place>,
    /// Whether the counts come from a sample.
    pub estimated: bool,
    pub counts: Counts,
    /// The share of the card's slots for waves that a launch takes, in the mean over instructions.
    pub card_filled: f64,
    pub bytes_per_operation: Option<f64>,
    #[serde(skip)]
    pub dialect: Dialect,
    #[serde(flatten)]
    pub record: Record,
}

impl Kernel {
    pub fn new(record: Record) -> Self {
        let region = TargetRegion::of(&record.symbol);
        let counts: Counts = record.lines.iter().map(|line| &line.counts).sum();
        let mut kernel = Self {
            name: kernel_name::readable(&record.symbol),
            place: place_of(&record.lines, region.as_ref()),
            estimated: record.observed_instructions < record.instructions,
            counts,
            card_filled: 0.0,
            bytes_per_operation: counts.bytes_per_operation(record.card.segment_bytes),
            dialect: match region {
                Some(_) => Dialect::LlvmOpenMp,
                None if record.symbol.contains("._omp_fn.") => Dialect::GccOpenMp,
                None => Dialect::Blocks,
            },
            record,
        };
        let fill = |launches| kernel.share_of(launches) * kernel.filled_by(&launches.shape);
        kernel.card_filled = kernel.record.launches.iter().map(fill).sum();
        kernel
    }

    pub fn launch_count(&self) -> u64 {
        self.record.launches.iter().map(|some| some.count).sum()
    }

    /// Of the kernel's instructions.
    pub fn share_of(&self, launches: &Launches) -> f64 {
        ratio(launches.instructions, self.record.instructions).unwrap_or(0.0)
    }

    pub fn waves_per_team(&self, shape: &Shape) -> u64 {
        shape.threads.div_ceil(self.record.wave_size)
    }

    /// In the mean over instructions.
    pub fn threads_per_wave(&self) -> f64 {
        let of = |launches: &Launches| {
            let shape = &launches.shape;
            self.share_of(launches) * shape.threads as f64 / self.waves_per_team(shape) as f64
        };
        self.record.launches.iter().map(of).sum()
    }

    /// Those that are on the card at once.
    pub fn resident_waves(&self, shape: &Shape) -> u64 {
        shape.teams.min(shape.resident_teams) * self.waves_per_team(shape)
    }

    pub fn filled_by(&self, shape: &Shape) -> f64 {
        self.resident_waves(shape) as f64 / self.record.card.wave_slots as f64
    }

    /// Of a wave's lanes, in the mean over the vector instructions among `counts`.
    pub fn active_share(&self, counts: &Counts) -> Option<f64> {
        Some(counts.mean_active_lanes()? / self.record.wave_size as f64)
    }

    pub fn weight_of(&self, counts: &Counts) -> f64 {
        counts.weight(self.record.card.segment_bytes)
    }

    pub fn weight(&self) -> f64 {
        self.weight_of(&self.counts)
    }

    /// Whether the compiler or the device runtime wrote the line's code, as far as is known.
    pub fn is_runtimes(&self, line: &Line) -> bool {
        let is_directive = self.dialect != Dialect::Blocks && line.place == self.place;
        self.place.is_some() && (line.place.is_none() || is_directive)
    }

    /// What to put before a count.
    pub fn about(&self) -> &'static str {
        if self.estimated { "~" } else { "" }
    }
}

fn place_of(lines: &[Line], region: Option<&TargetRegion>) -> Option<Place> {
    let placed = || {
        let lines = lines.iter();
        lines.filter_map(|line| Some((line.place.as_ref()?, line.counts.instructions())))
    };
    let (busiest, _) = placed().max_by_key(|&(_, instructions)| instructions)?;
    let mut places = placed().map(|(place, _)| place);
    let Some(&TargetRegion { line, .. }) = region else {
        return places.find(|place| place.file == busiest.file).cloned();
    };
    let file = places.find(|place| place.line == line).unwrap_or(busiest);
    Some(Place {
        line,
        ..file.clone()
    })
}
