//! Each misuse of HSA and each fault of a kernel gets a report, and ends as it would on ROCr.

use crate::support::{kernels, probe, reports};

/// The reports of several cases, each under its name. Compiling kernels must not change them.
fn transcript(cases: &[&str], settings: &[(&str, &str)]) -> String {
    let section = |case: &&str| {
        let [interpreted, compiled] = ["never", "always"].map(|compile| {
            let own = [
                ("OMPRTL_SIM_DEVICES", "gfx90a,gfx90a"),
                ("OMPRTL_SIM_COMPILE", compile),
            ];
            reports(probe(case).envs(own).envs(settings.iter().copied()))
        });
        assert_eq!(compiled, interpreted, "{case}");
        format!("# {case}\n{interpreted}\n")
    };
    cases.iter().map(section).collect::<Vec<_>>().join("\n")
}

#[test]
fn memory() {
    insta::assert_snapshot!(transcript(
        &[
            "bad_copies",
            "bad_releases",
            "free_under_a_kernel",
            "access_lists",
            "cpu_reads_device_memory",
            "cpu_reads_null"
        ],
        &[]
    ));
}

#[test]
fn ordering() {
    insta::assert_snapshot!(transcript(
        &[
            "signal_reset_too_early",
            "signal_used_after_destroy",
            "queue_overrun",
            "missing_acquire",
            "missing_release",
            "use_after_fork",
            "shut_down_in_an_early_fork_handler"
        ],
        &[]
    ));
}

#[test]
fn packets() {
    insta::assert_snapshot!(transcript(
        &[
            "default_rounding_mode",
            "packet_type",
            "packet_reserved_field",
            "packet_signal",
            "packet_kernel_object",
            "packet_dimensions",
            "packet_empty_grid",
            "packet_group_size",
            "packet_too_much_lds",
            "packet_too_little_lds",
            "packet_too_much_stack",
            "packet_kernarg_alignment",
            "packet_kernarg_pool",
            "packet_kernarg_access"
        ],
        &[]
    ));
}

#[test]
fn kernel_faults() {
    insta::assert_snapshot!(transcript(
        &[
            "kernel_traps",
            "queue_without_callback",
            "kernel_illegal_instruction",
            "kernel_calls_the_host",
            "kernel_overruns_lds",
            "kernel_overruns_stack",
            "kernel_unreleased_barrier",
            "kernel_null_pointer",
            "kernel_host_pointer",
            "kernel_foreign_memory",
            "handled_fault_past_the_page"
        ],
        &[]
    ));
}

#[test]
fn checked_faults_carry_their_page_and_fail_the_process() {
    insta::assert_snapshot!(transcript(
        &[
            "handled_fault_past_the_end",
            "handled_fault_before_the_start",
            "handled_fault_never_written"
        ],
        &[("OMPRTL_SIM_CHECK", "1")]
    ));
}

#[test]
fn images_for_other_targets() {
    let outcomes = [
        ("gfx1100", "gfx90a"),
        ("gfx90a", "gfx90a:sramecc+:xnack+"),
        ("gfx90a", "gfx9-generic"),
        ("gfx90a", "gfx803"),
    ]
    .map(|(device, image)| {
        reports(
            probe("load_image")
                .env("OMPRTL_SIM_DEVICES", device)
                .env("PROBE_KERNELS", kernels(image)),
        )
    });
    insta::assert_snapshot!(outcomes.join("\n"));
}

#[test]
fn truncated_images() {
    let text = reports(&mut probe("load_truncated_images"));
    assert!(
        text.starts_with("omprtl-sim: error: cannot load a code object: ")
            && text.ends_with("exit 0"),
        "{text}"
    );
}
