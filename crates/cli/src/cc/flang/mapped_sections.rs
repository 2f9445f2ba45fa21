//! Finds the array sections in `map`, `to` and `from` clauses that flang 22 puts at a wrong address.
//!
//! It takes a dimension with a single subscript to have one element. For an array whose shape is not
//! constant, it then multiplies the offsets in the later dimensions by that extent.

use std::collections::HashMap;

use super::hlfir::{Location, location, operation, value};

struct Dimension {
    is_single_subscript: bool,
    /// Otherwise the section starts at the dimension's first element, as far as can be told.
    has_offset: bool,
    place: Option<Location>,
}

pub fn find_misplaced(hlfir: &str) -> Vec<Location> {
    // A name's latest definition is the one in scope.
    let mut definitions = HashMap::new();
    let mut places = Vec::new();
    for line in hlfir.lines() {
        let (result, name, rest) = operation(line);
        definitions.insert(result, line);
        if name != "omp.map.info" || !has_variable_shape(rest) {
            continue;
        }
        let bounds = rest
            .split_once(" bounds(")
            .and_then(|(_, list)| list.split_once(')'));
        let bounds = bounds.into_iter().flat_map(|(list, _)| list.split(", "));
        let mut dimensions = bounds.filter_map(|name| dimension(name, &definitions));
        if let Some(single) = dimensions.find(|dimension| dimension.is_single_subscript)
            && dimensions.any(|later| later.has_offset)
        {
            places.extend(single.place);
        }
    }
    places.dedup();
    places
}

fn has_variable_shape(map: &str) -> bool {
    map.rsplit_once(" -> ")
        .is_some_and(|(_, result)| result.contains("array<?"))
}

fn dimension(name: &str, definitions: &HashMap<&str, &str>) -> Option<Dimension> {
    let line = definitions.get(name)?;
    let operand = |label: &str| Some(value(line.split_once(label)?.1));
    let defined_as = |name: &str| operation(definitions.get(name).unwrap_or(&""));
    let is_constant = |name: &str, number: &str| matches!(defined_as(name), (_, "arith.constant", rest) if value(rest) == number);
    // The offset is the subscript less the array's lower bound, which is usually 1.
    let offset = operand("lower_bound(")?;
    let is_subscript_one =
        matches!(defined_as(offset), (_, "arith.subi", rest) if is_constant(value(rest), "1"));
    Some(Dimension {
        is_single_subscript: offset == operand("upper_bound(")?
            && is_constant(operand("extent(")?, "1"),
        has_offset: !is_constant(offset, "0") && !is_subscript_one,
        place: location(line),
    })
}
