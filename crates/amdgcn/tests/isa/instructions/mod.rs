//! Single instructions and short sequences, for what C cannot reach.
//!
//! A case runs in one full wave, on every machine for which llvm-mc will assemble it. Its four
//! 64-bit values arrive in `v[0:1]`, `v[2:3]`, `v[4:5]` and `v[6:7]`, and are read back from there.
//! In its code, `;` separates instructions, and `VCC`, `EXEC`, `MASK` and `_bW` fit the wave size.
//! `v12` is the offset of the lane's own 32 bytes, both in LDS and in the buffer at `s[6:7]`;
//! `v[10:11]` is the latter's address.

mod atomics;
mod cross_lane;
mod floats;
mod integers;
mod memory;
mod modifiers;
mod recent;
mod scalars;

use omprtl_amdgcn::Compilation;
use omprtl_amdgcn::isa::Generation;

use crate::device::{Image, Launch, TIERS};
use crate::tools::{llvm_mc, run};
use crate::{Machine, assert_none};

#[derive(Clone, Copy)]
struct Lane {
    index: u64,
    /// The wave's size.
    count: u64,
}

type Values = Box<dyn Fn(Lane) -> Vec<u64>>;
type Outcome = (Machine, Result<(), String>);

struct Case {
    code: String,
    /// Missing values are zero.
    input: Values,
    /// Missing values are not checked.
    expected: Values,
    applies: fn(Machine) -> bool,
    descriptor: &'static str,
}

impl Case {
    fn new(
        code: &str,
        input: impl Fn(Lane) -> Vec<u64> + 'static,
        expected: impl Fn(Lane) -> Vec<u64> + 'static,
    ) -> Self {
        Self {
            code: code.to_owned(),
            input: Box::new(input),
            expected: Box::new(expected),
            applies: |_| true,
            descriptor: ".amdhsa_float_denorm_mode_32 3",
        }
    }

    /// The same in every lane, with `v[0:1]` starting as `old`.
    fn updating(code: &str, old: u64, sources: &[u64], expected: u64) -> Self {
        let input = [&[old], sources].concat();
        Self::new(code, move |_| input.clone(), move |_| vec![expected])
    }

    fn only(self, applies: fn(Machine) -> bool) -> Self {
        Self { applies, ..self }
    }

    fn with_descriptor(self, descriptor: &'static str) -> Self {
        Self { descriptor, ..self }
    }
}

/// Code that leaves `expected` in `v[0:1]`, given the values from `v[2:3]` on.
fn case(code: &str, sources: &[u64], expected: u64) -> Case {
    Case::updating(code, 0, sources, expected)
}

fn gfx9(machine: Machine) -> bool {
    machine.generation() == Generation::Gfx9
}

fn after_gfx9(machine: Machine) -> bool {
    !gfx9(machine)
}

fn before_gfx11(machine: Machine) -> bool {
    machine.generation() < Generation::Gfx11
}

fn before_gfx12(machine: Machine) -> bool {
    machine.generation() < Generation::Gfx12
}

fn single(value: f32) -> u64 {
    value.to_bits().into()
}

fn double(value: f64) -> u64 {
    value.to_bits()
}

/// A 32-bit integer.
fn int(value: i32) -> u64 {
    (value as u32).into()
}

const KERNEL: &str = "
.text
.p2align 8
.globl LABEL
.protected LABEL
LABEL:
  s_load_dwordx4 s[4:7], s[0:1], 0
  v_lshlrev_b32 v12, 5, v0
  s_waitcnt 0
  v_mov_b32 v11, s7
  v_add_co_u32 v10, VCC, s6, v12
  ADD_CARRY v11, VCC, 0, v11, VCC
  global_load_dwordx4 v[0:3], v12, s[4:5]
  global_load_dwordx4 v[4:7], v12, s[4:5] offset:16
  s_waitcnt vmcnt(0)
  CODE
  s_mov_bW EXEC, -1
  s_waitcnt vmcnt(0) lgkmcnt(0)
  global_store_dwordx4 v12, v[0:3], s[4:5]
  global_store_dwordx4 v12, v[4:7], s[4:5] offset:16
  s_endpgm
.rodata
.p2align 6
.amdhsa_kernel LABEL
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_group_segment_fixed_size 4096
  .amdhsa_next_free_vgpr 64
  .amdhsa_next_free_sgpr 48
  DESCRIPTOR
.end_amdhsa_kernel
";

