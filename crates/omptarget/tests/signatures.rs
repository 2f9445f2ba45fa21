//! Compares our exports, as cbindgen sees them, with the compilers' table of runtime functions.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");
const RELEASES: [u32; 3] = [16, 19, 22];

/// The result first, then the parameters. Each is `void`, `ptr`, or an integer such as `i32` or `u8`.
type Signature = Vec<String>;

#[derive(Debug, PartialEq)]
enum Status {
    Same,
    /// The table has this many parameters after ours.
    IgnoresLast(usize),
    /// The table gives the parameter with this index this type.
    Parameter(usize, &'static str),
    /// In the table, and defined by the device's runtime, not the host's.
    DeviceSide,
    NotInTable,
}

/// Every known difference, and every function that LLVM review D133949 asked about.
#[rustfmt::skip]
const KNOWN: &[(&str, &[u32], Status, &str)] = &[
    ("__tgt_target_data_begin_nowait_mapper", &[16], Status::Same, "clang 16 to 18 pass 9 arguments"),
    ("__tgt_target_data_end_nowait_mapper", &[16], Status::Same, "likewise"),
    ("__tgt_target_data_update_nowait_mapper", &[16], Status::Same, "likewise"),
    ("__tgt_target_data_begin_nowait_mapper", &[19, 22], Status::IgnoresLast(4), "the dependences, which are always empty"),
    ("__tgt_target_data_end_nowait_mapper", &[19, 22], Status::IgnoresLast(4), "likewise"),
    ("__tgt_target_data_update_nowait_mapper", &[19, 22], Status::IgnoresLast(4), "likewise"),
    ("__tgt_interop_init", &[16], Status::Parameter(5, "i64"), "the count of dependences is in a register, whose low half we read"),
    ("__tgt_interop_init", &[19, 22], Status::Same, "the kind is a 32-bit enum"),
    ("__tgt_interop_destroy", &RELEASES, Status::Same, "it has no kind"),
    ("__tgt_target_data_begin_mapper_issue", &RELEASES, Status::Same, "no LLVM runtime exports it"),
    ("__tgt_target_data_begin_mapper_wait", &RELEASES, Status::Same, "likewise"),
    ("__kmpc_get_hardware_num_blocks", &RELEASES, Status::DeviceSide, "LLVM has no definition, so device/ supplies one"),
    ("__kmpc_get_hardware_num_threads_in_block", &RELEASES, Status::DeviceSide, "LLVM's device runtime defines it"),
    ("__kmpc_is_spmd_exec_mode", &RELEASES, Status::DeviceSide, "likewise"),
    ("__kmpc_parallel_level", &RELEASES, Status::DeviceSide, "likewise"),
    ("__kmpc_is_generic_main_thread_id", &RELEASES, Status::NotInTable, "LLVM removed it before release 16"),
];

fn c_type(declaration: &str) -> String {
    if declaration.contains('*') {
        return "ptr".into();
    }
    match declaration.split_whitespace().next().unwrap() {
        "void" => "void",
        "int" | "int32_t" => "i32",
        "uint32_t" => "u32",
        "int64_t" | "intptr_t" => "i64",
        "uint64_t" | "uintptr_t" => "u64",
        other => panic!("unknown C type {other}"),
    }
    .into()
}

static EXPORTS: LazyLock<BTreeMap<String, Signature>> = LazyLock::new(|| {
    let config = cbindgen::Config {
        language: cbindgen::Language::C,
        documentation: false,
        line_length: 1000,
        export: cbindgen::ExportConfig {
            item_types: vec![cbindgen::ItemType::Functions],
            ..Default::default()
        },
        ..Default::default()
    };
    let mut header = Vec::new();
    let builder = cbindgen::Builder::new()
        .with_config(config)
        .with_src(Path::new(CRATE).join("src/lib.rs"));
    builder.generate().unwrap().write(&mut header);
    let declaration = |line: &str| {
        let (head, parameters) = line.strip_suffix(");")?.split_once('(')?;
        let parameters = parameters
            .split(", ")
            .filter(|parameter| *parameter != "void");
        // A stub in assembly has the name without the suffix.
        let name = head
            .rsplit([' ', '*'])
            .next()?
            .trim_end_matches("_body")
            .to_owned();
        Some((
            name,
            [head].into_iter().chain(parameters).map(c_type).collect(),
        ))
    };
    String::from_utf8(header)
        .unwrap()
        .lines()
        .filter_map(declaration)
        .collect()
});

/// The comma-separated arguments of each use of a macro.
fn uses_of(text: &str, name: &str) -> Vec<Vec<String>> {
    let opening = format!("\n{name}(");
    let arguments = |rest: &str| {
        let (mut depth, mut arguments) = (0, vec![String::new()]);
        for character in rest.chars().filter(|character| !character.is_whitespace()) {
            match character {
                ')' if depth == 0 => break,
                ',' if depth == 0 => arguments.push(String::new()),
                _ => arguments.last_mut().unwrap().push(character),
            }
            depth += i32::from(character == '(') - i32::from(character == ')');
        }
        arguments
    };
    text.split(&opening).skip(1).map(arguments).collect()
}

/// Drops the `/* ... */` comments, which also stand between arguments.
fn without_comments(text: &str) -> String {
    let mut parts = text.split("/*");
    let first = parts.next().into_iter();
    first
        .chain(parts.map(|part| part.split_once("*/").map_or(part, |(_, rest)| rest)))
        .collect()
}

/// LLVM's integers have no sign. An attribute says how a narrow one is extended.
fn compiler_table(release: u32) -> BTreeMap<String, Signature> {
    let toolchain = std::env::var_os("OMPRTL_TOOLCHAIN").map_or_else(
        || Path::new(CRATE).join("../../target/toolchain"),
        PathBuf::from,
    );
    let path = toolchain.join(format!("llvm-{release}/include/OMPKinds.def"));
    let text = fs::read_to_string(&path)
        .unwrap_or_else(|error| panic!("{}: {error}. scripts/test unpacks it", path.display()));
    let text = without_comments(&text);
    let mut extensions = BTreeMap::new();
    for arguments in uses_of(&text, "__OMP_RTL_ATTRS") {
        let parameters = uses_of(&format!("\n{}", arguments[3]), "ParamAttrs").concat();
        extensions.insert(
            arguments[0].clone(),
            [vec![arguments[2].clone()], parameters].concat(),
        );
    }
    let function = |arguments: Vec<String>| {
        let extensions = extensions.get(&arguments[0]).cloned().unwrap_or_default();
        let types = arguments[2..]
            .iter()
            .filter(|name| !name.is_empty())
            .enumerate()
            .map(|(index, name)| {
                let sign = if extensions
                    .get(index)
                    .is_some_and(|attribute| attribute == "ZExt")
                {
                    'u'
                } else {
                    'i'
                };
                match name.strip_prefix("Int") {
                    _ if name.ends_with("Ptr") => "ptr".to_owned(),
                    Some(bits) => format!("{sign}{bits}"),
                    None => name.to_lowercase(),
                }
            });
        (arguments[0].clone(), types.collect())
    };
    uses_of(&text, "__OMP_RTL")
        .into_iter()
        .map(function)
        .collect()
}

fn holds(status: &Status, theirs: Option<&Signature>, ours: Option<&Signature>) -> bool {
    match (status, theirs, ours) {
        (Status::Same, Some(theirs), Some(ours)) => theirs == ours,
        (Status::IgnoresLast(count), Some(theirs), Some(ours)) => {
            theirs.len() == ours.len() + count && theirs.starts_with(ours)
        }
        (Status::Parameter(index, kind), Some(theirs), Some(ours)) => {
            let mut adjusted = ours.clone();
            adjusted[index + 1] = (*kind).to_owned();
            *theirs == adjusted && theirs != ours
        }
        (Status::DeviceSide, Some(_), None) | (Status::NotInTable, None, None) => true,
        _ => false,
    }
}

#[test]
fn exports_match_the_compilers_tables() {
    let mut problems = Vec::new();
    for release in RELEASES {
        let table = compiler_table(release);
        let is_offload =
            |name: &&str| name.starts_with("__tgt_") || name.starts_with("__kmpc_push_target");
        let offload: BTreeSet<_> = table
            .keys()
            .map(String::as_str)
            .filter(is_offload)
            .collect();
        assert!(
            offload.len() >= 20,
            "read only {} offload functions of LLVM {release}",
            offload.len()
        );
        for name in offload.into_iter().chain(KNOWN.iter().map(|row| row.0)) {
            let known = KNOWN
                .iter()
                .find(|row| row.0 == name && row.1.contains(&release));
            let (status, reason) = known.map_or((&Status::Same, "no known difference"), |row| {
                (&row.2, row.3)
            });
            let (theirs, ours) = (table.get(name), EXPORTS.get(name));
            if !holds(status, theirs, ours) {
                problems.push(format!("{name}: LLVM {release} has {theirs:?}, we have {ours:?}; expected {status:?} ({reason})"));
            }
        }
    }
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}

#[test]
fn the_version_script_lists_exactly_the_exports() {
    let script =
        without_comments(&fs::read_to_string(Path::new(CRATE).join("exports.map")).unwrap());
    let global = script
        .split_once("global:")
        .unwrap()
        .1
        .split_once("local:")
        .unwrap()
        .0;
    let listed: Vec<_> = global
        .split_whitespace()
        .map(|name| name.trim_end_matches(';'))
        // Written in assembly, and only ever looked up by the library itself.
        .filter(|&name| name != "__omprtl_under_loader_lock")
        .collect();
    assert_eq!(listed, EXPORTS.keys().collect::<Vec<_>>());
}
