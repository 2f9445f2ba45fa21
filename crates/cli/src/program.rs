//! What a host program was built for, and what it links.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use object::elf::{DT_NEEDED, DT_RPATH};
use object::read::elf::{Dyn, SectionHeader};
use omprtl_amdgpu::image::abi;
use omprtl_amdgpu::image::container::{FileKind, identify};
use omprtl_amdgpu::image::{Feature, TargetId};

use crate::images;

/// The file that a shell would run for `name`.
pub fn locate(name: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(name.into());
    }
    env::split_paths(&env::var_os("PATH")?)
        .map(|directory| directory.join(name))
        .find(|path| path.is_file())
}

/// The files that a command line names: a launcher, such as mpirun or gdb, starts one of them.
pub fn files_in(command: &[OsString]) -> impl Iterator<Item = PathBuf> {
    let (program, arguments) = command.split_at(1);
    let arguments = arguments.iter().filter_map(|name| {
        let here = Some(PathBuf::from(name)).filter(|path| path.is_file());
        here.or_else(|| locate(name))
    });
    locate(&program[0]).into_iter().chain(arguments)
}

pub fn is_executable_elf(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| metadata.permissions().mode() & 0o111 != 0)
        && images::map(path).is_ok_and(|bytes| identify(&bytes) == FileKind::X86_64Elf)
}

/// The AMD GPUs that the file has images for, with xnack on if it requires unified memory.
pub fn targets(path: &Path) -> Result<Vec<TargetId>> {
    let (bytes, mut targets) = (images::map(path)?, Vec::new());
    images::for_each(&bytes, &mut |image| {
        targets.extend(image.target_id().filter(|target| !targets.contains(target)));
        Ok(())
    })?;
    if requires_unified_memory(&bytes) {
        let has_xnack = |target: &&mut TargetId| {
            target.xnack == Feature::Any && target.processor().starts_with("gfx9")
        };
        targets
            .iter_mut()
            .filter(has_xnack)
            .for_each(|target| target.xnack = Feature::On);
        targets.sort_by_key(|target| target.xnack != Feature::On);
    }
    Ok(targets)
}

/// A shared library that a program loads at its start.
pub struct Dependency {
    pub name: String,
    /// `None` if the loader cannot find it.
    pub path: Option<PathBuf>,
}

impl Dependency {
    pub fn is_libomptarget(&self) -> bool {
        self.name.starts_with(LIBOMPTARGET)
    }
}

const LIBOMPTARGET: &str = "libomptarget.so";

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

/// The libraries that a program loads at its start and that link libomptarget themselves.
pub fn offloading_libraries(dependencies: &[Dependency]) -> impl Iterator<Item = &Path> {
    dependencies
        .iter()
        .filter_map(|dependency| dependency.path.as_deref())
        .filter(|path| {
            let needed = dynamic_strings(path, DT_NEEDED).unwrap_or_default();
            needed.iter().any(|name| name.starts_with(LIBOMPTARGET))
        })
}

/// Whether what the file opens is searched for in its own places before `LD_LIBRARY_PATH`.
pub fn has_rpath(path: &Path) -> bool {
    dynamic_strings(path, DT_RPATH).is_some_and(|paths| !paths.is_empty())
}

fn dynamic_strings(path: &Path, tag: u32) -> Option<Vec<String>> {
    let bytes = &*images::map(path).ok()?;
    let (sections, endian) = images::sections(bytes).ok()?;
    let (entries, strings) = sections.dynamic(endian, bytes).ok()??;
    let strings = sections.strings(endian, bytes, strings).ok()?;
    let values = entries
        .iter()
        .filter(|entry| entry.tag32(endian) == Some(tag))
        .filter_map(|entry| entry.string(endian, strings).ok());
    Some(
        values
            .map(|value| String::from_utf8_lossy(value).into_owned())
            .collect(),
    )
}

/// Whether an offload entry states `requires unified_shared_memory`. Before clang 19 it is not
/// stated in data.
pub fn requires_unified_memory(bytes: &[u8]) -> bool {
    let Ok((sections, endian)) = images::sections(bytes) else {
        return false;
    };
    abi::ENTRY_SECTIONS
        .into_iter()
        .filter_map(|name| sections.section_by_name(endian, name.as_bytes()))
        .filter_map(|(_, section)| section.data(endian, bytes).ok())
        .flat_map(abi::requirements)
        .any(|clauses| clauses & abi::requires::UNIFIED_SHARED_MEMORY != 0)
}
