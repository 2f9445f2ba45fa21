//! The `omprtl` command, run as users run it.

mod bundles;
mod inspect;
mod run;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;
use std::{env, fs};

/// Where the inputs are built, beside an installed tree with `bin/omprtl`.
static WORK: LazyLock<PathBuf> = LazyLock::new(|| {
    let work = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cli");
    let _ = fs::remove_dir_all(&work);
    for directory in [
        "bin",
        "lib/omprtl/runtime",
        "lib/omprtl/plugin",
        "lib/omprtl/sim",
        "lib/omprtl/driver",
    ] {
        fs::create_dir_all(work.join(directory)).unwrap();
    }
    // Cargo builds the simulator's front ends, dev-dependencies, beside this test.
    for (built, installed) in [
        (
            "libhsa_runtime64.so",
            "lib/omprtl/sim/libhsa-runtime64.so.1",
        ),
        ("libomprtl_kfd.so", "lib/omprtl/driver/libomprtl_kfd.so"),
    ] {
        fs::hard_link(
            env::current_exe().unwrap().with_file_name(built),
            work.join(installed),
        )
        .unwrap();
    }
    fs::hard_link(env!("CARGO_BIN_EXE_omprtl"), work.join("bin/omprtl")).unwrap();
    let made = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/make-inputs"))
        .current_dir(&work)
        .output()
        .unwrap();
    assert!(
        made.status.success(),
        "{}",
        String::from_utf8_lossy(&made.stderr)
    );
    work.canonicalize().unwrap()
});

/// Runs a shell command in [`WORK`], with `omprtl` on the path and no settings inherited.
fn shell(script: &str) -> Output {
    let path = format!("{}/bin:{}", WORK.display(), env::var("PATH").unwrap());
    let mut command = Command::new("timeout");
    command
        .args(["120", "bash", "-c", script])
        .current_dir(&*WORK)
        .env_clear()
        .env("PATH", path);
    command.output().unwrap()
}

/// Each command with what it printed and any failing status, as on a terminal.
fn transcript(scripts: &[&str]) -> String {
    let mut text = String::new();
    for script in scripts {
        let output = shell(&format!("exec 2>&1; {script}"));
        text += &format!("$ {script}\n{}", String::from_utf8_lossy(&output.stdout));
        if !output.status.success() {
            text += &format!("[{}]\n", output.status);
        }
        text.push('\n');
    }
    text.replace(WORK.to_str().unwrap(), "WORK")
}

#[test]
fn help() {
    insta::assert_snapshot!(transcript(&[
        "omprtl --help",
        "omprtl inspect --help",
        "omprtl run --help",
        "omprtl devices --help",
        "omprtl doctor --help"
    ]));
}
