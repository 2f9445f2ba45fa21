//! Turns kernel symbols into the names in the source, for every report that people read.

use serde::Serialize;

/// A longer name loses its innermost template and function arguments.
const COMFORTABLE_LENGTH: usize = 100;

const REGION_PREFIX: &str = "__omp_offloading_";

/// Whether clang or flang made this kernel of a `target` construct.
pub fn is_target_region(symbol: &str) -> bool {
    symbol.starts_with(REGION_PREFIX)
}

/// The `target` construct that an OpenMP kernel comes from.
#[derive(Debug, Serialize)]
pub struct TargetRegion {
    pub function: String,
    pub line: u32,
}

impl TargetRegion {
    /// Reads `__omp_offloading_<device>_<file>_<function>_l<line>[_<count>]`.
    pub fn of(symbol: &str) -> Option<Self> {
        let place = symbol.strip_prefix(REGION_PREFIX)?.splitn(3, '_').nth(2)?;
        let (function, suffix) = place.rsplit_once("_l")?;
        let line = suffix.split('_').next()?.parse().ok()?;
        Some(Self {
            function: demangle(function),
            line,
        })
    }
}

/// `function:line` for an OpenMP kernel, and the source name of any other, shortened if it is long.
pub fn readable(symbol: &str) -> String {
    match TargetRegion::of(symbol) {
        Some(region) => format!("{}:{}", shorten(&region.function), region.line),
        None => shorten(&demangle(symbol)),
    }
}

/// The source name of a C++ or Fortran symbol. Any other comes back as it is.
pub fn demangle(symbol: &str) -> String {
    demangle_cpp(symbol)
        .or_else(|| demangle_flang(symbol))
        .unwrap_or_else(|| symbol.to_owned())
}

fn demangle_cpp(symbol: &str) -> Option<String> {
    // Without the prefix, a C function named `f` would be read as the type `float`.
    symbol
        .starts_with("_Z")
        .then(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok())?
}

/// flang writes `_Q`, then each scope in lower case after a capital that tells its kind.
fn demangle_flang(symbol: &str) -> Option<String> {
    let scopes = symbol
        .strip_prefix("_Q")?
        .split(|c: char| c.is_ascii_uppercase());
    Some(
        scopes
            .filter(|scope| !scope.is_empty())
            .collect::<Vec<_>>()
            .join("::"),
    )
    .filter(|name| !name.is_empty())
}

/// Keeps as many levels of brackets as fit. The outer ones say most: in Kokkos or RAJA, they hold
/// the program's own functor.
fn shorten(name: &str) -> String {
    if name.len() <= COMFORTABLE_LENGTH {
        return name.to_owned();
    }
    [3, 2, 1]
        .into_iter()
        .map(|depth| elide_below(name, depth))
        .find(|short| short.len() <= COMFORTABLE_LENGTH)
        .unwrap_or_else(|| elide_below(name, 0))
}

/// Replaces what lies inside more than `kept` pairs of brackets with dots.
fn elide_below(name: &str, kept: usize) -> String {
    let (mut short, mut depth) = (String::new(), 0usize);
    for (index, c) in name.char_indices() {
        let before = &name[..index];
        // The brackets of `operator<`, `operator>>` and `->` have no partner.
        let is_operator = before.ends_with('-')
            || (before.strip_suffix(c).unwrap_or(before)).ends_with("operator");
        let is_angle = matches!(c, '<' | '>') && !is_operator;
        if c == ')' || (is_angle && c == '>') {
            depth = depth.saturating_sub(1);
        }
        if depth <= kept {
            short.push(c);
        } else if short.ends_with(['<', '(']) {
            short.push_str("...");
        }
        if c == '(' || (is_angle && c == '<') {
            depth += 1;
        }
    }
    short
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regions_have_their_function_and_line() {
        for (place, name) in [
            ("main_l12", "main:12"),
            ("f_l3_1", "f:3"),
            ("solve_l2_norm_l40", "solve_l2_norm:40"),
            ("_ZN4blas4axpyEfPf_l7", "blas::axpy(float, float*):7"),
            ("_QMsolverPjacobi_step_l31", "solver::jacobi_step:31"),
            ("_QQmain_l5", "main:5"),
        ] {
            assert_eq!(
                readable(&format!("__omp_offloading_fd01_2a3f_{place}")),
                name
            );
        }
        assert!(TargetRegion::of("__omp_offloading_1_2_main").is_none());
        assert_eq!(readable("_Z5scalePf"), "scale(float*)");
    }

    #[test]
    fn long_names_keep_their_outer_arguments() {
        let view = "View<double**, Device<Accelerator, AcceleratorSpace>, Traits<0u> >";
        assert_eq!(
            shorten(&format!(
                "ParallelFor<Axpy<{view}, {view} >, Range<long> >::run() const"
            )),
            "ParallelFor<Axpy<View<...>, View<...> >, Range<long> >::run() const"
        );
        assert_eq!(
            elide_below("Grid<int>::operator<<(Grid<int>&) operator()()", 0),
            "Grid<...>::operator<<(...) operator()()"
        );
    }
}
