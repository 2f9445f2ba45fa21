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

/// Builds a program of `faulty/`, or its corrected twin.
fn build(name: &str, is_fixed: bool) -> PathBuf {
    let program = SCRATCH.join(format!("{name}-{is_fixed}"));
    let build = r#"offload_cc clang-19 gfx90a -O2 -g -include twin.h "-DFIXED=$3" "$1".c* -o "$2""#;
    output_of(
        with_toolchain(build)
            .current_dir(Path::new(SOURCES).join("faulty"))
            .arg(name)
            .arg(&program)
            .arg(u8::from(is_fixed).to_string()),
    );
    program
}

/// What a checked run reports, interpreted and compiled.
fn run(program: &Path, arguments: &[&str], settings: &[(&str, &str)]) -> [String; 2] {
    let libraries = std::env::join_paths([&*SCRATCH, &*RUNTIME]).unwrap();
    ["never", "always"].map(|compile| {
        let mut command = on_simulator(program);
        command
            .args(arguments)
            .env("LD_LIBRARY_PATH", &libraries)
            .envs([
                ("OMPRTL_SIM_CHECK", "1"),
                ("OMPRTL_SIM_COMPILE", compile),
                ("OMPRTL_SIM_THREADS", "1"),
                ("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", "0"),
                ("OMP_TARGET_OFFLOAD", "mandatory"),
            ]);
        let printed = reports(command.envs(settings.iter().copied()));
        // Whether the host can be watched depends on the machine. c-tests/stale covers that.
        let is_portable = |line: &&str| !line.contains("reads of stale data are not checked");
        Vec::from_iter(printed.lines().filter(is_portable)).join("\n")
    })
}

fn agreed([interpreted, compiled]: [String; 2]) -> String {
    assert_eq!(compiled, interpreted);
    interpreted
}

fn check(program: &Path, arguments: &[&str], settings: &[(&str, &str)]) -> String {
    agreed(run(program, arguments, settings))
}

/// Gives the faulty program's reports, having made sure that its twin gets none.
fn check_twins(name: &str, settings: &[(&str, &str)]) -> String {
    assert_eq!(check(&build(name, true), &[], settings), "exit 0");
    check(&build(name, false), &[], settings)
}

macro_rules! faulty {
    ($($name:ident $(with $setting:literal)?),+) => {$(
        #[test]
        fn $name() {
            insta::assert_snapshot!(check_twins(stringify!($name), &[$(($setting, "1"))?]));
        }
    )+};
}

faulty!(
    lds_race,
    never_written,
    not_a_number with "OMPRTL_SIM_CHECK_NAN",
    one_byte_past,
    several_faults with "OMPRTL_CHECK_KEEP_GOING",
    stack_overflow,
    trap,
    unmapped_member,
    unmapped_pointer,
    use_after_free
);

#[test]
fn outside_the_domain() {
    let settings = ["OMPRTL_SIM_CHECK_NAN", "OMPRTL_CHECK_KEEP_GOING"].map(|name| (name, "1"));
    insta::assert_snapshot!(check_twins("outside_the_domain", &settings));
}

#[test]
fn races() {
    let [faulty, twin] = [false, true].map(|is_fixed| build("races", is_fixed));
    let cases = [
        "missing_reduction",
        "missing_atomic",
        "missing_private",
        "dependent_iterations",
        "across_teams",
        "relaxed_hand_over",
        "two_locks",
        "cleared_too_late",
        "missing_depend",
        "update_under_a_kernel",
        "read_under_an_update",
    ];
    let transcripts = cases.map(|case| {
        assert_eq!(
            check(&twin, &[case], &[("OMPRTL_SIM_THREADS", "2")]),
            "exit 0",
            "{case}"
        );
        // What the runtime adds depends on which of the program's threads meets the failure.
        let of_simulator = |text: String| text.split("omptarget").next().unwrap().to_owned();
        format!(
            "# {case}\n{}",
            agreed(run(&faulty, &[case], &[]).map(of_simulator))
        )
    });
    insta::assert_snapshot!(transcripts.join("\n"));
}

#[test]
fn correct_programs_get_no_report() {
    let program = build("correct", false);
    for settings in [[("OMPRTL_SIM_THREADS", "2")], [("OMPRTL_SIM_SEED", "1")]] {
        assert_eq!(check(&program, &[], &settings), "exit 0");
    }
}
