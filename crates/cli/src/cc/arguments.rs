//! What a compiler's command line asks for, as far as offload depends on it.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use omprtl_amdgpu::image::TargetId;

use super::targets;

const MAX_RESPONSE_FILE_DEPTH: usize = 32;

/// Options whose value is the next argument, which must not be taken for an option or an input.
#[rustfmt::skip]
const TAKE_A_VALUE: &[&str] = &[
    "-B", "-D", "-F", "-I", "-J", "-L", "-MF", "-MJ", "-MQ", "-MT", "-T", "-U", "-e", "-l", "-o", "-u", "-x", "-z",
    "--config", "--param", "--sysroot", "-dependency-file", "-idirafter", "-imacros", "-include", "-include-pch",
    "-iquote", "-isysroot", "-isystem", "-mllvm", "-mmlir", "-module-dir", "-rpath", "-target",
];

#[derive(Debug, Default, PartialEq)]
pub struct Arguments {
    /// What the compiler gets: the user's arguments, with `native` replaced.
    pub to_pass: Vec<OsString>,
    pub inputs: Vec<PathBuf>,
    pub library_directories: Vec<PathBuf>,
    /// The values of `-l`.
    pub libraries: Vec<String>,
    pub targets: Vec<TargetId>,
    /// The command builds code for the GPU alone, such as OpenCL C, and not OpenMP.
    pub is_for_gpu_only: bool,
    pub stops_before_linking: bool,
    pub only_preprocesses: bool,
    pub disables_openmp: bool,
    /// It says itself where ROCm's device libraries are, or does without them.
    pub chooses_device_libraries: bool,
    pub links_fortran_runtime: bool,
    pub code_object_version: Option<u32>,
    pub optimises: bool,
    /// It asks for debug information beyond line tables.
    pub describes_variables: bool,
}

impl Arguments {
    pub fn read(given: &[OsString]) -> Result<Self> {
        let expanded = expand_response_files(given, 0)?;
        let mut this = Self::default();
        let mut rest = expanded.iter();
        while let Some(argument) = rest.next() {
            let text = argument.to_string_lossy();
            this.to_pass.push(argument.clone());
            if TAKE_A_VALUE.contains(&&*text) || text.starts_with("-X") {
                if let Some(value) = rest.next() {
                    this.note_pair(&text, value)?;
                    this.to_pass.push(value.clone());
                }
            } else if let Some(list) = text.strip_prefix("--offload-arch=") {
                let targets = targets::parse(list)?;
                this.to_pass.pop();
                this.to_pass.extend(targets.iter().map(targets::flag));
                this.targets.extend(targets);
            } else if text.starts_with('-') && text != "-" {
                this.note_option(argument, &text)?;
            } else {
                this.links_fortran_runtime |= text.contains("libflang_rt");
                this.inputs.push(argument.into());
            }
        }
        // Response files exist because a command line has a limit, so they stay where they can.
        if this.to_pass == expanded {
            this.to_pass = given.to_vec();
        }
        let is_header = |input: &PathBuf| {
            input
                .extension()
                .is_some_and(|ending| ["h", "hh", "hpp", "hxx"].map(OsStr::new).contains(&ending))
        };
        this.stops_before_linking |= !this.inputs.is_empty() && this.inputs.iter().all(is_header);
        Ok(this)
    }

    /// False for questions such as `--version`, which a flag for the linker would turn into a link.
    pub fn needs_flags(&self) -> bool {
        (!self.inputs.is_empty() || !self.libraries.is_empty()) && !self.disables_openmp
    }

    /// Where the archives that `-l` names may be.
    pub fn archives(&self) -> impl Iterator<Item = PathBuf> {
        self.libraries.iter().flat_map(|name| {
            let file = name
                .strip_prefix(':')
                .map_or_else(|| format!("lib{name}.a"), String::from);
            let directories = self.library_directories.iter();
            directories.map(move |directory| directory.join(&file))
        })
    }

