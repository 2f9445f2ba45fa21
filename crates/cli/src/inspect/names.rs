//! Turns kernel symbols into the names in the source.

use serde::Serialize;

/// The `target` construct that an OpenMP kernel comes from.
#[derive(Debug, Serialize)]
pub struct TargetRegion {
    pub function: String,
    pub line: u32,
}

impl TargetRegion {
    /// Reads `__omp_offloading_<device>_<file>_<function>_l<line>[_<count>]`.
    pub fn of(symbol: &str) -> Option<Self> {
        let place = symbol
            .strip_prefix("__omp_offloading_")?
            .splitn(3, '_')
            .nth(2)?;
        let (function, suffix) = place.rsplit_once("_l")?;
        let line = suffix.split('_').next()?.parse().ok()?;
        Some(Self {
            function: demangle(function),
            line,
        })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regions_have_their_function_and_line() {
        for (place, function, line) in [
            ("main_l12", "main", 12),
            ("f_l3_1", "f", 3),
            ("solve_l2_norm_l40", "solve_l2_norm", 40),
            ("_ZN4blas4axpyEfPf_l7", "blas::axpy(float, float*)", 7),
            ("_QMsolverPjacobi_step_l31", "solver::jacobi_step", 31),
            ("_QQmain_l5", "main", 5),
        ] {
            let region = TargetRegion::of(&format!("__omp_offloading_fd01_2a3f_{place}")).unwrap();
            assert_eq!((&*region.function, region.line), (function, line));
        }
        assert!(TargetRegion::of("__omp_offloading_1_2_main").is_none());
    }
}
