//! Seeded comparisons of the table and the copy merging with naive models.

use std::ops::Range;

use fastrand::Rng;

use super::plan::cut_into_pieces;
use super::table::{Attachment, Lookup, Mapping, Table};
use crate::backend::Backend;
use crate::copy::{Copier, Way};

#[derive(Debug, PartialEq)]
enum Answer {
    Inside(usize),
    Overlaps(usize),
    Absent,
}

/// The base and range of each mapping, in no order.
type Model = Vec<(usize, Range<usize>)>;

fn naive_lookup(model: &Model, begin: usize, size: usize) -> Answer {
    let touching = model
        .iter()
        .filter(|(_, range)| range.start < begin + size.max(1) && begin < range.end);
    if let Some((_, range)) = touching.min_by_key(|(_, range)| range.start) {
        let inside = range.start <= begin && begin + size <= range.end;
        return if inside {
            Answer::Inside(range.start)
        } else {
            Answer::Overlaps(range.start)
        };
    }
    let next = model
        .iter()
        .filter(|(_, range)| range.start > begin)
        .min_by_key(|(_, range)| range.start);
    match next {
        Some((base, range)) if size == 0 && *base <= begin => Answer::Inside(range.start),
        _ => Answer::Absent,
    }
}

#[test]
fn the_table_agrees_with_a_list() {
    for seed in 0..4 {
        let (mut random, mut table, mut model) =
            (Rng::with_seed(seed), Table::default(), Model::new());
        let mut most = 0;
        for step in 0..6000 {
            let (begin, size) = (random.usize(100..20_000), random.usize(0..24));
            let lookup = table.lookup(begin, size);
            let answer = match lookup {
                Lookup::Inside(slot) => Answer::Inside(table[slot].begin),
                Lookup::Overlaps(slot) => Answer::Overlaps(table[slot].begin),
                Lookup::Absent(_) => Answer::Absent,
            };
            assert_eq!(
                answer,
                naive_lookup(&model, begin, size),
                "seed {seed}, step {step}"
            );
            // The table fills and empties in turn, so that the index's runs split and vanish.
            let is_filling = step / 1000 % 2 == 0;
            match lookup {
                Lookup::Absent(place) if size != 0 && (is_filling || random.u8(..8) == 0) => {
                    let base = begin - random.usize(..16);
                    table.insert(place, begin..begin + size).1.base = base;
                    model.push((base, begin..begin + size));
                }
                _ if !model.is_empty() && (!is_filling || random.u8(..4) == 0) => {
                    let (_, range) = model.swap_remove(random.usize(..model.len()));
                    let slot = table.find(range.start, range.len()).unwrap();
                    table.remove(slot);
                }
                _ => {}
            }
            most = most.max(model.len());
        }
        model.sort_by_key(|(_, range)| range.start);
        assert!(
            table
                .mappings()
                .map(|mapping| mapping.begin)
                .eq(model.iter().map(|(_, range)| range.start))
        );
        assert!(most > 300, "only {most} mappings");
    }
}

/// Copies random ranges of one mapping with attached pointers, and checks every byte of both sides.
fn check_merged_copies(seed: u64, way: Way) {
    let mut random = Rng::with_seed(seed);
    let size = [64, 5000, 200_000][seed as usize % 3];
    let (mut host, mut device) = (vec![0u8; size], vec![0u8; size]);
    random.fill(&mut host);
    random.fill(&mut device);
    let (mut expected_host, mut expected_device) = (host.clone(), device.clone());
    let begin = host.as_mut_ptr() as usize;
    let mut mapping = Mapping {
        begin,
        end: begin + size,
        device: device.as_mut_ptr() as u64,
        ..Mapping::default()
    };
    for _ in 0..random.usize(..6) {
        mapping.attach(Attachment {
            pointer: begin + random.usize(..size / 8) * 8,
            device_value: random.u64(..),
        });
    }

    let mut pieces = Vec::new();
    for _ in 0..random.usize(1..40) {
        let start = random.usize(..size);
        let longest = if random.u8(..10) == 0 { size } else { 40 };
        let range = start..size.min(start + random.usize(1..=longest));
        cut_into_pieces(
            &mapping,
            begin + range.start..begin + range.end,
            way,
            false,
            &mut pieces,
        );
        for offset in range {
            let word = offset / 8 * 8;
            match (
                way,
                mapping
                    .attachments
                    .iter()
                    .find(|attached| attached.pointer == begin + word),
            ) {
                (Way::Upload, None) => expected_device[offset] = expected_host[offset],
                (Way::Upload, Some(attached)) => {
                    expected_device[word..word + 8]
                        .copy_from_slice(&attached.device_value.to_ne_bytes());
                }
                (Way::Download, None) => expected_host[offset] = expected_device[offset],
                (Way::Download, Some(_)) => {}
            }
        }
    }
    let mut copier = Copier::new(Backend::Host);
    copier.start(way, &mut pieces).unwrap();
    copier.wait().unwrap();
    assert!(
        host == expected_host && device == expected_device,
        "seed {seed}, {way:?}"
    );
}

#[test]
fn merged_copies_move_exactly_the_bytes_asked_for() {
    for seed in 0..60 {
        // The host device's stream is loom's in tests.
        loom::model(move || check_merged_copies(seed, Way::Upload));
        loom::model(move || check_merged_copies(seed, Way::Download));
    }
}
