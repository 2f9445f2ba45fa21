use insta::assert_snapshot;

use crate::{shell, transcript};

#[test]
fn code_object() {
    assert_snapshot!(transcript(&[
        "omprtl inspect kernels.co",
        "omprtl inspect kernels.co --kernel mixed --args --workgroup-size 64",
        "omprtl inspect kernels.co --kernel tiled --json",
    ]));
}

#[test]
fn openmp_programs() {
    assert_snapshot!(transcript(&[
        "omprtl inspect regions regions.o",
        "omprtl inspect regions --target GFX1100 --kernel sum --json | grep -A3 openmp",
        "omprtl inspect regions --target gfx90a:sramecc+:xnack- --kernel SUM",
    ]));
}

#[test]
fn stripping_changes_nothing() {
    let listing = |file| shell(&format!("omprtl inspect {file} | sed 's/^{file}//'")).stdout;
    shell("strip regions -o stripped; llvm-strip-19 --strip-sections regions -o sectionless");
    assert!(listing("regions").ends_with(b"main:13\n"));
    assert_eq!(listing("stripped"), listing("regions"));
    assert_eq!(listing("sectionless"), listing("regions"));
}

#[test]
fn hip_bundles_libraries_and_archives() {
    assert_snapshot!(transcript(&[
        "omprtl inspect plain.hipfb",
        "cc -shared -Wl,-z,muldefs compressed-19.o compressed-22.o -o libhip.so && omprtl inspect libhip.so",
        "ar rc libmixed.a compressed-19.o /bin/true regions.o && omprtl inspect libmixed.a",
        "ld -r -b binary kernels.co -o embedded.o && omprtl inspect embedded.o --kernel saxpy",
    ]));
}

#[test]
fn checks_for_ci() {
    assert_snapshot!(transcript(&[
        "omprtl inspect kernels.co --fail-on-spills --min-occupancy 4 >/dev/null",
        "omprtl inspect regions --fail-on-spills --min-occupancy 2 >/dev/null",
        "omprtl inspect regions.o --fail-on-spills --target gfx90a >/dev/null",
        "omprtl inspect regions --fail-on-spills --kernel misspelt >/dev/null",
        "omprtl inspect regions --fail-on-spills --target gfx942",
    ]));
}

#[test]
fn extraction() {
    assert_snapshot!(transcript(&[
        "omprtl inspect kernels.co plain.hipfb regions.o kernels.co --extract out >/dev/null",
        "cmp kernels.co out/kernels.co-gfx90a.co && llvm-readelf-19 --notes out/plain* | grep amdhsa.target",
        "echo mine >out/kernels.co-gfx90a.co; omprtl inspect kernels.co --extract out; cat out/kernels.co-gfx90a.co",
    ]));
}

#[test]
fn other_files_are_named() {
    assert_snapshot!(transcript(&[
        "touch empty; echo 'int x;' >source.c; omprtl inspect /bin/true empty source.c bin missing /dev/zero",
        "head -c 3000 kernels.co >cut.co; head -c 3000 regions >cut; head -c 4200 plain.hipfb >cut.hipfb; omprtl inspect cut.co cut cut.hipfb",
        "echo .version >ptx; clang-offload-packager-19 --image=file=ptx,triple=nvptx64,arch=sm_80 -o cuda; omprtl inspect cuda",
        "ar rcT thin.a regions.o; omprtl inspect thin.a",
    ]));
}

#[test]
fn output_suits_where_it_goes() {
    let has_escape = |script| shell(script).stdout.contains(&0x1b);
    assert!(has_escape(
        "TERM=xterm script -qc 'omprtl inspect kernels.co' /dev/null"
    ));
    assert!(!has_escape("TERM=xterm omprtl inspect kernels.co"));
    assert_snapshot!(transcript(&[
        "omprtl inspect --args $(yes kernels.co | head -200) | true; echo ${PIPESTATUS[0]}",
        "omprtl inspect kernels.co >/dev/full",
        r"sed 's/saxpy/\x1b[2J\x22/g' kernels.co >odd.co; omprtl inspect odd.co --kernel 2J",
        "omprtl inspect odd.co --kernel 2J --json | grep symbol",
    ]));
}
