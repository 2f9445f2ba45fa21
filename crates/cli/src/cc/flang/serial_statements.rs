//! Finds the target regions of a Fortran file that do something outside their parallel constructs.
//!
//! Where such a region has just one loop, flang 22 starts every thread on the whole region.

use std::collections::HashSet;

use super::hlfir::{Location, body_of, location, operation, value};

pub fn find(hlfir: &str) -> Vec<Location> {
    let lines: Vec<_> = hlfir.lines().collect();
    let (mut regions, mut copied) = (Vec::new(), HashSet::new());
    for (index, line) in lines.iter().enumerate() {
        match operation(line) {
            (result, "omp.map.info", rest) if rest.contains("capture(ByCopy)") => {
                copied.insert(result);
            }
            (result, "omp.map.info", _) => {
                copied.remove(result);
            }
            (_, "omp.target", clauses) => {
                let (body, end) = body_of(&lines[index..]);
                // The clauses of a combined construct may call functions, but it has no statements.
                let is_combined = (0..body.len()).any(|at| {
                    operation(body[at]).1 == "omp.loop_nest"
                        && location(body_of(&body[at..]).1) == location(end)
                });
                if !is_combined && has_serial_effect(body, private_arguments(clauses, &copied)) {
                    regions.extend(location(end));
                }
            }
            _ => {}
        }
    }
    regions
}

/// The region's arguments of which each thread has its own copy. Clauses bind them as `%x -> %arg`.
fn private_arguments<'a>(clauses: &'a str, copied: &HashSet<&str>) -> HashSet<&'a str> {
    let bindings = clauses.match_indices(" -> ").filter_map(|(at, arrow)| {
        let (before, argument) = (&clauses[..at], value(&clauses[at + arrow.len()..]));
        let is_private = before.contains(" private(") || before.starts_with("private(");
        (is_private || copied.contains(value(&before[before.rfind('%')?..]))).then_some(argument)
    });
    bindings.collect()
}

fn has_serial_effect<'a>(mut lines: &[&'a str], mut private: HashSet<&'a str>) -> bool {
    // A thread that reads mapped data late may find that another has already run the loop.
    let mut has_read = false;
    while let Some(line) = lines.first() {
        let (result, name, rest) = operation(line);
        let mut skipped = 0;
        match name {
            "fir.alloca" => drop(private.insert(result)),
            "hlfir.declare" if private.contains(value(rest)) => drop(private.insert(result)),
            "hlfir.assign" | "fir.store" | "fir.copy" => {
                let place = rest.split_once(" to ").map(|(_, place)| value(place));
                let source = value(rest);
                has_read |= rest[source.len()..].starts_with('#') && !private.contains(source);
                if has_read || !place.is_some_and(|place| private.contains(place)) {
                    return true;
                }
            }
            "fir.load" => {
                let is_descriptor = rest.contains(": !fir.ref<!fir.box<");
                has_read |= !is_descriptor && !private.contains(value(rest));
                private.remove(result);
            }
            "fir.call" if rest.starts_with("@omp_get_") || rest.starts_with("@llvm.") => {}
            "fir.call" | "fir.dispatch" | "hlfir.region_assign" => return true,
            "omp.teams" => {}
            // Such as `hlfir.maxval`.
            _ if name.starts_with("hlfir.") && name != "hlfir.declare" => has_read = true,
            _ if name.starts_with("omp.") => skipped = body_of(lines).0.len(),
            // Names are used again once their scope has ended.
            _ => drop(private.remove(result)),
        }
        lines = &lines[1 + skipped..];
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a region is found that has these statements before its loop, which is at `loop_line`.
    fn is_found(statements: &str, loop_line: u32) -> bool {
        let hlfir = format!(
            r#"
    %1 = omp.map.info var_ptr(%0 : !fir.ref<i32>, i32) map_clauses(tofrom) capture(ByRef) -> !fir.ref<i32>
    %2 = omp.map.info var_ptr(%0 : !fir.ref<i32>, i32) map_clauses(implicit) capture(ByCopy) -> !fir.ref<i32>
    omp.target map_entries(%1 -> %arg0, %2 -> %arg1 : !fir.ref<i32>, !fir.ref<i32>) private(@own %0#0 -> %arg2 : !fir.ref<i32>) {{
      %10:2 = hlfir.declare %arg0 {{uniq_name = "mapped"}} loc("a b.f90":1:1)
      %11:2 = hlfir.declare %arg1 {{uniq_name = "copied"}} loc("a b.f90":1:1)
      %12:2 = hlfir.declare %arg2 {{uniq_name = "own"}} loc("a b.f90":1:1)
      omp.teams {{
        {statements}
        omp.parallel {{
          omp.loop_nest (%arg3) : i32 = (%c1) to (%c9) inclusive step (%c1) {{
            hlfir.assign %arg3 to %10#0 : i32, !fir.ref<i32> loc("a b.f90":9:4)
          }} loc("a b.f90":{loop_line}:8)
        }} loc("a b.f90":{loop_line}:8)
      }} loc("a b.f90":5:8)
    }} loc("a b.f90":5:8)"#
        );
        let regions = find(&hlfir);
        let is_the_region = |region: &Location| region.file == "a b.f90" && region.line == 5;
        assert!(regions.iter().all(is_the_region));
        !regions.is_empty()
    }

    #[test]
    fn only_what_other_threads_could_see_counts() {
        assert!(!is_found("", 8));
        assert!(is_found("hlfir.assign %c1 to %10#0 : i32", 8));
        assert!(!is_found("hlfir.assign %c1 to %11#0 : i32", 8));
        assert!(!is_found("hlfir.assign %c1 to %12#0 : i32", 8));
        let copy_from = |name| {
            format!(
                "%20 = fir.load {name}#0 : !fir.ref<i32>\n        hlfir.assign %20 to %11#0 : i32"
            )
        };
        assert!(is_found(&copy_from("%10"), 8));
        assert!(!is_found(&copy_from("%12"), 8));
        assert!(is_found("%20 = fir.call @_QPwork() : () -> i32", 8));
        assert!(!is_found("%20 = fir.call @_QPwork() : () -> i32", 5));
        assert!(!is_found(
            "%20 = fir.call @omp_get_team_num() : () -> i32",
            8
        ));
    }
}
