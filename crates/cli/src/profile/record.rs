//! What the simulator writes of a kernel in one process, and the sum over processes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::counts::Counts;

#[derive(Deserialize, Serialize)]
pub struct Record {
    pub symbol: String,
    pub card: Card,
    pub wave_size: u64,
    pub instructions: u64,
    pub observed_instructions: u64,
    pub launches: Vec<Launches>,
    pub lines: Vec<Line>,
}

#[derive(Deserialize, Serialize, PartialEq)]
pub struct Card {
    pub processor: String,
    pub product: String,
    pub compute_units: u64,
    pub wave_slots: u64,
    pub segment_bytes: u64,
    /// These three are for a second.
    pub peak_f32_operations: u64,
    pub peak_f64_operations: u64,
    pub peak_bytes: u64,
}

/// Launches whose numbers of teams and of threads are within a factor of two, and the shape of the
/// one that ran the most instructions.
#[derive(Deserialize, Serialize)]
pub struct Launches {
    pub count: u64,
    pub instructions: u64,
    #[serde(flatten)]
    pub shape: Shape,
}

#[derive(Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    pub teams: u64,
    pub threads: u64,
    pub lds_bytes: u64,
    pub resident_teams: u64,
    pub limited_by_lds: bool,
}

#[derive(Deserialize, Serialize)]
pub struct Line {
    /// `None` for the code that has no line of the user's.
    pub place: Option<Place>,
    pub counts: Counts,
    /// Bytes between neighbouring lanes in the most wasteful access, if they are evenly spaced.
    pub global_stride: Option<i64>,
    pub lds_stride: Option<i64>,
}

#[derive(Clone, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: String,
    pub line: u32,
}

impl Place {
    /// From the current directory, if the file is below that.
    pub fn short_file(&self) -> String {
        let (file, here) = (
            Path::new(&self.file),
            env::current_dir().unwrap_or_default(),
        );
        let parts = file.strip_prefix(here).unwrap_or(file).components();
        parts.collect::<PathBuf>().display().to_string()
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.short_file(), self.line)
    }
}

impl Record {
    /// One record for each kernel and kind of card.
    pub fn read_all(directory: &Path) -> Result<Vec<Self>> {
        let mut kernels = BTreeMap::<_, Self>::new();
        for entry in fs::read_dir(directory)? {
            let path = entry?.path();
            if path.extension().is_none_or(|extension| extension != "json") {
                continue;
            }
            let records: Vec<Self> = serde_json::from_slice(&fs::read(&path)?)
                .with_context(|| format!("{} is not from this simulator", path.display()))?;
            for record in records {
                let key = (
                    record.symbol.clone(),
                    record.card.processor.clone(),
                    record.wave_size,
                );
                match kernels.get_mut(&key) {
                    Some(known) => known.add(record),
                    None => _ = kernels.insert(key, record),
                }
            }
        }
        Ok(kernels.into_values().collect())
    }

    fn add(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.observed_instructions += other.observed_instructions;

        self.launches.extend(other.launches);
        self.launches.sort_by(|a, b| a.shape.cmp(&b.shape));
        self.launches.dedup_by(|later, kept| {
            let is_same = later.shape == kept.shape;
            if is_same {
                kept.count += later.count;
                kept.instructions += later.instructions;
            }
            is_same
        });

        self.lines.extend(other.lines);
        self.lines.sort_by(|a, b| a.place.cmp(&b.place));
        self.lines.dedup_by(|later, kept| {
            let is_same = later.place == kept.place;
            if is_same {
                kept.counts += &later.counts;
                kept.global_stride = kept.global_stride.max(later.global_stride);
                kept.lds_stride = kept.lds_stride.max(later.lds_stride);
            }
            is_same
        });
    }
}
