//! What the library exports, and that rightly written programs work.

use std::path::Path;
use std::process::Command;

use crate::support::{build_probe, built, kernels, on_simulator, output_of, passes, probe};

const TWO_GPUS: (&str, &str) = ("OMPRTL_SIM_DEVICES", "gfx90a,gfx1100");
const INSTANT: (&str, &str) = ("OMPRTL_SIM_MODE", "instant");
const SEEDED: (&str, &str) = ("OMPRTL_SIM_SEED", "1");
const CHECKED: (&str, &str) = ("OMPRTL_SIM_CHECK", "1");

/// A test for each case, which runs it under each list of settings.
macro_rules! cases {
    ($settings:expr => $($case:ident),+ $(,)?) => {$(
        #[test]
        fn $case() {
            let runs: &[&[(&str, &str)]] = $settings;
            for settings in runs {
                passes(probe(stringify!($case)).envs(settings.iter().copied()));
            }
        }
    )+};
}

cases!(&[&[], &[INSTANT], &[SEEDED], &[CHECKED]] =>
    a_child_forked_after_shut_down_starts_afresh,
    barrier_packets_hold_the_queue,
    blocking_copies_take_any_host_memory,
    buffers_past_4_gib_are_committed_lazily,
    copies_wait_for_dependencies,
    counters_are_live,
    handlers_repeat_until_they_decline,
    images_are_relocated_and_fresh,
    locks_nest,
    threads_share_a_queue_that_wraps,
    work_is_timed,
);
cases!(&[&[], &[SEEDED], &[CHECKED], &[("OMPRTL_SIM_THREADS", "1")]] =>
    destroying_a_queue_ends_its_kernel,
    kernels_compute,
    queues_run_side_by_side,
);
cases!(&[&[]] =>
    an_idle_simulator_sleeps,
    attributes_have_the_headers_sizes,
    bad_arguments_get_rocrs_statuses,
    dead_handles_are_refused,
    handles_end_with_the_runtime,
    host_regions_are_open_to_gpus,
    init_is_counted,
    pointer_info_describes_allocations,
    signal_operations,
    the_gpus_threads_take_no_signals,
    a_late_fork_handler_may_shut_down,
);
cases!(&[&[("OMPRTL_SIM_MEMORY", "1 MiB")]] => a_full_pool_recovers);
cases!(&[&[], &[INSTANT], &[CHECKED], &[("HSA_ENABLE_SDMA", "0")]] => rectangles);
cases!(&[&[INSTANT]] => instant_mode_runs_no_kernel);
cases!(&[&[SEEDED], &[("OMPRTL_SIM_SEED", "2")]] => only_the_barrier_bit_keeps_order);
cases!(&[&[TWO_GPUS]] => peers_copy_once_allowed);
cases!(&[&[("HSA_XNACK", "1")], &[("OMPRTL_SIM_DEVICES", "gfx90a:xnack+")]] =>
    xnack_reaches_ordinary_memory,
);

#[test]
fn every_card_runs_its_own_and_its_generic_code() {
    for (device, image) in [
        ("gfx906", "gfx906"),
        ("gfx906", "gfx9-generic"),
        ("gfx908", "gfx908"),
        ("gfx90a:xnack+", "gfx90a:sramecc+:xnack+"),
        ("gfx942", "gfx942"),
        ("gfx1030", "gfx1030"),
        ("gfx1030", "gfx10-3-generic"),
        ("gfx1100", "gfx1100"),
        ("gfx1100", "gfx11-generic"),
        ("gfx950", "gfx950"),
        ("gfx950", "gfx9-4-generic"),
        ("gfx1036", "gfx1036"),
        ("gfx1151", "gfx11-generic"),
        ("gfx1153", "gfx1153"),
        ("gfx1200", "gfx12-generic"),
        ("gfx1201", "gfx1201"),
    ] {
        passes(
            probe("kernels_compute")
                .env("OMPRTL_SIM_DEVICES", device)
                .env("PROBE_KERNELS", kernels(image)),
        );
    }
}

#[test]
fn leak_checkers_find_nothing() {
    let mut valgrind = on_simulator(Path::new("/usr/bin/valgrind"));
    valgrind.args([
        "--quiet",
        "--fair-sched=yes",
        "--leak-check=full",
        "--error-exitcode=9",
    ]);
    valgrind.arg(probe("").get_program());
    let sanitized = on_simulator(&build_probe("sanitized", &["-fsanitize=address"]));
    for mut command in [valgrind, sanitized] {
        command
            .arg("kernels_compute")
            .env("PROBE_KERNELS", kernels("gfx90a"));
        passes(command.env("OMPRTL_SIM_COMPILE", "always"));
    }
}

#[test]
fn soname_and_exports() {
    let library = built("libhsa_runtime64.so");
    let dynamic = output_of(Command::new("readelf").arg("--dynamic").arg(&library));
    assert!(dynamic.contains("[libhsa-runtime64.so.1]"), "{dynamic}");
    let symbols = output_of(
        Command::new("nm")
            .env("LC_ALL", "C")
            .args(["--dynamic", "--defined-only", "-j"])
            .arg(&library),
    );
    insta::assert_snapshot!(symbols);
}
