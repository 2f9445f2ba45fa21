//! Finds the ends of blocks from glibc's `malloc`, whose neighbours a copy would destroy.
//!
//! A header of two words precedes each block. The second holds its size, with flags in the low bits.

use std::ops::Range;
use std::sync::LazyLock;

use crate::history::HostReader;
use crate::watch::PAGE;

const WORD: usize = size_of::<usize>();
const HEADER: usize = 2 * WORD;
const SMALLEST_BLOCK: usize = 2 * HEADER;
const SMALLEST_WITH_OWN_PAGES: usize = 128 << 10;
const PREVIOUS_IS_USED: usize = 1;
const HAS_OWN_PAGES: usize = 2;

/// The length of the block that starts where `bytes` do, if they run past its end.
/// Blocks in the heaps of other threads, and those of other allocators, are not recognised.
pub fn overrun_block(bytes: &Range<usize>, reader: &mut HostReader) -> Option<usize> {
    let header = (bytes.start.checked_sub(HEADER)).filter(|at| at.is_multiple_of(HEADER))?;
    let size = reader.restart().word(header + WORD, bytes.start)?;
    if let Some(size) = size_in_pages(size).filter(|_| header.is_multiple_of(PAGE)) {
        let len = size - HEADER;
        return (len < bytes.len() && has_own_pages(header, reader)?).then_some(len);
    }
    // A block also has the first word of the next one's header.
    let len = size_in_heap(size)? - WORD;
    (len < bytes.len() && is_in_heap(header, reader.restart())?).then_some(len)
}

fn size_in_pages(word: usize) -> Option<usize> {
    (word % PAGE == HAS_OWN_PAGES && word > SMALLEST_WITH_OWN_PAGES).then(|| word - HAS_OWN_PAGES)
}

/// The system joins such blocks to their neighbours. An array's elements may look like a header, but
/// real blocks form a chain to one end of that memory, unless both ends belong to something else.
fn has_own_pages(header: usize, reader: &mut HostReader) -> Option<bool> {
    let mut after = |at: usize| {
        let [previous, size] = [0, WORD].map(|word| reader.word(at + word, at + HEADER));
        at.checked_add(size_in_pages(size?).filter(|_| previous == Some(0))?)
    };
    let (end, memory) = (after(header)?, anonymous_memory_at(header)?);
    let mut leads = |mut next: usize, to: usize| {
        while next < to {
            next = after(next).unwrap_or(usize::MAX);
        }
        next == to
    };
    Some(leads(memory.start, header) || leads(end, memory.end))
}

/// Mappings that touch count as one, since watching a part of an array splits its mapping.
fn anonymous_memory_at(address: usize) -> Option<Range<usize>> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let mut joined = 0..0;
    for line in String::from_utf8_lossy(&maps).lines() {
        let Some((range, _)) = line.split_once(" rw-p 00000000 00:00 0") else {
            continue;
        };
        let (start, end) = range.split_once('-')?;
        let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).ok());
        if start? != joined.end {
            if start? > address {
                break;
            }
            joined.start = start?;
        }
        joined.end = end?;
    }
    joined.contains(&address).then_some(joined)
}

fn size_in_heap(word: usize) -> Option<usize> {
    Some(word & !PREVIOUS_IS_USED)
        .filter(|&size| size >= SMALLEST_BLOCK && size.is_multiple_of(HEADER))
}

/// An array's elements may look like a header, but the chain of blocks leads only to real ones.
fn is_in_heap(header: usize, reader: &mut HostReader) -> Option<bool> {
    static START: LazyLock<Option<usize>> = LazyLock::new(heap_start);
    // SAFETY: with 0, the call changes nothing.
    let end = unsafe { libc::sbrk(0) } as usize;
    let mut next = START.filter(|_| header < end)?;
    while next < header {
        next = next.checked_add(size_in_heap(reader.word(next + WORD, header)?)?)?;
    }
    Some(next == header)
}

fn heap_start() -> Option<usize> {
    /// Counted from the field after the program's name, which may hold spaces.
    const START_BRK: usize = 44;
    let status = std::fs::read_to_string("/proc/self/stat").ok()?;
    let mut fields = status.rsplit_once(") ")?.1.split(' ');
    let start: usize = fields.nth(START_BRK)?.parse().ok()?;
    Some(start.next_multiple_of(HEADER))
}
