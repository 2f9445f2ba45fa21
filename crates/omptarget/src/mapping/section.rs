//! Reads the compiler's description of a non-contiguous array section.
//!
//! Up to clang 22 a description can be short of facts, and every clang leaves some subscripts out.
//! The item's name, which `-g` gives, supplies some of them. Where anything shows that the description
//! is in doubt, the update stops the program: a wrong guess would overwrite data. One that is the same
//! as an ordinary section's has to be taken as that section; docs/runtime.md lists those.

use omprtl_amdgpu::image::abi::SectionFormat;
use omprtl_amdgpu::source::{Name, Subscript, subscripts};
use omprtl_amdgpu::{Error, Result, error};

use crate::abi::{Item, MapList, MapType};
use crate::copy::{Dimension, Strided};
use crate::diagnostics::fail;

const MAX_DIMENSIONS: usize = 64;

/// What is known of the compiler that wrote a list.
#[derive(Clone, Copy)]
pub struct Compiler {
    pub format: SectionFormat,
    /// Whether it knew the size of every item.
    pub has_constant_sizes: bool,
}

/// One dimension. The last describes the element itself.
#[derive(Clone, Copy)]
#[repr(C)]
struct Axis {
    start: usize,
    count: usize,
    /// The step times the size of what the dimension indexes, in bytes.
    stride: usize,
}

/// Whether the list has a section that cannot be taken at its word.
#[inline]
pub fn needs_compiler(list: &MapList) -> bool {
    list.kinds().any(|kind| kind.any(MapType::NON_CONTIGUOUS)) || list.names().any(has_step)
}

#[inline]
fn has_step(name: Name) -> bool {
    let is_step =
        |subscript: Subscript<'_>| step_of(subscript) != Some(1) && subscript.length != Some(b"1");
    name.may_have_step() && subscripts(name.expression()).any(is_step)
}

/// `None` if it is not a literal.
fn step_of(subscript: Subscript<'_>) -> Option<usize> {
    match subscript.step {
        None | Some([]) => Some(1),
        Some(text) => str::from_utf8(text)
            .ok()?
            .parse()
            .ok()
            .filter(|&step| step != 0),
    }
}

#[cold]
pub(super) fn in_doubt(item: Item, what: &str) -> Error {
    let (section, remedy) = match item.name.known() {
        Some(name) => (format!("the section '{name}'"), "Update"),
        None => (
            "a non-contiguous section".to_owned(),
            "Build with -g, which gives the runtime its text; or update",
        ),
    };
    error!(
        InvalidArgument,
        "cannot update {section}: the compiler does not say {what}. \
         {remedy} contiguous sections in a loop, or use omp_target_memcpy_rect"
    )
}

/// For an item that the compiler has passed as contiguous.
pub(super) fn check_has_no_dropped_step(item: Item, compiler: Compiler) -> Result {
    if compiler.format == SectionFormat::ElementsDroppingSteps && has_step(item.name) {
        fail!(
            "cannot update the section {}: this compiler drops its step. Build with clang 22 or later, \
             update contiguous sections in a loop, or use omp_target_memcpy_rect",
            item.name.quoted()
        );
    }
    Ok(())
}

/// How many dimensions a description has, if its item's `size` may not be that number.
///
/// Where the innermost length is not a constant, clang 16 to 22 put that length there, in bytes.
/// This stops at the first dimension that can be the element, so it never reads past the end. If
/// that may as well be a dimension `[0:1]` with more after it, the answer is `None`.
fn find_rank(read: impl Fn(usize) -> Axis, size: usize, may_be_rank: bool) -> Option<usize> {
    let mut outer = read(0);
    for rank in 2..=MAX_DIMENSIONS {
        let axis = read(rank - 1);
        let is_rank = may_be_rank && size == rank;
        let is_length = outer.count.checked_mul(axis.stride) == Some(size);
        if (axis.start, axis.count) == (0, 1) && (is_rank || is_length) {
            // Any further dimensions lie within this one's stride, each at least halving it.
            let has_room_for_more = outer.stride > axis.stride;
            let length_fits = size <= axis.stride;
            let rank_fits = may_be_rank
                && size > rank
                && axis.stride.checked_ilog2() >= Some((size - rank - 1).min(64) as u32);
            // Nothing, or one whole element at the very start, is the same bytes in either reading.
            let readings_agree = size == 0 || (!is_rank && outer.start == 0 && !rank_fits);
            return (!has_room_for_more || !(length_fits || rank_fits) || readings_agree)
                .then_some(rank);
        }
        outer = axis;
    }
    None
}

