//! Directories that are made once for each user, and never change afterwards.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};

use super::compiler::setting;

fn root() -> Result<PathBuf> {
    let root = setting("OMPRTL_CACHE")
        .or_else(|| Some(setting("XDG_CACHE_HOME")?.join("omprtl")))
        .or_else(|| Some(std::env::home_dir()?.join(".cache/omprtl")))
        .context("there is no home directory for the cache; set OMPRTL_CACHE to a directory")?;
    Ok(path::absolute(root)?)
}

/// The directory for `key`, which `fill` makes if it does not exist yet. `key` must cover all that
/// the contents depend on.
///
/// An entry appears whole or not at all, so a killed build leaves nothing that another would use.
/// Builds that race wait for the first.
pub fn entry(
    name: &str,
    key: impl Hash,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    (env!("CARGO_PKG_VERSION"), key).hash(&mut hasher);
    entry_in(&root()?, &format!("{name}-{:016x}", hasher.finish()), fill)
}

fn entry_in(root: &Path, name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let entry = root.join(name);
    if entry.is_dir() {
        return Ok(entry);
    }
    let unwritable = || {
        format!(
            "cannot write to the cache in {}; set OMPRTL_CACHE to another directory",
            root.display()
        )
    };
    let attempts = root.join(format!(".{name}"));
    fs::create_dir_all(root).with_context(unwritable)?;
    let lock = File::create(root.join(format!(".{name}.lock"))).with_context(unwritable)?;
    // Some network file systems have no locks. Work is then repeated, and the first to finish wins.
    let is_alone = lock.lock().is_ok();
    if entry.is_dir() {
        return Ok(entry);
    }
    // The compiler of a killed build may still be writing, so each attempt has its own directory.
    fs::create_dir_all(&attempts).with_context(unwritable)?;
    let attempt = tempfile::tempdir_in(&attempts).with_context(unwritable)?;
    let made = attempt.path().join(name);
    fs::create_dir(&made).with_context(unwritable)?;
    fill(&made)?;
    if let Err(error) = fs::rename(&made, &entry)
        && !entry.is_dir()
    {
        return Err(error).with_context(unwritable);
    }
    if is_alone {
        // What is left over only wastes space.
        let _ = fs::remove_dir_all(attempts);
    }
    Ok(entry)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};
    use std::thread;

    use super::*;

    #[test]
    fn racing_builds_fill_an_entry_once() {
        let (root, fills) = (tempfile::tempdir().unwrap(), AtomicU32::new(0));
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let entry = entry_in(root.path(), "entry", |directory| {
                        fills.fetch_add(1, Ordering::Relaxed);
                        thread::yield_now();
                        Ok(fs::write(directory.join("file"), "whole")?)
                    });
                    assert_eq!(fs::read(entry.unwrap().join("file")).unwrap(), b"whole");
                });
            }
        });
        assert_eq!(fills.into_inner(), 1);
    }

    #[test]
    fn a_failed_build_leaves_no_entry() {
        let root = tempfile::tempdir().unwrap();
        let failed = entry_in(root.path(), "entry", |directory| {
            fs::write(directory.join("half"), "")?;
            anyhow::bail!("interrupted")
        });
        assert!(failed.is_err());
        let entry = entry_in(root.path(), "entry", |_| Ok(())).unwrap();
        assert_eq!(fs::read_dir(entry).unwrap().count(), 0);
    }
}
