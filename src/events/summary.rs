//! The tables of kernels and variables that are printed at exit.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;

use super::waste::Waste;
use super::{Direction, Event, Observer, Resources, Topics, Work};
use crate::sync::lock;
use crate::{kernel_name, log};

pub(super) struct Summary {
    /// `None` once they have been printed.
    tables: Mutex<Option<Tables>>,
    waste: Waste,
}

#[derive(Default)]
struct Tables {
    time_label: Option<String>,
    /// By symbol.
    kernels: BTreeMap<String, KernelRow>,
    /// By direction.
    variables: BTreeMap<String, [Total; 3]>,
}

#[derive(Default)]
struct KernelRow {
    total: Total,
    resources: Resources,
}

#[derive(Clone, Copy, Default)]
struct Total {
    calls: u64,
    bytes: u64,
    nanoseconds: f64,
}

impl Summary {
    pub fn new(time_label: Option<String>) -> Self {
        let tables = Tables {
            time_label,
            ..Tables::default()
        };
        Self {
            tables: Mutex::new(Some(tables)),
            waste: Waste::default(),
        }
    }
}

impl Observer for Summary {
    fn topics(&self) -> Topics {
        Topics::TIMES | Topics::PROGRESS | Topics::MAPPINGS_CHANGED | Topics::COPIES
    }

    fn observe(&self, event: &Event<'_>) {
        if event.topic() != Topics::TIMES {
            return self.waste.observe(event);
        }
        let Some(tables) = &mut *lock(&self.tables) else {
            return;
        };
        match event {
            Event::KernelLoaded { symbol, resources } => {
                tables.kernel(symbol).resources = *resources
            }
            Event::GpuWork { work, time, .. } => tables.add(*work, time.end - time.start),
            _ => {}
        }
    }

    fn finish(&self) {
        let tables = lock(&self.tables).take();
        if let Some(tables) = tables {
            log::print_line(format_args!("{tables}{}", self.waste));
        }
    }
}

impl Tables {
    fn kernel(&mut self, symbol: &str) -> &mut KernelRow {
        self.kernels.entry(symbol.to_owned()).or_default()
    }

    fn add(&mut self, work: Work<'_>, nanoseconds: f64) {
        let (total, bytes) = match work {
            Work::Kernel { symbol, .. } => (&mut self.kernel(symbol).total, 0),
            Work::Copy {
                direction,
                bytes,
                variable,
                ..
            } => {
                let name = variable.unwrap_or(super::UNNAMED).to_owned();
                (
                    &mut self.variables.entry(name).or_default()[direction as usize],
                    bytes,
                )
            }
        };
        total.calls += 1;
        total.bytes += bytes as u64;
        total.nanoseconds += nanoseconds;
    }
}

/// SGPRs, VGPRs, spills, LDS and occupancy.
fn resource_cells(resources: &Resources) -> [String; 5] {
    let registers = resources.registers;
    [
        registers.map(|r| r.sgprs.to_string()),
        registers.map(|r| r.vgprs.to_string()),
        registers.map(|r| r.sgpr_spills.saturating_add(r.vgpr_spills).to_string()),
        Some(resources.lds_bytes.to_string()),
        resources
            .occupancy
            .map(|(waves, most)| format!("{waves}/{most}")),
    ]
    .map(|cell| cell.unwrap_or_else(|| "?".to_owned()))
}

/// Rows by falling time. Numbers align right, and the name comes last since it may be long.
pub(super) fn write_table(
    f: &mut fmt::Formatter<'_>,
    heading: &[&str],
    mut rows: Vec<(f64, Vec<String>)>,
) -> fmt::Result {
    if rows.is_empty() {
        return Ok(());
    }
    rows.sort_by(|a, b| b.0.total_cmp(&a.0));
    let heading = heading.iter().map(|&title| title.to_owned()).collect();
    let lines: Vec<Vec<String>> = std::iter::once(heading)
        .chain(rows.into_iter().map(|(_, cells)| cells))
        .collect();
    let widths: Vec<_> = (0..lines[0].len())
        .map(|column| {
            lines
                .iter()
                .map(|line| line[column].len())
                .max()
                .unwrap_or(0)
        })
        .collect();
    writeln!(f)?;
    for (name, numbers) in lines.iter().filter_map(|line| line.split_last()) {
        writeln!(f)?;
        for (cell, width) in numbers.iter().zip(&widths) {
            write!(f, "{cell:>width$}  ")?;
        }
        f.write_str(&name.replace(char::is_control, " "))?;
    }
    Ok(())
}

impl fmt::Display for Tables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "omprtl summary of process {}", std::process::id())?;
        if let Some(label) = &self.time_label {
            write!(f, " ({label} times)")?;
        }
        let milliseconds = |nanoseconds: f64| format!("{:.3}", nanoseconds / 1e6);

        if self.kernels.values().all(|row| row.total.calls == 0) {
            write!(f, ": no kernel ran")?;
        }
        let launched = self.kernels.iter().filter(|(_, row)| row.total.calls > 0);
        let kernels = launched.map(|(symbol, KernelRow { total, resources })| {
            let mean = format!("{:.1}", total.nanoseconds / total.calls as f64 / 1e3);
            let times = [
                total.calls.to_string(),
                milliseconds(total.nanoseconds),
                mean,
            ];
            (
                total.nanoseconds,
                [
                    &times[..],
                    &resource_cells(resources),
                    &[kernel_name::readable(symbol)],
                ]
                .concat(),
            )
        });
        let heading = [
            "Calls",
            "Total ms",
            "Mean us",
            "SGPRs",
            "VGPRs",
            "Spills",
            "LDS",
            "Waves/SIMD",
            "Kernel",
        ];
        write_table(f, &heading, kernels.collect())?;

        let variables = self.variables.iter().map(|(name, totals)| {
            let nanoseconds = totals.iter().map(|total| total.nanoseconds).sum();
            let calls: u64 = totals.iter().map(|total| total.calls).sum();
            let bytes = [
                Direction::ToDevice,
                Direction::ToHost,
                Direction::BetweenDevices,
            ]
            .map(|direction| totals[direction as usize].bytes.to_string());
            (
                nanoseconds,
                [
                    &[calls.to_string(), milliseconds(nanoseconds)][..],
                    &bytes,
                    std::slice::from_ref(name),
                ]
                .concat(),
            )
        });
        let heading = [
            "Copies",
            "Total ms",
            "Bytes to GPU",
            "Bytes to host",
            "Bytes GPU to GPU",
            "Variable",
        ];
        write_table(f, &heading, variables.collect())
    }
}
