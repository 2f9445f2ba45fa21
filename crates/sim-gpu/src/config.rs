//! Settings from the environment, which both front ends share.

use std::ffi::{CString, c_char};
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::sync::Mutex;

use amdgcn::{Compilation, Vectors};

use crate::model::DEFAULT_PROCESSOR;

#[derive(Debug)]
pub struct Config {
    /// Target IDs, in lower case.
    pub devices: Vec<String>,
    /// `HSA_XNACK`.
    pub xnack: bool,
    /// Whether the CPU can reach all of each GPU's memory.
    pub large_bar: bool,
    /// Kernels are not executed.
    pub instant: bool,
    pub check: bool,
    pub check_nan: bool,
    pub keep_going: bool,
    /// A file that collects the reports.
    pub reports: Option<PathBuf>,
    pub compilation: Compilation,
    /// The widest that kernels may run on.
    pub vectors: Vectors,
    pub seed: Option<u64>,
    pub memory: Option<u64>,
    pub threads: Option<NonZeroUsize>,
    pub stats: Option<PathBuf>,
    pub packet_log: Option<PathBuf>,
    /// A directory.
    pub profile: Option<PathBuf>,
    pub profile_exactly: bool,
    pub kernel_mark: Option<PathBuf>,
}

impl Config {
    pub fn from_environment() -> Result<Self, String> {
        let list = |text: &str| Some(text.split(',').map(|id| id.replace(' ', "")).collect());
        let bar = |text: &str| ["small", "large"].contains(&text).then(|| text == "large");
        let config = Self {
            devices: setting("OMPRTL_SIM_DEVICES", "a list of target IDs", list)?
                .unwrap_or_else(|| vec![DEFAULT_PROCESSOR.to_owned()]),
            xnack: rocr_switch("HSA_XNACK")?.unwrap_or(false),
            large_bar: setting("OMPRTL_SIM_BAR", "small or large", bar)?.unwrap_or(false),
            instant: setting("OMPRTL_SIM_MODE", "execute or instant", |text| {
                ["execute", "instant"]
                    .contains(&text)
                    .then(|| text == "instant")
            })?
            .unwrap_or(false),
            check: setting("OMPRTL_SIM_CHECK", "0 or 1", switch)?.unwrap_or(false),
            check_nan: setting("OMPRTL_SIM_CHECK_NAN", "0 or 1", switch)?.unwrap_or(false),
            keep_going: setting("OMPRTL_CHECK_KEEP_GOING", "0 or 1", switch)?.unwrap_or(false),
            reports: path("OMPRTL_CHECK_REPORTS"),
            compilation: setting("OMPRTL_SIM_COMPILE", "hot, always or never", compilation)?
                .unwrap_or_default(),
            vectors: setting("OMPRTL_SIM_VECTORS", "avx2 or avx512", vectors)?
                .unwrap_or(Vectors::Avx512),
            seed: setting("OMPRTL_SIM_SEED", "a whole number", number)?,
            memory: setting("OMPRTL_SIM_MEMORY", "a size such as 512M or 8G", size)?,
            threads: setting("OMPRTL_SIM_THREADS", "a number from 1", number)?,
            stats: path("OMPRTL_SIM_STATS"),
            kernel_mark: path("OMPRTL_SIM_KERNEL_MARK"),
            packet_log: path("OMPRTL_SIM_PACKET_LOG"),
            profile: path("OMPRTL_SIM_PROFILE"),
            profile_exactly: setting("OMPRTL_SIM_PROFILE_EXACT", "0 or 1", switch)?
                .unwrap_or(false),
        };
        if config.check_nan && !config.check {
            return Err("OMPRTL_SIM_CHECK_NAN needs OMPRTL_SIM_CHECK=1".to_owned());
        }
        if config.instant && config.check {
            return Err("OMPRTL_SIM_CHECK needs kernels to run: unset OMPRTL_SIM_MODE".to_owned());
        }
        if config.instant && config.profile.is_some() {
            return Err("a profile needs kernels to run: unset OMPRTL_SIM_MODE".to_owned());
        }
        Ok(config)
    }
}

/// Keeps the texts that `omprtl_sim_settings_problem` has returned, which are never freed.
#[derive(Default)]
pub struct Problem(Mutex<Vec<CString>>);

impl Problem {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// Returns null for `None`.
    pub fn keep(&self, problem: Option<String>) -> *const c_char {
        problem.map_or(std::ptr::null(), |problem| {
            let text = CString::new(problem).unwrap_or_default();
            let address = text.as_ptr();
            crate::lock(&self.0).push(text);
            address
        })
    }
}

/// Case and surrounding spaces do not matter, and an empty value counts as unset.
pub fn setting<T>(
    name: &str,
    expected: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>, String> {
    let value = std::env::var_os(name).unwrap_or_default();
    let value = value.to_string_lossy();
    match value.trim().to_lowercase().as_str() {
        "" => Ok(None),
        text => parse(text)
            .map(Some)
            .ok_or_else(|| format!("{name} is {value:?}, but should be {expected}")),
    }
}

/// ROCr knows no other spelling than these.
pub fn rocr_switch(name: &str) -> Result<Option<bool>, String> {
    setting(name, "0 or 1", |text| {
        ["0", "1"].contains(&text).then(|| text == "1")
    })
}

fn path(name: &str) -> Option<PathBuf> {
    // Absolute, as the program may change directory before the file is written.
    std::path::absolute(std::env::var_os(name)?).ok()
}

pub fn number<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

pub fn switch(text: &str) -> Option<bool> {
    match text {
        "1" | "on" | "true" | "yes" => Some(true),
        "0" | "off" | "false" | "no" => Some(false),
        _ => None,
    }
}

fn compilation(text: &str) -> Option<Compilation> {
    match text {
        "hot" => Some(Compilation::WhenHot),
        "always" => Some(Compilation::Always),
        "never" => Some(Compilation::Never),
        _ => None,
    }
}

fn vectors(text: &str) -> Option<Vectors> {
    match text {
        "avx2" => Some(Vectors::Avx2),
        "avx512" | "avx-512" => Some(Vectors::Avx512),
        _ => None,
    }
}

fn size(text: &str) -> Option<u64> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let count: NonZeroU64 = number(&text[..text.len() - unit.len()])?;
    let shift = match unit.trim_start() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        _ => return None,
    };
    count.get().checked_mul(1 << shift)
}
