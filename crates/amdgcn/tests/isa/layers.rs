//! The crate's modules depend on each other in one direction.

use std::fs;
use std::path::Path;

fn text_under(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .map(|entry| text_under(&entry.unwrap().path()))
            .collect(),
        Err(_) => fs::read_to_string(path.with_extension("rs")).unwrap(),
    }
}

#[test]
fn each_module_uses_only_those_listed_before_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = text_under(&source.join("lib"));
    let declared = root
        .lines()
        .filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod "));
    let modules: Vec<_> = declared.map(|name| name.trim_end_matches(';')).collect();
    assert!(modules.len() > 5);
    for (position, module) in modules.iter().enumerate() {
        let text = text_under(&source.join(module));
        for line in text
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"))
        {
            for path in line.split("crate::").skip(1) {
                let is_allowed = modules[..=position]
                    .iter()
                    .any(|lower| path.starts_with(lower));
                assert!(is_allowed, "{module} has: {line}");
            }
        }
    }
}