/// The runs of bytes of a NON_CONTIGUOUS item, with no device side yet, and whether their start is
/// certain. `None` if the section is empty.
pub(super) fn runs_of(
    list: &MapList,
    item: Item,
    compiler: Compiler,
) -> Result<Option<(Strided, bool)>> {
    // SAFETY: `begin` points at the description, and each caller asks only for a dimension that
    // the description is known to have.
    let read = |index| unsafe { (item.begin as *const Axis).add(index).read_unaligned() };
    // The outermost first. Compilers describe those from the first section on.
    let mut written: Vec<_> = subscripts(item.name.expression()).collect();
    written.reverse();
    let first_section = written
        .iter()
        .position(|subscript| subscript.length.is_some());
    let (leading, described) = written.split_at(first_section.unwrap_or(written.len()));

    let is_in_bytes = compiler.format == SectionFormat::Bytes;
    let rank = match () {
        _ if is_in_bytes || compiler.has_constant_sizes => Some(item.size),
        _ if !described.is_empty() => Some(described.len() + 1),
        // A list of one has its sizes on the stack only because this one is a length.
        _ => find_rank(read, item.size, list.len() > 1),
    };
    let Some(rank) = rank.filter(|rank| (2..=MAX_DIMENSIONS).contains(rank)) else {
        return Err(in_doubt(item, "how many dimensions it has"));
    };
    let (axes, element) = ((0..rank - 1).map(read), read(rank - 1));
    if element.start != 0 || element.count.min(element.stride) != 1 {
        return Err(in_doubt(item, "the size of its elements"));
    }
    let width = element.count * element.stride;

    let is_through_pointer = item.kind.any(MapType::POINTER_AND_OBJECT);
    let (host, is_start_certain) = match item.kind.parent() {
        Some(parent) if !is_through_pointer => (start_of_member(list, item, parent)?, true),
        _ if !is_through_pointer
            && !described.is_empty()
            && leading.iter().any(|one| one.start != b"0") =>
        {
            fail!(
                "cannot update the section {}: compilers may drop the subscript in front of it. \
                 Put what that selects in a pointer variable, and update a section of the pointer",
                item.name.quoted()
            );
        }
        _ if is_in_bytes => (
            axes.clone()
                .map(|axis| axis.start)
                .fold(item.base, usize::wrapping_add),
            true,
        ),
        _ => start_from_elements(item, axes.clone(), width, described)?,
    };
    let dimensions = axes.map(|Axis { count, stride, .. }| Dimension {
        count,
        host_stride: stride,
        device_stride: stride,
    });
    Ok(Strided::new(host, 0, width, dimensions).map(|runs| (runs, is_start_certain)))
}

