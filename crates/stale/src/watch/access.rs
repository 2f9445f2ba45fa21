//! Judges an access to a page that has the key, and lets it go ahead.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use libc::{REG_EFL, REG_ERR, REG_RCX, REG_RIP, REG_RSI, REG_RSP};
use omprtl_amdgpu::LoadedObject;

use super::pages::{self, Page};
use super::{Frame, PAGE, instruction};

/// A step takes two signals, so a page that the program uses much is given up.
const STEPS_OF_A_PAGE: u32 = 4096;
const STEPS_AT_FIRST: i64 = 1 << 16;
const STEPS_OF_A_GRANT: i64 = 4;
/// After this many writes to marked bytes, the program is taken to be filling the page.
const WRITES_OF_A_PAGE: u32 = 16;
/// No variant of glibc's `memmove` or `memcmp` is longer.
const ROUTINE_LENGTH: usize = 0xa00;
/// No instruction accesses more in one place, but those that save all registers.
const WIDEST_ACCESS: usize = 64;

const TRAP_FLAG: usize = 0x100;
/// In the error code of a page fault.
const WRITE_BIT: usize = 2;

/// A read of marked bytes.
#[derive(Clone)]
pub struct Read {
    pub bytes: Range<usize>,
    pub pc: usize,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Use,
    /// The value is only moved somewhere else, as in the assignment of a structure.
    Copy,
    /// It is written to a file or a socket.
    Output,
}

#[derive(PartialEq)]
pub enum Verdict {
    Harmless,
    /// The page need not be watched any longer.
    Done,
}

struct Setup {
    judge: fn(&Read) -> Verdict,
    c_library: Range<usize>,
    /// The functions of the C library that only read on their caller's behalf, and push nothing.
    memmove: usize,
    memcmp: usize,
}

static SETUP: OnceLock<Setup> = OnceLock::new();
static STEPS_LEFT: AtomicI64 = AtomicI64::new(STEPS_AT_FIRST);

pub fn prepare(judge: fn(&Read) -> Verdict) {
    // SAFETY: the names are C strings.
    let find =
        |name: &std::ffi::CStr| unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) } as usize;
    let [memmove, memcmp] = [c"memmove", c"memcmp"].map(find);
    let c_library = LoadedObject::at(memmove).map_or(0..0, |object| object.extent);
    _ = SETUP.set(Setup {
        judge,
        c_library,
        memmove,
        memcmp,
    });
}

/// Allows for a few more accesses to the neighbours of marked bytes.
pub fn grant_steps() {
    STEPS_LEFT.fetch_add(STEPS_OF_A_GRANT, Relaxed);
}

pub fn fault(frame: &mut Frame<'_>, address: usize) {
    if frame.thread().is_none() {
        return frame.set_denied(false);
    }
    let is_worth_watching = pages::at(address).is_some_and(|page| {
        page.is_marked()
            && look(frame, address, page) == Verdict::Harmless
            && page.is_marked()
            && page.steps.fetch_add(1, Relaxed) < STEPS_OF_A_PAGE
            && STEPS_LEFT.load(Relaxed) > 0
    });
    if is_worth_watching || !pages::drop_page(address) {
        STEPS_LEFT.fetch_sub(1, Relaxed);
        frame.set_denied(false);
        frame.set(REG_EFL, frame.get(REG_EFL) | TRAP_FLAG);
    }
}

pub fn end_step(frame: &mut Frame<'_>) {
    frame.set(REG_EFL, frame.get(REG_EFL) & !TRAP_FLAG);
    frame.set_denied(true);
}

fn look(frame: &Frame<'_>, address: usize, page: &Page) -> Verdict {
    let (pc, is_write) = (frame.get(REG_RIP), frame.get(REG_ERR) & WRITE_BIT != 0);
    let Some(setup) = SETUP.get() else {
        return Verdict::Done;
    };
    let is_in_c_library = setup.c_library.contains(&pc);
    // Most faults are on a neighbour, and need no decoding. A string instruction faults for each element.
    if !pages::is_any_covered(address..address + WIDEST_ACCESS) {
        return Verdict::Harmless;
    }
    let access = instruction::access_at(pc);
    let bytes = address..address + access.size.unwrap_or(1);
    if access.size.is_some() && !pages::is_any_covered(bytes.clone()) {
        return Verdict::Harmless;
    }
    // `free` and `realloc` read what the program has done with, and string functions read past the end.
    if is_in_c_library && !setup.reads_for_the_program(frame) {
        page.released_at.store(pages::now(), Relaxed);
        return Verdict::Done;
    }
    if access.is_block_move && !is_write {
        moved(
            frame,
            address..frame.get(REG_RSI) + frame.get(REG_RCX),
            Purpose::Copy,
        );
        return Verdict::Done;
    }
    // A vector that starts in the page before faults at the start of this one. Scalars are aligned.
    let is_start_known = !address.is_multiple_of(PAGE)
        || bytes.len() <= size_of::<usize>()
        || pages::is_stale(address - bytes.len() + 1..bytes.end);
    let is_read = if is_write {
        access.is_update
    } else {
        !access.is_speculative
    };
    let stale = match () {
        () if !is_read || !is_start_known => None,
        // It copies by vectors or by `rep movsb`, as suits the processor. Both must give one report.
        () if is_in_routine(pc, setup.memmove) => pages::first_differing(bytes.clone())
            .map(|first| first..first + pages::covered_run(first, first..bytes.end)),
        () => pages::is_stale(bytes.clone()).then(|| bytes.clone()),
    };
    if let Some(stale) = stale {
        let read = Read {
            bytes: stale,
            pc,
            purpose: match access.is_copy || is_in_c_library {
                true => Purpose::Copy,
                false => Purpose::Use,
            },
        };
        if setup.judge(&read) == Verdict::Done {
            return Verdict::Done;
        }
    }
    if is_write {
        page.written_at.store(pages::now(), Relaxed);
        pages::clear(bytes);
    }
    let is_filling = is_write && page.writes.fetch_add(1, Relaxed) >= WRITES_OF_A_PAGE;
    // A step would hide what it does at its other addresses.
    if is_filling || access.size.is_none() {
        return Verdict::Done;
    }
    Verdict::Harmless
}

/// An instruction or a system call is about to copy these bytes somewhere.
pub fn moved(frame: &Frame<'_>, buffer: Range<usize>, purpose: Purpose) {
    if let Some((setup, address)) = SETUP.get().zip(pages::first_differing(buffer)) {
        setup.judge(&Read {
            bytes: address..address + 1,
            pc: frame.get(REG_RIP),
            purpose,
        });
    }
}

fn is_in_routine(pc: usize, start: usize) -> bool {
    pc.wrapping_sub(start) < ROUTINE_LENGTH
}

impl Setup {
    fn reads_for_the_program(&self, frame: &Frame<'_>) -> bool {
        let is_in = |start| is_in_routine(frame.get(REG_RIP), start);
        // SAFETY: the top of a thread's stack is readable. In these functions it is the return address.
        let caller = || unsafe { *(frame.get(REG_RSP) as *const usize) };
        (is_in(self.memmove) || is_in(self.memcmp)) && !self.c_library.contains(&caller())
    }

    fn judge(&self, read: &Read) -> Verdict {
        // SAFETY: it is this thread's `errno`.
        let errno = unsafe { libc::__errno_location() };
        // SAFETY: as above.
        let saved = unsafe { *errno };
        let verdict = std::panic::catch_unwind(|| (self.judge)(read));
        // SAFETY: as above.
        unsafe { *errno = saved };
        verdict.unwrap_or(Verdict::Done)
    }
}
