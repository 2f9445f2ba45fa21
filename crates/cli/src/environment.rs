//! This process's environment, which `ldd` and the program that `run` starts inherit.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::{Result, bail};

/// Call it only before HSA has started its threads.
pub fn set(name: &str, value: impl AsRef<OsStr>) {
    // SAFETY: the command starts no thread of its own.
    unsafe { env::set_var(name, value) };
}

/// As for [`set`].
pub fn unset(name: &str) {
    // SAFETY: the command starts no thread of its own.
    unsafe { env::remove_var(name) };
}

/// The value, unless it is unset or empty.
pub fn get(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// A variable that holds a list of paths, and the characters at which the loader splits it.
pub type PathList = (&'static str, &'static [u8]);
pub const LIBRARY_PATH: PathList = ("LD_LIBRARY_PATH", b":;");
pub const PRELOAD: PathList = ("LD_PRELOAD", b": ");

/// Puts `path` first in a list.
pub fn prepend((variable, separators): PathList, path: &Path) -> Result<()> {
    let bytes = path.as_os_str().as_encoded_bytes();
    if let Some(&byte) = bytes.iter().find(|byte| separators.contains(byte)) {
        bail!(
            "{variable} cannot hold {}; install omprtl under a path without '{}'",
            path.display(),
            char::from(byte)
        );
    }
    // An empty entry would make the loader search the current directory.
    let inherited = get(variable);
    let entries: Vec<OsString> = std::iter::once(path.into()).chain(inherited).collect();
    set(variable, entries.join(":".as_ref()));
    Ok(())
}
