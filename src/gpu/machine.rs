//! What the kernel says about this machine's GPUs, without asking HSA.

use std::fs;
use std::path::{Path, PathBuf};

const AMD_VENDOR: &str = "0x1002";
/// PCI classes: display controller and processing accelerator.
const GPU_CLASSES: [&str; 2] = ["0x03", "0x12"];

/// A computer, seen through the `/sys` and `/dev` under `root`.
pub struct Machine<'a> {
    pub root: &'a Path,
}

impl Machine<'_> {
    pub fn this() -> Self {
        Self {
            root: Path::new("/"),
        }
    }

    /// The PCI devices that are AMD GPUs, whether or not a driver runs them.
    pub fn pci_gpus(&self) -> Vec<PathBuf> {
        let mut devices = self.list("sys/bus/pci/devices");
        devices.retain(|device| {
            read(&device.join("vendor")).trim() == AMD_VENDOR
                && GPU_CLASSES
                    .iter()
                    .any(|class| read(&device.join("class")).starts_with(class))
        });
        devices
    }

    /// Whether this process can hope to use an AMD GPU, which it does through `/dev/kfd`. A card
    /// on the PCI bus is not enough: a container sees those of its host.
    pub fn has_gpu(&self) -> bool {
        self.root.join("dev/kfd").exists()
    }

    /// The entries of a directory under the root, sorted. Empty if it cannot be read.
    pub fn list(&self, directory: impl AsRef<Path>) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.root.join(directory))
            .into_iter()
            .flatten()
            .flatten();
        let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
        paths.sort();
        paths
    }
}

/// An attribute in `/sys`; empty if it is not there.
fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_default()
}
