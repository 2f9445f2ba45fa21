//! A kernel that ends on a card ends here, and one that cannot is reported.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::thread;
use std::time::Duration;

use omprtl_amdgcn::{Compilation, Executor, Fault, FaultKind, LongWait, Statistics};

use crate::Machine;
use crate::device::{Image, Launch, TIERS};

fn image(machine: Machine) -> Image {
    Image::of_kernels(machine, include_str!("progress.c"), &[])
}

fn executor(threads: usize) -> Executor {
    Executor::new(NonZeroUsize::new(threads).unwrap())
}

/// What most of the kernels take as their first argument.
fn cells(groups: u32) -> [u64; 8] {
    [0, 0, 0, 0, 0, 0, 0, groups.into()]
}

/// Gives the kernel's answer.
fn run(image: &Image, kernel: &str, launch: Launch) -> Result<(u64, Statistics), Fault> {
    let (mut out, mut more) = (cells(launch.groups), vec![0; launch.groups as usize]);
    let statistics = image.run(kernel, launch, &mut [&mut out, &mut more])?;
    Ok((out[0], statistics))
}

#[test]
fn waiting_kernels_finish_in_any_schedule() {
    const GROUPS: u64 = 6;
    let answers = [
        ("exit_releases_barrier", GROUPS * 192 * (1 + 2 + 3)),
        ("waves_spin_on_lds", GROUPS * 4321),
        ("critical_section", GROUPS * 4 * 20),
        ("groups_start_in_order", GROUPS),
        ("groups_wait_for_the_last", GROUPS),
        ("additions_land_before_a_flag", GROUPS * 256),
        ("wait_is_counted", GROUPS),
        ("wait_is_counted_in_memory", GROUPS),
        ("wait_uses_plain_loads", GROUPS),
        ("wait_holds_a_lock", GROUPS),
        ("waits_on_a_semaphore", GROUPS),
        ("whole_group_waits", GROUPS),
        ("barriers_across_groups", GROUPS),
    ];
    let schedules = [(1, None), (2, None), (16, None), (1, Some(1)), (2, Some(2))];
    for machine in Machine::WITH_OWN_MEMORY_MODEL {
        let image = image(machine);
        for ((kernel, answer), (threads, seed)) in answers
            .into_iter()
            .flat_map(|answer| schedules.map(|schedule| (answer, schedule)))
        {
            for (tier, check) in TIERS
                .into_iter()
                .flat_map(|tier| [(tier, false), (tier, true)])
            {
                // That one is a race, which a check would report.
                let check = check && kernel != "wait_uses_plain_loads";
                let mut launch = Launch {
                    threads,
                    ..Launch::new(GROUPS as u32, 256, tier).checked(check)
                };
                launch.options.schedule_seed = seed;
                assert_eq!(
                    run(&image, kernel, launch).map(|outcome| outcome.0),
                    Ok(answer),
                    "{kernel}, {machine}, {threads} threads, {seed:?}, {tier:?}, checked: {check}"
                );
            }
        }
    }
}

#[test]
fn lanes_without_work_items_keep_their_values() {
    let image = image(Machine::GFX90A);
    for (size, tier) in [20, 32]
        .into_iter()
        .flat_map(|size| TIERS.map(|tier| (size, tier)))
    {
        let (answer, _) = run(
            &image,
            "absent_lanes_are_enabled",
            Launch::new(1, size, tier),
        )
        .unwrap();
        let expected: u64 = (0..u64::from(size)).map(|lane| 2 * lane + 1 + 63).sum();
        assert_eq!(answer, expected, "{size} work-items");
    }
}

#[test]
fn groups_start_in_order_on_a_small_card() {
    let image = image(Machine::GFX90A);
    for kernel in ["first_group_waits_for_the_second", "groups_start_in_order"] {
        for threads in [1, 2, 16] {
            let launch = Launch {
                threads,
                compute_units: 1,
                ..Launch::new(2000, 1024, Compilation::Always)
            };
            assert_eq!(
                run(&image, kernel, launch).unwrap().0,
                2000,
                "{kernel}, {threads} threads"
            );
        }
    }
}

