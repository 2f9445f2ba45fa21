//! The card, its driver, and the user's access to both.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use super::{Findings, Level};
use crate::output::counted;
use omprtl_amdgpu::gpu::machine::Machine;

const CONTAINER_REMEDY: &str = "In a container, pass the devices in: --device /dev/kfd --device /dev/dri for docker, --rocm for apptainer.";

/// Reports what is amiss at level `trouble`.
pub fn check(machine: &Machine, trouble: Level, findings: &mut Findings) {
    if !machine.has_gpu() && machine.pci_gpus().is_empty() {
        return findings.add(
            trouble,
            "this machine has no AMD GPU\n`omprtl run PROGRAM` runs a program on a simulated one, and `omprtl doctor --sim gfx90a PROGRAM` checks it there.",
        );
    }
    let cards = machine.pci_gpus();
    findings.add(
        Level::Fine,
        format_args!("{} on the PCI bus", counted(cards.len(), "AMD GPU")),
    );
    if !["dev/kfd", "sys/module/amdgpu"]
        .iter()
        .any(|path| machine.root.join(path).exists())
    {
        return findings.add(trouble, "the amdgpu driver is not loaded\nRun `sudo modprobe amdgpu`; if that fails, `sudo dmesg` says why.");
    }
    let nodes = cards
        .iter()
        .flat_map(|card| machine.list(card.join("drm")))
        .filter_map(|node| {
            Some(format!(
                "dev/dri/{}",
                node.file_name()?
                    .to_str()
                    .filter(|name| name.starts_with("renderD"))?
            ))
        });
    for node in std::iter::once("dev/kfd".to_owned()).chain(nodes) {
        match access_problem(&machine.root.join(&node), &format!("/{node}")) {
            Some(problem) => findings.add(trouble, problem),
            None => findings.add(Level::Fine, format_args!("you can use /{node}")),
        }
    }
}

fn access_problem(path: &Path, name: &str) -> Option<String> {
    let error = File::options().read(true).write(true).open(path).err()?;
    Some(explain(&error, name))
}

fn explain(error: &std::io::Error, name: &str) -> String {
    let remedy = match error.kind() {
        ErrorKind::NotFound => CONTAINER_REMEDY.to_owned(),
        ErrorKind::PermissionDenied => format!(
            "Join its group with `sudo usermod -aG $(stat -c %G {name}) $USER` and log in again. In a batch job, ask for a GPU."
        ),
        _ => "`sudo dmesg` may say why the driver refuses.".to_owned(),
    };
    format!("cannot open {name}: {error}\n{remedy}")
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn each_missing_piece_is_named_in_turn() {
        let root = std::env::temp_dir().join(format!("omprtl-doctor-{}", std::process::id()));
        let problems_after_adding = |files: &[(&str, &str)]| {
            for (path, contents) in files {
                fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
                fs::write(root.join(path), contents).unwrap();
            }
            let mut findings = Findings::default();
            check(&Machine { root: &root }, Level::Problem, &mut findings);
            findings.0.retain(|(level, _)| *level == Level::Problem);
            findings
                .0
                .iter()
                .map(|(_, text)| text.split([':', '\n']).next().unwrap())
                .collect::<Vec<_>>()
                .join("; ")
        };
        let audio = [
            ("sys/bus/pci/devices/1/vendor", "0x1002\n"),
            ("sys/bus/pci/devices/1/class", "0x040300\n"),
        ];
        assert_eq!(problems_after_adding(&audio), "this machine has no AMD GPU");
        let card = [
            ("sys/bus/pci/devices/2/vendor", "0x1002\n"),
            ("sys/bus/pci/devices/2/class", "0x120000\n"),
        ];
        assert_eq!(
            problems_after_adding(&card),
            "the amdgpu driver is not loaded"
        );
        let driver = [
            ("sys/module/amdgpu/version", ""),
            ("sys/bus/pci/devices/2/drm/renderD128", ""),
        ];
        assert_eq!(
            problems_after_adding(&driver),
            "cannot open /dev/kfd; cannot open /dev/dri/renderD128"
        );
        let machine = Machine { root: &root };
        assert!(
            !machine.has_gpu()
                && crate::simulator::why_no_gpu(&machine).contains("without /dev/kfd")
        );
        assert_eq!(
            problems_after_adding(&[("dev/kfd", ""), ("dev/dri/renderD128", "")]),
            ""
        );
        fs::remove_dir_all(root).unwrap();

        assert!(
            explain(&ErrorKind::PermissionDenied.into(), "/dev/kfd")
                .contains("usermod -aG $(stat -c %G /dev/kfd)")
        );
    }
}
