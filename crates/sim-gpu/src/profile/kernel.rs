//! The profile of one kernel in one process, and the record that is written of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use amdgcn::{Counts, Descriptor, Dispatch, Estimate, Profile, Sampling, resident_groups};
use serde_json::{Map, Value, json};

use super::places::{Place, Places};
use crate::model::Model;

pub struct KernelProfile {
    pub counts: Arc<Profile>,
    symbol: String,
    card: &'static Model,
    wave_size: u32,
    /// By the logarithms of the numbers of teams and of their threads, which bounds how many there are.
    launches: BTreeMap<[u32; 2], Launches>,
}

/// Launches of about the same shape.
#[derive(Default)]
struct Launches {
    count: u64,
    instructions: u64,
    /// The instructions of the one that ran the most, and its shape.
    largest: (u64, Shape),
}

#[derive(Default)]
struct Shape {
    teams: u64,
    threads: u32,
    lds_bytes: u32,
    resident_teams: u64,
    is_limited_by_lds: bool,
}

impl KernelProfile {
    pub fn new(symbol: String, card: &'static Model, sampling: Sampling) -> Self {
        Self {
            counts: Arc::new(Profile::new(card.cacheline_bytes, sampling)),
            symbol,
            card,
            wave_size: card.wave_size(),
            launches: BTreeMap::new(),
        }
    }

    /// Whether any launch has.
    pub fn has_ended(&self) -> bool {
        !self.launches.is_empty()
    }

    pub fn note_launch(&mut self, dispatch: &Dispatch, descriptor: &Descriptor, instructions: u64) {
        self.wave_size = descriptor.wave_size().lanes() as u32;
        let sizes = (dispatch.grid_size.into_iter()).zip(dispatch.workgroup_size.map(u32::from));
        let (teams, threads) = sizes.fold((1u64, 1u32), |(teams, threads), (grid, group)| {
            (
                teams * u64::from(grid.div_ceil(group)),
                threads * group.min(grid),
            )
        });
        let launches = (self.launches.entry([teams.ilog2(), threads.ilog2()])).or_default();
        launches.count += 1;
        launches.instructions += instructions;
        if instructions > launches.largest.0 {
            let waves = threads.div_ceil(self.wave_size) as usize;
            let resident_teams = resident_groups(dispatch, descriptor, waves);
            let without_lds = Dispatch {
                group_segment_size: 0,
                ..dispatch.clone()
            };
            let shape = Shape {
                teams,
                threads,
                lds_bytes: dispatch.group_segment_size,
                resident_teams,
                is_limited_by_lds: resident_teams
                    < resident_groups(&without_lds, descriptor, waves),
            };
            launches.largest = (instructions, shape);
        }
    }

    /// In the form that `crates/cli/src/profile/record.rs` reads.
    pub fn record(&self, estimate: &Estimate, places: &Places) -> Value {
        let mut lines = BTreeMap::<&Place, Counts>::new();
        for (pc, counts) in &estimate.counts {
            *lines.entry(places.of(*pc)).or_default() += counts;
        }
        json!({
            "symbol": self.symbol,
            "card": card_record(self.card),
            "wave_size": self.wave_size,
            "instructions": estimate.executed,
            "observed_instructions": estimate.observed,
            "launches": self.launches.values().map(Launches::record).collect::<Value>(),
            "lines": lines.into_iter().map(line_record).collect::<Value>(),
        })
    }
}

impl Launches {
    fn record(&self) -> Value {
        let shape = &self.largest.1;
        json!({
            "count": self.count,
            "instructions": self.instructions,
            "teams": shape.teams,
            "threads": shape.threads,
            "lds_bytes": shape.lds_bytes,
            "resident_teams": shape.resident_teams,
            "limited_by_lds": shape.is_limited_by_lds,
        })
    }
}

fn line_record((place, counts): (&Place, Counts)) -> Value {
    let named = counts
        .named()
        .filter(|&(_, count)| count != 0)
        .map(|(name, count)| (name.into(), count.into()));
    json!({
        "place": place.as_ref().map(|(file, line)| json!({"file": file, "line": line})),
        "counts": named.collect::<Map<_, _>>(),
        "global_stride": counts.global_stride.bytes,
        "lds_stride": counts.lds_stride.bytes,
    })
}

fn card_record(card: &Model) -> Value {
    let unit_clocks = u64::from(card.compute_units) * u64::from(card.clock_mhz) * 1_000_000;
    let transfers = u64::from(card.memory_clock_mhz * card.transfers_per_clock) * 1_000_000;
    json!({
        "processor": card.target.name,
        "product": card.product,
        "compute_units": card.compute_units,
        "wave_slots": card.compute_units * card.waves_per_unit(),
        "segment_bytes": card.cacheline_bytes,
        "peak_f32_operations": unit_clocks * u64::from(card.f32_operations_per_clock),
        "peak_f64_operations": unit_clocks * u64::from(card.f64_operations_per_clock),
        "peak_bytes": transfers * u64::from(card.memory_width / 8),
    })
}
