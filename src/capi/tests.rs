//! The committed headers, against a fresh generation and against C compilers.

use std::fs;
use std::io::Write;
use std::mem::offset_of;
use std::process::Stdio;

use cbindgen::{Builder, Config, DocumentationStyle, ItemType, Language};

use super::boundary::omprtl_status;
use super::code_object::omprtl_code_object_info;
use super::device::omprtl_device_info;
use super::kernel::*;
use super::launch::{omprtl_argument, omprtl_dim3};
use super::memory::{omprtl_memory_info, omprtl_memory_kind};
use crate::grid_values::{self, GridValues, GridValues as omprtl_grid_values_t};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const HEADERS: [&str; 2] = ["omprtl_amdgpu.h", "omprtl_grid_values.h"];

fn generate(name: &str, source: &str, configure: impl FnOnce(&mut Config)) -> String {
    let mut config = Config::default();
    config.language = Language::C;
    config.cpp_compat = true;
    config.usize_is_size_t = true;
    config.no_includes = true;
    config.documentation_style = DocumentationStyle::C99;
    config.include_guard = Some(name.to_uppercase().replace('.', "_"));
    config
        .export
        .rename
        .insert("GridValues".into(), "omprtl_grid_values_t".into());
    configure(&mut config);
    let mut text = Vec::new();
    Builder::new()
        .with_config(config)
        .with_src(format!("{ROOT}/{source}"))
        .generate()
        .unwrap()
        .write(&mut text);
    String::from_utf8(text).unwrap()
}

fn api_header() -> String {
    generate(HEADERS[0], "src/capi/mod.rs", |config| {
        config.header = Some(include_str!("preamble.h").trim_end().into());
        config.sys_includes = ["stdbool.h", "stddef.h", "stdint.h"]
            .map(String::from)
            .into();
        config.includes = vec![HEADERS[1].into()];
        let version = [
            ("MAJOR", env!("CARGO_PKG_VERSION_MAJOR")),
            ("MINOR", env!("CARGO_PKG_VERSION_MINOR")),
            ("PATCH", env!("CARGO_PKG_VERSION_PATCH")),
        ];
        let macros: String = version
            .map(|(part, number)| format!("\n#define OMPRTL_VERSION_{part} {number}"))
            .concat();
        config.after_includes = Some(format!("{macros}\n{}", include_str!("macros.h").trim_end()));
    })
}

/// cbindgen cannot evaluate the tables, so they come as macros, which device code can use too.
fn table_macros(name: &str, table: GridValues) -> String {
    let json = serde_json::to_string(&table)
        .unwrap()
        .to_uppercase()
        .replace(['{', '}', '"'], "");
    let fields: Vec<_> = json
        .split(',')
        .filter_map(|field| field.split_once(':'))
        .collect();
    let mut text = String::new();
    for (field, value) in &fields {
        text += &format!(
            "\n#define OMPRTL_{name}_{field} {value}{}",
            if field.ends_with("_L") { "ull" } else { "u" }
        );
    }
    let values: Vec<_> = fields.iter().map(|(_, value)| *value).collect();
    text + &format!(
        "\n#define OMPRTL_{name}_GRID_VALUES {{{}}}\n",
        values.join(", ")
    )
}

fn grid_header() -> String {
    generate(HEADERS[1], "src/grid_values.rs", |config| {
        config.header = Some(
            "/* omprtl: grid constants for host and device code. Generated from src/grid_values.rs; do not edit.\n \
             * Each field of each table is a macro, and OMPRTL_<TABLE>_GRID_VALUES initialises the struct.\n */".into(),
        );
        config.sys_includes = vec!["stdint.h".into()];
        config.export.include = vec!["GridValues".into()];
        config.export.item_types = vec![ItemType::Structs];
        let tables = [
            ("AMDGPU_WAVE64", grid_values::AMDGPU_WAVE64),
            ("AMDGPU_WAVE32", grid_values::AMDGPU_WAVE32),
            ("NVPTX", grid_values::NVPTX),
        ];
        config.after_includes = Some(
            tables
                .map(|(name, table)| table_macros(name, table))
                .concat()
                .trim_end()
                .into(),
        );
    })
}

fn committed(name: &str) -> String {
    fs::read_to_string(format!("{ROOT}/include/{name}")).unwrap()
}

#[test]
fn headers_are_current() {
    for (name, fresh) in HEADERS.into_iter().zip([api_header(), grid_header()]) {
        if std::env::var_os("OMPRTL_REGENERATE").is_some() {
            fs::write(format!("{ROOT}/include/{name}"), &fresh).unwrap();
        }
        assert!(
            committed(name) == fresh,
            "include/{name} is stale; run this test with OMPRTL_REGENERATE=1"
        );
    }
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
        "unsigned lane(unsigned thread) {
             const omprtl_grid_values_t values = OMPRTL_AMDGPU_WAVE32_GRID_VALUES;
             return thread & values.warp_size_log2_mask & OMPRTL_AMDGPU_WAVE64_WARP_SIZE_LOG2_MASK;
         }",
    ];
    let [api, grid] = [0, 1].map(|index| {
        format!(
            "#include <{0}>\n#include <{0}>\n{1}\n",
            HEADERS[index], USES[index]
        )
    });
    for compiler in [None, Some("clang-19")] {
        for language in ["-xc -std=c99", "-xc++ -std=c++17"] {
            compile(compiler, language, &api);
            compile(compiler, language, &grid);
        }
    }
    for language in ["-xc", "-xcl"] {
        compile(
            Some("clang-19"),
            &format!("{language} --target=amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -ffreestanding"),
            &grid,
        );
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