#[test]
fn a_short_wait_takes_few_polls() {
    let (mut out, mut polls) = (cells(104), [0; 104]);
    let launch = Launch {
        threads: 1,
        ..Launch::new(104, 64, Compilation::WhenHot)
    };
    image(Machine::GFX90A)
        .run("wait_is_counted", launch, &mut [&mut out, &mut polls])
        .unwrap();
    assert!(
        polls[0] > 0 && polls.iter().all(|&count| count < 500),
        "{polls:?}"
    );
}

#[test]
fn a_barrier_across_groups_is_linear_in_them() {
    let image = image(Machine::GFX90A);
    let [few, many, most] = [50, 400, 1800].map(|groups| {
        let launch = Launch {
            threads: 1,
            ..Launch::new(groups, 64, Compilation::Always)
        };
        let (answer, statistics) = run(&image, "barriers_across_groups", launch).unwrap();
        assert_eq!(answer, groups.into());
        statistics.wave_instructions / answer
    });
    // All but the few outgrow the allowance, so that trials add to their cost.
    assert!(
        many < 6 * few && most < many + many / 4,
        "{few} instructions for each group, then {many}, then {most}"
    );
}

#[test]
fn threads_never_exceed_the_setting() {
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    let executor = Executor::with_spawner(NonZeroUsize::new(3).unwrap(), |work| {
        STARTED.fetch_add(1, Relaxed);
        thread::Builder::new().spawn(work).is_ok()
    });
    let (launch, mut out) = (Launch::new(400, 64, Compilation::WhenHot), cells(400));
    let outcome = image(Machine::GFX1100).run_on(
        &executor,
        "barriers_across_groups",
        launch,
        &mut [&mut out],
        |_| {},
    );
    assert_eq!(
        (outcome.map(drop), out[0], STARTED.load(Relaxed)),
        (Ok(()), 400, 2)
    );
}

#[test]
fn kernels_that_wait_for_each_other_share_one_thread() {
    let (image, executor, shared) = (
        image(Machine::GFX90A),
        executor(1),
        Arc::new(AtomicU64::new(0)),
    );
    let run = || {
        let launch = Launch {
            shared: Some(shared.clone()),
            ..Launch::new(2, 128, Compilation::WhenHot)
        };
        image
            .run_on(
                &executor,
                "raise_then_wait",
                launch,
                &mut [&mut [0, 6]],
                |_| {},
            )
            .unwrap()
    };
    thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(run))));
    assert_eq!(shared.load(Relaxed), 6);
}

#[test]
fn held_additions_land_while_their_group_runs() {
    let image = image(Machine::GFX1100);
    for threads in [1, 2] {
        let (launch, mut out) = (
            Launch {
                threads,
                ..Launch::new(2, 1, Compilation::Always)
            },
            [0],
        );
        image
            .run(
                "additions_land_in_time",
                launch,
                &mut [&mut out, &mut [0], &mut [0]],
            )
            .unwrap();
        assert_eq!(out, [1]);
    }
}

#[test]
fn a_wait_for_the_clock_is_no_deadlock() {
    let launch = Launch::new(1, 128, Compilation::Always);
    assert_eq!(
        run(&image(Machine::GFX90A), "waits_for_the_clock", launch)
            .unwrap()
            .0,
        1
    );
}

#[test]
fn a_cycle_within_a_group_is_a_fault() {
    for machine in [Machine::GFX90A, Machine::GFX1100] {
        let image = image(machine);
        for (tier, check) in [(Compilation::WhenHot, false), (Compilation::Always, true)] {
            let fault = |kernel, threads| {
                run(&image, kernel, Launch::new(1, threads, tier).checked(check)).unwrap_err()
            };
            let Fault {
                kind: FaultKind::BarrierDeadlock { absent },
                site,
                ..
            } = fault("spins_beside_a_barrier", 128)
            else {
                panic!("another fault on {machine}");
            };
            assert_eq!((site.workitem[0], absent.workitem[0]), (0, 64));
            assert_eq!(fault("lanes_share_a_lock", 2).kind, FaultKind::EndlessLoop);
        }
    }
}

