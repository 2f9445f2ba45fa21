//! What a host program was built for, and what it links.

mod command_line;

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, ET_DYN, ET_EXEC};
use object::read::elf::{Dyn, SectionHeader};
use omprtl_amdgpu::image::abi;
use omprtl_amdgpu::image::container::{FileKind, identify};
use omprtl_amdgpu::image::{Feature, TargetId};

use crate::images;
pub use command_line::{CommandLine, ForeignRuntime};

/// The file that a shell would run for `name`.
pub fn locate(name: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(name.into());
    }
    env::split_paths(&env::var_os("PATH")?)
        .map(|directory| directory.join(name))
        .find(|path| path.is_file())
}

/// Why the kernel would refuse the file. The C library would then have the shell read it.
pub fn why_not_runnable(path: &Path) -> Option<String> {
    let bytes = images::map(path).ok()?;
    match identify(&bytes) {
        _ if bytes.starts_with(b"#!") => None,
        FileKind::Text | FileKind::Empty => None,
        FileKind::X86_64Elf => match images::elf_type(&bytes) {
            Some(ET_EXEC | ET_DYN) => None,
            _ => Some("it is not a linked program; link it first".to_owned()),
        },
        FileKind::CodeObject => Some("it is an AMDGPU code object, which a host program has to launch; `omprtl inspect` lists its kernels".to_owned()),
        kind => Some(format!("it is {kind}, not a program for x86-64")),
    }
}

/// Whether GCC compiled the file for offloading, to whatever device.
pub fn is_from_gcc(bytes: &[u8]) -> bool {
    images::sections(bytes).is_ok_and(|(sections, endian)| {
        sections
            .section_by_name(endian, b".gnu.offload_funcs")
            .is_some()
    })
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
    /// The program that loads it.
    user: PathBuf,
}

impl Dependency {
    pub fn is_libomptarget(&self) -> bool {
        self.name.starts_with(LIBOMPTARGET)
    }

    /// AMD's builds of LLVM keep the suffix of a development version, as in `.so.19.0git`.
    pub fn is_amds_libomptarget(&self) -> bool {
        self.is_libomptarget() && self.name.ends_with("git")
    }

    /// The major version in the name.
    pub fn release(&self) -> Option<u32> {
        let (_, version) = self.name.split_once(".so.")?;
        version
            .split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    }

    /// Where the loader finds it with the environment as it is now.
    pub fn look_up_again(&self) -> Option<PathBuf> {
        dependencies(&self.user)
            .into_iter()
            .find(|library| library.name == self.name)?
            .path
    }

    /// Another than omprtl's, in the program's own search path. `omprtl cc` puts the directory of
    /// the compiler's libomp there, after omprtl's.
    pub fn find_in_search_path(&self) -> Option<PathBuf> {
        let lists = dynamic_strings(&self.user, DT_RUNPATH)?;
        let directories = lists.iter().flat_map(|list| list.split(':'));
        directories
            .map(|directory| Path::new(directory).join(&self.name))
            .find(|path| path.exists() && !crate::install::is_our_libomptarget(path))
    }

    /// Where a compiler on the PATH keeps this library. Clang does not tell the loader.
    pub fn find_beside_compiler(&self) -> Option<PathBuf> {
        let versioned = self
            .release()
            .map_or("clang".to_owned(), |release| format!("clang-{release}"));
        let compilers = [
            &versioned,
            "clang",
            "flang",
            "amdclang",
            "/opt/rocm/llvm/bin/amdclang",
        ];
        compilers.into_iter().find_map(|compiler| {
            let compiler = locate(compiler.as_ref())?.canonicalize().ok()?;
            let prefix = compiler.ancestors().nth(2)?;
            ["lib", "lib64", "lib/x86_64-unknown-linux-gnu"]
                .into_iter()
                .map(|directory| prefix.join(directory).join(&self.name))
                .find(|path| path.exists())
        })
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
            user: program.to_owned(),
            path: place.rsplit_once(" (0x").map(|(path, _)| path.into()),
        })
    };
    String::from_utf8_lossy(&listing)
        .lines()
        .filter_map(parse)
        .collect()
}

/// The libraries that a program loads at its start and that offload themselves.
pub fn offloading_libraries(dependencies: &[Dependency]) -> impl Iterator<Item = &Path> {
    dependencies
        .iter()
        .filter_map(|dependency| dependency.path.as_deref())
        .filter(|path| {
            let needed = dynamic_strings(path, DT_NEEDED).unwrap_or_default();
            needed
                .iter()
                .any(|name| name.starts_with(LIBOMPTARGET) || name.starts_with("libamdhip64.so"))
                || images::map(path).is_ok_and(|bytes| is_from_gcc(&bytes))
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
