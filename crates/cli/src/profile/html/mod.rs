//! The report as one page, which has no script and loads nothing. maud escapes all that it is given.

mod roofline;
mod source;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::findings::Finding;
use super::kernel::Kernel;
use super::numbers::{count, percent};
use super::report::{HEADINGS, LEGEND, Report, row};
use crate::output::counted;
use source::Files;

pub fn page(report: &Report) -> String {
    let (command, mut files) = (report.command.join(" "), Files::default());
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Profile of " (command) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "Profile of " code { (command) } }
                @if report.kernels.is_empty() {
                    p { "No kernel ran to its end." }
                } @else {
                    (overview(report))
                    @for (index, kernel) in report.kernels.iter().enumerate() {
                        (section(report, index, kernel, &mut files))
                    }
                }
            }
        }
    };
    page.into_string()
}

fn overview(report: &Report) -> Markup {
    html! {
        p.note {
            "These are " (report.subtitle()) ", from omprtl's simulator."
            @for note in report.notes() { " " (note) }
        }
        h2 { "Findings" }
        @if report.findings.is_empty() { p { "None." } }
        ol.findings {
            @for finding in &report.findings { (finding_item(report, finding)) }
        }
        h2 { "Kernels" }
        div.scrolls {
            table {
                tr {
                    th.text { "Kernel" }
                    @for heading in HEADINGS { th { (heading) } }
                }
                @for (index, kernel) in report.kernels.iter().enumerate() {
                    tr {
                        td.text { (link(report, index)) }
                        @for cell in row(kernel) { td { (cell) } }
                    }
                }
            }
        }
        p.note { (LEGEND) }
        @for card in report.cards() {
            h2 { "Roofline of the " (card.product) }
            (roofline::plot(report, card))
        }
    }
}

fn link(report: &Report, index: usize) -> Markup {
    html! {
        a href={ "#kernel-" (index) } { (label(index)) " " (report.name_of(&report.kernels[index])) }
    }
}

/// What stands for a kernel in the plot.
fn label(index: usize) -> String {
    format!("K{}", index + 1)
}

fn finding_item(report: &Report, finding: &Finding) -> Markup {
    let kernel = &report.kernels[finding.kernel];
    html! {
        li {
            span.rule { (finding.rule) } " in " (link(report, finding.kernel))
            @for (number, place) in finding.places.iter().enumerate() {
                (if number == 0 { ", at " } else { ", " })
                a href={ "#" (source::anchor(finding.kernel, kernel, place)) } {
                    @if number != 0 && place.file == finding.places[0].file { (place.line) } @else { (place) }
                }
            }
            p { (finding.text) }
            p { b { "Remedy: " } (with_code(finding.remedy)) }
        }
    }
}

/// Sets what is between backquotes as code.
fn with_code(text: &str) -> Markup {
    html! {
        @for (number, part) in text.split('`').enumerate() {
            @if number % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

fn section(report: &Report, index: usize, kernel: &Kernel, files: &mut Files) -> Markup {
    let (about, counts, record) = (kernel.about(), &kernel.counts, &kernel.record);
    let findings = (1..).zip(&report.findings);
    let findings: Vec<_> = findings.filter(|(_, it)| it.kernel == index).collect();
    html! {
        h2 id={ "kernel-" (index) } title=(record.symbol) { (label(index)) " " (report.name_of(kernel)) }
        dl {
            dt { "Launches" }
            dd {
                @for launches in &record.launches {
                    @let shape = &launches.shape;
                    div {
                        (launches.count) " × " (counted(shape.teams as usize, "team")) " of "
                        (counted(shape.threads as usize, "thread")) ", filling "
                        (percent(kernel.filled_by(shape))) " of the card, which holds "
                        (shape.resident_teams) " such teams"
                    }
                }
            }
            dt { "Instructions" }
            dd { (count(record.instructions)) ": " (source::kinds(kernel, counts)) }
            dt { "Operations" }
            dd { (about) (count(counts.f64_operations)) " f64, " (about) (count(counts.f32_operations)) " f32" }
            dt { "Global memory" }
            dd {
                (about) (count(counts.global_bytes)) " bytes, in " (about) (count(counts.segments))
                " segments of " (record.card.segment_bytes)
            }
            @if kernel.estimated {
                dt { "Sample" }
                dd { (count(record.observed_instructions)) " instructions. A line that seldom ran may be missing." }
            }
        }
        (source::listing(index, kernel, &findings, files))
    }
}
