//! The GPUs that a command builds for.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use omprtl_amdgpu::image::TargetId;

use crate::images;
use crate::simulator::{FrontEnd, Simulator};

const BITCODE_MAGIC: &[u8] = b"BC\xc0\xde";

pub fn flag(target: &TargetId) -> OsString {
    format!("--offload-arch={target}").into()
}

/// The value of `--offload-arch`.
pub fn parse(list: &str) -> Result<Vec<TargetId>> {
    let mut targets = Vec::new();
    for name in list
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty())
    {
        if name.eq_ignore_ascii_case("native") {
            targets.extend(native()?);
        } else {
            targets.push(name.parse().context("--offload-arch must name AMD GPUs")?);
        }
    }
    Ok(targets)
}

/// This machine's GPUs, or else the simulator's default.
pub fn native() -> Result<Vec<TargetId>> {
    let mut targets = in_topology(Path::new("/sys/class/kfd/kfd/topology/nodes"));
    if targets.is_empty() {
        targets.extend(
            Simulator::find(FrontEnd::Hsa)?
                .cards
                .into_iter()
                .next()
                .map(|card| card.target),
        );
    }
    Ok(targets)
}

/// Asks the kernel driver, since starting HSA would take longer than many a compilation.
fn in_topology(nodes: &Path) -> Vec<TargetId> {
    let processor = |node: fs::DirEntry| {
        let properties = fs::read_to_string(node.path().join("properties")).ok()?;
        let version = properties
            .lines()
            .find_map(|line| line.strip_prefix("gfx_target_version "))?;
        // 0 for a CPU; otherwise two decimal digits each for the minor version and the stepping.
        let version: u32 = version
            .trim()
            .parse()
            .ok()
            .filter(|&version| version != 0)?;
        let (major, minor, stepping) = (version / 10000, version / 100 % 100, version % 100);
        format!("gfx{major}{minor}{stepping:x}").parse().ok()
    };
    distinct(
        fs::read_dir(nodes)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(processor),
    )
}

/// Those that objects and archives were compiled for. Many makefiles name them only then.
pub fn of_inputs(inputs: impl Iterator<Item = PathBuf>) -> Vec<TargetId> {
    let mut targets = Vec::new();
    for bytes in inputs.flat_map(|input| images::map(&input)) {
        // The linker will say what is wrong with a file that cannot be read.
        let _ = images::for_each(&bytes, &mut |image| {
            // A shared library's images are linked already.
            if image.bytes.starts_with(BITCODE_MAGIC) {
                targets.extend(image.target_id());
            }
            Ok(())
        });
    }
    distinct(targets)
}

pub fn distinct(targets: impl IntoIterator<Item = TargetId>) -> Vec<TargetId> {
    let mut targets: Vec<_> = targets.into_iter().collect();
    targets.sort_by_cached_key(TargetId::to_string);
    targets.dedup();
    targets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_drivers_versions_become_processors() {
        let nodes = tempfile::tempdir().unwrap();
        for (node, version) in [0, 90010, 110001, 90010].into_iter().enumerate() {
            let node = nodes.path().join(node.to_string());
            fs::create_dir(&node).unwrap();
            let properties = format!("simd_count 4\ngfx_target_version {version}\n");
            fs::write(node.join("properties"), properties).unwrap();
        }
        let found = crate::output::joined(in_topology(nodes.path()), " ");
        assert_eq!(found, "gfx1101 gfx90a");
    }
}
