//! Barriers, and the forward progress that OpenMP's device runtime relies on.

use crate::Machine;
use crate::device::{Image, Launch};

const GROUPS: u64 = 6;

#[test]
fn waiting_kernels_finish_in_any_schedule() {
    let answers = [
        ("exit_releases_barrier", GROUPS * 192 * (1 + 2 + 3)),
        ("waves_spin_on_lds", GROUPS * 4321),
        ("critical_section", GROUPS * 4 * 20),
        ("groups_start_in_order", GROUPS),
    ];
    for machine in [Machine::GFX90A, Machine::GFX1030, Machine::GFX1100] {
        let image = Image::compile(machine, include_str!("progress.c"), &["-O2"]).unwrap();
        for (kernel, answer) in answers {
            for seed in [None, Some(1), Some(2)] {
                let mut launch = Launch::new(GROUPS as u32, 256);
                launch.options.schedule_seed = seed;
                let mut out = [0; 1 + GROUPS as usize];
                let outcome = image.run(kernel, launch, &mut [&mut out]);
                assert_eq!(
                    (outcome, out[0]),
                    (Ok(()), answer),
                    "{kernel}, {machine}, {seed:?}"
                );
            }
        }
    }
}
