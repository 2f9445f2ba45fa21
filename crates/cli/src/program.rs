//! What a host program was built for, and what it links.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH};
use object::read::elf::{Dyn, FileHeader};
use omprtl_amdgpu::code_object::TargetId;

use crate::images::{self, ElfHeader};

/// The file that a shell would run for `name`.
pub fn locate(name: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(name.into());
    }
    env::split_paths(&env::var_os("PATH")?)
        .map(|directory| directory.join(name))
        .find(|path| path.is_file())
}

/// The AMD GPUs that the file has images for.
pub fn targets(path: &Path) -> Result<Vec<TargetId>> {
    let mut targets = Vec::new();
    images::for_each(&images::map(path)?, &mut |image| {
        targets.extend(image.target_id().filter(|target| !targets.contains(target)));
        Ok(())
    })?;
    Ok(targets)
}

/// A shared library that a program loads at its start.
pub struct Dependency {
    pub name: String,
    /// `None` if the loader cannot find it.
    pub path: Option<PathBuf>,
}

/// What `ldd` lists; nothing for a file that is not dynamically linked.
pub fn dependencies(program: &Path) -> Vec<Dependency> {
    let output = Command::new("ldd")
        .arg("--")
        .arg(program)
        .env("LC_ALL", "C")
        .output();
    let listing = output.map(|output| output.stdout).unwrap_or_default();
    let parse = |line: &str| {
        let (name, place) = line.trim().split_once(" => ")?;
        Some(Dependency {
            name: name.to_owned(),
            path: place.rsplit_once(" (0x").map(|(path, _)| path.into()),
        })
    };
    String::from_utf8_lossy(&listing)
        .lines()
        .filter_map(parse)
        .collect()
}

/// The libomptarget that the program links, if it has a `DT_RPATH`, which the loader searches
/// before `LD_LIBRARY_PATH`.
pub fn runtime_behind_rpath(program: &Path) -> Option<String> {
    let bytes = &*images::map(program).ok()?;
    let header = ElfHeader::parse(bytes).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, bytes).ok()?;
    let (entries, strings) = sections.dynamic(endian, bytes).ok()??;
    let strings = sections.strings(endian, bytes, strings).ok()?;
    let tagged = |tag| {
        entries
            .iter()
            .filter(move |entry| entry.tag32(endian) == Some(tag))
    };
    if tagged(DT_RPATH).count() == 0 || tagged(DT_RUNPATH).count() > 0 {
        return None;
    }
    let mut needed = tagged(DT_NEEDED)
        .filter_map(|entry| str::from_utf8(entry.string(endian, strings).ok()?).ok());
    needed
        .find(|name| name.starts_with("libomptarget.so"))
        .map(str::to_owned)
}
