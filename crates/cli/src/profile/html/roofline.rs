//! The roofline plot. Nothing was timed, so a kernel is drawn on the roof, as the limit that its
//! operations for each byte allow.

use maud::{Markup, html};

use super::label;
use crate::profile::counts::ratio;
use crate::profile::kernel::Kernel;
use crate::profile::numbers::{count, figures};
use crate::profile::record::Card;
use crate::profile::report::Report;

/// The weightiest kernels are drawn, up to this many.
const MOST_KERNELS: usize = 12;
const LABEL_SIZE: [f64; 2] = [28.0, 15.0];

/// A logarithmic axis.
struct Axis {
    /// The powers of ten at its ends.
    decades: [i32; 2],
    pixels: [f64; 2],
}

/// Floating-point operations for each byte.
const ACROSS: Axis = Axis {
    decades: [-3, 3],
    pixels: [70.0, 860.0],
};
/// Floating-point operations in a second.
const UP: Axis = Axis {
    decades: [8, 15],
    pixels: [380.0, 15.0],
};

impl Axis {
    fn clamp(&self, value: f64) -> f64 {
        let [low, high] = self.decades.map(|decade| 10f64.powi(decade));
        value.clamp(low, high)
    }

    fn at(&self, value: f64) -> f64 {
        let ([low, high], [start, end]) = (self.decades.map(f64::from), self.pixels);
        (start + (end - start) * (self.clamp(value).log10() - low) / (high - low)).round()
    }

    /// Each power of ten, and where it is.
    fn ticks(&self) -> impl Iterator<Item = (f64, f64)> {
        let values = (self.decades[0]..=self.decades[1]).map(|decade| 10f64.powi(decade));
        values.map(|value| (value, self.at(value)))
    }
}

/// The point of the roof under `peak` for this many operations for each byte.
fn on_roof(card: &Card, peak: u64, intensity: f64) -> [f64; 2] {
    let intensity = ACROSS.clamp(intensity);
    let limit = f64::min(peak as f64, intensity * card.peak_bytes as f64);
    [ACROSS.at(intensity), UP.at(limit)]
}

struct Mark {
    index: usize,
    /// With the bytes that move, and with only those that the lanes ask for.
    actual: [f64; 2],
    ideal: [f64; 2],
    label: [f64; 2],
    description: String,
}

fn mark(index: usize, kernel: &Kernel, earlier: &[Mark]) -> Option<Mark> {
    let (counts, card) = (&kernel.counts, &kernel.record.card);
    let (peak, kind) = match counts.f64_operations >= counts.f32_operations {
        true => (card.peak_f64_operations, "f64"),
        false => (card.peak_f32_operations, "f32"),
    };
    let intensity = 1.0 / kernel.bytes_per_operation?;
    let ideal = ratio(counts.operations(), counts.global_bytes).unwrap_or(f64::INFINITY);
    let actual = on_roof(card, peak, intensity);
    let mut label = [actual[0], actual[1] + 20.0];
    let covers = |a: [f64; 2], b: [f64; 2]| (0..2).all(|d| (a[d] - b[d]).abs() < LABEL_SIZE[d]);
    while earlier.iter().any(|other| covers(other.label, label)) {
        label[1] += LABEL_SIZE[1];
    }
    Some(Mark {
        index,
        actual,
        ideal: on_roof(card, peak, ideal),
        label,
        description: format!(
            "{}: {}{} operations for each byte, mostly {kind}",
            kernel.name,
            kernel.about(),
            figures(intensity)
        ),
    })
}

pub fn plot(report: &Report, card: &Card) -> Markup {
    let mut marks = Vec::new();
    for (index, kernel) in report.kernels.iter().enumerate() {
        if kernel.record.card == *card && marks.len() < MOST_KERNELS {
            marks.extend(mark(index, kernel, &marks));
        }
    }
    let ([left, right], [bottom, top]) = (ACROSS.pixels, UP.pixels);
    let [slope_x, slope_y] = on_roof(card, u64::MAX, 0.003);
    html! {
        svg viewBox="0 0 880 425" role="img" aria-label="Roofline plot" {
            @for (value, x) in ACROSS.ticks() {
                line.grid x1=(x) x2=(x) y1=(top) y2=(bottom) {}
                text.middle x=(x) y=(bottom + 17.0) { (value) }
            }
            @for (value, y) in UP.ticks() {
                line.grid x1=(left) x2=(right) y1=(y) y2=(y) {}
                text.end x=(left - 6.0) y=(y + 4.0) { (count(value as u64).replace(".00", "").replace(".0", "")) }
            }
            text.middle x=((left + right) / 2.0) y=(bottom + 39.0) { "Floating-point operations for each byte" }
            text.middle transform=(format!("translate(14 {}) rotate(-90)", (top + bottom) / 2.0)) {
                "The card's limit, in operations a second"
            }
            (roof(card, card.peak_f32_operations, "f32", -7.0))
            (roof(card, card.peak_f64_operations, "f64", 16.0))
            text.end x=(slope_x + 70.0) y=(slope_y - 44.0) { "Memory: " (count(card.peak_bytes)) "B/s" }
            @for Mark { index, actual: [x, y], ideal, label: [_, label_y], description } in &marks {
                a href={ "#kernel-" (index) } {
                    title { (description) }
                    @if ideal[0] - x > 8.0 {
                        path.gain d=(format!("M{x} {y}H{}V{}", ideal[0], ideal[1])) {}
                        circle.ideal cx=(ideal[0]) cy=(ideal[1]) r="7" {}
                    }
                    circle.actual cx=(x) cy=(y) r="4.5" {}
                    text.middle.kernel x=(x) y=(label_y) { (label(*index)) }
                }
            }
        }
        p.note {
            "A dot is the limit that a kernel's operations for each byte allow, and not a measured speed. "
            "It assumes that no cache holds anything, so a kernel that reuses data may do better. "
            "A ring is where the kernel would be if only the bytes of global data that it uses moved. "
            "Kernels without floating-point operations are left out."
        }
    }
}

/// The roof's name goes `below` its right end, in pixels.
fn roof(card: &Card, peak: u64, name: &str, below: f64) -> Markup {
    let ridge = peak as f64 / card.peak_bytes as f64;
    let corners = [0.0, ridge, f64::INFINITY].map(|intensity| on_roof(card, peak, intensity));
    let [x, y] = corners[2];
    html! {
        polyline.roof points=(corners.map(|[x, y]| format!("{x},{y}")).join(" ")) {}
        text.end x=(x - 6.0) y=(y + below) { (name) ": " (count(peak)) }
    }
}
