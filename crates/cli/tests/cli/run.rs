//! `run`, `devices` and `doctor`. There is no real runtime or plugin here, as only what
//! is set up for the program is tested; `c-tests/conformance` runs programs on the installed tree.

use insta::assert_snapshot;

use crate::{shell, transcript};

const SHOW: &str = "sh -c 'env | grep -E \"^(OMP|LD|LIBOMP)\" | sort'";

#[test]
fn options_become_variables() {
    let script = |options| format!("{options} -- {SHOW}");
    let scripts = [
        "omprtl run --sim 'GFX90A:xnack+, gfx1100,' --check --summary --trace out.json",
        "OMP_TARGET_OFFLOAD=default omprtl run --sim gfx906 --sim gfx908 --check",
        "LD_LIBRARY_PATH=/mine omprtl run --sim gfx906 --runtime plugin",
        "LD_LIBRARY_PATH= omprtl run --sim gfx906 --runtime llvm",
    ];
    assert_snapshot!(transcript(
        &scripts.map(script).each_ref().map(String::as_str)
    ));
}

#[test]
fn status_and_signals_are_the_programs() {
    use std::os::unix::process::ExitStatusExt;
    let run = |script| shell(&format!("exec omprtl run --sim gfx90a sh -c '{script}'")).status;
    assert_eq!(run("exit 42").code(), Some(42));
    assert_eq!(run("kill -TERM $$").signal(), Some(15));
    // Rust ignores SIGPIPE, which the program must not inherit.
    assert_eq!(run("kill -PIPE $$").signal(), Some(13));
}

#[test]
fn without_a_gpu_a_target_of_the_program_is_simulated() {
    let has_gpu = shell("grep -qs 0x1002 /sys/bus/pci/devices/*/vendor || [ -e /dev/kfd ]")
        .status
        .success();
    for (command, device) in [
        (
            "omprtl run true",
            "gfx90a (the default; --sim chooses another)",
        ),
        ("omprtl run true through-library", "gfx906"),
        (
            "PATH=$PWD:$PATH; cd /; omprtl run true unified",
            "gfx90a:xnack+",
        ),
        ("omprtl run true plain.hipfb", "gfx90a:xnack+"),
        ("omprtl run true unified", "gfx90a:xnack+"),
        ("omprtl run true compressed-22.o", "gfx1100"),
        (
            "OMPRTL_SIM_DEVICES=gfx906 omprtl run true kernels.co",
            "gfx906",
        ),
        (
            "cc -shared compressed-19.o -o libkernels.so && echo 'int main(){}' | \
             cc -xc - -Wl,--no-as-needed,--allow-shlib-undefined,-rpath,. -L. -lkernels -o user && omprtl run ./user",
            "gfx906",
        ),
    ] {
        let said = String::from_utf8(shell(command).stderr).unwrap();
        let expected = format!("omprtl: this machine has no AMD GPU; simulating {device}\n");
        assert_eq!(said.starts_with(&expected), !has_gpu, "{command}: {said}");
    }
}

#[test]
fn an_rpath_does_not_bring_back_llvms_runtime() {
    let preloaded = |runtime, program| {
        let script = format!(
            "omprtl run --sim gfx90a --runtime {runtime} sh -c 'echo $LD_PRELOAD' {program}"
        );
        String::from_utf8(shell(&script).stdout).unwrap()
    };
    assert!(preloaded("omprtl", "./through-library").ends_with("/runtime/libomptarget.so.19.1\n"));
    assert!(preloaded("plugin", "./own-plugin").ends_with("/plugin/libomptarget.rtl.amdgpu.so\n"));
    assert_eq!(preloaded("omprtl", "./regions"), "\n");
}

#[test]
fn run_refuses_with_a_remedy() {
    assert_snapshot!(transcript(&[
        "omprtl run --sim gfx90a regions",
        "omprtl run --sim gfx90a ./lib",
        "omprtl run --sim gfx803 true",
        "omprtl run --sim mi250 true",
        "omprtl run --sim 'gfx90a gfx906' true",
        "omprtl run --sim gfx1100:xnack+ true",
        "OMPRTL_SIM_MEMORY=lots omprtl run --sim gfx90a true",
        "omprtl run --sim gfx90a ./too-old",
        "omprtl run --sim gfx90a --runtime plugin ./regions",
        "omprtl run --sim gfx90a --trace no/such/directory.json true",
        "mkdir -p alone/bin; ln bin/omprtl alone/bin; alone/bin/omprtl run true",
    ]));
}

#[test]
fn devices() {
    assert_snapshot!(transcript(&[
        "omprtl devices --sim gfx906,gfx1100 | grep -E 'Number|Name|Wavefront'",
        "omprtl devices --sim gfx90a:xnack+ --json | grep -E 'target_id|wavefront_size|^.$'",
        "OMPRTL_HSA_LIBRARY=./missing.so omprtl devices",
    ]));
}

#[test]
fn doctor() {
    let script = |options| format!("LD_LIBRARY_PATH=llvm {options}");
    let scripts = [
        "omprtl doctor --sim gfx1100 regions",
        "omprtl doctor --sim gfx906,gfx90a ./regions",
        "omprtl doctor --sim gfx90a:xnack- plain.hipfb",
        "omprtl doctor --sim gfx90a:xnack-,gfx1100 unified",
        "omprtl doctor --sim gfx90a regions.o",
        "omprtl doctor --sim gfx90a rpc",
        "omprtl doctor --sim gfx906 through-library",
        "ROCR_VISIBLE_DEVICES=3 omprtl doctor --sim gfx90a",
        "OMP_TARGET_OFFLOAD=' Disabled' OMP_DEFAULT_DEVICE=1 omprtl doctor --sim gfx90a /bin/true",
        "OMPRTL_HSA_LIBRARY=./missing.so omprtl doctor | grep -A1 HSA",
        "omprtl doctor nothing",
    ];
    assert_snapshot!(transcript(
        &scripts.map(script).each_ref().map(String::as_str)
    ));
}
