//! The table of targets agrees with LLVM, and kernels get what it says.

use omprtl_amdgcn::FaultKind;
use omprtl_amdgcn::isa::Target;

use crate::Machine;
use crate::device::{Image, Launch, TIERS};
use crate::tools::{llvm_mc, output_of};

/// The low byte of `e_flags` in an object for this processor, and whether it has sramecc and xnack.
fn header_for(processor: &str) -> (u8, [bool; 2]) {
    const FLAGS: usize = 48;
    let mut assembler = llvm_mc(Machine::GFX906);
    assembler.args(["-filetype=obj", &format!("-mcpu={processor}")]);
    let object = output_of(&mut assembler, b"");
    (
        object[FLAGS],
        [0xc, 0x3].map(|field| object[FLAGS + 1] & field != 0),
    )
}

#[test]
fn numbers_and_features_are_those_in_llvms_objects() {
    let mut generics = Vec::new();
    for target in Target::ALL {
        let has_features = target.set.has_features;
        assert_eq!(
            header_for(target.name),
            (target.machine, [has_features; 2]),
            "{target}"
        );
        if let Some(generic) = target.generic.filter(|generic| !generics.contains(generic)) {
            assert_eq!(
                header_for(generic.name),
                (generic.machine, [generic.has_sramecc, has_features])
            );
            generics.push(generic);
        }
    }
}

#[test]
fn every_instruction_set_is_tested() {
    for target in Target::ALL {
        assert!(
            Machine::ALL
                .iter()
                .any(|machine| machine.target.set == target.set),
            "{target}"
        );
    }
}

#[test]
fn a_work_group_has_all_160_kib_of_lds_on_gfx950() {
    // Words that are 64 KiB apart must not be taken for the same, by the executor or by the checker.
    let source = "
        SHARED unsigned words[40 << 10];
        KERNEL sum(unsigned long *sums) {
          for (unsigned at = THREAD; at < 40 << 10; at += 320) words[at] = at;
          barrier();
          for (unsigned at = 319 - THREAD; at < 40 << 10; at += 320) sums[THREAD] += words[at];
        }";
    let image = Image::of_kernels(Machine::GFX950, source, &[]);
    let expected: Vec<u64> = (0..320)
        .map(|thread| (319 - thread..40 << 10).step_by(320).sum())
        .collect();
    for (tier, check) in TIERS
        .into_iter()
        .flat_map(|tier| [(tier, false), (tier, true)])
    {
        let mut sums = [0; 320];
        image
            .run(
                "sum",
                Launch::new(1, 320, tier).checked(check),
                &mut [&mut sums],
            )
            .unwrap();
        assert_eq!(sums, *expected);
    }
}

#[test]
fn gfx12_waves_find_their_numbers_in_ttmp8() {
    let source = r#"
        KERNEL number(unsigned long *numbers) {
          unsigned wave;
          __asm__("s_bfe_u32 %0, ttmp8, 0x50019" : "=s"(wave) : : "scc");
          numbers[GROUP * 96 + THREAD] = 10 * GROUP + wave;
        }"#;
    let image = Image::of_kernels(Machine::GFX1201, source, &[]);
    for tier in TIERS {
        let mut numbers = [0; 192];
        image
            .run("number", Launch::new(2, 96, tier), &mut [&mut numbers])
            .unwrap();
        assert_eq!(
            numbers,
            *[0, 1, 2, 10, 11, 12]
                .map(|number| [number; 32])
                .as_flattened()
        );
    }
}

#[test]
fn checks_follow_scalar_floats() {
    let source = "
        KERNEL square(const float *restrict in, float *out) { *out = in[0] * in[0] + 1; }
        KERNEL choose(const float *restrict in, int *out) { *out = in[0] > 3 ? 1 : 2; }";
    let image = Image::of_kernels(Machine::GFX1201, source, &[]);
    for tier in TIERS {
        let run = |kernel, value: f32, first_is_unwritten: bool| {
            let mut launch = Launch {
                first_is_unwritten,
                ..Launch::new(1, 1, tier).checked(true)
            };
            launch.options.checks.as_mut().unwrap().finds_nan = !first_is_unwritten;
            let outcome = image.run(
                kernel,
                launch,
                &mut [&mut [value.to_bits().into()], &mut [0]],
            );
            outcome.err().map(|fault| fault.kind)
        };
        assert!(matches!(
            run("square", 1e30, false),
            Some(FaultKind::NonFinite { is_nan: false, .. })
        ));
        assert!(matches!(
            run("choose", 0.0, true),
            Some(FaultKind::NeverWritten(_))
        ));
        for (kernel, value) in [("square", 2.0), ("square", f32::INFINITY), ("choose", 0.0)] {
            assert!(run(kernel, value, false).is_none(), "{kernel} of {value}");
        }
    }
}
