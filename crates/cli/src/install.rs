//! The libraries that are installed beside this command.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// `lib/omprtl/<name>` of the tree that holds `bin/omprtl`.
pub fn directory(name: &str) -> Result<PathBuf> {
    part(&format!("lib/omprtl/{name}"))
}

/// Any directory of that tree.
pub fn part(path: &str) -> Result<PathBuf> {
    let command = env::current_exe().context("cannot find this command's own path")?;
    let prefix = command
        .ancestors()
        .nth(2)
        .context("this command is not inside an installed tree")?;
    let directory = prefix.join(path);
    ensure!(
        directory.is_dir(),
        "{} is missing; use the omprtl in the bin directory of a whole tree from `cmake --install`",
        directory.display()
    );
    Ok(directory)
}

/// In this installation or another.
pub fn is_our_libomptarget(library: &Path) -> bool {
    library
        .parent()
        .is_some_and(|directory| directory.ends_with("omprtl/runtime"))
}