    fn note_pair(&mut self, option: &str, value: &OsStr) -> Result<()> {
        let text = value.to_string_lossy();
        match option {
            "-L" => self.library_directories.push(value.into()),
            "-l" => {
                self.links_fortran_runtime |= text.starts_with("flang_rt");
                self.libraries.push(text.into_owned());
            }
            "-target" => self.is_for_gpu_only = text.starts_with("amdgcn"),
            _ if option.starts_with("-Xopenmp-target") => {
                if let Some(target) = text.strip_prefix("-march=") {
                    self.targets.push(target.parse()?);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn note_option(&mut self, argument: &OsStr, text: &str) -> Result<()> {
        match text.split_once('=').unwrap_or((text, "")) {
            ("-E" | "-M" | "-MM", _) => {
                self.only_preprocesses = true;
                self.stops_before_linking = true;
            }
            ("-c" | "-S" | "-r" | "-fsyntax-only" | "--precompile", _)
            | ("--offload-device-only", _) => self.stops_before_linking = true,
            ("-fopenmp", _) => self.disables_openmp = false,
            ("-fno-openmp", _) => self.disables_openmp = true,
            ("-nogpulib" | "--no-offloadlib" | "--rocm-path" | "--rocm-device-lib-path", _) => {
                self.chooses_device_libraries = true;
            }
            (
                "-g0"
                | "-ggdb0"
                | "-g1"
                | "-ggdb1"
                | "-gmlt"
                | "-gline-tables-only"
                | "-gline-directives-only",
                _,
            ) => {
                self.describes_variables = false;
            }
            (
                "-g" | "-g2" | "-g3" | "-glldb" | "-gsce" | "-gdbx" | "-gfull" | "-gused"
                | "-gmodules" | "--debug",
                _,
            ) => {
                self.describes_variables = true;
            }
            _ if text.starts_with("-ggdb") || text.starts_with("-gdwarf") => {
                self.describes_variables = true
            }
            _ if text.starts_with("-O") => self.optimises = text != "-O0",
            ("-mcode-object-version", version) => {
                let version = version.parse().ok();
                self.code_object_version =
                    Some(version.with_context(|| format!("{text}: choose 4, 5 or 6"))?);
            }
            ("--target", triple) => self.is_for_gpu_only = triple.starts_with("amdgcn"),
            ("-mcpu", processor) if processor.starts_with("gfx") => {
                self.targets.push(processor.parse()?);
            }
            ("--no-offload-arch", "all") => self.targets.clear(),
            ("--no-offload-arch", list) => {
                let removed = targets::parse(list)?;
                self.targets.retain(|target| !removed.contains(target));
            }
            _ if text.starts_with("-L") || text.starts_with("-l") => {
                self.note_pair(&text[..2], OsStr::from_bytes(&argument.as_bytes()[2..]))?;
            }
            _ => {}
        }
        Ok(())
    }
}

/// A file that cannot be read stays as it is, for the compiler to complain of.
fn expand_response_files(arguments: &[OsString], depth: usize) -> Result<Vec<OsString>> {
    let mut expanded = Vec::new();
    for argument in arguments {
        let words = argument
            .as_bytes()
            .strip_prefix(b"@")
            .and_then(|path| fs::read(OsStr::from_bytes(path)).ok())
            .and_then(|mut text| {
                // To a compiler, unlike a shell, the carriage return of a DOS line ending is a space.
                text.retain(|&byte| byte != b'\r');
                shlex::bytes::split(&text)
            });
        let Some(words) = words else {
            expanded.push(argument.clone());
            continue;
        };
        ensure!(
            depth < MAX_RESPONSE_FILE_DEPTH,
            "response files are nested more than {MAX_RESPONSE_FILE_DEPTH} deep; does {} name itself?",
            argument.display()
        );
        let words: Vec<_> = words.into_iter().map(OsString::from_vec).collect();
        expanded.extend(expand_response_files(&words, depth + 1)?);
    }
    Ok(expanded)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Arguments> {
        Arguments::read(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    fn targets(line: &str) -> String {
        crate::output::joined(&read(line).unwrap().targets, " ")
    }

    #[test]
    fn values_are_neither_options_nor_inputs() {
        let link = read("-o -c -Xlinker -E -MF deps.d main.o -L lib -Lother").unwrap();
        assert!(!link.stops_before_linking);
        assert_eq!(link.inputs, [PathBuf::from("main.o")]);
        assert_eq!(
            link.library_directories,
            ["lib", "other"].map(PathBuf::from)
        );
        assert!(!read("-v -x c -Wl,--version").unwrap().needs_flags());
        assert!(read("-x c-header all.h").unwrap().stops_before_linking);
    }

    #[test]
    fn every_way_to_name_a_gpu_counts() {
        assert_eq!(
            targets("--offload-arch=gfx906,GFX90A:XNACK+"),
            "gfx906 gfx90a:xnack+"
        );
        assert_eq!(
            targets("-Xopenmp-target=amdgcn-amd-amdhsa -march=gfx942 -march=native"),
            "gfx942"
        );
        assert_eq!(
            targets("--offload-arch=gfx906,gfx908 --no-offload-arch=gfx906"),
            "gfx908"
        );
        assert_eq!(
            read("--offload-arch=GFX90A").unwrap().to_pass,
            ["--offload-arch=gfx90a"]
        );
        assert!(read("--offload-arch=sm_80").is_err());
    }

    #[test]
    fn response_files_are_read_and_passed_on() {
        let directory = tempfile::tempdir().unwrap();
        let [outer, inner] = ["outer", "inner"].map(|name| directory.path().join(name));
        fs::write(&outer, format!("'a b.c'\r\n@{}\r\n", inner.display())).unwrap();
        fs::write(&inner, "-c --offload-arch=gfx1100").unwrap();
        let line = format!("@{}", outer.display());
        let arguments = read(&line).unwrap();
        assert!(arguments.stops_before_linking);
        assert_eq!(arguments.inputs, [PathBuf::from("a b.c")]);
        assert_eq!(arguments.to_pass, [OsString::from(&line)]);
        assert_eq!(targets(&line), "gfx1100");

        fs::write(&inner, &line).unwrap();
        assert!(read(&line).unwrap_err().to_string().contains("nested"));
    }
}
