//! The process's ordinary memory, which a GPU with xnack reaches.

use std::ops::Range;

pub struct Mapping {
    pub range: Range<u64>,
    pub writable: bool,
}

/// The readable run of addresses around `address`, with neighbours of the same kind joined.
pub fn mapping_at(address: u64) -> Option<Mapping> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let mut run: Option<Mapping> = None;
    for next in String::from_utf8_lossy(&maps).lines().filter_map(parse) {
        match &mut run {
            Some(run) if run.range.end == next.range.start && run.writable == next.writable => {
                run.range.end = next.range.end;
            }
            Some(run) if run.range.end > address => break,
            _ => run = Some(next),
        }
    }
    run.filter(|run| run.range.contains(&address))
}

fn parse(line: &str) -> Option<Mapping> {
    let (range, permissions) = line.split_once(' ')?;
    let (start, end) = range.split_once('-')?;
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let writable = permissions.strip_prefix('r')?.starts_with('w');
    Some(Mapping {
        range: hex(start)?..hex(end)?,
        writable,
    })
}
