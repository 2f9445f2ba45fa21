//! The marks on host memory, and which pages have the key.
//!
//! A byte is *covered* if its value is not the one that the program means, and it *differs* if that
//! makes a difference. A read counts if all its bytes are covered and one differs. Losing marks can
//! only lose a report, so they are dropped whenever watching would be unsure or slow.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU32, AtomicU64, AtomicUsize};

use super::{key, raw};
use crate::block::{self, BLOCK};

pub const PAGE: usize = 4096;
const FAN_OUT: usize = 512;
const LEAF_SPAN: usize = FAN_OUT * PAGE;
const BRANCH_SPAN: usize = FAN_OUT * LEAF_SPAN;
const END: usize = 1 << 47;
/// Each run of keyed pages splits a mapping of the process, which may have 65,530.
const MOST_RUNS: isize = 8192;

pub(super) struct Page {
    /// Marked blocks that have a differing byte, a bit for each.
    summary: AtomicU64,
    has_key: AtomicBool,
    /// Linux writes to it unasked, and would kill the thread if it could not.
    is_excluded: AtomicBool,
    /// The accesses that were single-stepped here.
    pub steps: AtomicU32,
    /// The writes to covered bytes since the last mark.
    pub writes: AtomicU32,
    pub written_at: AtomicU64,
    pub released_at: AtomicU64,
    covered: [AtomicU64; PAGE / BLOCK],
    differs: [AtomicU64; PAGE / BLOCK],
}

type Branch = [AtomicUsize; FAN_OUT];
type Leaf = [Page; FAN_OUT];

static ROOT: [AtomicUsize; END / BRANCH_SPAN] = [const { AtomicUsize::new(0) }; _];
static RUNS: AtomicIsize = AtomicIsize::new(0);
static CLOCK: AtomicU64 = AtomicU64::new(1);
static PROTECTION: AtomicUsize = AtomicUsize::new(0);
static IS_ON: AtomicBool = AtomicBool::new(false);

pub(super) fn prepare() {
    extern "C" fn in_child() {
        give_up();
    }
    // Programs whose nested functions need trampolines have executable stacks.
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let runs_stack = (String::from_utf8_lossy(&maps).lines())
        .any(|line| line.ends_with("[stack]") && line.contains(" rwx"));
    let execute = if runs_stack { libc::PROT_EXEC } else { 0 };
    let protection = libc::PROT_READ | libc::PROT_WRITE | execute;
    PROTECTION.store(protection as usize, Relaxed);
    IS_ON.store(true, Relaxed);
    // SAFETY: the handler does not unwind, and this library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

/// Stops watching for good.
pub(super) fn give_up() {
    IS_ON.store(false, Relaxed);
    forget(0..END);
}

/// A time that is later than any given before.
pub fn now() -> u64 {
    CLOCK.fetch_add(1, Relaxed)
}

/// The table that a link leads to. `T` consists of atomics, so zeroed memory is an empty one.
fn follow<T>(link: &AtomicUsize, creates: bool) -> Option<&'static T> {
    if creates && link.load(Acquire) == 0 {
        // The loser of a race leaves address space that is never touched.
        _ = link.compare_exchange(0, raw::reserve(size_of::<T>())?, AcqRel, Acquire);
    }
    // SAFETY: a link is null or leads to a table that is never freed.
    unsafe { (link.load(Acquire) as *const T).as_ref() }
}

fn look_up(address: usize, creates: bool) -> Option<&'static Page> {
    let branch: &Branch = follow(ROOT.get(address / BRANCH_SPAN)?, creates)?;
    let leaf: &Leaf = follow(&branch[address / LEAF_SPAN % FAN_OUT], creates)?;
    Some(&leaf[address / PAGE % FAN_OUT])
}

pub(super) fn at(address: usize) -> Option<&'static Page> {
    look_up(address, false)
}

