//! A kernel reaches its own memory, as much of it as a card would give, and nothing else.

use std::process::Command;

use omprtl_amdgcn::{Access, AccessKind, Compilation, FaultKind, PRIVATE_APERTURE};

use crate::Machine;
use crate::device::{Image, Launch, TIERS};

fn image(machine: Machine) -> Image {
    Image::of_kernels(machine, include_str!("containment.c"), &[])
}

fn run(image: &Image, kernel: &str, launch: Launch, input: u64) -> Result<u64, FaultKind> {
    let mut cells = [input, 0];
    image
        .run(kernel, launch, &mut [&mut cells])
        .map_err(|fault| fault.kind)?;
    Ok(cells[1])
}

#[test]
fn no_address_passes_for_the_stack() {
    for machine in [Machine::GFX90A, Machine::GFX1100] {
        let image = image(machine);
        let on_the_host = [0u8; 64];
        let addresses =
            (3..8)
                .map(|high| high << 48)
                .chain([0, 1 << 47, on_the_host.as_ptr() as u64]);
        for (address, tier) in addresses.flat_map(|address| TIERS.map(|tier| (address, tier))) {
            let access = Access {
                address,
                size: 4,
                kind: AccessKind::Write,
            };
            let outcome = run(&image, "wild_pointer", Launch::new(1, 256, tier), address);
            assert_eq!(
                outcome,
                Err(FaultKind::Memory(access)),
                "{machine}, {tier:?}"
            );
        }
    }
}

#[test]
fn lds_comes_in_granules_unless_checked() {
    let image = image(Machine::GFX90A);
    for (check, limit) in [(false, 512), (true, 5)] {
        for tier in TIERS {
            let store = |offset| {
                run(
                    &image,
                    "store_in_lds",
                    Launch::new(1, 1, tier).checked(check),
                    offset,
                )
            };
            let access = Access {
                address: limit.into(),
                size: 1,
                kind: AccessKind::Write,
            };
            assert_eq!(store(u64::from(limit) - 1), Ok(0));
            assert_eq!(
                store(limit.into()),
                Err(FaultKind::LdsOutOfBounds { access, limit })
            );
        }
    }
}

#[test]
fn stacks_come_in_granules_unless_checked() {
    for (machine, granule) in [
        (Machine::GFX90A, 16),
        (Machine::GFX1030, 32),
        (Machine::GFX1100, 8),
    ] {
        let image = image(machine);
        for tier in TIERS {
            let limit = |check: bool| {
                let launch = Launch {
                    dynamic_stack: 4,
                    ..Launch::new(1, 64, tier).checked(check)
                };
                match run(&image, "wild_pointer", launch, PRIVATE_APERTURE + 5000) {
                    Err(FaultKind::StackOverflow { limit, .. }) => limit,
                    outcome => panic!("{outcome:?}"),
                }
            };
            assert_ne!(limit(true) % granule, 0);
            assert_eq!(
                limit(false),
                limit(true).next_multiple_of(granule),
                "{machine}"
            );
        }
    }
}

#[test]
fn a_widened_atomic_may_run_past_its_byte() {
    for machine in Machine::WITH_OWN_MEMORY_MODEL {
        let image = image(machine);
        for (check, tier) in [false, true]
            .into_iter()
            .flat_map(|check| TIERS.map(|tier| (check, tier)))
        {
            let launch = Launch {
                trimmed_bytes: 7,
                ..Launch::new(1, 40, tier).checked(check)
            };
            assert_eq!(
                run(&image, "add_to_a_byte", launch, 0),
                Ok(80),
                "{machine}, {check}, {tier:?}"
            );
        }
    }
}

/// Runs itself again in a process with 4 GiB of address space, where the stacks need 15.
#[test]
fn running_out_of_host_memory_is_a_fault() {
    const LIMITED: &str = "AMDGCN_TEST_LIMITED";
    if std::env::var_os(LIMITED).is_some() {
        let launch = Launch {
            dynamic_stack: 130_000,
            ..Launch::new(120, 1024, Compilation::Never)
        };
        let outcome = run(
            &image(Machine::GFX90A),
            "meet_with_large_stacks",
            launch,
            120,
        );
        return println!("{}", outcome.unwrap_err());
    }
    let output = Command::new("sh")
        .args([
            "-c",
            "ulimit -v 4000000 && exec \"$0\" --nocapture running_out_of_host_memory",
        ])
        .arg(std::env::current_exe().unwrap())
        .env(LIMITED, "1")
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success()
            && text.contains("the host has no memory for the registers and stacks"),
        "{output:?}"
    );
}
