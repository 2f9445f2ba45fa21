//! Settings from the environment. Case and surrounding spaces do not matter, and a value that
//! cannot be read is named in a warning and leaves the default in force.

use std::sync::LazyLock;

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

/// A set of bits, in which -1 is all of them.
pub(crate) fn bit_mask(name: &str) -> Option<u32> {
    parsed(name, "a bit mask such as 16, or -1 for all", |value| {
        let negative = || value.parse::<i32>().ok().map(i32::cast_unsigned);
        parse_integer(value)
            .and_then(|bits| bits.try_into().ok())
            .or_else(negative)
    })
}

/// A flag that LLVM reads as a level, of which all but 0 mean true.
pub(crate) fn level_or_flag(name: &str) -> Option<bool> {
    let level = text(name).and_then(|level| parse_integer(&level));
    level.map(|level| level > 0).or_else(|| flag(name))
}

/// `OMP_TARGET_OFFLOAD`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Policy {
    Disabled,
    Default,
    Mandatory,
}

pub fn policy() -> Policy {
    static POLICY: LazyLock<Option<Policy>> = LazyLock::new(|| {
        let expected = "mandatory, disabled or default";
        parsed("OMP_TARGET_OFFLOAD", expected, |value| match value {
            "disabled" => Some(Policy::Disabled),
            "default" => Some(Policy::Default),
            "mandatory" => Some(Policy::Mandatory),
            _ => None,
        })
    });
    POLICY.unwrap_or(Policy::Default)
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