/// The pages of a range that may ever have been marked, with their addresses.
fn pages(range: &Range<usize>) -> impl Iterator<Item = (usize, &'static Page)> + use<> {
    let mut next = range.start / PAGE * PAGE;
    let end = if range.is_empty() {
        0
    } else {
        range.end.min(END)
    };
    std::iter::from_fn(move || {
        while next < end {
            let (address, page) = (next, at(next));
            let stride = match page {
                Some(_) => PAGE,
                None if ROOT[next / BRANCH_SPAN].load(Relaxed) == 0 => BRANCH_SPAN,
                None => LEAF_SPAN,
            };
            next = (next + 1).next_multiple_of(stride);
            if let Some(page) = page {
                return Some((address, page));
            }
        }
        None
    })
}

fn index_of(block: usize) -> usize {
    block % PAGE / BLOCK
}

impl Page {
    pub fn is_marked(&self) -> bool {
        self.summary.load(Relaxed) != 0
    }

    fn clear(&self, block: usize, bytes: u64) {
        let index = index_of(block);
        if self.covered[index].load(Relaxed) & bytes != 0 {
            self.covered[index].fetch_and(!bytes, Relaxed);
            if self.differs[index].fetch_and(!bytes, Relaxed) & !bytes == 0 {
                self.summary.fetch_and(!(1 << index), Relaxed);
            }
        }
    }

    /// Records whether the page at `address` has the key, and keeps count of the runs.
    fn note_key(&self, address: usize, has_key: bool) {
        if self.has_key.swap(has_key, Relaxed) != has_key {
            let neighbours = [address.wrapping_sub(PAGE), address + PAGE].map(at);
            let keyed = |page: &&Page| page.has_key.load(Relaxed);
            let change = 1 - neighbours.into_iter().flatten().filter(keyed).count() as isize;
            RUNS.fetch_add(if has_key { change } else { -change }, Relaxed);
        }
    }
}

/// Covers bytes of the block at this address. They are watched from the next [`arm`].
pub fn mark(block: usize, covered: u64, differs: u64) {
    if covered == 0 || !IS_ON.load(Relaxed) {
        return;
    }
    let Some(page) = look_up(block, true) else {
        return;
    };
    let index = index_of(block);
    let differs = page.differs[index].load(Relaxed) & !covered | differs;
    // A handler that clears bits meanwhile has seen a write that races with a kernel or copy.
    page.covered[index].store(page.covered[index].load(Relaxed) | covered, Relaxed);
    page.differs[index].store(differs, Relaxed);
    let others = page.summary.load(Relaxed) & !(1 << index);
    (page.summary).store(others | u64::from(differs != 0) << index, Relaxed);
    page.writes.store(0, Relaxed);
}

/// Takes the marks off a range. A page keeps the key until it next faults.
pub fn clear(range: Range<usize>) {
    for (address, page) in pages(&range) {
        let part = range.start.max(address)..range.end.min(address + PAGE);
        block::covering(part).for_each(|(block, bytes)| page.clear(block, bytes));
    }
}

/// The differing bytes of a block.
pub fn differing(block: usize) -> u64 {
    at(block).map_or(0, |page| page.differs[index_of(block)].load(Relaxed))
}

fn covered(block: usize) -> u64 {
    at(block).map_or(0, |page| page.covered[index_of(block)].load(Relaxed))
}

pub(super) fn is_any_covered(range: Range<usize>) -> bool {
    block::covering(range).any(|(block, bytes)| covered(block) & bytes != 0)
}

/// How many bytes in a row are covered, around an address and within `bounds`.
pub fn covered_run(address: usize, bounds: Range<usize>) -> usize {
    let is_covered = |address: &usize| is_any_covered(*address..address + 1);
    let before = (bounds.start..address).rev().take_while(is_covered);
    before.count() + (address..bounds.end).take_while(is_covered).count()
}

/// Whether a read of the range counts.
pub(super) fn is_stale(range: Range<usize>) -> bool {
    block::covering(range.clone()).all(|(block, bytes)| !covered(block) & bytes == 0)
        && block::covering(range).any(|(block, bytes)| differing(block) & bytes != 0)
}

