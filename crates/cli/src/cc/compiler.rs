//! The user's compiler, and the tools and libraries that come with it.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use super::cache;

const OLDEST_CLANG: u32 = 16;
const OLDEST_FLANG: u32 = 22;
const NEWEST_RELEASE: u32 = 23;

/// A path from the environment. An empty value counts as none.
pub fn setting(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

/// Finds a program as the shell would.
pub fn locate(name: &OsStr) -> Result<PathBuf> {
    which::which(name).ok().with_context(|| {
        format!(
            "there is no compiler '{}'; name one first, as in `omprtl cc clang-19 main.c`",
            name.display()
        )
    })
}

/// Changes whenever a file is replaced.
pub fn fingerprint(file: &Path) -> Result<(PathBuf, u64, i64, i64)> {
    let describe = || format!("cannot read {}", file.display());
    let status = fs::metadata(file).with_context(describe)?;
    let path = fs::canonicalize(file).with_context(describe)?;
    Ok((path, status.len(), status.mtime(), status.mtime_nsec()))
}

/// Runs a step of our own, and shows its output only if it fails.
pub fn run(command: &mut Command) -> Result<Vec<u8>> {
    let output = command
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(
        output.status.success(),
        "this failed with {}: {command:?}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr).trim_end()
    );
    Ok(output.stdout)
}

#[derive(Debug, PartialEq)]
pub struct Compiler {
    pub is_flang: bool,
    /// AMD's own, whose OpenMP differs from LLVM's.
    pub is_amd: bool,
    /// LLVM's major version.
    pub release: u32,
    /// Where it and its tools are installed.
    pub directory: PathBuf,
}

impl Compiler {
    pub fn identify(program: &Path) -> Result<Self> {
        let ask = || run(Command::new(program).arg("--version"));
        let file = fingerprint(program)?;
        let name = file.0.file_name().unwrap_or_default().to_string_lossy();
        // A wrapper, such as mpicc or ccache, may choose another compiler each time.
        let version = if name.starts_with("clang") || name.starts_with("flang") {
            let entry = cache::entry("compiler", (program, &file), |directory| {
                Ok(fs::write(directory.join("version"), ask()?)?)
            })?;
            fs::read(entry.join("version"))?
        } else {
            ask()?
        };
        Self::from_version(&String::from_utf8_lossy(&version))
            .with_context(|| format!("cannot offload with {}", program.display()))
    }

    fn from_version(text: &str) -> Result<Self> {
        let first_line = text.lines().next().unwrap_or_default();
        let parsed = first_line
            .split_once(" version ")
            .and_then(|(name, version)| {
                let directory = text
                    .lines()
                    .find_map(|line| line.strip_prefix("InstalledDir: "))?;
                Some(Self {
                    is_flang: name.contains("flang"),
                    is_amd: name.starts_with("AMD"),
                    release: version.split('.').next()?.parse().ok()?,
                    // Before release 19 this is the directory of the link that was run.
                    directory: directory.into(),
                })
            });
        let Some(mut compiler) = parsed else {
            bail!("it is neither clang nor flang, but '{first_line}'");
        };
        let versioned = compiler
            .directory
            .join(format!("clang-{}", compiler.release));
        if let Some(directory) = fs::canonicalize(versioned)
            .ok()
            .as_deref()
            .and_then(Path::parent)
        {
            compiler.directory = directory.into();
        }
        Ok(compiler)
    }

    pub fn check_openmp_is_supported(&self) -> Result<()> {
        ensure!(
            !self.is_amd,
            "AMD's compilers need AMD's own OpenMP runtimes; build without `omprtl cc`, and start the program with `omprtl run`"
        );
        let (name, oldest) = if self.is_flang {
            ("flang", OLDEST_FLANG)
        } else {
            ("clang", OLDEST_CLANG)
        };
        ensure!(
            (oldest..=NEWEST_RELEASE).contains(&self.release),
            "this is {name} {}, and omprtl's device runtime knows releases {oldest} to {NEWEST_RELEASE}",
            self.release
        );
        Ok(())
    }

    /// A tool beside the compiler or on the `PATH`, where the compiler looks too. `package` is
    /// Debian's name for it without the release.
    pub fn tool(&self, name: &str, package: &str) -> Result<PathBuf> {
        let beside = self.directory.join(name);
        if beside.is_file() {
            return Ok(beside);
        }
        let on_conda = if package == "llvm" {
            "llvm-tools"
        } else {
            package
        };
        which::which(name)
            .ok()
            .with_context(|| self.missing(name, &format!("{package}-{}", self.release), on_conda))
    }

    fn missing(&self, part: &str, on_debian: &str, on_conda: &str) -> String {
        format!(
            "{part} is not installed with the compiler in {}; it is in the package {on_debian} (Debian, Ubuntu) or {on_conda}={} (conda-forge)",
            self.directory.display(),
            self.release
        )
    }

    /// The C compiler of the same release.
    pub fn clang(&self) -> Result<PathBuf> {
        let found = [format!("clang-{}", self.release), "clang".to_owned()]
            .map(|name| self.directory.join(name))
            .into_iter()
            .find(|path| path.is_file());
        found.with_context(|| self.missing("clang", &format!("clang-{}", self.release), "clang"))
    }

    /// The tool that wraps device code for embedding in a host object.
    pub fn packager(&self) -> Result<PathBuf> {
        match self.release {
            ..22 => self.tool("clang-offload-packager", "clang-tools"),
            _ => self.tool("llvm-offload-binary", "llvm"),
        }
    }

    /// A directory with `include/omp.h` and `lib/libomp.so` that the compiler does not know of.
    pub fn openmp_root() -> Result<Option<PathBuf>> {
        Ok(setting("OMPRTL_OPENMP_ROOT")
            .map(path::absolute)
            .transpose()?)
    }

    /// The directory of the host's OpenMP library, unless the linker finds it by itself.
    pub fn libomp_directory(&self, named: &[PathBuf]) -> Result<Option<PathBuf>> {
        let has_libomp = |directory: &PathBuf| directory.join("libomp.so").is_file();
        if let Some(root) = Self::openmp_root()? {
            ensure!(
                has_libomp(&root.join("lib")),
                "OMPRTL_OPENMP_ROOT is {}, which has no lib/libomp.so",
                root.display()
            );
            return Ok(Some(root.join("lib")));
        }
        if named.iter().any(has_libomp) {
            return Ok(None);
        }
        let own = self.directory.with_file_name("lib");
        let triple = format!("{}-unknown-linux-gnu", env::consts::ARCH);
        if let Some(directory) = [own.join(triple), own].into_iter().find(has_libomp) {
            return Ok(Some(directory));
        }
        let library_path = env::var_os("LIBRARY_PATH").unwrap_or_default();
        let found = run(Command::new(self.clang()?).arg("-print-file-name=libomp.so"))?;
        ensure!(
            found.starts_with(b"/")
                || env::split_paths(&library_path).any(|directory| has_libomp(&directory)),
            "{}, or set OMPRTL_OPENMP_ROOT to a directory with lib/libomp.so and include/omp.h",
            self.missing(
                "libomp, the host's OpenMP library,",
                &format!("libomp-{}-dev", self.release),
                "llvm-openmp"
            )
        );
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(first_line: &str) -> String {
        let compiler =
            Compiler::from_version(&format!("{first_line}\nInstalledDir: /nowhere/bin\n"));
        match compiler.and_then(|compiler| compiler.check_openmp_is_supported().map(|()| compiler))
        {
            Ok(compiler) => format!("{} {}", compiler.is_flang, compiler.release),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn compilers_are_told_apart() {
        assert_eq!(
            verdict("Debian clang version 16.0.6 (15~deb12u1)"),
            "false 16"
        );
        assert_eq!(verdict("flang version 22.1.8"), "true 22");
        assert!(verdict("clang version 15.0.7").contains("releases 16 to"));
        assert!(verdict("flang-new version 19.1.7").contains("releases 22 to"));
        assert!(verdict("AMD clang version 19.0.0git").contains("omprtl run"));
        assert!(verdict("gcc (Debian 12.2.0-14) 12.2.0").contains("neither clang nor flang"));
    }
}
