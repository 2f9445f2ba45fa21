//! Small faulty OpenMP programs under `OMPRTL_SIM_CHECK`, on this project's libomptarget, which
//! adds the variables' names to the simulator's reports.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{SCRATCH, SOURCES, on_simulator, output_of, reports};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Runs `script` after the functions that build OpenMP programs have been defined.
fn with_toolchain(script: &str) -> Command {
    let mut command = Command::new("bash");
    let script = format!(r#". "$0/scripts/lib/toolchain.sh" && {script}"#);
    command.arg("-c").arg(script).arg(ROOT);
    command
}

/// Holds our libomptarget and LLVM's libomp.
static RUNTIME: LazyLock<PathBuf> = LazyLock::new(|| {
    // Cargo does not let a test depend on a package that is only a static library. This build has
    // its own directory, or it would replace libraries that other packages' tests are yet to use.
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("sim-hsa-runtime");
    output_of(
        Command::new(env!("CARGO"))
            .current_dir(ROOT)
            .args([
                "build",
                "--offline",
                "-p",
                "omprtl-omptarget",
                "--target-dir",
            ])
            .arg(&target),
    );
    let directory = SCRATCH.join("runtime");
    let link = r#"need_llvm 19 && mkdir "$2" && ln -s "$OMPRTL_TOOLCHAIN/llvm-19/lib/libomp.so.5" "$2" &&
        cc -shared -o "$2/libomptarget.so.19.1" -Wl,--whole-archive "$1" -Wl,--no-whole-archive \
            -Wl,--gc-sections,--version-script="$0/crates/omptarget/exports.map""#;
    output_of(
        with_toolchain(link)
            .arg(target.join("debug/libomptarget.a"))
            .arg(&directory),
    );
    directory
});

fn check(name: &str) -> String {
    let libraries = std::env::join_paths([&*SCRATCH, &*RUNTIME]).unwrap();
    let program = SCRATCH.join(name);
    let build = r#"offload_cc clang-19 gfx90a -O2 -g "$1".c* -o "$2""#;
    output_of(
        with_toolchain(build)
            .current_dir(Path::new(SOURCES).join("faulty"))
            .arg(name)
            .arg(&program),
    );
    let [interpreted, compiled] = ["never", "always"].map(|compile| {
        reports(
            on_simulator(&program)
                .env("LD_LIBRARY_PATH", &libraries)
                .envs([
                    ("OMPRTL_SIM_CHECK", "1"),
                    ("OMPRTL_SIM_COMPILE", compile),
                    ("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", "0"),
                    ("OMP_TARGET_OFFLOAD", "mandatory"),
                ]),
        )
    });
    assert_eq!(compiled, interpreted);
    interpreted
}

macro_rules! faulty {
    ($($name:ident),+) => {$(
        #[test]
        fn $name() {
            insta::assert_snapshot!(check(stringify!($name)));
        }
    )+};
}

faulty!(
    lds_race,
    never_written,
    one_byte_past,
    stack_overflow,
    trap,
    unmapped_member,
    unmapped_pointer,
    use_after_free
);
