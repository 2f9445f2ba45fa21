//! The process's own memory, as Linux manages it.

use std::ops::Range;

use super::PAGE;

pub const HUGE_PAGE: u64 = 2 << 20;

/// Readable memory with no gap in it.
pub struct Run {
    pub range: Range<u64>,
    pub writable: bool,
}

/// The readable run of addresses around `address`, with neighbours of the same kind joined.
pub fn run_at(address: u64) -> Option<Run> {
    let mut run: Option<Run> = None;
    for next in memory_map()?.lines().filter_map(parse) {
        match &mut run {
            Some(run) if run.range.end == next.range.start && run.writable == next.writable => {
                run.range.end = next.range.end;
            }
            Some(run) if run.range.end > address => break,
            _ => run = Some(next),
        }
    }
    run.filter(|run| run.range.contains(&address))
}

/// The readable parts of the program and of its libraries.
pub fn loaded_files() -> Vec<Range<u64>> {
    let is_private_file = |line: &&str| {
        line.split(' ')
            .nth(1)
            .is_some_and(|permissions| permissions.ends_with('p'))
            && line.contains(" /")
    };
    let map = memory_map().unwrap_or_default();
    let runs = map.lines().filter(is_private_file).filter_map(parse);
    runs.map(|run| run.range).collect()
}

fn memory_map() -> Option<String> {
    let map = std::fs::read("/proc/self/maps").ok()?;
    Some(String::from_utf8_lossy(&map).into_owned())
}

fn parse(line: &str) -> Option<Run> {
    let (range, permissions) = line.split_once(' ')?;
    let (start, end) = range.split_once('-')?;
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let writable = permissions.strip_prefix('r')?.starts_with('w');
    Some(Run {
        range: hex(start)?..hex(end)?,
        writable,
    })
}

/// Whether the process has something at each of these `size` bytes.
pub fn is_mapped(address: u64, size: u64) -> bool {
    let Some(length) = size.checked_add(address % PAGE) else {
        return false;
    };
    let mut residency = [0; 1 << 14];
    let (start, step) = (address - address % PAGE, residency.len() * PAGE as usize);
    (0..length).step_by(step).all(|offset| {
        let (part, bytes) = (
            start.wrapping_add(offset),
            step.min((length - offset) as usize),
        );
        // SAFETY: mincore only looks the range up, and writes a byte for each page.
        unsafe { libc::mincore(part as *mut _, bytes, residency.as_mut_ptr()) == 0 }
    })
}

/// Maps zeroed address space that is committed only as it is touched. An inaccessible page on each
/// side keeps it out of every [`Run`] of the program's memory.
pub fn reserve(bytes: usize, writable: bool) -> Option<usize> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    let length = bytes.checked_add(2 * PAGE as usize)?;
    // SAFETY: a new anonymous mapping disturbs nothing.
    let whole = unsafe { libc::mmap(std::ptr::null_mut(), length, libc::PROT_NONE, flags, -1, 0) };
    if whole == libc::MAP_FAILED {
        return None;
    }
    let address = whole as usize + PAGE as usize;
    // SAFETY: this changes only the new mapping.
    unsafe {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        if writable && libc::mprotect(address as *mut _, bytes, protection) != 0 {
            release(address, bytes);
            return None;
        }
    }
    Some(address)
}

/// Writable memory from [`reserve`], until this is dropped.
pub struct Reservation {
    address: usize,
    bytes: usize,
}

impl Reservation {
    pub fn new(bytes: u64) -> Option<Self> {
        let bytes = bytes as usize;
        reserve(bytes, true).map(|address| Self { address, bytes })
    }

    pub fn address(&self) -> usize {
        self.address
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: whoever made pointers from the address had to vouch that this outlives them.
        unsafe { release(self.address, self.bytes) };
    }
}

/// Undoes [`reserve`].
///
/// # Safety
///
/// Nothing may use the range any more.
unsafe fn release(address: usize, bytes: usize) {
    // SAFETY: this is the whole mapping, which is unused.
    unsafe {
        libc::munmap(
            (address - PAGE as usize) as *mut _,
            bytes + 2 * PAGE as usize,
        )
    };
}

/// Zeroes memory, and gives it back to the system.
///
/// # Safety
///
/// The range must come from [`reserve`], and no Rust reference may cover it.
pub unsafe fn discard(address: usize, bytes: u64) {
    // SAFETY: nothing relies on the contents, as the caller promised.
    unsafe { libc::madvise(address as *mut _, bytes as usize, libc::MADV_DONTNEED) };
}

/// Spares a large array most page faults.
pub fn prefer_huge_pages(address: usize, bytes: usize) {
    // SAFETY: this advice changes no contents.
    unsafe { libc::madvise(address as *mut _, bytes, libc::MADV_HUGEPAGE) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_run_reaches_from_one_reservation_into_the_next() {
        for start in [(); 3].map(|()| reserve(2 * PAGE as usize, true).unwrap() as u64) {
            assert_eq!(run_at(start).unwrap().range, start..start + 2 * PAGE);
        }
    }
}
