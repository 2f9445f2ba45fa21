//! Finding and opening the HSA library.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::LazyLock;

use super::{Hsa, bindings::Functions};
use crate::{Result, error};

/// The soname comes first: it finds the copy that the process may already use, and every
/// installation has it, so a link left by another one's development package cannot win.
const NAMES: [&str; 2] = ["libhsa-runtime64.so.1", "libhsa-runtime64.so"];

impl Hsa {
    /// Opens the first library that has every function, and tells which one that was.
    pub fn open() -> Result<(Self, PathBuf)> {
        static OPENED: LazyLock<Result<(Hsa, PathBuf)>> = LazyLock::new(Hsa::search);
        OPENED.clone()
    }

    fn search() -> Result<(Self, PathBuf)> {
        let chosen = std::env::var_os("OMPRTL_HSA_LIBRARY").filter(|path| !path.is_empty());
        let (candidates, remedy) = match chosen {
            Some(path) => (vec![path.into()], "Correct or unset OMPRTL_HSA_LIBRARY"),
            None => (
                usual_places(),
                "Install ROCm, or set OMPRTL_HSA_LIBRARY to the library's path",
            ),
        };
        let mut tried = String::new();
        for path in candidates {
            match open_one(path.as_os_str()) {
                Ok(hsa) => return Ok((hsa, path)),
                Err(reason) => tried += &format!("\n  {reason}"),
            }
        }
        Err(error!(
            NoDevice,
            "no usable HSA library. {remedy}. Tried:{tried}"
        ))
    }
}

fn usual_places() -> Vec<PathBuf> {
    let roots = std::env::var_os("ROCM_PATH")
        .filter(|root| !root.is_empty())
        .into_iter()
        .chain(["/opt/rocm".into()])
        .map(|root| PathBuf::from(root).join("lib"));
    std::iter::once(PathBuf::new())
        .chain(roots)
        .flat_map(|directory| NAMES.map(|name| directory.join(name)))
        .collect()
}

fn open_one(path: &OsStr) -> Result<Hsa, String> {
    // SAFETY: the user's HSA library is trusted, and the bindings follow its headers.
    match unsafe { Functions::new(path) } {
        Ok(functions) => Ok(Hsa(Box::leak(Box::new(functions)))),
        // The loader's own words, with the path, are in the source.
        Err(error) => Err(match std::error::Error::source(&error) {
            Some(reason) => reason.to_string(),
            None => format!("{}: {error}", path.display()),
        }),
    }
}
