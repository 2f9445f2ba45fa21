//! Builds the C programs, and runs them on the simulator.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

pub const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/hsa");

/// Holds what the tests build, and the simulator under its soname.
pub static SCRATCH: LazyLock<PathBuf> = LazyLock::new(|| {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("sim-hsa");
    if directory.exists() {
        std::fs::remove_dir_all(&directory).unwrap();
    }
    std::fs::create_dir_all(&directory).unwrap();
    for name in ["libhsa-runtime64.so", "libhsa-runtime64.so.1"] {
        std::os::unix::fs::symlink(built("libhsa_runtime64.so"), directory.join(name)).unwrap();
    }
    directory
});

static PROBE: LazyLock<PathBuf> = LazyLock::new(|| build_probe("probe", &[]));

pub fn build_probe(name: &str, flags: &[&str]) -> PathBuf {
    let program = SCRATCH.join(name);
    output_of(
        Command::new("cc")
            .current_dir(Path::new(SOURCES).join("probe"))
            .args(["-Wall", "-Wextra", "-Werror", "-pthread", "-rdynamic"])
            .args(flags)
            .args(["probe.c", "system.c", "memory.c", "work.c", "misuse.c"])
            .arg(built("libhsa_runtime64.so"))
            .args(["-ldl", "-o"])
            .arg(&program),
    );
    program
}

/// A library that cargo built for this test.
pub fn built(name: &str) -> PathBuf {
    std::env::current_exe().unwrap().with_file_name(name)
}

/// The standard output of a command that must succeed.
pub fn output_of(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// The probe's kernels, built for a target ID.
pub fn kernels(target: &str) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let build = || {
        let image = SCRATCH.join(format!("{target}.co"));
        let is_recent = ["gfx950", "gfx9-4-generic", "gfx1153"].contains(&target);
        let version = if target.contains("generic") { 6 } else { 5 };
        output_of(
            Command::new(if is_recent { "clang-22" } else { "clang-19" })
                .current_dir(Path::new(SOURCES).join("probe"))
                .args([
                    "--target=amdgcn-amd-amdhsa",
                    "-nogpulib",
                    "-O2",
                    "-g",
                    "kernels.c",
                ])
                .arg(format!("-mcpu={target}"))
                .arg(format!("-mcode-object-version={version}"))
                .arg("-o")
                .arg(&image),
        );
        image
    };
    BUILT
        .lock()
        .unwrap()
        .entry(target.to_owned())
        .or_insert_with(build)
        .clone()
}

/// A command that sees the simulator, and none of the caller's settings.
pub fn on_simulator(program: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("LD_LIBRARY_PATH", &*SCRATCH)
        .current_dir(&*SCRATCH);
    command
}

/// One case of the probe, with kernels for the default GPU.
pub fn probe(case: &str) -> Command {
    let mut command = on_simulator(&PROBE);
    command.arg(case).env("PROBE_KERNELS", kernels("gfx90a"));
    command
}

/// Runs a command that must succeed without a word on standard error.
pub fn passes(command: &mut Command) {
    assert_eq!(reports(command), "exit 0", "{command:?}");
}

/// Standard error and how the process ended, without what changes from run to run.
pub fn reports(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let ending = match (output.status.code(), output.status.signal()) {
        (Some(code), _) => format!("exit {code}"),
        (_, Some(libc::SIGABRT)) => "aborted".to_owned(),
        (_, Some(libc::SIGSEGV)) => "segmentation fault".to_owned(),
        _ => output.status.to_string(),
    };
    let mut text = String::from_utf8_lossy(&output.stderr).replace(&format!("{SOURCES}/"), "");
    for (pattern, replacement) in [
        ("0x[0-9a-f]{9,}", "ADDRESS"),
        (
            "__omp_offloading_[0-9a-f]+_[0-9a-f]+",
            "__omp_offloading_ID",
        ),
    ] {
        text = regex_lite::Regex::new(pattern)
            .unwrap()
            .replace_all(&text, replacement)
            .into_owned();
    }
    text + &ending
}