/// Runs groups of two waves, of which one waits for `wanted` arrivals. Gives the fault and the warning.
fn meet(image: &Image, mut launch: Launch, wanted: u64) -> (Option<FaultKind>, Option<LongWait>) {
    (launch.options.patience, launch.shared) = (
        Duration::from_millis(if wanted > 32 { 20 } else { 60_000 }),
        Some(Arc::default()),
    );
    let (executor, mut warning) = (executor(launch.threads), None);
    let warn = |wait: &LongWait| warning = Some(wait.clone());
    let outcome = image.run_on(
        &executor,
        "raise_then_wait",
        launch,
        &mut [&mut [0, wanted]],
        warn,
    );
    (outcome.err().map(|fault| fault.kind), warning)
}

/// How many waves poll and how many stand at a barrier, then the resident and the unstarted groups.
fn counts(wait: &LongWait) -> [u64; 4] {
    let waves = |at_barrier| {
        wait.waits
            .iter()
            .filter(|wait| wait.is_at_barrier == at_barrier)
            .map(|wait| wait.waves)
            .sum()
    };
    [
        waves(false),
        waves(true),
        wait.resident_groups,
        wait.unstarted_groups,
    ]
}

#[test]
fn a_kernel_that_needs_more_groups_than_the_card_holds_is_reported() {
    // Two compute units have 32 barriers, and slots for 64 waves or more.
    for (machine, size) in [
        (Machine::GFX906, 128),
        (Machine::GFX942, 128),
        (Machine::GFX1100, 64),
    ] {
        let image = image(machine);
        for threads in [1, 2, 16] {
            let launch = || Launch {
                threads,
                compute_units: 2,
                ..Launch::new(40, size, Compilation::Always)
            };
            assert_eq!(meet(&image, launch(), 32).0, None);
            let (fault, warning) = meet(&image, launch(), 33);
            assert_eq!(
                (fault, warning.as_ref().map(counts)),
                (Some(FaultKind::Cancelled), Some([32, 32, 32, 8]))
            );
        }
    }
}

#[test]
fn only_a_kernel_that_stores_nothing_gets_a_warning() {
    let image = image(Machine::GFX90A);
    for (kernel, is_warned) in [
        ("polls_with_pauses", true),
        ("works_and_checks_a_flag", false),
        ("counts_with_fences", false),
    ] {
        let (mut launch, mut warnings) = (Launch::new(2, 64, Compilation::Always), 0);
        launch.options.patience = Duration::ZERO;
        let outcome = image.run_on(&executor(2), kernel, launch, &mut [&mut cells(2)], |_| {
            warnings += 1
        });
        assert_eq!(
            (outcome.is_err(), warnings),
            (is_warned, is_warned.into()),
            "{kernel}"
        );
    }
}

#[test]
fn groups_that_wait_for_nobody_stay_few() {
    let image = image(Machine::GFX90A);
    for kernel in ["searches_until_found", "takes_a_lock_often"] {
        let launch = Launch {
            threads: 1,
            ..Launch::new(1500, 256, Compilation::Always)
        };
        let most = run(&image, kernel, launch).unwrap().0;
        assert!((1..100).contains(&most), "{most} were resident in {kernel}");
    }
}

#[test]
fn a_seed_loses_updates_between_waves_and_between_groups() {
    let image = image(Machine::GFX1100);
    for (groups, size) in [(1, 1024), (32, 32)] {
        for tier in TIERS {
            let total = |seed| {
                let (mut launch, mut counters) = (
                    Launch {
                        threads: 1,
                        ..Launch::new(groups, size, tier)
                    },
                    [0; 16],
                );
                launch.options.schedule_seed = seed;
                image
                    .run("increments_race", launch, &mut [&mut counters])
                    .unwrap();
                counters[0] as u32
            };
            assert_eq!(total(None), 32);
            assert!(
                (1..32).contains(&total(Some(1))),
                "{groups} groups, {tier:?}"
            );
        }
    }
}