/// A start is in units of what its dimension indexes, and the description has only the product of
/// that unit and the step. Without the section's text, an outer dimension is taken to step by 1.
fn start_from_elements(
    item: Item,
    axes: impl ExactSizeIterator<Item = Axis>,
    element_size: usize,
    written: &[Subscript<'_>],
) -> Result<(usize, bool)> {
    let (mut start, mut is_certain, count) = (item.base, true, axes.len());
    for (index, axis) in axes.enumerate().filter(|(_, axis)| axis.start != 0) {
        let unit = match written.get(index).map(|&subscript| step_of(subscript)) {
            _ if index + 1 == count => element_size,
            Some(Some(step)) => axis.stride / step,
            Some(None) => {
                return Err(in_doubt(
                    item,
                    "the step of an outer dimension that does not start at 0",
                ));
            }
            None => {
                is_certain = false;
                axis.stride
            }
        };
        start = start.wrapping_add(axis.start.wrapping_mul(unit));
    }
    Ok((start, is_certain))
}

/// A member's base is its structure's. Its own start is known only if it is the lowest in the list.
fn start_of_member(list: &MapList, item: Item, parent: usize) -> Result<usize> {
    let lowest = list.item(parent).begin;
    let mut siblings = list
        .items()
        .filter(|other| other.kind.parent() == Some(parent) && other.begin != item.begin);
    if siblings.any(|other| {
        other.kind.any(MapType::NON_CONTIGUOUS)
            || other.begin == lowest
            || other.base == lowest && other.kind.any(MapType::POINTER_AND_OBJECT)
    }) {
        fail!(
            "the compiler does not say where the non-contiguous section {} starts. Give it a 'target update' of its own",
            item.name.quoted()
        );
    }
    Ok(lowest)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reading past the end panics.
    fn rank(axes: &[[usize; 3]], size: usize, may_be_rank: bool) -> Option<usize> {
        let read = |index: usize| {
            let [start, count, stride] = axes[index];
            Axis {
                start,
                count,
                stride,
            }
        };
        find_rank(read, size, may_be_rank)
    }

    #[test]
    fn finds_the_end_whichever_way_the_size_is_meant() {
        let stepped = [[1, 3, 64], [1, 2, 16], [0, 1, 8]];
        assert_eq!(rank(&stepped, 16, false), Some(3));
        assert_eq!(rank(&stepped, 16, true), Some(3));
        let plain = [[1, 3, 64], [1, 2, 8], [0, 1, 8]];
        assert_eq!(
            (rank(&plain, 3, true), rank(&plain, 16, true)),
            (Some(3), Some(3))
        );
        // A dimension [0:1] that cannot be the element is passed over.
        assert_eq!(
            rank(&[[1, 2, 120], [0, 1, 24], [1, 3, 4], [0, 1, 4]], 12, false),
            Some(4)
        );
        assert_eq!(rank(&[[1, 3, 64], [2, 0, 8], [0, 1, 8]], 0, false), Some(3));
    }

    /// `int m[8][8]` and `m[1:2:2][3:2]`, as clang 23 describes them.
    #[test]
    fn starts_in_bytes_need_no_step() {
        let axes = [[32usize, 2, 64], [12, 2, 4], [0, 4, 1]];
        let (mut base, begin) = (0x1000 as *mut _, axes.as_ptr().cast_mut().cast());
        let (size, kind) = (3, (MapType::NON_CONTIGUOUS | MapType::FROM) as i64);
        let none = std::ptr::null::<()>();
        // SAFETY: each array has one element, and outlives the list.
        let list =
            unsafe { MapList::new(1, &mut base, &begin, &size, &kind, none.cast(), none.cast()) };
        let compiler = Compiler {
            format: SectionFormat::Bytes,
            has_constant_sizes: false,
        };
        let (runs, is_start_certain) = runs_of(&list, list.item(0), compiler).unwrap().unwrap();
        let starts: Vec<_> = runs.starts().map(|(host, _)| host - 0x1000).collect();
        assert_eq!(
            (&starts[..], runs.width, is_start_certain),
            (&[44, 108][..], 8, true)
        );
    }

    #[test]
    fn gives_up_on_two_readings() {
        // m[1:3][1:n:5] with n = 1, or c[1:3][1:1][0:1][0:n] with n filling the row.
        assert_eq!(
            rank(&[[1, 3, 960], [1, 1, 120], [0, 1, 24]], 24, false),
            None
        );
    }
}
