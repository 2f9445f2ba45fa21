//! Which libomptarget loaded us. It matters because 18 changed `load_binary` but not its name.

use std::sync::LazyLock;

use libloading::os::unix::{Library, RTLD_LAZY};

use crate::{Result, error, settings};

const SETTING: &str = "OMPRTL_LIBOMPTARGET_VERSION";

pub fn host_version() -> Result<u32> {
    static VERSION: LazyLock<Result<u32>> = LazyLock::new(detect);
    VERSION.clone()
}

fn detect() -> Result<u32> {
    let chosen = settings::parsed(SETTING, "16, 17 or 18", |value| {
        value
            .parse()
            .ok()
            .filter(|version| (16..=18).contains(version))
    });
    if let Some(version) = chosen {
        return Ok(version);
    }
    let mut loaded: Vec<_> = [(18, "18.1"), (17, "17"), (16, "16")]
        .into_iter()
        .filter_map(|(version, suffix)| {
            let name = format!("libomptarget.so.{suffix}");
            // SAFETY: nothing new is loaded, so no initialiser runs.
            let library = unsafe { Library::open(Some(name), libc::RTLD_NOLOAD | RTLD_LAZY) };
            Some((version, library.ok()?.into_raw()))
        })
        .collect();
    // A newer library may stand in for an older one through a link.
    loaded.dedup_by_key(|(_, handle)| *handle);
    match loaded[..] {
        [(version, _)] => Ok(version),
        [] => Err(error!(
            Incompatible,
            "this plugin serves libomptarget 16, 17 and 18, and finds none of them in the process. \
             For another release use lib/omprtl/runtime; for a renamed one set {SETTING}"
        )),
        _ => Err(error!(
            Incompatible,
            "several releases of libomptarget are loaded. Set {SETTING} to the one that offloads"
        )),
    }
}
