//! What a profile counts, and how near a sample comes to that.

use std::sync::Arc;

use omprtl_amdgcn::{Compilation, Counter, Counts, Estimate, Profile, Sampling};

use crate::Machine;
use crate::device::{Image, Launch};

struct Run {
    estimate: Estimate,
    total: Counts,
    output: Vec<u64>,
    interpreted: u64,
}

fn run(image: &Image, kernel: &str, groups: u32, sampling: Sampling) -> Run {
    let profile = Arc::new(Profile::new(64, sampling));
    let mut launch = Launch::new(groups, 64, Compilation::Always);
    (launch.threads, launch.options.profile) = (1, Some(profile.clone()));
    let (mut first, mut second) = (vec![0; 1024], vec![0; 16]);
    let buffers: &mut [&mut [u64]] = match kernel {
        "sparse" => &mut [&mut first, &mut second],
        _ => &mut [&mut first],
    };
    let statistics = image.run(kernel, launch, buffers).unwrap();
    let (estimate, mut total) = (profile.estimate(), Counts::default());
    estimate.counts.values().for_each(|counts| total += counts);
    assert_eq!(estimate.executed, statistics.wave_instructions);
    Run {
        estimate,
        total,
        output: first,
        interpreted: statistics.interpreted_instructions,
    }
}

fn image(machine: Machine) -> Image {
    Image::of_kernels(machine, include_str!("profile.c"), &[])
}

#[test]
fn exact_counts_are_those_worked_out_by_hand() {
    use Counter::*;
    for (machine, waves) in [(Machine::GFX90A, 1), (Machine::GFX1100, 2)] {
        let image = image(machine);
        let expect = |kernel, groups, expected: &[(Counter, u64)]| {
            let Run {
                estimate, total, ..
            } = run(&image, kernel, groups, Sampling::EVERYTHING);
            assert_eq!(estimate.observed, estimate.executed);
            assert_eq!(total.instructions(), estimate.executed);
            for &(counter, count) in expected {
                assert_eq!(
                    total[counter], count,
                    "{counter:?} of {kernel}, {waves} waves"
                );
            }
            total
        };
        let sparse = [
            (F64Instructions, 10 * waves),
            (F64Operations, 16 * 10 * 2),
            (F32Operations, 0),
            (GlobalInstructions, 2 * waves),
            (GlobalBytes, 2 * 16 * 8),
            (Segments, 16 + 2),
            (FewestSegments, 2 + 2),
        ];
        assert_eq!(expect("sparse", 1, &sparse).global_stride.bytes, Some(512));
        let flat = [
            (LdsPasses, 8),
            (FewestLdsPasses, 1),
            (ScratchBytes, 16 * 4),
            (GlobalBytes, 40 * 4),
        ];
        assert_eq!(expect("flat", 1, &flat).lds_stride.bytes, Some(128));
        let alone = [(GlobalAtomics, 64), (ContendedGlobalAtomics, 32)];
        expect("paired_atomics", 1, &alone);
        if waves == 1 {
            expect(
                "paired_atomics",
                3,
                &[(ContendedGlobalAtomics, 32 + 2 * 64)],
            );
        }
    }
}

#[test]
fn a_sample_comes_near_and_changes_no_result() {
    let image = image(Machine::GFX90A);
    let sampling = Sampling {
        step: 1 << 12,
        longest_period: 16,
    };
    for (kernel, groups) in [("periodic", 6400), ("dwindling", 1)] {
        let exact = run(&image, kernel, groups, Sampling::EVERYTHING);
        let sampled = run(&image, kernel, groups, sampling);
        assert_eq!(sampled.output, exact.output);
        assert_eq!(sampled.estimate.executed, exact.estimate.executed);
        assert!(sampled.estimate.observed < sampled.estimate.executed / 8);
        if is_x86_feature_detected!("avx2") {
            assert!(sampled.interpreted < 2 * sampled.estimate.observed);
        }
        let [estimated, counted] = [sampled, exact].map(|run| run.total[Counter::ActiveLanes]);
        assert!(
            estimated.abs_diff(counted) < counted / 20,
            "{kernel}: {estimated} against {counted}"
        );
    }
}
