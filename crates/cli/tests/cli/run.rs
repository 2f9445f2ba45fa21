//! `run`, `devices` and `doctor`. There is no real runtime or plugin here, as only what
//! is set up for the program is tested; `c-tests/conformance` runs programs on the installed tree.

use insta::assert_snapshot;
use omprtl_amdgpu::gpu::machine::Machine;

use crate::{shell, transcript};

const SHOW: &str = "sh -c 'env | grep -E \"^(OMP|LD|LIBOMP|HSA)\" | grep -v KERNEL_MARK | sort'";

#[test]
fn options_become_variables() {
    let script = |options| format!("{options} -- {SHOW}");
    let scripts = [
        "omprtl run --sim 'GFX90A:xnack+, gfx1100,' --check --allow-no-kernel --trace out.json",
        "OMP_TARGET_OFFLOAD=default omprtl run --sim gfx906 --sim gfx908 --check --allow-no-kernel",
        "omprtl run --sim gfx906 --rocm --check --allow-no-kernel",
        "OMPRTL_HSA_LIBRARY=/usr/lib/x86_64-linux-gnu/libhsa-runtime64.so.1 omprtl run --sim gfx906 --rocm",
        "omprtl run --sim gfx90a omprtl run --sim gfx906 --rocm",
        "omprtl run --sim gfx906 --summary --large-bar",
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
    // With the second, `run` stays on as the parent.
    for options in ["", "--require-kernel"] {
        let run = |script| {
            shell(&format!(
                "exec omprtl run --sim gfx90a {options} sh -c '{script}'"
            ))
            .status
        };
        assert_eq!(run("exit 42").code(), Some(42));
        assert_eq!(run("kill -TERM $$").signal(), Some(15));
        // Rust ignores SIGPIPE, which the program must not inherit.
        assert_eq!(run("kill -PIPE $$").signal(), Some(13));
    }
    let passed_on = "omprtl run --sim gfx90a --check sh -c 'trap \"exit 7\" TERM; kill $PPID; while sleep 0.01; do :; done'";
    assert_eq!(shell(passed_on).status.code(), Some(7));
}

#[test]
fn a_run_without_kernels_does_not_pass() {
    assert_snapshot!(transcript(&[
        "omprtl run --sim gfx906 --check ./host-only",
        "omprtl run --sim gfx906 --require-kernel true",
        "omprtl run --sim gfx906 --require-kernel true regions",
        "omprtl run --sim gfx906 --summary ./host-only",
        "omprtl run --sim gfx906 --check --allow-no-kernel ./host-only",
        "omprtl run --sim gfx906 --require-kernel ./from-gcc",
        "omprtl run --sim gfx906 --rocm --require-kernel sh -c './from-gcc; true'",
        "omprtl run --sim gfx90a --require-kernel sh -c 'omprtl run --sim gfx906 --require-kernel ./from-gcc'",
    ]));
}

#[test]
fn other_runtimes_get_rocr() {
    assert_snapshot!(transcript(&[
        "omprtl run --sim gfx906 true ./hip",
        "omprtl run --sim gfx906 --summary sh -c 'exit 3' ./from-gcc",
        "omprtl run --sim gfx906 ./from-amdclang",
        "omprtl run --sim gfx906 --runtime omprtl ./from-amdclang",
        "OMPRTL_HSA_LIBRARY=./missing.so omprtl run --sim gfx906 ./hip",
        "omprtl run --sim gfx90a ./from-gcc",
        "omprtl run --sim gfx906 ./gcc-default",
        "omprtl inspect gcc-default",
        "omprtl doctor --sim gfx906 gcc-default | grep problem",
        "omprtl run --sim gfx906 rocminfo | grep -m1 -o gfx906",
        "OMPRTL_HSA_LIBRARY=/usr/lib/x86_64-linux-gnu/libhsa-runtime64.so.1 omprtl run --rocm --sim gfx90a,gfx1100 true",
        "omprtl inspect from-gcc",
        "omprtl doctor --sim gfx906,gfx90a from-gcc",
    ]));
}

#[test]
fn llvms_runtime_is_found_beside_its_compiler() {
    assert_snapshot!(transcript(&[
        "PATH=$PWD/compiler/bin:$PATH omprtl run --sim gfx90a --runtime llvm ./plainly-linked",
        "omprtl run --sim gfx90a --runtime llvm ./plainly-linked",
        "omprtl run --sim gfx90a --runtime llvm ldd ./for-omprtl | grep -o '[^ ]*/libomptarget.so'",
    ]));
}

#[test]
fn without_a_gpu_a_target_of_the_program_is_simulated() {
    let has_gpu = Machine::this().has_gpu();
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
        (
            "omprtl run true from-gcc",
            "gfx906:xnack- under AMD's ROCr, which GCC's libgomp needs",
        ),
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
        let line = said.lines().next().unwrap_or_default();
        let is_expected = line.starts_with("omprtl: this machine")
            && line.ends_with(&format!("; simulating {device}"));
        assert_eq!(is_expected, !has_gpu, "{command}: {said}");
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
        "chmod +x kernels.co regions.o; omprtl run --sim gfx90a ./kernels.co",
        "omprtl run --sim gfx90a ./regions.o",
        "cp /bin/true arm; printf '\\267' | dd of=arm bs=1 seek=18 conv=notrunc status=none; omprtl run --sim gfx90a ./arm",
        "omprtl run --sim gfx803 true",
        "omprtl run --sim mi250 true",
        "omprtl run --sim 'gfx90a gfx906' true",
        "omprtl run --sim gfx1100:xnack+ true",
        "OMPRTL_SIM_MEMORY=lots omprtl run --sim gfx90a true",
        "omprtl run --sim gfx90a ./too-old",
        "omprtl run --sim gfx90a --runtime plugin ./regions",
        "omprtl run --sim gfx90a --trace no/such/directory.json true",
        "mkdir -p alone/bin; ln bin/omprtl alone/bin; alone/bin/omprtl run --sim gfx90a true",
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
        "omprtl doctor --sim gfx90a host-only",
        "omprtl doctor nothing",
    ];
    assert_snapshot!(transcript(
        &scripts.map(script).each_ref().map(String::as_str)
    ));
}

#[test]
fn without_a_gpu_the_doctor_examines_the_simulated_one() {
    if Machine::this().has_gpu() || !Machine::this().pci_gpus().is_empty() {
        return;
    }
    assert_snapshot!(transcript(&[
        "omprtl doctor",
        "LD_LIBRARY_PATH=llvm omprtl doctor unified"
    ]));
}
