//! Finding and opening the HSA library.

use std::ffi::OsStr;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::OnceLock;

use super::Hsa;
use super::bindings::{Functions, hsa_agent_t, hsa_status_t};
use super::leak_sanitizer::LeakSanitizer;
use crate::{Result, error};

/// The soname comes first: it finds the copy that the process may already use, and every
/// installation has it, so a link left by another one's development package cannot win.
const NAMES: [&str; 2] = ["libhsa-runtime64.so.1", "libhsa-runtime64.so"];

type ConvertTick = unsafe extern "C" fn(hsa_agent_t, u64, *mut u64) -> hsa_status_t;

pub(super) struct Library {
    required: Functions,
    /// Needed only where HSA does not state the rate of a GPU's clock.
    pub convert_tick: Option<ConvertTick>,
    pub leak_sanitizer: Option<LeakSanitizer>,
}

impl Deref for Library {
    type Target = Functions;

    #[inline]
    fn deref(&self) -> &Functions {
        &self.required
    }
}

impl Library {
    fn open(path: &OsStr) -> Result<Self, libloading::Error> {
        // SAFETY: the user's HSA library is trusted, and the types follow its headers. `required`
        // keeps it open.
        unsafe {
            let library = libloading::Library::new(path)?;
            let convert_tick = library.get(b"hsa_amd_profiling_convert_tick_to_system_domain");
            Ok(Self {
                convert_tick: convert_tick.ok().map(|function| *function),
                leak_sanitizer: LeakSanitizer::find(),
                required: Functions::from_library(library)?,
            })
        }
    }
}

impl Hsa {
    /// Opens the first library that has every function, and tells which one that was.
    pub fn open() -> Result<(Self, PathBuf)> {
        static OPENED: OnceLock<Result<(Hsa, PathBuf)>> = OnceLock::new();
        // The search takes the loader's lock, whose holder must not have to wait for it.
        OPENED.get().cloned().unwrap_or_else(|| {
            let found = Self::search();
            OPENED.get_or_init(|| found).clone()
        })
    }

    /// As [`Hsa::open`], without remembering the outcome.
    pub fn search() -> Result<(Self, PathBuf)> {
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
    match Library::open(path) {
        Ok(library) => Ok(Hsa(Box::leak(Box::new(library)))),
        // The loader's own words, with the path, are in the source.
        Err(error) => Err(match std::error::Error::source(&error) {
            Some(reason) => reason.to_string(),
            None => format!("{}: {error}", path.display()),
        }),
    }
}
