//! Reads the compiler's description of a non-contiguous array section.

use crate::abi::{Item, MapList, MapType};
use crate::failure::{Result, fail};
use crate::transfer::{Dimension, Strided};

/// One dimension. The last is the element itself.
#[derive(Clone, Copy)]
#[repr(C)]
struct Section {
    offset: usize,
    count: usize,
    /// The step times the size of what the dimension indexes, in bytes.
    stride: usize,
}

const MAX_DIMENSIONS: usize = 64;

/// Finds where a description ends.
///
/// An item's `size` should be the number of dimensions. But if the innermost length is not a
/// constant, clang 16 to 22 put that length there, in bytes. So the end is the last place where
/// an element agrees with `size` in either way.
fn dimensions_of(read: impl Fn(usize) -> Section, size: usize) -> Option<usize> {
    let (mut outer, mut found) = (read(0), None);
    for index in 1..MAX_DIMENSIONS {
        let section @ Section {
            offset,
            count,
            stride,
        } = read(index);
        // What looked like the element may have been a dimension such as [0:1].
        let fits_outer = (1..=outer.stride).contains(&stride)
            && offset < outer.stride
            && count.wrapping_sub(1).saturating_mul(stride) < outer.stride;
        if found.is_some() && !fits_outer {
            break;
        }
        if (offset, count) == (0, 1)
            && (size == index + 1 || outer.count.checked_mul(stride) == Some(size))
        {
            found = Some(index + 1);
        }
        outer = section;
    }
    found
}

/// The runs of bytes of a NON_CONTIGUOUS item, with no device side yet. `None` if it is empty.
///
/// The description gives a start in elements but only the product of step and element size. The
/// element size is known for the innermost dimension alone, so the others are taken to step by 1.
pub fn runs_of(list: &MapList, item: Item) -> Result<Option<Strided>> {
    // SAFETY: the description lies in the caller's stack frame, so what follows it is readable too.
    let read = |index| unsafe {
        (item.begin as *const Section)
            .wrapping_add(index)
            .read_volatile()
    };
    let Some(rank) = dimensions_of(read, item.size) else {
        fail!(
            "cannot read the compiler's description of the section {}. Update a contiguous section instead",
            item.name.quoted()
        );
    };
    let (innermost, element) = (read(rank - 2), read(rank - 1));
    let host = match item.kind.parent() {
        Some(parent) if !item.kind.any(MapType::POINTER_AND_OBJECT) => {
            start_of_member(list, item, parent)?
        }
        _ => {
            let outer = (0..rank - 2)
                .map(read)
                .map(|section| section.offset.wrapping_mul(section.stride));
            outer
                .chain([innermost.offset.wrapping_mul(element.stride)])
                .fold(item.base, usize::wrapping_add)
        }
    };
    let dimensions = (0..rank - 1)
        .map(read)
        .map(|Section { count, stride, .. }| Dimension {
            count,
            host_stride: stride,
            device_stride: stride,
        });
    Ok(Strided::new(host, 0, element.stride, dimensions))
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

    /// The description is followed by a stack address.
    fn rank(sections: &[[usize; 3]], size: usize) -> Option<usize> {
        let read = |index| {
            let [offset, count, stride] =
                sections
                    .get(index)
                    .copied()
                    .unwrap_or([0x7ffd_0000_0000, 1, 8]);
            Section {
                offset,
                count,
                stride,
            }
        };
        dimensions_of(read, size)
    }

    #[test]
    fn finds_the_end_whichever_way_the_size_is_meant() {
        let stepped = [[1, 3, 64], [1, 2, 16], [0, 1, 8]];
        assert_eq!(
            (rank(&stepped, 3), rank(&stepped, 16), rank(&stepped, 5)),
            (Some(3), Some(3), None)
        );
        let one_element = [[1, 1, 64], [0, 1, 8], [0, 1, 8]];
        assert_eq!(
            (rank(&one_element, 3), rank(&one_element, 8)),
            (Some(3), Some(3))
        );
        assert_eq!(
            rank(&[[1, 1, 120], [0, 1, 24], [0, 6, 4], [0, 1, 4]], 24),
            Some(4)
        );
        let then_another = [[0, 1, 10], [1, 2, 2], [0, 1, 2]].repeat(2);
        assert_eq!(rank(&then_another, 4), Some(3));
        assert_eq!(rank(&[[1, 3, 64], [2, 0, 8], [0, 1, 8]], 0), Some(3));
    }
}
