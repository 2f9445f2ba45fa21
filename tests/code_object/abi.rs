//! What compilers record beside a kernel, in the layouts that no compiler at hand emits.

use omprtl_amdgpu::ErrorKind;
use omprtl_amdgpu::image::CodeObject;
use omprtl_amdgpu::image::abi::{
    ExecutionMode, KernelEnvironment, LaunchEnvironment, SectionFormat,
};

use crate::pipe;

/// An image with these C definitions of constants.
fn image(definitions: &[&str]) -> Vec<u8> {
    let export =
        |definition| format!("__attribute__((visibility(\"protected\"))) const {definition};\n");
    let source: String = definitions.iter().map(export).collect();
    pipe(
        "clang-19 --target=amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -x c - -o -",
        source.as_bytes(),
    )
}

#[test]
fn each_layout_of_the_kernel_environment_is_read() {
    let bytes = image(&[
        "int old_kernel_environment[12] = {2 << 16, 1, 256, 0, 0, 8, 1024}",
        "int new_kernel_environment[10] = {6 << 16, 1, 128, 0, 0, 8, 1024}",
    ]);
    let object = CodeObject::parse(&bytes).unwrap();
    let read = |kernel| {
        let found = KernelEnvironment::read(&object, kernel).unwrap();
        (
            found.mode,
            found.launch_environment,
            found.max_threads,
            found.reduction_buffer_bytes(3),
        )
    };
    assert_eq!(
        read("old"),
        (
            ExecutionMode::Spmd,
            LaunchEnvironment::First,
            Some(256),
            8192
        )
    );
    assert_eq!(
        read("new"),
        (
            ExecutionMode::NoLoop,
            LaunchEnvironment::Last,
            Some(128),
            24
        )
    );
    assert_eq!(
        read("bare"),
        (ExecutionMode::Bare, LaunchEnvironment::Unused, None, 0)
    );
    assert_eq!(
        SectionFormat::of(&bytes),
        Some(SectionFormat::ElementsDroppingSteps)
    );
}

#[test]
fn the_modes_of_amds_compilers_are_refused_by_name() {
    let bytes = image(&[
        "char a_exec_mode = 6",
        "short a_wg_size = 256",
        "char b_exec_mode = 7",
        "char c_exec_mode = 8",
        "short c_wg_size = 256",
        "int c_kernel_environment[12] = {2 << 16}",
    ]);
    let object = CodeObject::parse(bytes).unwrap();
    for (kernel, mode) in [
        ("a", "no-loop"),
        ("b", "big-jump-loop"),
        ("c", "cross-team reduction"),
    ] {
        let error = KernelEnvironment::read(&object, kernel).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Incompatible);
        assert!(
            error
                .to_string()
                .contains(&format!("a {mode} kernel of AMD's own")),
            "{error}"
        );
    }
}
