//! The modules of the core and of libomptarget depend one way.

use std::fs;
use std::path::Path;

/// Each module may use those in later rows.
const CORE: &[&[&str]] = &[
    &["capi", "plugin"],
    &["openmp"],
    &["gpu"],
    &["image"],
    &["events"],
    &[
        "source",
        "settings",
        "loaded_object",
        "grid_values",
        "hash_index",
        "thread_slot",
    ],
    &["log"],
    &["error", "sync"],
];

const LIBOMPTARGET: &[&[&str]] = &[
    &["exports"],
    &["ompt", "interop"],
    &["construct"],
    &["registry"],
    &["device"],
    &["mapping"],
    &["copy"],
    &["backend"],
    &["library"],
    &["abi", "diagnostics", "libomp", "loader"],
];

/// The text of a module's file, or of all the files in its folder.
fn text_of(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .map(|entry| text_of(&entry.unwrap().path()))
            .collect(),
        Err(_) => fs::read_to_string(path)
            .unwrap_or_else(|_| fs::read_to_string(path.with_extension("rs")).unwrap()),
    }
}

/// The first name of each path that starts with `prefix`, and of each in a group such as `{a, b::c}`.
fn names_after<'a>(text: &'a str, prefix: &str) -> Vec<&'a str> {
    let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
    let paths = text
        .split(prefix)
        .skip(1)
        .flat_map(|rest| match rest.strip_prefix('{') {
            Some(group) => group.split('}').next().unwrap().split(',').collect(),
            None => vec![rest],
        });
    paths
        .filter_map(|path| path.trim_start().split(is_gap).next())
        .collect()
}

fn check(source: &str, layers: &[&[&str]]) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(source);
    let row_of = |module: &str| layers.iter().position(|row| row.contains(&module));
    let root = text_of(&source.join("lib.rs"));
    // A name that the root re-exports counts as the module that it comes from.
    let home_of = |name: &'_ str| {
        let exports = root
            .split("pub use ")
            .skip(1)
            .map(|rest| rest.split(';').next().unwrap());
        let mut exports = exports.filter(|export| {
            export
                .split(|c: char| !c.is_alphanumeric())
                .any(|word| word == name)
        });
        exports
            .next()
            .and_then(|export| row_of(export.split("::").next()?))
    };
    let declared = root
        .lines()
        .filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod "));
    for module in declared.map(|rest| rest.trim_end_matches(';')) {
        let own = row_of(module).unwrap_or_else(|| panic!("give {module} a layer in this test"));
        let text = text_of(&source.join(module));
        for name in names_after(&text, "crate::")
            .into_iter()
            .filter(|&name| name != module)
        {
            let used = row_of(name).or_else(|| home_of(name));
            let is_own_export = row_of(name).is_none() && used == Some(own);
            assert!(
                used.is_none_or(|used| used > own) || is_own_export,
                "{module} uses {name}"
            );
        }
    }
}

#[test]
fn the_core_depends_one_way() {
    check("src", CORE);
}

#[test]
fn libomptarget_depends_one_way() {
    check("crates/omptarget/src", LIBOMPTARGET);
}
