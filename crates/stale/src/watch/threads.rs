//! The threads that are watched. A handler finds its thread by the signal stack, which is ours,
//! since the thread's own stack may have the key.

use std::arch::asm;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64, AtomicUsize};

use super::{Frame, PAGE, pages, raw};

/// The program's own handlers run on it too.
const STACK_SIZE: usize = 8 << 20;
const MOST_THREADS: usize = 2048;

pub struct Thread {
    /// Linux's number for it, or 0 if the slot was never used.
    id: AtomicIsize,
    stack: AtomicUsize,
    is_watched: AtomicBool,
    /// Whether it has yet to set its first signal mask.
    pub is_new: AtomicBool,
    /// Those of our signals that it believes it has blocked.
    pub hidden_mask: AtomicU64,
    /// The `stack_t` that it believes is its signal stack.
    pub own_stack: [AtomicUsize; 3],
}

static THREADS: [Thread; MOST_THREADS] = [const {
    Thread {
        id: AtomicIsize::new(0),
        stack: AtomicUsize::new(0),
        is_watched: AtomicBool::new(false),
        is_new: AtomicBool::new(false),
        hidden_mask: AtomicU64::new(0),
        own_stack: [const { AtomicUsize::new(0) }; _],
    }
}; _];

/// From the thread pointer to the area of restartable sequences, which Linux updates at any time.
static RSEQ_OFFSET: AtomicIsize = AtomicIsize::new(0);
const RSEQ_SIZE: usize = 32;

pub const NO_STACK: [usize; 3] = [0, libc::SS_DISABLE as usize, 0];

pub fn prepare() {
    // SAFETY: where glibc has this symbol, it is a constant `ptrdiff_t`.
    let offset = unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"__rseq_offset".as_ptr());
        symbol.cast::<isize>().as_ref()
    };
    RSEQ_OFFSET.store(offset.copied().unwrap_or(0), Relaxed);
}

fn with_stack(stack: usize) -> Option<&'static Thread> {
    let mut used = THREADS.iter().take_while(|one| one.id.load(Relaxed) != 0);
    used.find(|one| one.stack.load(Relaxed) == stack && one.is_watched.load(Relaxed))
}

pub fn is_current_watched() -> bool {
    let mut stack = NO_STACK;
    // SAFETY: the array is laid out as a `stack_t`.
    unsafe { raw::call(libc::SYS_sigaltstack, [0, stack.as_mut_ptr() as usize]) };
    stack[0] != 0 && with_stack(stack[0]).is_some()
}

impl Frame<'_> {
    /// `None` if it is not watched.
    pub fn thread(&self) -> Option<&'static Thread> {
        Some(self.0.uc_stack.ss_sp as usize)
            .filter(|&stack| stack != 0)
            .and_then(with_stack)
    }
}

/// Takes the slot of a thread that has ended, or a new one, and starts to trap system calls.
fn enrol() -> Option<(&'static Thread, libc::stack_t)> {
    // SAFETY: these calls use no memory, and signal 0 is not sent.
    let (process, id) = unsafe {
        (
            raw::call(libc::SYS_getpid, []),
            raw::call(libc::SYS_gettid, []),
        )
    };
    // SAFETY: as above.
    let has_ended = |old: isize| unsafe {
        raw::call(libc::SYS_tgkill, [process as usize, old as usize]) == -libc::ESRCH as isize
    };
    let thread = THREADS.iter().find(|one| {
        let old = one.id.load(SeqCst);
        (old == 0 || has_ended(old)) && one.id.compare_exchange(old, id, SeqCst, SeqCst).is_ok()
    })?;
    if thread.stack.load(Relaxed) == 0 {
        let guard = raw::reserve(PAGE + STACK_SIZE)?;
        // SAFETY: this changes only the new mapping.
        unsafe { raw::call(libc::SYS_mprotect, [guard, PAGE, libc::PROT_NONE as usize]) };
        thread.stack.store(guard + PAGE, Relaxed);
    }
    thread.hidden_mask.store(0, Relaxed);
    thread.set_own_stack(NO_STACK);
    thread.is_watched.store(true, Relaxed);

    let pointer: usize;
    // SAFETY: the x86-64 ABI keeps the thread pointer at the address that it points to.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly)) };
    let rseq = pointer.wrapping_add_signed(RSEQ_OFFSET.load(Relaxed));
    pages::exclude(rseq..rseq + RSEQ_SIZE);

    let stack = libc::stack_t {
        ss_sp: thread.stack.load(Relaxed) as *mut _,
        ss_flags: 0,
        ss_size: STACK_SIZE,
    };
    raw::trap_system_calls(true).then_some((thread, stack))
}

pub fn watch_first() -> bool {
    let Some((thread, stack)) = enrol() else {
        pages::give_up();
        return false;
    };
    let mut old = NO_STACK;
    let arguments = [(&raw const stack).addr(), old.as_mut_ptr() as usize];
    // SAFETY: both are laid out as a `stack_t`, and the new stack is never freed.
    unsafe { raw::call(libc::SYS_sigaltstack, arguments) };
    thread.set_own_stack(old);
    true
}

/// Watches the thread that has just been started, from when the handler returns.
pub fn watch_new(frame: &mut Frame<'_>) {
    // Its writes would go unseen, and the bytes would wrongly stay marked.
    let Some((thread, stack)) = enrol() else {
        return pages::give_up();
    };
    thread.is_new.store(true, Relaxed);
    frame.0.uc_stack = stack;
}

impl Thread {
    pub fn set_own_stack(&self, stack: [usize; 3]) {
        for (field, value) in self.own_stack.iter().zip(stack) {
            field.store(value, Relaxed);
        }
    }

    /// For the calling thread, which turns out to be the runtime's.
    pub fn stop_watching(&self, frame: &mut Frame<'_>) {
        self.is_watched.store(false, Relaxed);
        raw::trap_system_calls(false);
        frame.set_denied(false);
    }
}
