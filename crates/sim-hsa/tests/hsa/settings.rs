//! The environment variables.

use crate::support::{SCRATCH, output_of, passes, probe, reports};

fn list_gpus(settings: &[(&str, &str)]) -> String {
    output_of(probe("list_gpus").envs(settings.iter().copied()))
}

#[test]
fn the_main_cards() {
    insta::assert_snapshot!(list_gpus(&[(
        "OMPRTL_SIM_DEVICES",
        "gfx906,gfx908:sramecc-,gfx90a:xnack+,gfx942,gfx950,gfx1030,gfx1100,gfx1201"
    )]));
}

#[test]
fn an_apu_says_so_and_shares_its_memory() {
    passes(
        probe("an_apu_says_so_and_shares_its_memory").env("OMPRTL_SIM_DEVICES", "mi300a,gfx942"),
    );
}

#[test]
fn case_and_spaces_do_not_matter() {
    let typed = list_gpus(&[
        ("OMPRTL_SIM_DEVICES", " GFX90A : XNACK+ , gfx906,"),
        ("OMPRTL_SIM_MEMORY", " 2 gb"),
    ]);
    let clean = list_gpus(&[
        ("OMPRTL_SIM_DEVICES", "gfx90a:xnack+,gfx906"),
        ("OMPRTL_SIM_MEMORY", "2147483648"),
    ]);
    assert_eq!(typed, clean);
}

#[test]
fn visible_devices_are_chosen_as_in_rocr() {
    for (list, expected) in [
        ("2,0", &["gfx942", "gfx906"][..]),
        (" gpu-0000000000000002", &["gfx908"]),
        ("1,1,0", &["gfx908"]),
        ("0,7,1", &["gfx906"]),
        ("", &[]),
    ] {
        let text = list_gpus(&[
            ("OMPRTL_SIM_DEVICES", "gfx906,gfx908,gfx942"),
            ("ROCR_VISIBLE_DEVICES", list),
        ]);
        let cards = text.lines().filter(|line| line.starts_with("GPU-"));
        let names: Vec<_> = cards
            .filter_map(|line| line.split([' ', ',']).nth(1))
            .collect();
        assert_eq!(names, expected, "{list:?}");
    }
}

#[test]
fn junk_is_named() {
    let outcomes = [
        ("OMPRTL_SIM_DEVICES", "gfx803"),
        ("OMPRTL_SIM_DEVICES", "gfx90a:xnack"),
        ("OMPRTL_SIM_DEVICES", "gfx1100:xnack+"),
        ("OMPRTL_SIM_DEVICES", &"gfx906,".repeat(40)),
        ("OMPRTL_SIM_MODE", "fast"),
        ("OMPRTL_SIM_COMPILE", "yes"),
        ("OMPRTL_SIM_MEMORY", "lots"),
        ("OMPRTL_SIM_THREADS", "0"),
        ("OMPRTL_SIM_SEED", "-1"),
        ("OMPRTL_SIM_CHECK", "maybe"),
        ("OMPRTL_SIM_FAIL_CALL", "3rd"),
        ("OMPRTL_SIM_PACKET_LOG", "/no/such/directory"),
    ]
    .map(|(name, value)| reports(probe("list_gpus").env(name, value)));
    insta::assert_snapshot!(outcomes.join("\n"));
}

#[test]
fn only_the_nth_call_fails() {
    // hsa_init, hsa_iterate_agents and a query of each of two agents come first.
    let statuses = output_of(probe("create_four_signals").env("OMPRTL_SIM_FAIL_CALL", "6"));
    assert_eq!(statuses, "0 0x1008 0 0 ");
}

#[test]
fn a_process_that_runs_kernels_leaves_one_mark() {
    let mark = SCRATCH.join("mark");
    std::fs::write(&mark, "").unwrap();
    for (case, marks) in [
        ("locks_nest", 0),
        ("kernels_compute", 1),
        ("kernels_compute", 2),
    ] {
        passes(probe(case).env("OMPRTL_SIM_KERNEL_MARK", &mark));
        assert_eq!(std::fs::read(&mark).unwrap().len(), marks);
    }
}

#[test]
fn statistics_and_packets_are_written() {
    passes(
        probe("counters_are_live")
            .env("OMPRTL_SIM_STATS", "stats")
            .env("OMPRTL_SIM_PACKET_LOG", "packets"),
    );
    let read = |name| std::fs::read_to_string(SCRATCH.join(name)).unwrap();
    let stats = read("stats");
    for line in [
        "dispatches 1",
        "copied_bytes 24",
        "hsa_init 1",
        "hsa_shut_down 0",
        "device0_queues 1",
        "errors 0",
    ] {
        assert!(
            stats.lines().any(|written| written == line),
            "{line}: {stats}"
        );
    }
    insta::assert_snapshot!(read("packets"));
}
