//! Builds the device runtime, whose sources are installed, with the user's clang.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use omprtl_amdgpu::image::TargetId;

use super::cache;
use super::compiler::{self, Compiler};
use crate::install;

const OBJECT: &str = "runtime.o";
const TRIPLE: &str = "amdgcn-amd-amdhsa";

/// What the runtime must agree on with the program that it is linked into.
#[derive(Clone, Copy, Hash)]
pub struct Variant {
    pub code_object_version: Option<u32>,
    pub has_fortran: bool,
}

pub struct Sources {
    directory: PathBuf,
    headers: PathBuf,
    /// All of their text, so that a change to any makes a new entry in the cache.
    contents: Vec<Vec<u8>>,
}

pub fn source_directory() -> Result<PathBuf> {
    install::part("share/omprtl/device")
}

impl Sources {
    pub fn read() -> Result<Self> {
        let (directory, headers) = (source_directory()?, install::part("include")?);
        let mut files = vec![headers.join("omprtl_grid_values.h")];
        for file in fs::read_dir(&directory)? {
            files.push(file?.path());
        }
        files.retain(|file| file.is_file());
        files.sort();
        let contents = files.iter().map(fs::read).collect::<Result<_, _>>()?;
        Ok(Self {
            directory,
            headers,
            contents,
        })
    }

    /// A host object that holds the runtime for one target. As an archive it would not do: older
    /// releases take device code from archives only for a target that some object has.
    pub fn object(
        &self,
        compiler: &Compiler,
        target: &TargetId,
        variant: Variant,
    ) -> Result<PathBuf> {
        let (clang, flags) = (compiler.clang()?, device_flags(compiler, target, variant));
        let key = (
            OBJECT,
            compiler::fingerprint(&clang)?,
            &flags,
            &self.contents,
        );
        let name = format!("device-runtime-{}-{}", compiler.release, target.processor());
        let entry = cache::entry(&name, key, |directory| {
            let compile = |source: &str, output: &str, more: &[&str]| {
                compiler::run(
                    Command::new(&clang)
                        .current_dir(directory)
                        .args(&flags)
                        .arg("-I")
                        .args([&self.headers, &self.directory.join(source)])
                        .args(["-o", output])
                        .args(more.iter().flat_map(|flag| ["-Xclang", flag])),
                )
            };
            compile("runtime.c", "optimised.bc", &[])?;
            compile(
                "link_time.c",
                "runtime.bc",
                &[
                    "-disable-llvm-passes",
                    "-mlink-bitcode-file",
                    "optimised.bc",
                ],
            )?;
            package(compiler, directory, target)
        });
        let entry =
            entry.with_context(|| format!("cannot build the device runtime for {target}"))?;
        Ok(entry.join(OBJECT))
    }

    /// The object that runs a target region's Fortran output on the host.
    pub fn fortran_host_object(&self, compiler: &Compiler) -> Result<PathBuf> {
        let (clang, object) = (compiler.clang()?, "fortran_host.o");
        let key = (compiler::fingerprint(&clang)?, &self.contents);
        let entry = cache::entry("fortran-host", key, |directory| {
            compiler::run(
                Command::new(&clang)
                    .args(["-std=gnu2x", "-O2", "-fPIC", "-c", "-o"])
                    .args([
                        directory.join(object),
                        self.directory.join("fortran_host.c"),
                    ]),
            )
            .map(drop)
        })?;
        Ok(entry.join(object))
    }
}

fn device_flags(compiler: &Compiler, target: &TargetId, variant: Variant) -> Vec<OsString> {
    // The versions after 5 do not differ in anything that the runtime uses.
    let default_version = if compiler.release < 18 { 4 } else { 5 };
    let version = variant.code_object_version;
    let mut flags = vec![
        format!("--target={TRIPLE}"),
        format!("-mcpu={target}"),
        format!(
            "-DOMPRTL_CODE_OBJECT_VERSION={}",
            version.unwrap_or(default_version)
        ),
    ];
    flags.extend(version.map(|version| format!("-mcode-object-version={version}")));
    let always = "-std=gnu2x -O2 -nogpulib -nostdlibinc -fvisibility=hidden -Xclang -fconvergent-functions -emit-llvm -c";
    flags.extend(always.split(' ').map(String::from));
    flags.extend(variant.has_fortran.then(|| "-DOMPRTL_FORTRAN".into()));
    flags.into_iter().map(OsString::from).collect()
}

/// Wraps `runtime.bc` as clang wraps a program's own device code.
fn package(compiler: &Compiler, directory: &Path, target: &TargetId) -> Result<()> {
    let run = |tool: PathBuf, arguments: &[&str]| {
        compiler::run(Command::new(tool).current_dir(directory).args(arguments))
    };
    let image = format!("--image=file=runtime.bc,triple={TRIPLE},arch={target},kind=openmp");
    run(compiler.packager()?, &[&image, "-o", "runtime.image"])?;
    let embed = [
        "-Xclang",
        "-fembed-offload-object=runtime.image",
        "-c",
        "-xc",
        "/dev/null",
        "-o",
        OBJECT,
    ];
    run(compiler.clang()?, &embed)?;
    for file in ["optimised.bc", "runtime.image"] {
        fs::remove_file(directory.join(file))?;
    }
    Ok(())
}
