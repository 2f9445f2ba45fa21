//! When kernels are compiled to host code, and what that must not change.

use omprtl_amdgcn::{Compilation, Statistics};

use crate::Machine;
use crate::device::{Image, Launch, TIERS};

fn images() -> [Image; 2] {
    [Machine::GFX90A, Machine::GFX1100]
        .map(|machine| Image::of_kernels(machine, include_str!("compilation.c"), &[]))
}

/// In thousandths.
fn interpreted_share(statistics: Statistics) -> u64 {
    1000 * statistics.interpreted_instructions / statistics.wave_instructions
}

#[track_caller]
fn assert_mostly_compiled(statistics: Statistics) {
    if is_x86_feature_detected!("avx2") {
        return assert!(interpreted_share(statistics) < 100, "{statistics:?}");
    }
    assert_eq!(interpreted_share(statistics), 1000);
}

#[test]
fn a_kernel_is_compiled_once_its_dispatches_add_up() {
    for image in images() {
        let mut values = vec![2f64.powi(400).to_bits(); 256];
        let mut run = || {
            image
                .run(
                    "scale",
                    Launch::new(1, 256, Compilation::WhenHot),
                    &mut [&mut values],
                )
                .unwrap()
        };
        let runs: Vec<_> = (0..400).map(|_| run()).collect();
        assert_eq!(interpreted_share(runs[0]), 1000);
        assert_mostly_compiled(runs[399]);
        assert_eq!(runs[0].wave_instructions, runs[399].wave_instructions);
        assert_eq!(values, [1f64.to_bits(); 256]);
    }
}

#[test]
fn a_running_wave_moves_to_compiled_code() {
    for image in images() {
        let mut sums = [0; 32];
        let launch = Launch::new(1, 32, Compilation::WhenHot);
        assert_mostly_compiled(
            image
                .run("one_long_loop", launch, &mut [&mut sums])
                .unwrap(),
        );
        assert_eq!(sums, [100_000 * 99_999 / 2; 32]);
    }
}

#[test]
fn combined_additions_all_land() {
    for image in images() {
        let mut bins = [0; 32];
        let launch = Launch::new(1000, 256, Compilation::Always);
        assert_mostly_compiled(image.run("histogram", launch, &mut [&mut bins]).unwrap());
        assert_eq!(bins, [4000 << 32 | 4000; 32]);
    }
}

#[test]
fn lanes_that_retry_a_swap_at_once_lose_no_update() {
    const CELLS: [usize; 4] = [0, 1, 2, 64];
    for image in images() {
        let instructions = [Compilation::Never, Compilation::Always].map(|tier| {
            let (mut sums, mut singles) = ([0; 65], [0; 65]);
            let (mut products, mut turns) = ([1f64.to_bits(); 65], vec![0; 4 * 4096]);
            let launch = Launch {
                threads: 2,
                ..Launch::new(64, 256, tier)
            };
            let buffers: &mut [&mut [u64]] =
                &mut [&mut sums, &mut singles, &mut products, &mut turns];
            let statistics = image.run("contended", launch, buffers).unwrap();
            assert!(turns.iter().all(|&count| count == 1));
            for (first, cell) in CELLS.into_iter().enumerate() {
                let taken: usize = (first..64 * 256).step_by(4).map(|thread| thread % 3).sum();
                assert_eq!(f64::from_bits(sums[cell]), 4096.0);
                assert_eq!(f32::from_bits(singles[cell] as u32), -(taken as f32));
                assert_eq!(f64::from_bits(products[cell]), 2f64.powi(128));
            }
            statistics.wave_instructions
        });
        let takes_fewer_rounds = 3 * instructions[1] < 2 * instructions[0];
        assert_eq!(
            takes_fewer_rounds,
            is_x86_feature_detected!("avx2"),
            "{instructions:?}"
        );

        let (mut cell, mut attempts) = ([0], [0; 32]);
        let launch = Launch::new(1, 32, Compilation::Always);
        image
            .run(
                "counts_its_attempts",
                launch,
                &mut [&mut cell, &mut attempts],
            )
            .unwrap();
        assert_eq!(
            (cell, attempts),
            ([32], std::array::from_fn(|lane| lane as u64 + 1))
        );
    }
}

#[test]
fn progress_that_registers_do_not_show_is_no_deadlock() {
    for image in images() {
        let (mut count, launch) = ([0], Launch::new(1, 128, Compilation::Always));
        image
            .run("counts_on_the_stack", launch, &mut [&mut count])
            .unwrap();
        assert_eq!(count, [400_000]);
    }
}

/// As in a program that was linked with `-ffast-math`.
#[test]
fn a_host_that_flushes_denormals_does_not_make_kernels_do_so() {
    let [image, _] = images();
    // SAFETY: the test does no floating-point arithmetic of its own.
    let set_mode = |mode: u32| unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const mode) };
    for tier in TIERS {
        let mut denormals = [6; 256];
        set_mode(0x9fc0);
        image
            .run("scale", Launch::new(1, 256, tier), &mut [&mut denormals])
            .unwrap();
        set_mode(0x1f80);
        assert_eq!(denormals, [3; 256]);
    }
}
