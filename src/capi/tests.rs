//! The committed headers, against a fresh generation and against C compilers.

use std::fs;
use std::io::Write;
use std::mem::offset_of;
use std::process::Stdio;

use cbindgen::{Builder, Config, DocumentationStyle, Language};

use super::boundary::omprtl_status;
use super::code_object::omprtl_code_object_info;
use super::device::omprtl_device_info;
use super::kernel::*;
use super::launch::{omprtl_argument, omprtl_dim3};
use super::memory::{omprtl_memory_info, omprtl_memory_kind};
use crate::grid_values::GridValues as omprtl_grid_values_t;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const HEADERS: [&str; 2] = ["omprtl_amdgpu.h", "omprtl_grid_values.h"];

fn generate() -> String {
    let version = [
        ("MAJOR", env!("CARGO_PKG_VERSION_MAJOR")),
        ("MINOR", env!("CARGO_PKG_VERSION_MINOR")),
        ("PATCH", env!("CARGO_PKG_VERSION_PATCH")),
    ];
    let version = version.map(|(part, number)| format!("\n#define OMPRTL_VERSION_{part} {number}"));
    let mut config = Config {
        language: Language::C,
        cpp_compat: true,
        usize_is_size_t: true,
        documentation_style: DocumentationStyle::C99,
        header: Some(include_str!("preamble.h").trim_end().into()),
        include_guard: Some("OMPRTL_AMDGPU_H".into()),
        no_includes: true,
        sys_includes: ["stdbool.h", "stddef.h", "stdint.h"]
            .map(String::from)
            .into(),
        includes: vec![HEADERS[1].into()],
        after_includes: Some(format!(
            "{}\n{}",
            version.concat(),
            include_str!("macros.h").trim_end()
        )),
        ..Config::default()
    };
    config
        .export
        .rename
        .insert("GridValues".into(), "omprtl_grid_values_t".into());
    let mut text = Vec::new();
    Builder::new()
        .with_config(config)
        .with_src(format!("{ROOT}/src/capi/mod.rs"))
        .generate()
        .unwrap()
        .write(&mut text);
    String::from_utf8(text).unwrap()
}

fn committed(name: &str) -> String {
    fs::read_to_string(format!("{ROOT}/include/{name}")).unwrap()
}

#[test]
fn header_is_current() {
    let (name, fresh) = (HEADERS[0], generate());
    if std::env::var_os("OMPRTL_REGENERATE").is_some() {
        fs::write(format!("{ROOT}/include/{name}"), &fresh).unwrap();
    }
    assert!(
        committed(name) == fresh,
        "include/{name} is stale; OMPRTL_REGENERATE=1 rewrites it"
    );
}

/// Checks `source` strictly with the system's compiler, or with `compiler`.
fn compile(compiler: Option<&str>, flags: &str, source: &str) {
    let mut build = cc::Build::new();
    build
        .target("x86_64-unknown-linux-gnu")
        .host("x86_64-unknown-linux-gnu")
        .opt_level(0);
    build
        .no_default_flags(true)
        .cargo_metadata(false)
        .include(format!("{ROOT}/include"));
    compiler.map(|compiler| build.compiler(compiler));
    let mut command = build.get_compiler().to_command();
    command.args(flags.split(' ')).args([
        "-Wall",
        "-Wextra",
        "-pedantic",
        "-Werror",
        "-fsyntax-only",
        "-",
    ]);
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(source.as_bytes())
        .unwrap();
    assert!(
        child.wait().unwrap().success(),
        "{command:?} refused:\n{source}"
    );
}

#[test]
fn headers_compile_alone() {
    const USES: [&str; 2] = [
        "omprtl_status launch(omprtl_stream *s, const omprtl_kernel *k, int n, const float *x) {
             omprtl_argument arguments[] = {OMPRTL_VALUE(n), OMPRTL_POINTER(x), OMPRTL_LOCAL(n)};
             return omprtl_launch_teams(s, k, 0, 0, 0, 0, arguments, 3);
         }",
        "",
    ];
    for (header, uses) in HEADERS.into_iter().zip(USES) {
        let source = format!("#include <{header}>\n#include <{header}>\n{uses}\n");
        for compiler in [None, Some("clang-19")] {
            compile(compiler, "-xc -std=c99", &source);
            compile(compiler, "-xc++ -std=c++17", &source);
        }
    }
}

/// C assertions on each type's size and alignment and each field's offset.
macro_rules! layout_probe {
    ($($name:ident $({ $($field:ident)* })?),* $(,)?) => {{
        let mut facts = Vec::new();
        $(
            let name = stringify!($name);
            facts.push((format!("sizeof({name})"), size_of::<$name>()));
            facts.push((format!("_Alignof({name})"), align_of::<$name>()));
            $(
                // Does not compile if a field is left out.
                let _ = |$name { $($field: _),* }: $name| ();
                $(facts.push((format!("offsetof({name}, {})", stringify!($field)), offset_of!($name, $field)));)*
            )?
        )*
        facts.iter().map(|(fact, value)| format!("_Static_assert({fact} == {value}, \"{fact}\");\n")).collect::<String>()
    }};
}

#[test]
fn layouts_agree_with_c() {
    let probe = layout_probe! {
        omprtl_status, omprtl_argument_kind, omprtl_limiter, omprtl_memory_kind,
        omprtl_code_object_info { target_id version kernel_count },
        omprtl_device_info {
            target_id processor product_name vendor_name uuid memory_bytes lds_bytes compute_units
            simds_per_compute_unit max_waves_per_compute_unit wavefront_size max_clock_mhz
            max_workgroup_size max_workgroup_dimensions max_grid_dimensions unified_memory
        },
        omprtl_kernel_info {
            name wavefront_size lds_bytes scratch_bytes dynamic_stack has_metadata argument_count
            hidden_argument_count kernarg_bytes max_workgroup_size required_workgroup_size
            sgprs vgprs agprs sgpr_spills vgpr_spills
        },
        omprtl_argument_info { name type_name value_kind kind offset size },
        omprtl_occupancy { waves_per_simd max_waves_per_simd limited_by },
        omprtl_dim3 { x y z },
        omprtl_argument { kind size data },
        omprtl_memory_info { base size kind device },
        omprtl_grid_values_t {
            threads slot_size warp_size warp_size_32 warp_size_log2 warp_slot_size max_teams mem_align
            warp_size_log2_mask simple_buffer_size max_wg_size default_wg_size max_warp_number
            default_num_teams warp_size_log2_mask_l
        },
    };
    for line in HEADERS.map(committed).concat().lines() {
        let fact = match line.split(' ').collect::<Vec<_>>()[..] {
            ["typedef", "struct", name, "{"] => format!("sizeof({name}) =="),
            ["enum", name] => format!("sizeof({name}) == 4,"),
            _ => continue,
        };
        assert!(probe.contains(&fact), "the probe lacks {fact}");
    }
    // Short enums must not change the layout.
    for flags in ["-xc -std=c11", "-xc -std=c11 -fshort-enums"] {
        compile(None, flags, &format!("#include <omprtl_amdgpu.h>\n{probe}"));
    }
}