pub(super) fn first_differing(range: Range<usize>) -> Option<usize> {
    let mut marked = pages(&range).filter(|(_, page)| page.is_marked());
    marked.find_map(|(address, _)| {
        let part = range.start.max(address)..range.end.min(address + PAGE);
        block::covering(part)
            .find_map(|(block, bytes)| block::first(block, differing(block) & bytes))
    })
}

/// When marked bytes in the pages of a range were last touched, by [`now`].
#[derive(Default)]
pub struct Touches {
    pub written_at: u64,
    /// By the C library, for all we know because the memory was freed.
    pub released_at: u64,
}

pub fn touches(range: Range<usize>) -> Touches {
    pages(&range).fold(Touches::default(), |latest, (_, page)| Touches {
        written_at: latest.written_at.max(page.written_at.load(Relaxed)),
        released_at: latest.released_at.max(page.released_at.load(Relaxed)),
    })
}

/// Calls `action` for each run of pages that pass the test.
fn for_runs(range: &Range<usize>, test: impl Fn(&Page) -> bool, action: impl Fn(Range<usize>)) {
    let mut chosen = pages(range).filter(|(_, page)| test(page)).peekable();
    while let Some((start, _)) = chosen.next() {
        let mut end = start + PAGE;
        while chosen.next_if(|&(address, _)| address == end).is_some() {
            end += PAGE;
        }
        action(start..end);
    }
}

fn set_key(run: &Range<usize>, has_key: bool) -> bool {
    pages(run).for_each(|(address, page)| page.note_key(address, has_key));
    let key = key::number().filter(|_| has_key).unwrap_or(0);
    let arguments = [run.start, run.len(), PROTECTION.load(Relaxed), key];
    // SAFETY: the pages were writable when they got the key, and lose it before the program changes that.
    unsafe { raw::call(libc::SYS_pkey_mprotect, arguments) == 0 }
}

fn populate_for_writing(page: usize, size: usize) -> bool {
    let advice = libc::MADV_POPULATE_WRITE as usize;
    // SAFETY: this advice changes no contents.
    unsafe { raw::call(libc::SYS_madvise, [page, size, advice]) == 0 }
}

pub(super) fn can_tell_writable() -> bool {
    populate_for_writing(0, 0)
}

/// Gives the key to the marked pages of a range.
pub fn arm(range: Range<usize>) {
    let is_excluded = |page: &Page| page.is_marked() && page.is_excluded.load(Relaxed);
    for_runs(&range, is_excluded, clear);
    let lacks_key = |page: &Page| page.is_marked() && !page.has_key.load(Relaxed);
    for_runs(&range, lacks_key, |run| {
        // Setting a key sets the protection too, so constants must be left alone.
        let is_writable = [run.start, run.end - PAGE].map(|page| populate_for_writing(page, PAGE));
        if RUNS.load(Relaxed) >= MOST_RUNS || is_writable != [true; 2] || !set_key(&run, true) {
            forget(run);
        }
    });
}

/// Takes the marks and the key off all pages that a range touches.
pub(super) fn forget(range: Range<usize>) {
    for_runs(&range, Page::is_marked, clear);
    let has_key = |page: &Page| page.has_key.load(Relaxed);
    for_runs(&range, has_key, |run| _ = set_key(&run, false));
}

/// Takes the marks and the key off a page that has faulted, whatever is on record for it.
pub(super) fn drop_page(address: usize) -> bool {
    let page = address / PAGE * PAGE..(address / PAGE + 1) * PAGE;
    clear(page.clone());
    let has_lost_key = set_key(&page, false);
    if RUNS.load(Relaxed) > 2 * MOST_RUNS {
        forget(0..END);
    }
    has_lost_key
}

/// Never watches the pages of a range.
pub(super) fn exclude(range: Range<usize>) {
    let ends = [range.start, range.end - 1].map(|address| look_up(address, true));
    (ends.iter().flatten()).for_each(|page| page.is_excluded.store(true, Relaxed));
    forget(range);
}
