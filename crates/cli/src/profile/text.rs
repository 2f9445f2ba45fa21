//! The short report for a terminal.

use std::fmt::{self, Display, Formatter};

use super::findings::Finding;
use super::report::{HEADINGS, LEGEND, Report, row};
use crate::output::{counted, joined, printable};

const MOST_KERNELS: usize = 10;
const MOST_FINDINGS: usize = 8;
/// So that one habit, repeated in every kernel, does not hide the rest.
const MOST_OF_A_RULE: usize = 3;
const MOST_PLACES: usize = 3;
const WIDTH: usize = 100;
const THE_REST: &str = "which --profile-html and --profile-json show";

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "\nomprtl profile: {}\n", self.subtitle())?;
        writeln!(f, "{}  Kernel", HEADINGS.join("  "))?;
        for kernel in self.kernels.iter().take(MOST_KERNELS) {
            for (cell, heading) in row(kernel).iter().zip(HEADINGS) {
                write!(f, "{cell:>0$}  ", heading.len())?;
            }
            writeln!(f, "{}", printable(&self.name_of(kernel)))?;
        }
        if let more @ 1.. = self.kernels.len().saturating_sub(MOST_KERNELS) {
            writeln!(f, "And {}, {THE_REST}.", counted(more, "lighter kernel"))?;
        }
        writeln!(f, "\n{LEGEND}")?;
        for note in self.notes() {
            writeln!(f, "{note}")?;
        }

        if self.findings.is_empty() {
            writeln!(f, "\nNo findings.")?;
        }
        let mut shown: Vec<&Finding> = Vec::new();
        for finding in &self.findings {
            let alike = shown.iter().filter(|other| other.rule == finding.rule);
            if shown.len() < MOST_FINDINGS && alike.count() < MOST_OF_A_RULE {
                shown.push(finding);
            }
        }
        for (rank, finding) in (1..).zip(&shown) {
            writeln!(f, "\n{rank}. {}", printable(&self.heading_of(finding)))?;
            write_wrapped(f, &finding.text)?;
            write_wrapped(f, &format!("Remedy: {}", finding.remedy))?;
        }
        if let more @ 1.. = self.findings.len() - shown.len() {
            writeln!(f, "\nAnd {}, {THE_REST}.", counted(more, "other finding"))?;
        }
        Ok(())
    }
}

impl Report {
    fn heading_of(&self, finding: &Finding) -> String {
        let (rule, kernel) = (finding.rule, self.name_of(&self.kernels[finding.kernel]));
        let Some((first, others)) = finding.places.split_first() else {
            return format!("{rule} in kernel {kernel}");
        };
        let named = others
            .iter()
            .take(MOST_PLACES)
            .map(|place| match place.file == first.file {
                true => format!("line {}", place.line),
                false => place.to_string(),
            });
        let also = match others.len() {
            0 => String::new(),
            1..=MOST_PLACES => format!(" (also {})", joined(named, ", ")),
            all => format!(
                " (also {} and {} more)",
                joined(named, ", "),
                all - MOST_PLACES
            ),
        };
        format!("{first}: {rule} in kernel {kernel}{also}")
    }
}

fn write_wrapped(f: &mut Formatter<'_>, text: &str) -> fmt::Result {
    let options = textwrap::Options::new(WIDTH)
        .initial_indent("   ")
        .subsequent_indent("   ")
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    writeln!(f, "{}", textwrap::fill(text, options))
}
