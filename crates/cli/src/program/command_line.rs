//! What the programs on a command line need.

use std::ffi::OsString;
use std::fmt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use omprtl_amdgpu::image::TargetId;
use omprtl_amdgpu::image::container::{FileKind, identify};

use super::{Dependency, dependencies, is_from_gcc, locate, targets};
use crate::images;

/// An offload runtime that omprtl does not replace. On the simulator it needs AMD's ROCr.
#[derive(Clone, Copy, PartialEq)]
pub enum ForeignRuntime {
    Hip,
    Gcc,
    AmdOpenMp,
    /// Not a runtime, but it looks for the kernel driver itself.
    RocmInfo,
}

impl ForeignRuntime {
    /// The compiler's option that a processor's name completes.
    pub fn target_option(runtime: Option<Self>) -> &'static str {
        match runtime {
            Some(Self::Gcc) => "-foffload-options=amdgcn-amdhsa=-march=",
            _ => "--offload-arch=",
        }
    }
}

impl fmt::Display for ForeignRuntime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hip => "HIP",
            Self::Gcc => "GCC's libgomp",
            Self::AmdOpenMp => "AMD's libomptarget",
            Self::RocmInfo => "rocminfo",
        })
    }
}

/// The files that a command line names: a launcher, such as mpirun or gdb, starts one of them.
pub struct CommandLine {
    files: Vec<PathBuf>,
    /// Of those that are programs, as the loader found them when this was made.
    pub dependencies: Vec<Dependency>,
}

impl CommandLine {
    pub fn examine(command: &[OsString]) -> Self {
        let files: Vec<_> = files_in(command).collect();
        let programs = files.iter().filter(|file| is_executable_elf(file));
        let dependencies = programs.flat_map(|file| dependencies(file)).collect();
        Self {
            files,
            dependencies,
        }
    }

    pub fn of_file(path: &Path) -> Self {
        Self {
            files: vec![path.to_owned()],
            dependencies: dependencies(path),
        }
    }

    fn files_and_libraries(&self) -> impl Iterator<Item = &PathBuf> {
        let libraries = self
            .dependencies
            .iter()
            .filter_map(|library| library.path.as_ref());
        self.files.iter().chain(libraries)
    }

    pub fn links(&self, stem: &str) -> bool {
        self.dependencies
            .iter()
            .any(|library| library.name.starts_with(stem))
    }

    pub fn libomptarget(&self) -> Option<&Dependency> {
        self.dependencies
            .iter()
            .find(|library| library.is_libomptarget())
    }

    /// Those of the first file with AMDGPU code.
    pub fn targets(&self) -> Option<Vec<TargetId>> {
        self.files_and_libraries()
            .filter_map(|file| targets(file).ok())
            .find(|targets| !targets.is_empty())
    }

    pub fn foreign_runtime(&self) -> Option<ForeignRuntime> {
        let has_gcc_image = |file: &PathBuf| {
            images::map(file).is_ok_and(|bytes| is_from_gcc(&bytes))
                && targets(file).is_ok_and(|targets| !targets.is_empty())
        };
        if self
            .dependencies
            .iter()
            .any(Dependency::is_amds_libomptarget)
        {
            Some(ForeignRuntime::AmdOpenMp)
        } else if self.files.iter().any(|file| file.ends_with("rocminfo")) {
            Some(ForeignRuntime::RocmInfo)
        } else if self.links("libamdhip64.so") {
            Some(ForeignRuntime::Hip)
        } else {
            self.files_and_libraries()
                .any(has_gcc_image)
                .then_some(ForeignRuntime::Gcc)
        }
    }

    /// Whether it is an OpenMP program with no code for a GPU, which nothing that it loads has either.
    pub fn is_plain_program(&self) -> bool {
        (self.links("libgomp.so") || self.links("libomp.so")) && self.targets().is_none()
    }

    /// The likely cause, with its remedy.
    pub fn why_no_kernel(&self) -> &'static str {
        if self.targets().is_some() {
            "the program has code for a GPU, but did not reach it or left it to the host. LIBOMPTARGET_INFO=-1 shows what it does"
        } else if self.links("libgomp.so") {
            "the program has no code for an AMD GPU, as GCC compiled it without -foffload=amdgcn-amdhsa. Check that the build uses the compiler that you meant, for C++ and Fortran files too"
        } else {
            "no file on the command line has code for an AMD GPU. Check that every file is compiled and linked with -fopenmp --offload-arch=..."
        }
    }
}

fn files_in(command: &[OsString]) -> impl Iterator<Item = PathBuf> {
    let (program, arguments) = command.split_at(1);
    let arguments = arguments.iter().filter_map(|name| {
        let here = Some(PathBuf::from(name)).filter(|path| path.is_file());
        here.or_else(|| locate(name))
    });
    locate(&program[0]).into_iter().chain(arguments)
}

fn is_executable_elf(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| metadata.permissions().mode() & 0o111 != 0)
        && images::map(path).is_ok_and(|bytes| identify(&bytes) == FileKind::X86_64Elf)
}
