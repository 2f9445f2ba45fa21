//! All that a run has shown. As JSON, this is what `--profile-json` writes.

use serde::Serialize;

use super::findings::{self, Finding};
use super::kernel::Kernel;
use super::numbers::{count, figures, percent, times};
use super::record::{Card, Record};
use crate::output::joined;

#[derive(Serialize)]
pub struct Report {
    /// Of the JSON. It rises when a field goes or changes its meaning.
    version: u32,
    pub command: Vec<String>,
    pub findings: Vec<Finding>,
    /// The weightiest first.
    pub kernels: Vec<Kernel>,
}

/// The table of kernels, but for their names.
pub const HEADINGS: [&str; 8] = [
    "Launches",
    "Instructions",
    "Card filled",
    "Active lanes",
    "Segments",
    "LDS passes",
    "Scratch bytes",
    "Bytes/op",
];

pub const LEGEND: &str = "Kernels are in order of their work and waste. Segments and LDS passes are multiples of the fewest.";

impl Report {
    pub fn new(command: Vec<String>, records: Vec<Record>) -> Self {
        let (kernels, findings) = findings::rank(records.into_iter().map(Kernel::new));
        Self {
            version: 1,
            command,
            findings,
            kernels,
        }
    }

    pub fn cards(&self) -> Vec<&Card> {
        let mut cards: Vec<_> = self.kernels.iter().map(|it| &it.record.card).collect();
        cards.sort_by_key(|card| &card.processor);
        cards.dedup();
        cards
    }

    pub fn subtitle(&self) -> String {
        let cards = self.cards().into_iter();
        let cards = cards.map(|card| format!("{} ({})", card.processor, card.product));
        format!("counts, not times, for {}", joined(cards, " and "))
    }

    /// With its card, if there are several kinds.
    pub fn name_of(&self, kernel: &Kernel) -> String {
        let card = &kernel.record.card;
        match self.kernels.iter().all(|other| other.record.card == *card) {
            true => kernel.name.clone(),
            false => format!("{} on {}", kernel.name, card.processor),
        }
    }

    /// What the reader must know to trust the counts, or to get better ones.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        let sampled = self.kernels.iter().filter(|kernel| kernel.estimated);
        let (observed, all) = sampled.fold((0, 0), |(observed, all), Kernel { record, .. }| {
            (
                observed + record.observed_instructions,
                all + record.instructions,
            )
        });
        if all != 0 {
            notes.push(format!(
                "~ marks an estimate from a sample of {} in {} instructions. --profile-exact counts all, slowly.",
                count(observed),
                count(all)
            ));
        }
        // A library's kernels may lack lines, but that matters only if they are slow.
        if self.kernels.iter().all(|kernel| kernel.place.is_none())
            || self
                .findings
                .iter()
                .any(|finding| finding.places.is_empty())
        {
            notes.push(
                "Build with -g or -gline-tables-only, beside -O2, to see source lines.".into(),
            );
        }
        notes
    }
}

/// A kernel's cells under [`HEADINGS`].
pub fn row(kernel: &Kernel) -> [String; HEADINGS.len()] {
    let counts = &kernel.counts;
    let sampled =
        |cell: Option<String>| cell.map_or("-".into(), |it| kernel.about().to_owned() + &it);
    [
        kernel.launch_count().to_string(),
        count(kernel.record.instructions),
        percent(kernel.card_filled),
        sampled(kernel.active_share(counts).map(percent)),
        sampled(counts.segments_over_fewest().map(times)),
        sampled(counts.lds_passes_over_fewest().map(times)),
        sampled((counts.scratch_bytes != 0).then(|| count(counts.scratch_bytes))),
        sampled(kernel.bytes_per_operation.map(figures)),
    ]
}
