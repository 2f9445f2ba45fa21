//! What the plugin prints under LLVM 16's own tools and libomptarget.

use std::path::Path;
use std::process::Command;

use omprtl_amdgpu::DeviceInfo;

use crate::support::{SOURCES, built_library, scratch, simulator, succeed, text, toolchain};

fn on_the_plugin(program: &Path, directory: &Path, devices: &str) -> Command {
    let plugin = directory.join("libomptarget.rtl.amdgpu.so");
    let _ = std::os::unix::fs::symlink(built_library("libomprtl_amdgpu.so"), plugin);
    let mut command = Command::new(program);
    command
        .env(
            "LD_LIBRARY_PATH",
            std::env::join_paths([directory, &toolchain().join("llvm-16/lib")]).unwrap(),
        )
        // LLVM 16's newer x86-64 plugin crashes when it is asked for its device info.
        .env("LIBOMPTARGET_NEXTGEN_PLUGINS", "0")
        .env("OMPRTL_HSA_LIBRARY", simulator())
        .env("OMPRTL_SIM_DEVICES", devices);
    command
}

#[test]
fn device_info() {
    let tool = toolchain().join("llvm-16/bin/llvm-omp-device-info");
    let output = text(&succeed(&mut on_the_plugin(&tool, &scratch(), "gfx906,gfx1100")).stdout);
    insta::assert_snapshot!(output);
}

#[test]
fn failed_queries_show_as_unknown() {
    insta::assert_snapshot!(DeviceInfo {
        pools: Some(vec![Default::default()]),
        ..Default::default()
    });
}

/// Drops the hashes from kernel names, and the figures that move with the compiler's patch level.
fn steady(output: &[u8]) -> String {
    let word = |word: &str| match word.split_once("__omp_offloading_") {
        Some((before, name)) => format!("{before}{}", name.splitn(3, '_').nth(2).unwrap()),
        None if word.contains("gpr_count:") => {
            word.trim_end_matches(|c: char| c.is_ascii_digit())
                .to_owned()
                + "N"
        }
        None => word.to_owned(),
    };
    text(output)
        .lines()
        .map(|line| line.split(' ').map(word).collect::<Vec<_>>().join(" ") + "\n")
        .collect()
}

#[test]
fn launch_info() {
    let directory = scratch();
    for version in [4, 5] {
        let program = directory.join("regions");
        let build = format!(
            ". scripts/lib/toolchain.sh && offload_cc clang-16 gfx90a -O2 -mcode-object-version={version} \"$0\" -o \"$1\""
        );
        succeed(
            Command::new("bash")
                .args(["-c", &build])
                .arg(Path::new(SOURCES).join("regions.c"))
                .arg(&program),
        );
        let run = |setting, value| {
            steady(
                &succeed(on_the_plugin(&program, &directory, "gfx90a").env(setting, value)).stderr,
            )
        };
        insta::assert_snapshot!(
            format!("launch_info_version_{version}"),
            run("LIBOMPTARGET_INFO", "16")
        );
        if version == 4 {
            insta::assert_snapshot!("kernel_trace", run("LIBOMPTARGET_KERNEL_TRACE", " True "));
            insta::assert_snapshot!("junk_setting", run("LIBOMPTARGET_STACK_SIZE", "lots"));
        }
    }
}