fn assembly(machine: Machine, index: usize, case: &Case) -> String {
    let target_directive = match machine.generation() {
        _ if machine.target.set.has_unified_register_file() => ".amdhsa_accum_offset 32".into(),
        Generation::Gfx9 => String::new(),
        _ => format!(
            ".amdhsa_wavefront_size32 {}",
            u8::from(machine.lanes() == 32)
        ),
    };
    let by_wave_size = |wave32, wave64| {
        if machine.lanes() == 32 {
            wave32
        } else {
            wave64
        }
    };
    [
        ("CODE", &*case.code.replace(';', "\n")),
        ("LABEL", &format!("case{index}")),
        (
            "DESCRIPTOR",
            &format!("{target_directive}\n{}", case.descriptor),
        ),
        (
            "ADD_CARRY",
            if gfx9(machine) {
                "v_addc_co_u32"
            } else {
                "v_add_co_ci_u32"
            },
        ),
        ("VCC", by_wave_size("vcc_lo", "vcc")),
        ("EXEC", by_wave_size("exec_lo", "exec")),
        ("MASK", by_wave_size("s20", "s[20:21]")),
        ("_bW", by_wave_size("_b32", "_b64")),
    ]
    .iter()
    .fold(KERNEL.to_owned(), |text, (placeholder, value)| {
        text.replace(placeholder, value)
    })
}

/// Assembles the cases that the machine has instructions for, and gives their indices.
fn assemble(machine: Machine, cases: &[Case]) -> (Vec<usize>, Vec<u8>) {
    let mut kernels: Vec<_> = (cases.iter().enumerate())
        .filter(|(_, case)| (case.applies)(machine))
        .map(|(index, case)| (index, assembly(machine, index, case)))
        .collect();
    loop {
        let source: String = kernels.iter().map(|(_, text)| &**text).collect();
        let output = run(
            llvm_mc(machine).args(["-filetype=obj", "-mattr=-real-true16"]),
            source.as_bytes(),
        );
        if output.status.success() {
            return (
                kernels.into_iter().map(|(index, _)| index).collect(),
                output.stdout,
            );
        }
        let errors = String::from_utf8_lossy(&output.stderr);
        let bad_lines: Vec<usize> = (errors.lines().filter(|line| line.contains(": error:")))
            .filter_map(|line| line.split(':').nth(1)?.parse().ok())
            .collect();
        let (count, mut end) = (kernels.len(), 1);
        kernels.retain(|(_, text)| {
            let lines = end..end + text.lines().count();
            end = lines.end;
            !bad_lines.iter().any(|line| lines.contains(line))
        });
        assert!(kernels.len() < count, "{machine}: {errors}");
    }
}

fn run_case(
    machine: Machine,
    image: &Image,
    index: usize,
    case: &Case,
    tier: Compilation,
) -> Result<(), String> {
    let count = machine.lanes() as u64;
    let lanes = (0..count).map(|index| Lane { index, count });
    let padded = |lane| (case.input)(lane).into_iter().chain([0; 4]).take(4);
    let mut registers: Vec<_> = lanes.clone().flat_map(padded).collect();
    let buffers = &mut [&mut registers[..], &mut [0; 256]];
    let launch = Launch::new(1, count as u16, tier);
    image
        .run(&format!("case{index}"), launch, buffers)
        .map_err(|fault| fault.to_string())?;
    for (lane, values) in lanes.zip(registers.chunks(4)) {
        let (input, expected) = ((case.input)(lane), (case.expected)(lane));
        let (values, lane) = (&values[..expected.len()], lane.index);
        if values != expected {
            return Err(format!(
                "compiled {tier:?}, lane {lane}: {input:x?} gave {values:x?}, not {expected:x?}"
            ));
        }
    }
    Ok(())
}

fn check(cases: impl IntoIterator<Item = Case>) {
    // The empty case shows that the surrounding kernel assembles everywhere.
    let cases: Vec<_> = std::iter::once(Case::updating("", 5, &[], 5))
        .chain(cases)
        .collect();
    let mut outcomes = vec![Vec::new(); cases.len()];
    for machine in Machine::ALL {
        let (assembled, object) = assemble(machine, &cases);
        assert_eq!(assembled.first(), Some(&0), "{machine}");
        if assembled.len() == 1 {
            continue;
        }
        let image = Image::link(machine, &object);
        for index in assembled {
            outcomes[index].extend(TIERS.map(|tier| {
                (
                    machine,
                    run_case(machine, &image, index, &cases[index], tier),
                )
            }));
        }
    }
    let failure = |(case, outcomes): (&Case, Vec<Outcome>)| {
        let never_ran = outcomes.is_empty().then(|| "it never assembled".into());
        let first_failure = (outcomes.into_iter())
            .find_map(|(machine, outcome)| Some(format!("{machine}, {}", outcome.err()?)));
        Some(format!("`{}`: {}", case.code, first_failure.or(never_ran)?))
    };
    assert_none(
        &cases
            .iter()
            .zip(outcomes)
            .filter_map(failure)
            .collect::<Vec<_>>(),
    );
}
