//! The code object reader, against LLVM's tools and against damaged input.

mod abi;
mod against_llvm;
mod bad_input;
mod target_id;

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

const KERNELS: &str = include_str!("kernels.cl");

static GFX90A: LazyLock<Vec<u8>> = LazyLock::new(|| compile("-mcpu=gfx90a"));

/// Pipes `input` through a shell command and returns its output.
fn pipe(command: &str, input: &[u8]) -> Vec<u8> {
    let mut child = Command::new("sh")
        .args(["-c", command])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    assert!(output.status.success(), "`{command}` failed");
    output.stdout
}

fn compile(flags: &str) -> Vec<u8> {
    compile_with(19, KERNELS, flags)
}

fn compile_with(release: u32, source: &str, flags: &str) -> Vec<u8> {
    let options = "--target=amdgcn-amd-amdhsa -nogpulib -O2 -x cl -cl-std=CL2.0 -cl-no-stdinc -cl-kernel-arg-info";
    pipe(
        &format!("clang-{release} {options} {flags} - -o -"),
        source.as_bytes(),
    )
}

/// A linked image with the bare kernel `k`, and `metadata` as the body of its note.
fn assemble(metadata: Option<&[u8]>) -> Vec<u8> {
    let mut source = String::from(
        ".text\n.globl k\n.p2align 8\nk: s_endpgm\n.rodata\n.p2align 6\n.amdhsa_kernel k
         .amdhsa_next_free_vgpr 1\n.amdhsa_next_free_sgpr 1\n.amdhsa_group_segment_fixed_size 96\n.end_amdhsa_kernel\n",
    );
    if let Some(metadata) = metadata {
        source += &format!(
            ".section .note,\"a\",@note\n.p2align 2\n.long 7, {}, 32\n.asciz \"AMDGPU\"\n.p2align 2\n",
            metadata.len()
        );
        source.extend(metadata.iter().map(|byte| format!(".byte {byte}\n")));
        source += ".p2align 2\n";
    }
    pipe(
        "clang-19 --target=amdgcn-amd-amdhsa -mcpu=gfx906 -x assembler - -o -",
        source.as_bytes(),
    )
}
