//! Barriers, and the forward progress that OpenMP's device runtime relies on.

use omprtl_amdgcn::Compilation;

use crate::Machine;
use crate::device::{Image, Launch, TIERS};

const GROUPS: u64 = 6;

#[test]
fn waiting_kernels_finish_in_any_schedule() {
    let answers = [
        ("exit_releases_barrier", GROUPS * 192 * (1 + 2 + 3)),
        ("waves_spin_on_lds", GROUPS * 4321),
        ("critical_section", GROUPS * 4 * 20),
        ("groups_start_in_order", GROUPS),
        ("groups_wait_for_the_last", GROUPS),
        ("sums_land_before_a_flag", GROUPS * 256),
    ];
    for machine in [Machine::GFX90A, Machine::GFX1030, Machine::GFX1100] {
        let image = Image::compile(machine, include_str!("progress.c"), &["-O2"]).unwrap();
        for (kernel, answer) in answers {
            for (seed, tier) in [None, Some(1), Some(2)]
                .into_iter()
                .flat_map(|seed| TIERS.map(|tier| (seed, tier)))
            {
                let mut launch = Launch::new(GROUPS as u32, 256, tier);
                launch.options.schedule_seed = seed;
                let mut out = [0; 1 + GROUPS as usize];
                let outcome = image.run(kernel, launch, &mut [&mut out]);
                assert_eq!(
                    (outcome.map(drop), out[0]),
                    (Ok(()), answer),
                    "{kernel}, {machine}, {seed:?}, {tier:?}"
                );
            }
        }
    }
}

#[test]
fn lanes_without_work_items_keep_their_values() {
    let image = Image::compile(Machine::GFX90A, include_str!("progress.c"), &["-O2"]).unwrap();
    for (size, tier) in [20, 32]
        .into_iter()
        .flat_map(|size| TIERS.map(|tier| (size, tier)))
    {
        let mut out = [0];
        image
            .run(
                "absent_lanes_are_enabled",
                Launch::new(1, size, tier),
                &mut [&mut out],
            )
            .unwrap();
        let expected: u64 = (0..u64::from(size)).map(|lane| 2 * lane + 1 + 63).sum();
        assert_eq!(out, [expected], "{size} work-items");
    }
}

#[test]
fn a_stalled_thread_gives_back_the_groups_it_has_not_started() {
    let image = Image::compile(Machine::GFX90A, include_str!("progress.c"), &["-O2"]).unwrap();
    let mut out = [0; 2];
    image
        .run(
            "first_group_waits_for_the_second",
            Launch::new(64, 1, Compilation::WhenHot),
            &mut [&mut out],
        )
        .unwrap();
    assert_eq!(out, [64, 1]);
}
