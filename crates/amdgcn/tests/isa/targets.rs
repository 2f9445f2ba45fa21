//! The table of targets agrees with LLVM.

use omprtl_amdgcn::isa::Target;

use crate::Machine;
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
