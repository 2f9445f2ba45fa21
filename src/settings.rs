//! Settings from the environment. Case and surrounding spaces do not matter, and a value that
//! cannot be read is named in a warning and leaves the default in force.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::log;

/// The trimmed value of a variable, unless it is unset or blank.
pub fn text(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?;
    let value = value.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

/// Reads a variable with `parse`, which gets it in lower case. `expected` words the warning.
pub fn parsed<T>(name: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let value = text(name)?;
    let result = parse(&value.to_ascii_lowercase());
    if result.is_none() {
        log::warn(format_args!(
            "ignoring {name}={value:?}: expected {expected}"
        ));
    }
    result
}

pub fn flag(name: &str) -> Option<bool> {
    parsed(name, "true or false", |value| match value {
        "1" | "true" | "on" | "yes" => Some(true),
        "0" | "false" | "off" | "no" => Some(false),
        _ => None,
    })
}

fn parse_integer(value: &str) -> Option<u64> {
    match value.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => value.parse().ok(),
    }
}

fn parse_size(value: &str) -> Option<u64> {
    parse_integer(value).or_else(|| {
        let (digits, unit) = value.split_at(value.find(|c: char| !c.is_ascii_digit())?);
        let shift = match unit.trim() {
            "b" => 0,
            "k" | "kb" | "kib" => 10,
            "m" | "mb" | "mib" => 20,
            "g" | "gb" | "gib" => 30,
            _ => return None,
        };
        digits.parse::<u64>().ok()?.checked_mul(1 << shift)
    })
}

pub fn number<T: TryFrom<u64>>(name: &str) -> Option<T> {
    parsed(name, "a whole number", |value| {
        parse_integer(value)?.try_into().ok()
    })
}

pub(crate) fn positive(name: &str) -> Option<u32> {
    parsed(name, "a whole number from 1 up", |value| {
        parse_integer(value)?
            .try_into()
            .ok()
            .filter(|&number| number > 0)
    })
}

/// A number of bytes, which may end in K, M or G.
pub fn size<T: TryFrom<u64>>(name: &str) -> Option<T> {
    parsed(name, "a size such as 4096, 64K or 512M", |value| {
        parse_size(value)?.try_into().ok()
    })
}

static INFO: LazyLock<AtomicU32> = LazyLock::new(|| {
    let bits = parsed(
        "LIBOMPTARGET_INFO",
        "a bit mask such as 16, or -1 for all",
        |value| {
            let negative = || value.parse::<i32>().ok().map(i32::cast_unsigned);
            parse_integer(value)
                .and_then(|bits| bits.try_into().ok())
                .or_else(negative)
        },
    );
    AtomicU32::new(bits.unwrap_or(0))
});

/// The bits of `LIBOMPTARGET_INFO`.
#[inline]
pub fn info_bits() -> u32 {
    INFO.load(Ordering::Relaxed)
}

pub fn set_info_bits(bits: u32) {
    INFO.store(bits, Ordering::Relaxed);
}

/// The OpenMP layer's settings, which docs/plugin.md describes.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub max_teams: Option<u32>,
    pub max_threads: Option<u32>,
    pub teams_per_compute_unit: u32,
    pub min_threads_for_short_loops: u32,
    pub reuse_teams_for_long_loops: bool,
    pub dynamic_lds_bytes: u32,
    pub heap_bytes: Option<usize>,
    pub device_debug_kind: u32,
    pub kernel_trace: bool,
}

impl Settings {
    #[inline]
    pub fn get() -> &'static Self {
        static SETTINGS: LazyLock<Settings> = LazyLock::new(Settings::from_environment);
        &SETTINGS
    }

    pub fn from_environment() -> Self {
        // As in LLVM, 0 leaves these two unset.
        let cap = |name| number::<u32>(name).filter(|&cap| cap > 0);
        Self {
            max_teams: cap("OMP_NUM_TEAMS"),
            max_threads: cap("OMP_TEAMS_THREAD_LIMIT"),
            teams_per_compute_unit: positive("LIBOMPTARGET_AMDGPU_TEAMS_PER_CU").unwrap_or(4),
            min_threads_for_short_loops: positive("LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT")
                .unwrap_or(32),
            reuse_teams_for_long_loops: flag("LIBOMPTARGET_REUSE_BLOCKS_FOR_HIGH_TRIP_COUNT")
                .unwrap_or(true),
            dynamic_lds_bytes: size("LIBOMPTARGET_SHARED_MEMORY_SIZE").unwrap_or(0),
            heap_bytes: size("LIBOMPTARGET_HEAP_SIZE"),
            device_debug_kind: number("LIBOMPTARGET_DEVICE_RTL_DEBUG").unwrap_or(0),
            // LLVM's old plugin took a level here.
            kernel_trace: match text("LIBOMPTARGET_KERNEL_TRACE")
                .and_then(|level| parse_integer(&level))
            {
                Some(level) => level > 0,
                None => flag("LIBOMPTARGET_KERNEL_TRACE").unwrap_or(false),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_take_units_and_refuse_junk() {
        assert_eq!(parse_size("4096"), Some(4096));
        assert_eq!(parse_size("0x1b"), Some(27));
        assert_eq!(parse_size("64k"), Some(64 << 10));
        assert_eq!(parse_size("2 gib"), Some(2 << 30));
        for junk in ["k", "-1", "1.5g", "12 monkeys", "99999999999999g"] {
            assert_eq!(parse_size(junk), None, "{junk}");
        }
    }
}
