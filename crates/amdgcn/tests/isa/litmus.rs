//! No outcome that LLVM's AMDGPU memory model forbids may appear.

use std::collections::{BTreeMap, BTreeSet};

use omprtl_amdgcn::isa::{self, Control, Fence, MemoryOp, Operation, Scope};

use crate::device::{Image, Launch, TIERS};
use crate::{Machine, assert_none};

const ROUNDS: usize = 1024;

type Outcome = [u64; 4];

/// Each kernel, with the outcome that it must never have.
const TESTS: [(&str, Outcome); 8] = [
    ("store_buffering", [0, 0, 0, 0]),
    ("store_buffering_with_fences", [0, 0, 0, 0]),
    ("store_buffering_with_updates", [0, 0, 0, 0]),
    ("message_passing", [0, 1, 0, 0]),
    ("message_passing_by_additions", [0, 1, 0, 0]),
    ("load_buffering", [1, 1, 0, 0]),
    ("release_sequence", [0, 1, 0, 0]),
    ("independent_reads", [0, 0, 1, 1]),
];

const SCOPES: [Scope; 4] = [Scope::Wave, Scope::Workgroup, Scope::Agent, Scope::System];

fn build(machine: Machine, scope: Scope, source: &str) -> Image {
    let (name, fence, role, is_active) = match scope {
        Scope::Wave => ("WVFRNT", "wavefront", "THREAD", "1"),
        Scope::Workgroup => ("WRKGRP", "workgroup", "THREAD/64", "(THREAD%64==0)"),
        Scope::Agent => ("DEVICE", "agent", "GROUP", "1"),
        Scope::System => ("SYSTEM", "", "GROUP", "1"),
    };
    let flags = format!(
        "-DSCOPE=__MEMORY_SCOPE_{name} -DFENCE=\"{fence}\" -DROLE={role} -DIS_ACTIVE={is_active}"
    );
    Image::of_kernels(machine, source, &Vec::from_iter(flags.split(' ')))
}

fn outcomes(image: &Image, kernel: &str, launch: Launch) -> BTreeSet<Outcome> {
    let (mut cells, mut seen) = (vec![0; 16 * ROUNDS], vec![0; 4 * ROUNDS]);
    image
        .run(kernel, launch, &mut [&mut cells, &mut seen, &mut [0]])
        .unwrap();
    (0..ROUNDS)
        .map(|round| std::array::from_fn(|role| seen[ROUNDS * role + round]))
        .collect()
}

#[test]
fn no_forbidden_outcome_appears() {
    let (mut failures, mut variety) = (Vec::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for (machine, scope) in Machine::WITH_OWN_MEMORY_MODEL
        .into_iter()
        .flat_map(|machine| SCOPES.map(|scope| (machine, scope)))
    {
        let image = build(machine, scope, include_str!("litmus.c"));
        for (tier, (kernel, forbidden)) in TIERS
            .into_iter()
            .flat_map(|tier| TESTS.map(|test| (tier, test)))
        {
            let mut launch = match scope {
                Scope::Wave => Launch::new(1, 4, tier),
                Scope::Workgroup => Launch::new(1, 256, tier),
                _ => Launch::new(4, 1, tier),
            };
            // A work-group has one thread, so only a seed mixes its waves.
            launch.options.schedule_seed = (scope == Scope::Workgroup).then_some(1);
            launch.is_fine_grained = scope == Scope::System;
            let found = outcomes(&image, kernel, launch);
            if found.contains(&forbidden) {
                failures.push(format!("{kernel} on {machine}, {scope:?}, {tier:?}"));
            }
            variety.entry(kernel).or_default().extend(found);
        }
    }
    assert_none(&failures);
    variety.retain(|_, found| found.len() < 2);
    assert!(
        variety.is_empty(),
        "the roles never overlapped: {variety:?}"
    );
}

#[test]
fn combined_additions_never_overtake_a_release() {
    for machine in Machine::WITH_OWN_MEMORY_MODEL {
        let image = build(machine, Scope::Agent, include_str!("litmus.c"));
        for tier in TIERS {
            let (mut counters, mut stale) = ([0; 128], [0; 2]);
            image
                .run(
                    "release_additions",
                    Launch::new(2, 1, tier),
                    &mut [&mut counters, &mut stale],
                )
                .unwrap();
            assert_eq!(
                (counters, stale[0]),
                ([400 << 32 | 400; 128], 0),
                "{machine}, {tier:?}"
            );
        }
    }
}

/// The litmus tests catch a fault only by chance. This holds the decoder to what LLVM emits.
#[test]
fn scopes_and_waits_are_decoded() {
    let source = "KERNEL relay(int *cells) {
        cells += THREAD;
        __scoped_atomic_store_n(cells + 64, 1, __ATOMIC_SEQ_CST, SCOPE);
        cells[128] = __scoped_atomic_load_n(cells, __ATOMIC_SEQ_CST, SCOPE);
    }";
    for (machine, scope) in Machine::WITH_OWN_MEMORY_MODEL
        .into_iter()
        .flat_map(|machine| SCOPES.map(|scope| (machine, scope)))
    {
        let image = build(machine, scope, source);
        let (mut code, mut order) = (image.code("relay"), Vec::new());
        loop {
            let instruction = isa::decode(machine.target, machine.wave_size, code).unwrap();
            code = &code[instruction.length.into()..];
            order.extend(match instruction.operation {
                Operation::Control(Control::End) => break,
                Operation::Control(Control::Fence(Fence::Wait(kinds))) if kinds.stores => {
                    Some("drain")
                }
                Operation::Control(Control::Fence(Fence::Invalidate(
                    Scope::Agent | Scope::System,
                ))) => Some("invalidate"),
                Operation::Memory(memory) => Some(match memory.op {
                    MemoryOp::Load { .. } if memory.scope > Scope::Workgroup => "coherent load",
                    MemoryOp::Load { .. } => "load",
                    _ => "store",
                }),
                _ => None,
            });
        }
        let mut rest = order.iter();
        let is_right = match scope {
            Scope::Wave => order.contains(&"load"),
            Scope::Workgroup => !order.contains(&"invalidate"),
            _ => ["store", "drain", "coherent load", "invalidate", "store"]
                .iter()
                .all(|step| rest.any(|found| found == step)),
        };
        assert!(is_right, "{machine}, {scope:?}: {order:?}");
    }
}
