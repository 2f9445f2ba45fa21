//! The tables of kernels and variables that are printed at exit.

use std::collections::BTreeMap;
use std::fmt;

use super::{Activity, Direction};
use crate::image::{KernelInfo, TargetId};

pub(super) struct Summary {
    time_label: Option<String>,
    kernels: BTreeMap<&'static str, KernelRow>,
    variables: BTreeMap<String, [Total; 3]>,
}

#[derive(Default)]
struct KernelRow {
    total: Total,
    /// SGPRs, VGPRs, spills, LDS and occupancy.
    resources: [String; 5],
}

#[derive(Clone, Copy, Default)]
struct Total {
    calls: u64,
    bytes: u64,
    nanoseconds: f64,
}

impl Summary {
    pub fn new(time_label: Option<String>) -> Self {
        Self {
            time_label,
            kernels: BTreeMap::new(),
            variables: BTreeMap::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.kernels.is_empty() && self.variables.is_empty()
    }

    pub fn describe_kernel(&mut self, name: &'static str, info: &KernelInfo, target: &TargetId) {
        let metadata = info.metadata.as_ref();
        let occupancy = info.occupancy(target, None, 0);
        self.kernels.entry(name).or_default().resources = [
            metadata.map(|m| m.sgpr_count.to_string()),
            metadata.map(|m| m.vgpr_count.to_string()),
            metadata.map(|m| {
                m.sgpr_spill_count
                    .saturating_add(m.vgpr_spill_count)
                    .to_string()
            }),
            Some(info.group_segment_size.to_string()),
            occupancy.map(|o| format!("{}/{}", o.waves_per_simd, o.max_waves_per_simd)),
        ]
        .map(|cell| cell.unwrap_or_else(|| "?".to_owned()));
    }

    pub fn add(&mut self, activity: Activity, name: &str, nanoseconds: f64) {
        let (total, bytes) = match activity {
            Activity::Kernel(name) => (&mut self.kernels.entry(name).or_default().total, 0),
            Activity::Copy(direction, bytes) => (
                &mut self.variables.entry(name.to_owned()).or_default()[direction as usize],
                bytes,
            ),
            Activity::Barrier => return,
        };
        total.calls += 1;
        total.bytes += bytes as u64;
        total.nanoseconds += nanoseconds;
    }
}

/// Rows by falling time. Numbers align right, and the name comes last since it may be long.
fn write_table(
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

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "omprtl summary of process {}", std::process::id())?;
        if let Some(label) = &self.time_label {
            write!(f, " ({label} times)")?;
        }
        let milliseconds = |nanoseconds: f64| format!("{:.3}", nanoseconds / 1e6);

        let launched = self.kernels.iter().filter(|(_, row)| row.total.calls > 0);
        let kernels = launched.map(|(&name, KernelRow { total, resources })| {
            let mean = format!("{:.1}", total.nanoseconds / total.calls as f64 / 1e3);
            let times = [
                total.calls.to_string(),
                milliseconds(total.nanoseconds),
                mean,
            ];
            (
                total.nanoseconds,
                [&times[..], resources, &[name.to_owned()]].concat(),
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
