//! ROCm's device libraries, which hold the GPU's maths functions.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use omprtl_amdgpu::image::TargetId;

use super::cache;
use super::compiler::{self, Compiler, setting};

const MATHS: &str = "ocml.bc";

/// A library that holds one constant: its file, the constant's name and its value.
type Constant = (String, &'static str, u32);

/// A directory of libraries that serves `targets`. An old ROCm lacks, for each newer GPU and for
/// code object version 6, only a constant that names it; those are made.
pub fn directory(compiler: &Compiler, targets: &[TargetId]) -> Result<PathBuf> {
    let installed = find(compiler)?;
    let mut missing = vec![(
        "oclc_abi_version_600.bc".to_owned(),
        "__oclc_ABI_version",
        600,
    )];
    missing.extend(targets.iter().filter_map(isa_constant));
    missing.retain(|(file, ..)| !installed.join(file).exists());
    missing.dedup();
    if missing.is_empty() {
        return Ok(installed);
    }
    let key = (
        compiler::fingerprint(&installed.join(MATHS))?,
        &installed,
        compiler.release,
        &missing,
    );
    cache::entry("device-libraries", key, |directory| {
        for library in fs::read_dir(&installed)? {
            let library = library?;
            symlink(library.path(), directory.join(library.file_name()))?;
        }
        missing
            .iter()
            .try_for_each(|constant| write(compiler, directory, constant))
    })
}

fn find(compiler: &Compiler) -> Result<PathBuf> {
    let has_maths = |directory: &PathBuf| directory.join(MATHS).is_file();
    if let Some(directory) = setting("OMPRTL_DEVICE_LIBRARIES") {
        ensure!(
            has_maths(&directory),
            "OMPRTL_DEVICE_LIBRARIES is {}, which has no {MATHS}",
            directory.display()
        );
        return Ok(path::absolute(directory)?);
    }
    let own = compiler.directory.with_file_name("lib");
    let resources = own.join(format!("clang/{}", compiler.release));
    let system = ["/opt/rocm", "/usr/lib/x86_64-linux-gnu", "/usr/lib64"].map(PathBuf::from);
    let found = setting("ROCM_PATH")
        .into_iter()
        .chain([resources.join("lib"), resources, own])
        .chain(system)
        .map(|root| root.join("amdgcn/bitcode"))
        .find(has_maths)
        .context(
            "ROCm's device libraries, the GPU's libm, are not installed; they are in the package rocm-device-libs (Debian, Ubuntu, conda-forge). \
             Or set OMPRTL_DEVICE_LIBRARIES to the directory of ocml.bc, or pass -nogpulib if device code calls no maths function",
        )?;
    Ok(path::absolute(found)?)
}

/// A generic target counts as the oldest processor that it covers: gfx10-3-generic as gfx1030.
fn isa_constant(target: &TargetId) -> Option<Constant> {
    let name = target.processor().strip_prefix("gfx")?;
    let (major, minor, stepping) = match name.strip_suffix("-generic") {
        Some(family) => {
            let (major, minor) = family.split_once('-').unwrap_or((family, "0"));
            (major, minor, "0")
        }
        None => {
            let (major, rest) = name.split_at_checked(name.len().checked_sub(2)?)?;
            (major, &rest[..1], &rest[1..])
        }
    };
    let digit = |text| u32::from_str_radix(text, 16).ok();
    let version = major.parse::<u32>().ok()? * 1000 + digit(minor)? * 100 + digit(stepping)?;
    Some((
        format!("oclc_isa_version_{name}.bc"),
        "__oclc_ISA_version",
        version,
    ))
}

fn write(compiler: &Compiler, directory: &Path, (file, name, value): &Constant) -> Result<()> {
    let source = directory.join(file).with_extension("ll");
    let text = format!(
        "target triple = \"amdgcn-amd-amdhsa\"\n\
         @{name} = linkonce_odr protected local_unnamed_addr addrspace(4) constant i32 {value}\n"
    );
    fs::write(&source, text)?;
    compiler::run(
        Command::new(compiler.clang()?)
            .args([
                "-cc1",
                "-triple",
                "amdgcn-amd-amdhsa",
                "-emit-llvm-bc",
                "-o",
            ])
            .args([directory.join(file), source]),
    )
    .map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_have_rocms_numbers() {
        let numbers = [
            "gfx90a:xnack+",
            "gfx942",
            "gfx1151",
            "gfx9-generic",
            "gfx10-3-generic",
        ]
        .map(|name| isa_constant(&name.parse().unwrap()).unwrap().2);
        assert_eq!(numbers, [9010, 9402, 11501, 9000, 10300]);
    }
}
