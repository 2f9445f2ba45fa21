//! A kernel's source, with the counts of each line beside it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;

use maud::{Markup, html};

use crate::output::joined;
use crate::profile::counts::Counts;
use crate::profile::findings::Finding;
use crate::profile::kernel::Kernel;
use crate::profile::numbers::{count, figures, percent, times};
use crate::profile::record::Place;

/// Lines that are shown before and after each that ran.
const CONTEXT: u32 = 2;
const LARGEST_FILE: u64 = 64 << 20;

const HEADINGS: [&str; 8] = [
    "Instructions",
    "Active lanes",
    "Segments",
    "LDS passes",
    "Scratch bytes",
    "Atomics contended",
    "Bytes/op",
    "Line",
];

/// The lines of each source file, or `None` if it cannot be read.
#[derive(Default)]
pub struct Files(HashMap<String, Option<Vec<String>>>);

impl Files {
    fn lines(&mut self, path: &str) -> Option<&[String]> {
        let read = || {
            let is_source = |file: &fs::Metadata| file.is_file() && file.len() <= LARGEST_FILE;
            fs::metadata(path).ok().filter(is_source)?;
            let bytes = fs::read(path).ok()?;
            Some(
                String::from_utf8_lossy(&bytes)
                    .lines()
                    .map(str::to_owned)
                    .collect(),
            )
        };
        self.0
            .entry(path.to_owned())
            .or_insert_with(read)
            .as_deref()
    }
}

/// The ID of a line's row in the listing of the kernel with this index.
pub fn anchor(index: usize, kernel: &Kernel, place: &Place) -> String {
    let mut places = kernel.record.lines.iter().flat_map(|line| &line.place);
    let file = places.position(|other| other.file == place.file);
    format!("kernel-{index}-{}-{}", file.unwrap_or(0), place.line)
}

/// The instructions by kind, the commonest first.
pub fn kinds(kernel: &Kernel, counts: &Counts) -> String {
    let mut kinds = counts.kinds();
    kinds.sort_by_key(|&(_, number)| std::cmp::Reverse(number));
    let present = kinds.into_iter().filter(|&(_, number)| number != 0);
    let about = kernel.about();
    joined(
        present.map(|(kind, number)| format!("{about}{} {kind}", count(number))),
        ", ",
    )
}

/// `findings` are the kernel's, with their ranks.
pub fn listing(
    index: usize,
    kernel: &Kernel,
    findings: &[(usize, &Finding)],
    files: &mut Files,
) -> Markup {
    let mut by_file = BTreeMap::<&str, BTreeMap<u32, Option<&Counts>>>::new();
    let ran = kernel.record.lines.iter();
    let ran = ran.filter_map(|line| Some((line.place.as_ref()?, Some(&line.counts))));
    for (place, counts) in kernel.place.iter().map(|place| (place, None)).chain(ran) {
        by_file
            .entry(&place.file)
            .or_default()
            .insert(place.line, counts);
    }
    let unplaced = kernel.record.lines.iter().find(|line| line.place.is_none());
    html! {
        div.scrolls {
            table.source {
                tr {
                    @for heading in HEADINGS { th { (heading) } }
                    th.text { "Source" }
                }
                @for (file, counts) in &by_file {
                    (file_rows(index, kernel, findings, (file, counts), files.lines(file)))
                }
                @if let Some(line) = unplaced {
                    tr.apart {
                        (cells(kernel, &line.counts))
                        td {}
                        td.text.note { "Code with no line of yours: the device runtime's, the compiler's own, or built without -g" }
                    }
                }
            }
        }
    }
}

fn file_rows(
    index: usize,
    kernel: &Kernel,
    findings: &[(usize, &Finding)],
    (file, counts): (&str, &BTreeMap<u32, Option<&Counts>>),
    text: Option<&[String]>,
) -> Markup {
    let at = |line| Place {
        file: file.to_owned(),
        line,
    };
    let text_of = |line: u32| text?.get(line.checked_sub(1)? as usize);
    let around = |&line: &u32| line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT);
    let shown: BTreeSet<_> = (counts.keys().flat_map(around))
        .filter(|&line| counts.contains_key(&line) || text_of(line).is_some())
        .collect();
    html! {
        tr.file {
            td colspan=(HEADINGS.len()) {}
            td.text { (at(0).short_file()) @if text.is_none() { " (cannot be read)" } }
        }
        @for &line in &shown {
            @let place = at(line);
            @let here: Vec<_> = findings.iter().filter(|(_, it)| it.places.contains(&place)).collect();
            @let follows_gap = shown.first() != Some(&line) && !shown.contains(&(line - 1));
            tr.flagged[!here.is_empty()].apart[follows_gap] id=(anchor(index, kernel, &place)) {
                @match counts.get(&line).copied().flatten() {
                    Some(counts) => (cells(kernel, counts)),
                    None => td colspan=(HEADINGS.len() - 1) {},
                }
                td.note { (line) }
                td.text {
                    code { (text_of(line).map_or("", String::as_str)) }
                    @for (rank, finding) in here {
                        " " span.rule title=(finding.text) { (rank) ". " (finding.rule) }
                    }
                }
            }
        }
    }
}

fn cells(kernel: &Kernel, counts: &Counts) -> Markup {
    let share = counts.instructions() as f64 / kernel.counts.instructions().max(1) as f64;
    let cells = [
        kernel.active_share(counts).map(percent),
        counts.segments_over_fewest().map(times),
        counts.lds_passes_over_fewest().map(times),
        (counts.scratch_bytes != 0).then(|| count(counts.scratch_bytes)),
        counts.contended_share().map(percent),
        counts
            .bytes_per_operation(kernel.record.card.segment_bytes)
            .map(figures),
    ];
    html! {
        td.bar style=(format!("--share: {:.1}%", 100.0 * share)) title=(kinds(kernel, counts)) {
            (kernel.about()) (count(counts.instructions()))
        }
        @for cell in cells {
            td { @if let Some(cell) = cell { (kernel.about()) (cell) } }
        }
    }
}
